"""Bad input gets a clear error, and never a crash or a read out of bounds."""

import dataclasses
import re

import numpy as np
import pytest
import scipy.sparse
from checks import assert_bits
from places import PLACES

import samebits as sb
from samebits._arrays import describe
from samebits._plans import BadStructure
from samebits._primitives.sparse.prepared import from_parts
from samebits._primitives.sparse.product import Csr, multiply

WITH_AXIS = (sb.sum, sb.mean, sb.var, sb.std, sb.norm, sb.cumsum)
UNARY = (*WITH_AXIS, sb.sqrt, sb.fingerprint)
BINARY = (sb.add, sb.subtract, sb.multiply, sb.divide, sb.dot, sb.vecdot)
MATRIX = np.ones((2, 3))


@pytest.mark.parametrize("function", WITH_AXIS)
def test_bad_axes(function):
    for axis in (2, -3, 2**70):
        with pytest.raises(ValueError, match="axis"):
            function(MATRIX, axis=axis)
    for axis in (1.0, "0"):
        with pytest.raises(TypeError):
            function(MATRIX, axis=axis)
    with pytest.raises((ValueError, TypeError)):
        function(MATRIX, axis=(0, -2))


@pytest.mark.parametrize("function", BINARY)
def test_unequal_lengths_are_named(function):
    with pytest.raises(ValueError, match=r"(?s)3.*4"):
        function(np.ones(3), np.ones(4))


def test_dot_takes_only_vectors():
    with pytest.raises(ValueError, match="vecdot"):
        sb.dot(MATRIX, MATRIX)


def test_vecdot_does_not_broadcast_the_summed_axis():
    with pytest.raises(ValueError, match="3"):
        sb.vecdot(MATRIX, np.ones((2, 1)))
    with pytest.raises(ValueError, match=r"axis|dimension"):
        sb.vecdot(np.float64(1), np.float64(1))


@pytest.mark.parametrize("order", [0, 3, -1, -np.inf, "fro"])
def test_other_norms_are_refused(order):
    with pytest.raises(ValueError, match="ord"):
        sb.norm(MATRIX, ord=order)


@pytest.mark.parametrize(
    ("x", "advice"),
    [
        (np.ma.masked_array([1.0, 2.0], [True, False]), "filled|compressed"),
        (np.array(["a", "b"]), "float"),
        (np.array([1.0, None]), "float"),
        (np.array([1, 2], "datetime64[s]"), "float"),
    ],
    ids=["masked", "text", "object", "date"],
)
def test_unsupported_arrays_name_the_way_out(x, advice):
    for function in UNARY:
        with pytest.raises(TypeError, match=advice):
            function(x)
    for function in BINARY:
        with pytest.raises(TypeError, match=advice):
            function(np.ones(len(x)), x)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant == 52, reason="long double is double here")
def test_long_double_is_not_silently_narrowed():
    with pytest.raises(TypeError, match="float64"):
        sb.sum(np.ones(3, np.longdouble))


@pytest.mark.parametrize("dtype", [np.int32, np.bool_, np.clongdouble, object, "nonsense"])
def test_bad_result_types(dtype):
    for function in (*WITH_AXIS, sb.sqrt):
        with pytest.raises(TypeError):
            function(MATRIX, dtype=dtype)


def test_mixed_devices(place):
    if place.device == "cpu" and place.name != "emulated":
        pytest.skip("needs a second device")
    for function in BINARY:
        with pytest.raises(TypeError, match="device"):
            function(place(np.ones(3)), np.ones(3))
    with pytest.raises(TypeError, match="device"):
        sb.matmul(scipy.sparse.eye_array(3, format="csr"), place(np.ones(3)))


@pytest.mark.parametrize("bad", [10**6, -(10**6) - 1, 2**31, 2**32, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(("bins", "count"), [(5, 3000), (5000, 4)])
def test_an_index_out_of_range(engine, bins, count, bad):
    x, values, index = engine(np.zeros(bins)), engine(np.ones(count)), np.zeros(count, np.int64)
    index[-2] = bad
    with pytest.raises(IndexError, match=str(bins)):
        sb.index_add(x, engine(index), values)


@pytest.mark.parametrize("index", [np.int32([5]), np.int32([-6]), np.uint64([2**64 - 1])], ids=str)
def test_an_index_just_out_of_range(place, index):
    x, values = place(np.zeros(5)), place(np.ones(1))
    with pytest.raises(IndexError, match="5"):
        sb.index_add(x, place(index), values)
    # The failure leaves nothing behind.
    assert_bits(sb.index_add(x, place(np.int32([4])), values), np.array([0.0, 0, 0, 0, 1]))


def test_other_bad_arguments_of_index_add():
    x, index = np.zeros(3), np.array([0, 1])
    with pytest.raises(IndexError):
        sb.index_add(np.zeros(0), index, np.ones(2))
    for not_integers in (np.array([0.0, 1.0]), np.array([True, False])):
        with pytest.raises((TypeError, IndexError), match="integer"):
            sb.index_add(x, not_integers, np.ones(2))
    with pytest.raises(ValueError, match="index"):
        sb.index_add(x, index[None], np.ones(2))
    with pytest.raises(ValueError, match=r"\(3,\)"):
        sb.index_add(x, index, np.ones(3))
    with pytest.raises(ValueError, match="axis"):
        sb.index_add(x, index, np.ones(2), axis=1)


CORRUPT_COMPRESSED = {
    "index too large": ([0, 2, 3, 4], [0, 1, 3, 2]),
    "index huge": ([0, 2, 3, 4], [0, 1, 2**31 - 1, 2]),
    "index negative": ([0, 2, 3, 4], [0, -1, 1, 2]),
    "pointers fall": ([0, 3, 2, 4], [0, 1, 1, 2]),
    "pointer huge": ([0, 2**31 - 1, 3, 4], [0, 1, 1, 2]),
    "pointer negative": ([0, -(2**31), 3, 4], [0, 1, 1, 2]),
    "first pointer negative": ([-1, 2, 3, 4], [0, 1, 1, 2]),
    "last pointer past the end": ([0, 2, 3, 5], [0, 1, 1, 2]),
    "too few pointers": ([0, 2, 4], [0, 1, 1, 2]),
    "no pointers": ([], [0, 1, 1, 2]),
    "too few indices": ([0, 2, 3, 4], [0, 1, 1]),
}
CORRUPT_COO = {
    "row too large": ([0, 1, 3, 2], [0, 1, 1, 2]),
    "row negative": ([0, -1, 1, 2], [0, 1, 1, 2]),
    "column too large": ([0, 1, 1, 2], [0, 1, 2**31 - 1, 2]),
    "column negative": ([0, 1, 1, 2], [0, 1, -(2**31), 2]),
    "too few rows": ([0, 1, 1], [0, 1, 1, 2]),
}
CORRUPT = [
    pytest.param(form, *parts, id=f"{form}-{name}")
    for form in ("csr", "csc", "coo")
    for name, parts in (CORRUPT_COO if form == "coo" else CORRUPT_COMPRESSED).items()
]


@pytest.mark.parametrize("name", [n for n in PLACES if n in ("numpy", "cuda", "emulated")])
@pytest.mark.parametrize(("form", "first", "second"), CORRUPT)
def test_a_corrupt_sparse_structure(name, form, first, second):
    place = PLACES[name]
    for index in (np.int32, np.int64):
        parts = np.ones(4), np.array(first, index), np.array(second, index)
        with pytest.raises(ValueError, match=r"\w"):
            from_parts(form, (3, 3), *map(place, parts)) @ place(np.ones(3))


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("longest", [8, 90])
def test_csr_that_is_read_in_place_is_checked_all_along(engine, index, longest):
    rng = np.random.default_rng(longest)
    lengths = rng.integers(0, longest, 6000 // longest)
    lengths[len(lengths) // 2] = 2500
    pointers = np.cumsum([0, *lengths]).astype(index)
    columns = rng.integers(0, 50, pointers[-1]).astype(index)

    def product(*structure):
        views = (describe(engine(x)) for x in (np.ones(len(columns)), *structure))
        matrix = Csr((len(lengths), 50), *views)
        return multiply(matrix, engine(np.ones(50)), None, None, checked=False)

    def changed(array, at, value):
        copy = array.copy()
        copy[at] = value
        return copy

    limits = np.iinfo(index)
    faults = [(changed(pointers, at, pointers[at] + d), columns) for at in (0, -1) for d in (-1, 1)]
    for at in rng.integers(1, len(lengths), 6):
        far = pointers[at] + index(2 ** (limits.bits // 2))
        wrong = pointers[at - 1] - 1, pointers[at + 1] + 1, far, limits.min, limits.max
        faults += [(changed(pointers, at, value), columns) for value in wrong]
    for value in (50, -1, 2 ** (limits.bits // 2), limits.min, limits.max):
        faults += [(pointers, changed(columns, at, value)) for at in (0, rng.integers(5000), -1)]
    for structure in faults:
        with pytest.raises(BadStructure):
            product(*structure)
    assert_bits(product(pointers, columns), lengths.astype(np.float64))


def test_an_entry_in_a_matrix_without_columns(place):
    if place.name.startswith("jax"):
        pytest.skip("JAX takes it for padding")
    parts = {"data": np.ones(1), "indptr": np.int32([0, 1]), "indices": np.int32([2**31 - 1])}
    a = scipy.sparse.csr_array((1, 0))
    vars(a).update(parts)
    with pytest.raises(ValueError, match="out of range"):
        sb.matmul(a if place.name == "numpy" else place.sparse(a), place(np.ones(0)))


def test_a_64_bit_index_is_not_truncated_into_range(engine):
    for form, first in (("csr", [0, 1, 1]), ("csc", [0, 1, 1]), ("coo", [0])):
        parts = np.ones(1), np.array(first), np.array([2**32 + 1])
        with pytest.raises(ValueError, match=r"\w"):
            from_parts(form, (2, 2), *map(engine, parts)) @ engine(np.ones(2))


def test_a_scipy_matrix_damaged_after_its_first_use():
    a = scipy.sparse.csr_array(MATRIX)
    assert_bits(sb.matmul(a, np.ones(3)), np.full(2, 3.0))
    a.indices[4] = 10**9
    with pytest.raises(ValueError, match=r"\w"):
        sb.matmul(a, np.ones(3))


def test_damaging_the_source_of_a_prepared_matrix_reads_nothing_out_of_bounds():
    a = scipy.sparse.csr_array(MATRIX)
    prepared = sb.sparse.prepare(a)
    a.indices[4] = 2**31 - 1
    try:
        product = prepared @ np.ones(3)
    except ValueError:
        return
    assert_bits(product, np.full(2, 3.0))


def test_sparse_shapes_must_match():
    a = scipy.sparse.csr_array(MATRIX)
    for b in (np.ones(2), np.ones((4, 2)), np.float64(1)):
        with pytest.raises(ValueError, match="2 x 3"):
            sb.matmul(a, b)
    with pytest.raises(ValueError, match=r"\(3,\)"):
        sb.matmul(a, np.ones(3), add=np.ones(3))


def test_a_tensor_that_requires_grad_is_not_silently_detached():
    torch = pytest.importorskip("torch")
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(sb.UnsupportedOperation, match="detach"):
        sb.Accumulator().add(x)
    assert sb.fingerprint(x) == sb.fingerprint(np.ones(3, np.float32))
    assert sb.diff(x, x.detach()).same


@dataclasses.dataclass
class Layer:
    weights: object
    parent: object = None


@pytest.mark.parametrize(
    ("call", "link"),
    [
        (sb.fingerprint, "x[0]['parent'] is x."),
        (lambda nest: sb.diff([], nest), "b[0]['parent'] is b."),
        (lambda nest: sb.check(len, nest), "args[0][0]['parent'] is args[0]."),
        (lambda nest: sb.check(dict, kwargs={"k": nest}), "['parent'] is kwargs['k']."),
        (lambda nest: sb.check(lambda: nest), "the result[0]['parent'] is the result."),
        (lambda nest: sb.check(list, reference=lambda: nest), "['parent'] is the result."),
    ],
)
def test_a_container_that_holds_itself_is_refused_by_its_link(call, link):
    layer = Layer(np.ones(3))
    nest = [layer, layer]  # twice the same is no cycle
    call(nest)
    layer.parent = nest
    with pytest.raises(ValueError, match=re.escape(link)):
        call(nest)
