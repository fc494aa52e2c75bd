"""Every element of a sparse product is the exact sum of its stored terms, rounded once."""

import math

import numpy as np
import oracle
import pytest
import scipy.io
import scipy.sparse
from checks import assert_bits, count_repairs
from places import PLACES
from samples import FLOATS, KINDS, generator, restrided, sample, sparse_matrix

import samebits as sb
from samebits._primitives.sparse.prepared import from_parts

FORMATS = ("csr", "csc", "coo")
SHAPE = (37, 23)


def random_matrix(form, dtype="float64", index=np.int32):
    """Unsorted, with duplicates and stored zeros; the first and last rows and columns are empty."""
    rng = generator("matrix")
    rows, columns = (rng.integers(1, n - 1, 400) for n in SHAPE)
    values = sample("plain", dtype, 400)
    values[::17] = 0
    return sparse_matrix(form, SHAPE, values, rows, columns, index)


def check_product(place, a, b, **options):
    placed = {key: place(x) if key == "add" else x for key, x in options.items()}
    result = sb.matmul(place.sparse(a), place(b), **placed)
    assert place.holds(result)
    assert_bits(result, oracle.matmul(a, b, **options))


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("form", FORMATS)
def test_each_library_and_format(place, form, dtype, index):
    a = random_matrix(form, dtype, index)
    check_product(place, a, sample("plain", dtype, SHAPE[1]))
    b, add = sample("plain", dtype, (SHAPE[1], 3)), sample("plain", dtype, (SHAPE[0], 3))
    check_product(place, a, b, add=add)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("lengths", "width"),
    [
        pytest.param([0, 1, 2, 3, 5, 7], (), id="short"),
        pytest.param([7], (), id="stencil"),
        pytest.param([27, 40, 0, 9], (9,), id="medium"),
        pytest.param([3, 0, 700], (), id="skewed"),
        pytest.param([5, 33], (70,), id="wide"),
    ],
)
def test_hard_data(engine, dtype, lengths, width):
    runs = [sample(kind, dtype, n) for kind in KINDS for n in lengths]
    rows = np.repeat(np.arange(len(runs)), [len(run) for run in runs])
    columns, values = generator(lengths).integers(0, 50, len(rows)), np.concatenate(runs)
    pointers = np.searchsorted(rows, np.arange(len(runs) + 1))
    a = from_parts("csr", (len(runs), 50), engine(values), engine(pointers), engine(columns))
    # Equal factors keep the rows' ties and cancellations; the others make inexact products.
    for b in (np.full((50, *width), 0.5, values.dtype), sample("special", dtype, (50, *width))):
        answer = oracle.sparse_product(a.shape, rows, columns, values, b)
        assert_bits(a @ engine(b), answer)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kind", ["plain", "buried_tie"])
def test_a_few_very_long_rows(engine, form, kind):
    lengths = [2] * 100 + [21_001] + [0, 3] * 50 + [4500]
    values = np.concatenate([sample(kind, "float64", n, row) for row, n in enumerate(lengths)])
    rows = np.repeat(np.arange(len(lengths)), lengths)
    columns = generator(kind).integers(0, 3000, len(rows))
    b = sample("plain", "float64", 3000) if kind == "plain" else np.ones(3000)
    check_product(engine, sparse_matrix(form, (len(lengths), 3000), values, rows, columns), b)


def rows_of_products(place, left, right):
    """Checks a matrix whose row i has the terms left[i, k] right[i, k], and returns the call."""
    count, length = left.shape
    columns, shape = np.arange(left.size), (count, left.size)
    pointers = np.arange(count + 1) * length
    a = from_parts("csr", shape, place(left.ravel()), place(pointers), place(columns))
    vector = place(right.ravel())
    answer = oracle.sparse_product(shape, columns // length, columns, left.ravel(), right.ravel())
    assert_bits(a @ vector, answer)
    return lambda: a @ vector


@pytest.mark.parametrize("length", [8, 40, 1200])
@pytest.mark.parametrize("scale", [0, -480, -510, -535, 511])
def test_inexact_products_that_leave_a_tie_or_nothing(engine, length, scale):
    """Scaled, the products' errors underflow, or the products do, or sums of them overflow."""
    rng, count = generator(length, scale), 4800 // length
    x, y = np.ldexp(rng.standard_normal((2, count, length // 2 - 2)), scale)
    x[1::2] = 0  # then a single rounding stands between the sum and a tie
    whole = np.ldexp(rng.integers(2**52, 2**53, count), scale - 52)
    half, nudge = (np.ldexp(rng.integers(-1, 2, count), scale - k) for k in (53, 160))
    rest = np.stack([whole, half, nudge, -whole * rng.integers(0, 2, count)], axis=1)
    left = np.concatenate([x, -x, rest], axis=1)
    right = np.concatenate([y, y, np.full((count, 4), 2.0**scale)], axis=1)
    order = rng.permuted(np.broadcast_to(np.arange(length), left.shape), axis=1)
    rows_of_products(engine, *(np.take_along_axis(part, order, 1) for part in (left, right)))


@pytest.mark.parametrize("name", [n for n in PLACES if n in ("cuda", "emulated")])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [7, 27])
def test_the_ties_of_a_stencil_stay_on_the_fast_pass(name, dtype, length):
    weights = np.full((600, length), -1, dtype)
    weights[:, length // 2] = length - 1
    values = generator(dtype).standard_normal(weights.shape).astype(dtype)
    assert count_repairs(PLACES[name], rows_of_products(PLACES[name], weights, values)) == 0
    values[:, 0], values[:, 1], values[:, -2], values[:, -1] = 2.0**120, 2.0**60, 0, 0
    values[:, -2:] -= values[:, :2]
    assert count_repairs(PLACES[name], rows_of_products(PLACES[name], weights, values)) > 0


@pytest.mark.parametrize("form", FORMATS)
def test_duplicates_and_stored_zeros_are_terms(place, form):
    values = np.array([1e300, 1.0, 1e-300, -1e300, -1.0, 0.0, 2.0])
    a = sparse_matrix(form, (3, 2), values, [0, 0, 0, 0, 0, 1, 2], [0, 0, 0, 0, 0, 1, 0])
    result = sb.matmul(place.sparse(a), place(np.array([1.0, math.inf])))
    assert_bits(result, np.array([1e-300, math.nan, 2.0]))


@pytest.mark.parametrize("form", FORMATS)
def test_the_addend_is_one_more_term(engine, form):
    a, b = random_matrix(form), sample("plain", "float64", (SHAPE[1], 3))
    check_product(engine, a, b, add=-oracle.matmul(a, b))
    check_product(engine, a, b, add=np.array([-0.0, math.inf, 0.1]))
    check_product(engine, a, b[:, 0], add=np.float32(0.1))


def test_types(engine):
    narrow, b = random_matrix("csr", "float32"), sample("plain", "float64", SHAPE[1])
    check_product(engine, narrow, b)
    check_product(engine, narrow, b.astype(np.float16))
    check_product(engine, narrow, b.astype(np.float32), dtype=np.float64)
    check_product(engine, random_matrix("csr"), b, dtype=np.float16)
    whole = narrow.copy()
    whole.data = generator("whole").integers(-(2**62), 2**62, whole.nnz)
    check_product(engine, whole, b)
    check_product(engine, whole, np.arange(SHAPE[1]))


def test_strides_of_the_dense_operand(engine):
    b = sample("plain", "float64", (SHAPE[1], 5))
    for view in [*restrided(b).values(), b[:, 2], b[::-1, 0], np.broadcast_to(b[0], b.shape)]:
        check_product(engine, random_matrix("csr"), view)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(("shape", "width"), [((3, 4), ()), ((0, 4), ()), ((3, 0), (2,))])
def test_a_matrix_without_entries(place, form, shape, width):
    a = sparse_matrix(form, shape, np.zeros(0), [], [])
    check_product(place, a, np.full((shape[1], *width), math.nan))


@pytest.mark.parametrize("form", FORMATS)
def test_prepare(place, form):
    a = random_matrix(form)
    prepared = sb.sparse.prepare(place.sparse(a))
    assert (prepared.shape, prepared.T.shape, prepared.nnz) == (SHAPE, SHAPE[::-1], a.nnz)
    x, y = sample("plain", "float64", SHAPE[1]), sample("plain", "float64", SHAPE[0])
    for same in (prepared, prepared.T.T, sb.sparse.prepare(prepared)):
        assert_bits(same @ place(x), oracle.matmul(a, x))
    assert_bits(prepared.T @ place(y), oracle.matmul(a.T, y))
    assert_bits(prepared.diagonal(), oracle.matmul(a, np.eye(SHAPE[1])).diagonal())


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("flavour", ["array", "matrix"])
def test_a_scipy_matrix_is_left_as_it_was(form, flavour):
    a = getattr(scipy.sparse, f"{form}_{flavour}")(random_matrix(form))
    before, x = a.tocoo(copy=True), np.ones(SHAPE[1])
    assert_bits(sb.matmul(a, x), oracle.matmul(before, x))
    after = a.tocoo()
    sb.testing.assert_same_bits((after.data, after.coords), (before.data, before.coords))


def test_bcoo_padding_is_ignored(place):
    if not place.name.startswith("jax"):
        pytest.skip("only JAX pads")
    from jax.experimental.sparse import BCOO

    indices = np.array([[0, 1], [2, 2], [1, 0], [2, 0], [0, 2]], np.int32)
    a = BCOO((place(np.array([2.0, math.nan, 3.0, 5.0, 7.0])), place(indices)), shape=(2, 2))
    assert_bits(sb.matmul(a, place(np.array([1.0, 10.0]))), np.array([20.0, 3.0]))


@pytest.mark.parametrize(
    "name", ["1138_bus", "bcsstk09", "bcsstk13", "gr_30_30", "west0479", "e05r0100", "jagmesh7"]
)
def test_public_matrices(hardware, shared_data, name):
    a = scipy.io.mmread(shared_data / "matrices" / f"{name}.mtx", spmatrix=False)
    # The rows of a stiffness matrix nearly cancel against ones.
    for x in (np.ones(a.shape[1]), sample("plain", "float64", a.shape[1])):
        answer = oracle.matmul(a, x)
        for form in FORMATS:
            stored = sparse_matrix(form, a.shape, a.data, a.row, a.col)
            assert_bits(sb.matmul(hardware.sparse(stored), hardware(x)), answer)
