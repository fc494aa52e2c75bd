"""A fingerprint depends on the dtype, shape and values, and on nothing else."""

import hashlib
import tracemalloc
from dataclasses import dataclass

import numpy as np
import oracle
import pytest
from samples import FLOATS, edge_values, restrided, sample

import samebits as sb

HEADER = b"samebits fingerprint 1\n"


def test_the_stored_format_of_an_array():
    encoded = b"float32 [2,2]\n" + bytes.fromhex("0000803f 00000080 0000c07f 000000c0")
    x = np.float32([[1, -0.0], [-np.nan, -2]])
    assert sb.fingerprint(x) == hashlib.sha256(HEADER + encoded).hexdigest()


def test_the_stored_format_of_a_container():
    encoded = b"mapping 2\nstr 1\nabool []\n\x01str 1\nbsequence 2\nnone\nstr 2\n\xc3\xa9"
    nest = {"b": (None, "é"), "a": True}
    assert sb.fingerprint(nest) == hashlib.sha256(HEADER + encoded).hexdigest()


@pytest.mark.parametrize("dtype", [*FLOATS, "int8", "int64", "bool"])
def test_library_device_and_strides_do_not_count(place, dtype):
    x = edge_values(dtype) if dtype in FLOATS else np.arange(-13, 13).astype(dtype)
    x = x.reshape(2, 13)
    for view in (x, *restrided(x).values()):
        assert sb.fingerprint(place(view)) == oracle.fingerprint(x)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (301, 703)])
def test_byte_order_and_size(shape):
    x = sample("anything", "float32", int(np.prod(shape))).reshape(shape)
    assert sb.fingerprint(x.astype(">f4", order="F")) == oracle.fingerprint(x)


def test_everything_else_counts():
    zeros = np.zeros(4, np.float16)
    distinct = [
        *(zeros.view(dtype) for dtype in (np.float16, oracle.BFLOAT16, np.int16, np.uint16)),
        *(zeros.reshape(shape) for shape in [(2, 2), (1, 4), (4, 1)]),
        -zeros,
        np.float16([0, 0, 0, 6e-8]),
        [zeros],
        [[zeros]],
        [zeros[:1], zeros[1:]],
        [zeros[1:], zeros[:1]],
        {0: zeros},
        {"0": zeros},
        ["ab", "c"],
        ["a", "bc"],
    ]
    assert len({sb.fingerprint(x) for x in distinct}) == len(distinct)


def test_equivalent_spellings():
    @dataclass
    class State:
        weights: object
        step: int

    x = np.array([[1.0, 2.0]])
    assert sb.fingerprint([[1.0, 2.0]]) == sb.fingerprint(x)
    assert sb.fingerprint(State(x, 3)) == sb.fingerprint({"step": np.int64(3), "weights": x})
    assert sb.fingerprint(np.uint8([2, 0]).view(bool)) == sb.fingerprint([True, False])


def test_the_input_keeps_its_nan_payloads():
    x = edge_values("float64")
    sb.fingerprint(x)
    assert x.tobytes() == edge_values("float64").tobytes()


def test_an_unreadable_leaf_is_named():
    with pytest.raises(TypeError, match=r"x\['a'\]\[1\] \(set\)"):
        sb.fingerprint({"a": [np.ones(1), {1.0}]})


def test_extra_memory_is_bounded():
    x = np.broadcast_to(np.array([np.nan, 1.0], ">f8"), (4_000_000, 2))
    tracemalloc.start()
    try:
        sb.fingerprint(x)
        sb.diff(x, x[:, ::-1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 8
