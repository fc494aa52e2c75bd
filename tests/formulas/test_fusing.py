"""A fused kernel has the bits of its formula's separate steps."""

import itertools

import function_oracle
import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb
from samebits._core import settings
from samebits._formulas import (
    activations,
    arithmetic,
    attention_tiles,
    fusing,
    normalization,
    rectifiers,
)
from samebits._formulas.erfinv import inverse_erf
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import PLAIN, f
from samebits._plans.work.evaluation import FUNCTIONS
from samebits._primitives.fitting import convert, widened

GPUS = sorted(PLACES.keys() & {"cuda", "emulated", "torch-cuda"})

FLOATS = ["float16", "bfloat16", "float32", "float64"]


def values(shape, dtype="float32", seed=0):
    rng = generator(shape, seed)
    x = rng.standard_normal(shape) * 2.0 ** rng.choice([0, 0, 3, -130, 126], shape)
    x.flat[:: 17 + seed] = rng.choice([0, -0.0, np.inf, -np.inf, np.nan], x.flat[:: 17 + seed].size)
    with np.errstate(over="ignore"):
        return x.astype(oracle.FORMATS[dtype].dtype)


def step_by_step(formula, *operands, dtype=None):
    result = fusing.run(PLAIN, formula, *map(widened, operands))
    return result if dtype is None else convert(result, dtype)


@pytest.fixture(params=settings.simd_levels())
def on_cpu(request, monkeypatch):
    def run(formula, *operands, dtype=None):
        separate = step_by_step(formula, *operands, dtype=dtype)
        with monkeypatch.context() as patch, settings.override(simd=request.param):
            patch.delattr(fusing, "run")
            assert_bits(fused(formula, *operands, dtype=dtype), separate, formula)

    with np.errstate(all="ignore"):
        yield run


@pytest.fixture(params=["numpy", *GPUS])
def compare(request, monkeypatch):
    gpu = PLACES[request.param]

    def run(formula, *operands, dtype="float32"):
        dtype = oracle.FORMATS[dtype].dtype
        separate = step_by_step(formula, *operands, dtype=dtype)
        placed = [gpu(x) if isinstance(x, np.ndarray) else x for x in operands]
        fused(formula, *placed, dtype=dtype)  # its trial takes the separate steps
        with monkeypatch.context() as patch:
            patch.delattr(fusing, "run")
            assert_bits(fused(formula, *placed, dtype=dtype), separate)

    with gpu.activated():
        yield run


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("width", [1, 7, 9, 64, 257, 2100])
def test_five_operands_of_any_types_and_strides(compare, dtype, width):
    x, mean = values((3, 5, 2 * width), dtype)[:, ::-1, ::2], values((3, 5, 1), seed=1)
    gain, weight = values((5, 3, 1), seed=2).swapaxes(0, 1), values(width, "bfloat16", 3)
    compare(normalization._normalized, x, mean, gain, weight, values(width, dtype, 4), dtype=dtype)


def test_masks_and_numbers(compare):
    products = values((2, 3, 5, 40))
    seen = generator().random((2, 1, 5, 40)) < 0.5
    for added in (0.0, values((3, 1, 40), seed=1)):
        compare(attention_tiles._scores, products, 0.1, added, seen)


@pytest.mark.parametrize("force_exact", [False, True])
def test_functions_by_every_stage(compare, force_exact):
    with settings.override(force_exact=force_exact):
        compare(activations._gelu_gradient, values((3, 99)), values((3, 99), "float16", 1))


@pytest.mark.parametrize("name", GPUS)
def test_what_the_kernel_cannot_take_goes_step_by_step(name):
    def formula(x, y):
        return (x + y) * y

    deep = values((2, 3, 2, 3, 2, 3))
    with PLACES[name].activated():
        for x, y in [(deep, deep.T.copy().T), (deep.astype("f8"), deep), (deep, deep > 0)]:
            right = sb.multiply(sb.add(x, y), y)
            assert_bits(fused(formula, PLACES[name](x), PLACES[name](y)), right)


@pytest.mark.parametrize("name", GPUS)
def test_a_gpu_declines_a_mask_as_a_factor_and_a_nan_that_is_only_moved(name):
    with PLACES[name].activated():
        x, mask = PLACES[name](values(5)), PLACES[name](values(5) > 0)
        assert not fusing.launch_of(lambda x, m: f.where(m, x * m, 0), (x, mask), None)
        for formula in (*MOVES[:5], arithmetic.maximum):
            assert not fusing.launch_of(formula, (x, x), None)


def test_a_change_of_type_makes_a_moved_nan_the_usual_one(compare):
    compare(arithmetic.maximum, -values(99), values(99, seed=1), dtype="bfloat16")


def test_a_kernel_that_differs_from_the_cpu_is_refused():
    def two_faced(x):
        return x + (1 if x.steps is PLAIN else 2)

    with pytest.raises(sb.DeviceError, match=r"two_faced.* is refused"):
        fused(two_faced, PLACES[GPUS[0]](values(5)))


def any_bits(count, dtype, seed):
    """Ordinary values, then patterns that include NaNs of either sign with payloads."""
    dtype = np.dtype(oracle.FORMATS[dtype].dtype)
    words = generator(seed).integers(0, 256, count * dtype.itemsize, np.uint8)
    words = words.view(f"u{dtype.itemsize}")
    words[seed :: 5 + seed] |= np.array(np.inf, dtype).view(words.dtype)
    return np.concatenate([values(count, dtype.name, seed), words.view(dtype)])


MOVES = [
    lambda x, y: -x,
    lambda x, y: -(x + y),
    lambda x, y: abs(x),
    lambda x, y: f.copysign(x, y),
    lambda x, y: f.where((x < y) | ~(x != 1) & (y >= 0), x, -y),
    lambda x, y: f.where((x <= y) & (x > -1) | (x == y), f.beside(-0.0, x), f.sqrt(y) / x),
    lambda x, y: x * (y > 0),
]


@pytest.mark.parametrize("dtype", FLOATS)
def test_on_the_cpu_even_a_nan_that_is_only_moved_keeps_its_bits(on_cpu, dtype):
    x, y = any_bits(333, dtype, 0), any_bits(333, dtype, 1)
    for formula in MOVES:
        for result in (None, *(oracle.FORMATS[name].dtype for name in FLOATS)):
            on_cpu(formula, x, y, dtype=result)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_result_is_rounded_to_16_bits_at_every_tie(dtype):
    dtype = oracle.FORMATS[dtype].dtype
    upper = np.arange(2**20, dtype=np.uint32)[:: 1 if dtype == np.float16 else 8] << 12
    x = np.stack([upper, upper + 1, upper - 1]).view(np.float32)
    with np.errstate(all="ignore"):
        right = np.where(np.isnan(x), np.float32("nan"), x).astype(dtype)
    assert_bits(fused(lambda x: x * 1, x, dtype=dtype), right)
    assert_bits(convert(x.T, dtype), right.T)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_function_and_long_programs(on_cpu, dtype):
    x, y = any_bits(21, dtype, 0), any_bits(21, dtype, 1)
    for name in FUNCTIONS:
        on_cpu(getattr(f, name), *(x, y)[: 1 + (name in function_oracle.BINARY)])
    on_cpu(inverse_erf, x)


def test_numbers_keep_the_meaning_that_python_gives_them(on_cpu):
    x, y = values(50), values(50, seed=1)
    for number in (0.0, -0.0, 0, 1, True, 0.1, 0.7, 2**70 + 1, float("nan")):
        on_cpu(arithmetic.add_quotient, x, x, y, number)  # it only meets arrays
        on_cpu(arithmetic.add_product, -0.0 * x, x, y, number)  # a branch
        on_cpu(arithmetic.interpolate, x, y, number)
        on_cpu(arithmetic.times_log, x, number)
        on_cpu(rectifiers.elu_gradient, x, number, 1.0507009873554805, 0.3, False, y)


def test_an_operand_that_is_not_read_has_no_say_in_the_shape(on_cpu):
    on_cpu(lambda x, y: (f.exp(y), x + 1)[1], values(5), values((3, 5)))
    on_cpu(arithmetic.maximum, values((0, 5)), values(5))
    on_cpu(arithmetic.reciprocal, np.float32(3))


def test_steps_of_other_types_go_one_by_one():
    x = values(9)
    for formula, y in [
        (lambda x, y: x / 3 + y, x.astype("f8")),
        (lambda x, y: x + y, np.arange(9)),
        (lambda x, y: x < y, 0),
        (lambda x, y: f.where(x > y, 1, 0.1), 0),
        (lambda x, y: x * (y + y), x > 0),
    ]:
        assert_bits(fused(formula, x, y), step_by_step(formula, x, y))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 700, 2), (37, 2, 45), (2, 9, 2100), (130, 3, 170)])
def test_slabs_of_any_permutation(dtype, shape):
    x, row = values(shape, dtype), values(shape[-1], dtype, 1)
    with settings.override(threads=3), np.errstate(all="ignore"):
        for order in itertools.permutations(range(3)):
            turned = x.transpose(order).copy().transpose(np.argsort(order))
            right = x.astype(widened(row).dtype) * row.astype(widened(row).dtype) - 1
            right[np.isnan(right)] = np.nan
            assert_bits(fused(_product_less_one, turned, row), right, order)


def _product_less_one(x, y):
    return x * y - 1


@pytest.mark.parametrize("formula", [f.log, lambda x: f.log(x) * x])
def test_on_the_cpu_the_result_may_replace_an_operand(formula):
    x = values(3000)
    right = step_by_step(formula, x)
    job, lead, views = fusing.launch_of(formula, (x,), None)
    lead.library.run_all(job, lead, views, views)
    assert_bits(x, right)
