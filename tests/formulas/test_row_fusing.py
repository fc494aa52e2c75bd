"""Formulas along rows as single GPU kernels, and the wide sparse rows that share their sums."""

import nn_formulas
import numpy as np
import oracle
import pytest
from checks import assert_bits, check, count_repairs
from places import PLACES
from samples import across, every_kind, factors, generator, sample, sparse_matrix

import samebits as sb
from samebits._arrays import to_numpy
from samebits._core import settings
from samebits._core.dtypes import FLOAT32
from samebits._core.errors import DeviceError
from samebits._formulas import normalization, row_fusing, softmax
from samebits._formulas.fusing import fused
from samebits._formulas.row_fusing import by_rows
from samebits._formulas.rows import STEPWISE
from samebits._plans.cuda.plan_row_formulas import PROGRAMS

GPU = PLACES.get("cuda") or PLACES["emulated"]
LAST = {"axes": (1,)}


@pytest.fixture(params=["fast", "exact"])
def route(request):
    with settings.override(force_exact=request.param == "exact"):
        yield


def on_gpu(formula, *operands, **options):
    """These arrays have no way to go step by step, so this fails unless it is fused."""

    def only_traced(steps, *operands, **options):
        assert steps is not STEPWISE
        return formula(steps, *operands, **options)

    return by_rows(
        only_traced, *(GPU(x) if hasattr(x, "dtype") else x for x in operands), **options
    )


def assert_values(actual, expected):
    """NumPy's own steps give NaNs of either sign."""
    assert_bits(actual, np.where(np.isnan(expected), np.nan, expected).astype(expected.dtype))


def moments(steps, x, axes):
    return steps.sum(x, axes, x.dtype), steps.mean(x, axes, x.dtype), steps.var(x, axes)


def products(steps, x, y, axes):
    return (steps.dot(x, y, axes, x.dtype),)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize(
    ("runs", "length", "lay"),
    [(3, 2, np.array), (2, 19, np.array), (1, 700, np.array), (1, 150, across)],
)
def test_statistics_are_rounded_once(route, dtype, runs, length, lay):
    x = lay(every_kind(dtype, runs, length))
    total, mean, variance = on_gpu(moments, x, **LAST)
    assert_bits(total, oracle.sum(x, 1, keepdims=True))
    assert_bits(mean, oracle.mean(x, 1, keepdims=True))
    assert_bits(variance, oracle.var(x, axis=1, dtype=np.float32, keepdims=True))


@pytest.mark.parametrize("length", [3, 300])
def test_products_are_rounded_once(route, length):
    x, y = every_kind("float32", 2, length), factors("float32", 2, length)
    assert_bits(on_gpu(products, x, y, **LAST)[0], oracle.vecdot(x, y)[:, None])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_mean_on_or_beside_a_tie_is_rounded_once(dtype):
    form = oracle.FORMATS[dtype]
    unit = 2.0 ** -(form.fraction_bits + 1)
    rows = [[3, 3 * k * unit, nudge] for k in (1, 3) for nudge in (0, 2.0**-40, -(2.0**-70))]
    x = np.concatenate([rows, np.negative(rows)]).astype(form.dtype)
    assert_bits(on_gpu(moments, x, **LAST)[1], oracle.mean(x, 1, keepdims=True))


@pytest.mark.parametrize("kind", ["plain", "cancel", "buried_tie", "special"])
def test_long_rows_are_split(kind):
    x = sample(kind, "float32", (2, 17000))
    total, _, variance = on_gpu(moments, x, **LAST)
    assert_bits(total, oracle.sum(x, 1, keepdims=True))
    assert_bits(variance, oracle.var(x, axis=1, keepdims=True))


def ordinary_rows(length):
    rng = generator(length)
    x = rng.standard_normal((10, length)).astype(np.float32)
    x[0], x[1], x[2] = 0, 0.1, rng.integers(-3, 4, length)
    x[3] *= 100
    x[4] += 10000
    x[5] -= x[5].mean()
    x[6, 1:], x[7, -1], x[8, 0] = -np.inf, np.inf, np.nan
    return x


@pytest.mark.parametrize("length", [10, 197])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax_follows_its_formula(route, name, length):
    x = ordinary_rows(length)
    with np.errstate(all="ignore"):
        expected = getattr(nn_formulas, name)(x)
    for lay in (np.array, across):
        laid, axes = (x, (1,)) if lay is np.array else (x.T.copy(), (0,))
        (out,) = on_gpu(getattr(softmax, f"_{name}"), laid, axes=axes, dtype=FLOAT32)
        assert_values(to_numpy(out) if lay is np.array else to_numpy(out).T, expected)


def test_layer_norm_follows_its_formula(route):
    x, (weight, bias) = ordinary_rows(300), sample("plain", "float32", (2, 300))
    with np.errstate(all="ignore"):
        expected = nn_formulas.layer_norm(x, weight, bias)
    assert_values(on_gpu(normalization.with_statistics, x, weight, bias, 1e-5, **LAST)[0], expected)


@pytest.mark.parametrize("length", [10, 768, 17000])
def test_ordinary_rows_never_take_the_exact_route(length):
    x = ordinary_rows(length)
    assert not count_repairs(GPU, lambda: on_gpu(moments, x, **LAST)[0])
    assert not count_repairs(GPU, lambda: on_gpu(softmax._softmax, x, **LAST, dtype=FLOAT32)[0])


@pytest.mark.parametrize("shape", [(2, 60000), (9, 3000), (40, 70)])
def test_an_exponential_that_the_first_stage_leaves_open_counts_once(shape):
    x = -generator("many").random(shape, np.float32) * 20
    x[:, 0], x[:, 1::67] = 0, float.fromhex("-0x1.d2259ap+3")
    options = {**LAST, "dtype": FLOAT32}
    assert_bits(on_gpu(softmax._softmax, x, **options)[0], sb.nn.softmax(x))


def batch_gradients(steps, g, x, mean, gain, weight, axes):
    standard = normalization.normalized(steps, x, mean, gain)
    of_x = normalization.input_gradient(steps, g, standard, gain, weight, axes, x.dtype)
    return of_x, steps.dot(g, standard, axes), steps.sum(g, axes)


@pytest.mark.parametrize("shape", [(5, 6, 49), (3, 9, 2), (9, 2, 2001)])
def test_rows_of_several_runs_match_the_separate_steps(shape):
    g, x = (sample("plain", "float32", shape, seed) for seed in (0, 1))
    operands = g, x, *sample("plain", "float32", (3, shape[1], 1))
    at_once, stepwise = (run(batch_gradients, *operands, axes=(0, 2)) for run in (on_gpu, by_rows))
    for actual, expected in zip(at_once, stepwise, strict=True):
        assert_bits(actual, expected)


def test_results_along_other_axes_take_a_kernel_each_when_they_are_wanted():
    def both_ways(steps, x, y):
        return steps.dot(x, y, (1,)), None, lambda: steps.dot(x, y, (0,))

    x, y = sample("plain", "float32", (2, 12, 40))
    rows, nothing, columns = on_gpu(both_ways, x, y)
    assert nothing is None
    assert_bits(rows, oracle.vecdot(x, y)[:, None])
    assert_bits(columns(), oracle.vecdot(x, y, axis=0)[None])


@pytest.mark.parametrize(
    "x",
    [
        np.ones((3, 5)),
        np.ones((3, 1), np.float32),
        np.ones((0, 5), np.float32),
        np.ones((3, 0), np.float32),
        np.ones((3, 5), np.float32)[:, ::-1],
    ],
)
def test_what_the_kernel_cannot_take_goes_step_by_step(x):
    def formula(steps, x):
        return (steps is STEPWISE or steps.sum(x, (1,)),)

    assert by_rows(formula, GPU(x))[0] is True


def test_a_kernel_that_differs_from_the_steps_is_refused(monkeypatch):
    on_gpu(moments, ordinary_rows(10), **LAST)
    text = next(text for text in PROGRAMS if "s.mean(" in text)
    row_fusing.check_row_formula(text, GPU)
    monkeypatch.setattr(STEPWISE, "mean", STEPWISE.sum, raising=False)
    with pytest.raises(DeviceError, match="is refused"):
        row_fusing.check_row_formula(text, GPU)


def test_every_float16_is_read_exactly_and_every_tie_between_two_is_stored_rightly():
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    ones = np.ones(1, np.float32)
    assert_values(fused(softmax.quotient, GPU(x), GPU(ones)), x.astype(np.float32))
    finite = np.append(x[:0x7C00].astype(np.float32), np.float32(1 << 16))
    ties = ((finite[1:] + finite[:-1]) / 2).view(np.int32)
    near = (ties + np.array([[-1], [0], [1]], np.int32)).view(np.float32)
    near = np.concatenate([near, -near])
    with np.errstate(over="ignore"):
        expected = near.astype(np.float16)
    assert_bits(fused(softmax.quotient, GPU(near), GPU(ones), dtype=np.float16), expected)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("runs", [3, 11])
def test_wide_bins_are_rounded_once(dtype, runs):
    values = every_kind(dtype, runs, 60).T.copy()
    index = np.repeat([3, 0, 1], [60, 7, 1])
    bins = sample("special", dtype, (5, values.shape[1]))
    bins[3] = 0
    check(GPU, "index_add", bins, index, np.concatenate([values, values[:8]]))


def test_wide_sparse_rows_are_rounded_once():
    dense, rng = every_kind("float32", 3, 50).T.copy(), generator("sparse")
    rows = np.repeat([0, 2, 3], [50, 5, 4200])
    columns = np.concatenate([np.arange(50), rng.integers(0, 50, 4205)])
    values = np.concatenate([np.full(50, 0.5), rng.standard_normal(4205)]).astype(np.float32)
    matrix = GPU.sparse(sparse_matrix("csr", (4, 50), values, rows, columns))
    expected = oracle.sparse_product((4, 50), rows, columns, values, dense)
    assert_bits(sb.matmul(matrix, GPU(dense)), expected)
