"""diff and assert_same_bits say how many elements differ, by how much, and where first."""

import math

import numpy as np
import oracle
import pytest
from samples import FLOATS, edge_values, sample

import samebits as sb
from samebits.testing import assert_same_bits


@pytest.mark.parametrize("dtype", FLOATS)
def test_count_distance_and_first(place, dtype):
    a = sample("plain", dtype, (4, 5))
    b = np.asfortranarray(a)
    assert sb.diff(place(a), b).same
    patterns = b.view(oracle.FORMATS[dtype].unsigned)
    patterns[1, 3] += 2
    patterns[2, 0] -= 7
    found = sb.diff(place(a), b)
    assert found
    assert (found.count, found.total, found.max_ulps) == (2, 20, 7)
    assert (found.first.index, found.first.ulps) == ((1, 3), 2)


def test_the_first_difference_in_a_large_swapped_array():
    a = np.zeros((700, 300))
    b = np.zeros((700, 300), ">f8", order="F")
    b[699, 0], b[400, 299] = 1e-323, 5e-324
    found = sb.diff(a, b)
    assert (found.count, found.max_ulps, found.first.index) == (2, 2, (400, 299))


@pytest.mark.parametrize(
    ("a", "b", "ulps"),
    [
        (0.0, -0.0, 0),
        (5e-324, -5e-324, 2),
        (np.finfo(np.float64).max, math.inf, 1),
        (-math.inf, math.inf, 2 * 0x7FF0_0000_0000_0000),
        (math.nan, math.inf, math.inf),
        (np.int8(-128), np.int8(127), 255),
        (2**63 - 1, -(2**63), 2**64 - 1),
        (np.uint64(0), np.uint64(2**64 - 1), 2**64 - 1),
        (True, False, 1),
    ],
)
def test_distances(a, b, ulps):
    for found in (sb.diff(a, b), sb.diff(b, a)):
        assert (found.count, found.max_ulps) == (1, ulps)


@pytest.mark.parametrize("dtype", FLOATS)
def test_all_nans_are_one_value(dtype):
    nans = edge_values(dtype)[-4:]
    assert_same_bits(nans, nans[::-1])


@pytest.mark.parametrize("dtype", FLOATS)
def test_values_are_spelled_so_that_they_read_back(dtype):
    for value in [*edge_values(dtype)[:-6], *sample("wide", dtype, 50)]:
        hexadecimal, decimal = sb.diff(value, -value).first.a.split()
        assert float.fromhex(hexadecimal).hex() == float(value).hex()
        assert oracle.from_fractions([decimal.strip("()")], dtype)[0] == value


def test_the_wording_of_a_failure():
    a = {"loss": 1.0, "layers": [np.float32([[1, 2]]), np.zeros(2)], "only": None, "mode": "x"}
    b = {"loss": 1, "layers": (np.float32([[1, 2.0000005]]), np.zeros(3), 7), "mode": "y"}
    with pytest.raises(AssertionError) as failure:
        assert_same_bits(a, b)
    assert str(failure.value).splitlines() == [
        "a['loss'] is float64 of shape (), but b['loss'] is int64 of shape ().",
        "a['layers'][1] is float64 of shape (2,), but b['layers'][1] is float64 of shape (3,).",
        "b['layers'][2] exists, but a['layers'][2] does not.",
        "a['only'] exists, but b['only'] does not.",
        "a['mode'] is 'x', but b['mode'] is 'y'.",
        "Bits differ in 1 of 2 elements; the largest gap is 2 ulps.",
        "The first gap is 2 ulps:",
        "  a['layers'][0][0, 1] = 0x1.000000p+1 (2)",
        "  b['layers'][0][0, 1] = 0x1.000004p+1 (2.00000048)",
    ]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.zeros(1), np.zeros(())),
        (np.zeros((0, 2)), np.zeros((2, 0))),
        (np.zeros(2, np.float16), np.zeros(2, oracle.BFLOAT16)),
        ({0: np.zeros(1)}, [np.zeros(1)]),
        ({}, np.zeros(0)),
        (None, np.zeros(2)),
    ],
)
def test_nothing_is_broadcast_or_cast(a, b):
    for found in (sb.diff(a, b), sb.diff(b, a)):
        assert (found.same, found.count, len(found.mismatches)) == (False, 0, 1)


def test_equal_nests():
    a = {"x": [1.0, 2.0], "y": (np.ones(3), None, "label"), "z": [np.array(1.0), 2]}
    b = {"z": (1.0, 2), "y": [np.ones(3), None, "label"], "x": np.array([1.0, 2.0])}
    assert not sb.diff(a, b)
    assert str(sb.diff(a, b)) == "Same bits in 7 elements."


def test_a_tuple_of_numbers_is_not_promoted_past_a_difference():
    assert sb.diff((0.5, 2**53), (0.5, 2**53 + 1)).count == 1


def test_flush_to_zero_hides_nothing():
    torch = pytest.importorskip("torch")
    a, b = oracle.FORMATS["float32"].array([[1], [0]])
    usual = str(sb.diff(a, b)), sb.fingerprint(a)
    torch.set_flush_denormal(True)
    try:
        flushing = str(sb.diff(a, b)), sb.fingerprint(a)
    finally:
        torch.set_flush_denormal(False)
    assert flushing == usual
    assert "0x0.000002p-126 (1.40129846e-45)" in usual[0]
