"""Jobs with several outputs, and with strided or in-place destinations."""

import numpy as np
import pytest
import scipy.sparse
from checks import assert_bits
from numpy.lib.stride_tricks import as_strided

import samebits as sb
from samebits._arrays import describe, gather, own_arrays, to_numpy
from samebits._core.dtypes import INT32
from samebits._primitives import grouping
from samebits._primitives.elementwise import write

MARK = -77
PARTS = {
    "whole": lambda x: x,
    "every other": lambda x: x[:, 1::2],
    "transposed": lambda x: x.T,
    "block": lambda x: x[2:-1, 5:-4],
    "backwards": lambda x: x[::-1, ::-1],
    "one": lambda x: x[3, 4, ...],
    "none": lambda x: x[:0],
}
# Each with operands for which NumPy's result is exact. Powers of 257 are float32's hard cases.
CASES = {
    "add": (lambda k: (k, 0.5), lambda k: k + 0.5),
    "fma": (lambda k: (k, k, 3), lambda k: k * k + 3),
    "rsqrt": (lambda k: (4 ** (k % 9),), lambda k: 0.5 ** (k % 9)),
    "pow": (lambda k: (257 + k % 3, 3), lambda k: (257 + k % 3) ** 3),
}


def part_of(place, whole, original, part):
    """The same part of a placed array as `part` takes of the NumPy original."""
    view = part(original)
    offset = view.ctypes.data - original.ctypes.data
    if isinstance(whole, own_arrays.DeviceArray):
        piece = own_arrays.DeviceArray(whole.backend, describe(view).layout, whole.block)
        piece.address = whole.address + offset
        return piece
    if place.name.startswith("torch") and min(view.strides, default=0) < 0:
        return whole  # PyTorch has no negative strides
    return part(whole)


def in_place(place):
    return not place.name.startswith("jax")


def counting(shape):
    return np.arange(np.prod(shape), dtype=float).reshape(shape) % 1000


@pytest.mark.parametrize("name", CASES)
def test_only_the_destinations_elements_change(place, name):
    operands, formula = CASES[name]
    for label, part in PARTS.items():
        expected = np.full((70, 130), MARK, np.float32)
        whole = place(expected)
        into = part_of(place, whole, expected, part)
        part = PARTS["whole"] if into is whole else part
        k = counting(part(expected).shape)
        given = [x if type(x) in (int, float) else place(np.float32(x)) for x in operands(k)]
        result = write(name, tuple(given), into)
        part(expected)[...] = formula(k)
        assert_bits(result, part(expected))
        assert (result is into) == in_place(place), label
        assert_bits(whole, expected if in_place(place) else np.full_like(expected, MARK))


@pytest.mark.parametrize("name", ["fma", "pow"])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        (lambda x: x, lambda x: x),
        (lambda x: x[:-1], lambda x: x[1:]),
        (lambda x: x.T, lambda x: x),
        (lambda x: x[0], lambda x: x),
        (lambda x: x[:, ::2], lambda x: x[:, 1::2]),
    ],
    ids=["same", "shifted", "transposed", "broadcast", "interleaved"],
)
def test_a_destination_may_overlap_an_operand(place, name, source, target):
    expected = np.float32(257 + counting((72, 72)) % 5)
    whole = place(expected)
    x, into = (part_of(place, whole, expected, part) for part in (source, target))
    result = write(name, (x, x, 3) if name == "fma" else (x, 3), into)
    wide = np.float64(source(expected))
    target(expected)[...] = wide * wide + 3 if name == "fma" else wide**3
    assert_bits(result, target(expected))
    if in_place(place):
        assert_bits(whole, expected)


def test_the_one_rounding_is_to_the_destinations_type(place):
    into = place(np.zeros(2, np.float32))
    result = write("add", (place(np.array([1 + 2.0**-24])), 2.0**-80), into)
    assert_bits(result, np.float32([1 + 2.0**-23] * 2))


@pytest.mark.parametrize(
    ("into", "error", "message"),
    [
        (np.broadcast_to(np.zeros(3), 3), ValueError, "writable"),
        (as_strided(np.zeros(4), (2, 3), (8, 8)), ValueError, "memory of its own"),
        (np.zeros(3, np.dtype(float).newbyteorder()), ValueError, "writable"),
        ([0.0, 0.0, 0.0], ValueError, "writable"),
        (np.zeros(2), ValueError, r"\(3,\)"),
        (np.zeros(3, int), TypeError, "int64"),
    ],
)
def test_unfit_destinations(into, error, message):
    with pytest.raises(error, match=message):
        write("add", (np.ones(3), 1), into)


def test_pytorch_learns_of_the_write():
    torch = pytest.importorskip("torch")
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    write("add", (saved, 1), saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with pytest.raises(sb.UnsupportedOperation, match="requires gradients"):
        write("add", (saved, 1), weight)
    with pytest.raises(ValueError, match="memory of its own"):
        write("add", (saved, 1), torch.zeros(1).expand(3))
    with pytest.raises(TypeError, match="destination is in numpy"):
        write("add", (saved, 1), np.zeros(3, np.float32))


def taking(place):
    arrays = np.float32([0.5, 1.5, 2.5]), np.int32([2, 0, 1]), np.int32([7, 8, 9])
    lead, views = gather("take", [place(x) for x in arrays])
    fields = {"dtype": views[0].dtype, "further": (((3,), INT32),)}
    return grouping._job("take_entries", views[0], 3, INT32, **fields), lead, views


@pytest.mark.parametrize("given", [0, 1, 2])
def test_two_outputs_new_or_given(place, given):
    job, lead, views = taking(place)
    into = [place(np.zeros(3, dtype)) for dtype in (np.float32, np.int32)][:given]
    results = lead.library.run_all(job, lead, views, [describe(x) for x in into])
    assert [to_numpy(x).tolist() for x in results] == [[2.5, 0.5, 1.5], [9, 7, 8]]
    assert all((x is y) == in_place(place) for x, y in zip(into, results, strict=False))


def test_a_job_that_cannot_work_in_place_refuses_to():
    job, lead, views = taking(np.asarray)
    spare = np.zeros(3, np.float32)
    for into in ([views[0]], [describe(spare), describe(spare.view(np.int32))]):
        with pytest.raises(ValueError, match="shares memory"):
            lead.library.run_all(job, lead, views, into)


def test_two_outputs_under_jit():
    jax = pytest.importorskip("jax")

    def take(*arrays):
        return [view.array for view in grouping.take(*map(describe, arrays))]

    arrays = jax.numpy.bfloat16([0.5, 1.5, 2.5]), np.int32([7, 8, 9]), np.int32([2, 0, 1])
    assert [x.tolist() for x in jax.jit(take)(*arrays)] == [[2.5, 0.5, 1.5], [9, 7, 8]]


def test_sorting_entries_keeps_values_with_their_columns(place):
    dense = counting((9, 7)) * (counting((9, 7)) % 3 > 0)
    matrix = sb.sparse.prepare(place.sparse(scipy.sparse.csc_array(dense)))
    assert_bits(matrix @ place(np.eye(7)), dense)
