"""The GPU's streamed, staged and split products, on data that takes each of their closer sums."""

from functools import partial

import numpy as np
import oracle
import pytest
import scipy.linalg
from checks import assert_bits, count_repairs
from places import PLACES
from samples import FLOATS, generator, restrided

from samebits._primitives.matrix_products import dense_product


@pytest.fixture(params=[name for name in PLACES if name in ("emulated", "cuda")])
def gpu(request):
    return PLACES[request.param]


def cast(x, dtype):
    return x.astype(oracle.FORMATS[dtype].dtype)


def check(gpu, route, a, b, add=None, *, dtype=None, label=""):
    """The oracle judges the last row, and the CPU's exact route the others. Returns the call."""
    __tracebackhide__ = True
    right = dense_product(a, b, add, dtype=dtype, route="direct")
    assert_bits(right[..., -1:, :], oracle.matmul(a[..., -1:, :], b, add=add, dtype=dtype), label)
    operands = [gpu(x) for x in (a, b, add) if x is not None]
    multiply = partial(dense_product, *operands, dtype=dtype, route=route)
    assert_bits(multiply(), right, f"{label} by route {route}")
    return multiply


def hard_operands(rows, terms, columns):
    """The second operand is transposed."""
    rng = generator("tiles")
    (a, c), (b, d) = (rng.standard_normal((2, n, terms)) for n in (rows, columns))
    half = slice(terms // 2)
    nudged = np.hstack([a[:, half], -a[:, half]])
    nudged[:, 0] *= 1.01
    return {
        "small integers": (np.round(9 * a), np.round(9 * b)),
        "signs": (np.sign(a), np.sign(b)),
        "sparse": (a * (c > 1.8), b * (d > 1.8)),
        "cancelling": (2.0**20 * nudged, np.tile(b[:, half], 2) * np.exp(np.tile(d[:, half], 2))),
        "tiny": (a * 2.0**-90, b),
        "huge": (a * 2.0**90, b),
        "not finite": (np.select([c > 3.2, c > 2.8], [np.nan, np.inf], a), b),
    }


@pytest.mark.parametrize(
    ("route", "rows", "dtype"),
    [
        ("streamed", 8, "bfloat16"),
        ("staged", 33, "bfloat16"),
        ("staged_in_3", 33, "float32"),
        ("staged_in_3", 20, "bfloat16"),
    ],
)
def test_hard_data_is_seldom_summed_term_by_term(gpu, route, rows, dtype):
    for name, (a, b) in hard_operands(rows, 272, 34).items():
        multiply = check(gpu, route, cast(a, dtype), cast(b, dtype).T, label=name)
        assert count_repairs(gpu, multiply) <= max(rows * 34 // 25, 16), name


@pytest.mark.parametrize(("route", "rows"), [("staged", 20), ("staged_in_3", 67)])
@pytest.mark.parametrize("dtype", FLOATS[1:3])
def test_several_blocks_in_every_layout(gpu, route, rows, dtype):
    rng = generator("layouts")
    shapes = (2, rows, 72), (2, 72, 136), (136,)
    a, b, add = (cast(rng.standard_normal(shape), dtype) for shape in shapes)
    add[5] = -np.inf
    lefts, rights = ([x, x.mT.copy().mT, restrided(x)["window"]] for x in (a, b))
    for x, y in zip(lefts, rights, strict=True):
        check(gpu, route, x, y, add, label=f"strides {x.strides}, {y.strides}")


@pytest.mark.parametrize("dtype", FLOATS[:3])
@pytest.mark.parametrize("terms", [8, 1096])
def test_few_rows_in_whole_vectors(gpu, dtype, terms):
    rng = generator("vectors")
    a, b = (cast(rng.standard_normal((n, terms + 8)), dtype) for n in (11, 37))
    for start in (0, 1):  # aligned, and not
        x, y = (m[:, start : start + terms] for m in (a, b))
        check(gpu, "streamed", x, y.T, b[:, 0])
        check(gpu, "streamed", x[:1], y.T, b[:, 0])
    for rows in (1, 3):
        check(gpu, "streamed", b, a[:rows].T, dtype=np.float32)


def test_hard_data_in_one_row(gpu):
    for name, (a, b) in hard_operands(1, 272, 18).items():
        check(gpu, "streamed", cast(a, "bfloat16"), cast(b, "bfloat16").T, label=name)


@pytest.mark.parametrize("cancelling", [1, 3, 64])
def test_open_elements_of_strided_lines(gpu, cancelling):
    """A few are listed, and many are left to their tiles."""
    rng = generator("strided")
    a, b = (rng.standard_normal((200, n), np.float32) for n in (64, 100))
    a[100:, :cancelling], b[100:] = -a[:100, :cancelling], b[:100]
    a[0] *= np.float32(1 + 2.0**-20)
    b[:, 67:] = 0
    check(gpu, "staged_in_3", a.T, b)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_norms_along_and_across(gpu, dtype):
    """Entries of one sign and size bring the integers close to their limit."""
    a = cast(2 - abs(generator("norms").standard_normal((32, 1112))) / 64, dtype)
    for x in (a, a[:, 1:-7], a.T.copy().T):
        check(gpu, "integer_12", x[:16], x.T)


@pytest.mark.parametrize(
    ("route", "terms"), [("streamed", 1024), ("staged", 128), ("staged_in_3", 384)]
)
@pytest.mark.parametrize("side", [-1, 1])
def test_chains_whose_roundings_all_go_one_way(gpu, route, terms, side):
    """These come close to the bounds. The rows sweep the exact result across a tie."""
    a, b = np.full((64, terms), 2.0**-27 * (1 + side * 2.0**-20)), np.full((2, terms), 2.0**-26)
    a[:, 0] = b[:, 0] = 1
    a[:, 1] = b[:, 1] = 2.0**-12
    a[:, -1], b[:, -1] = -np.round(terms + np.linspace(-130, 130, 64)) * 2.0**-30, 2.0**-23
    check(gpu, route, np.float32(a), np.float32(b).T)


def test_splits_that_cancel_one_another(gpu):
    """No closer sum settles these zeros, so they reach the exact route."""
    rng = generator("zeros")
    a, b = rng.standard_normal((2, 33, 160), np.float32) * np.exp(np.linspace(-30, 30, 160))
    check(gpu, "staged_in_3", np.float32(np.hstack([a, -a])), np.float32(np.hstack([b, b])).T)


@pytest.mark.parametrize("terms", [300, 9000])
def test_elements_that_too_few_moduli_leave_open(gpu, terms):
    a, b = (generator("moduli", n).standard_normal((n, terms), np.float32) for n in (3, 5))
    a[0, terms // 2 :], b[0, terms // 2 :] = -a[0, : terms // 2], b[0, : terms // 2]
    assert count_repairs(gpu, check(gpu, "integer_5", a, b.T)) > 0


@pytest.mark.parametrize("route", ["fused", "staged", "staged_in_3"])
def test_zeros_of_a_transform_times_its_transpose(gpu, route):
    line, term = np.ogrid[:36, :256]
    cosines = np.cos(np.pi * line * (term + 0.5) / 256) * np.sqrt(2 / 256)
    signs = scipy.linalg.hadamard(256)[:36] / np.sqrt(3)
    # One tiny entry puts the lines past the reach of an exact cut.
    spoiled = np.where((line == 3) & (term == 5), 2.0**-70, cosines)
    for name, x in (("cosines", cosines), ("signs", signs), ("spoiled", spoiled)):
        multiply = check(gpu, route, np.float32(x), np.float32(x).T, label=name)
        assert name == "spoiled" or count_repairs(gpu, multiply) <= 36 * 36 // 4, name
