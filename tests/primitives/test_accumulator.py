"""An Accumulator holds its sum exactly, however the terms arrive."""

import math
import struct
import zlib

import numpy as np
import oracle
import pytest
from checks import assert_bits, expected
from samples import FLOATS, every_kind, factors, generator, sample

import samebits as sb


@pytest.mark.parametrize("dtype", FLOATS)
def test_sums_and_products_in_pieces(engine, dtype):
    x, y = every_kind(dtype, 2, 101).T, factors(dtype, 2, 101).T
    sums, products = sb.Accumulator(x.shape[1:]), sb.Accumulator(x.shape[1:])
    for piece in np.split(generator(dtype).permutation(101), [0, 1, 40]):
        sums.add(engine(x[piece]))
        products.add_products(engine(x[piece]), engine(y[piece]))
    for form in oracle.FORMATS.values():
        options = {"axis": 0, "dtype": form.dtype}
        assert_bits(sums.result(form.dtype), expected("sum", x, **options))
        assert_bits(products.result(form.dtype), expected("vecdot", x, y, **options))


def test_a_long_input(engine):
    x = sample("buried_tie", "float64", 40_003)
    assert_bits(sb.Accumulator().add(engine(x)).result(), expected("sum", x))


def test_it_sums_over_the_axes_ahead_of_its_shape(engine):
    x = sample("plain", "float32", (2, 3, 4, 5))
    for kept in range(5):
        total = sb.Accumulator(x.shape[4 - kept :]).add(engine(x)).result(np.float32)
        assert_bits(total, oracle.sum(x, tuple(range(4 - kept))))


def test_the_result_is_in_the_library_of_the_last_input(place):
    total = sb.Accumulator((2,)).add(np.array([1e300, 1.0]))
    assert total.add(place(np.array([[1e-300, 2.0], [-1e300, 3.0]]))) is total
    assert place.holds(total.result())
    assert_bits(total.result(), np.array([1e-300, 6.0]))
    assert_bits(sb.Accumulator.from_bytes(total.to_bytes()).result(), np.array([1e-300, 6.0]))


def test_types_mix_and_reading_a_result_loses_nothing():
    total = sb.Accumulator().add(np.float16([2048])).add(np.array([2**62 + 1]))
    assert_bits(total.result(np.float16), np.float16(math.inf))
    total.add_products(np.float32([2**31]), np.array([-(2.0**31)]))
    assert_bits(total.result(), np.float64(2049))


def test_it_spans_every_product_of_two_doubles():
    extremes = np.array([np.finfo(np.float64).max, 5e-324])
    total = sb.Accumulator().add_products(extremes, -extremes)
    assert_bits(total.result(), np.float64(-math.inf))
    total.add_products(extremes[:1], extremes[:1])
    assert_bits(total.result(), np.float64(-0.0))


def test_an_empty_accumulator_is_zero():
    assert_bits(sb.Accumulator((2, 3)).result(), np.zeros((2, 3)))
    assert_bits(sb.Accumulator((0,)).add(np.ones((4, 0))).result(), np.zeros(0))


def test_merging_is_exact_and_leaves_its_operands_alone(engine):
    x = every_kind("float64", 1, 60).T
    a, b, c = (sb.Accumulator(x.shape[1:]).add(engine(part)) for part in np.split(x, 3))
    before = a.to_bytes(), b.to_bytes()
    assert_bits((a + b + c).result(), oracle.sum(x, 0))
    assert (a + b + c).to_bytes() == (c + (b + a)).to_bytes()
    assert (a.to_bytes(), b.to_bytes()) == before


def test_repeated_doubling_carries_between_limbs():
    x = np.array([[1 - 2.0**-53, -(1 - 2.0**-53)]])
    total = sb.Accumulator((2,)).add(x)
    for _ in range(200):
        total = total + total
    assert_bits(total.result(), x[0] * 2.0**200)


def test_equal_values_have_equal_bytes(place):
    plain = sb.Accumulator().add(np.array([-1.5]))
    roundabout = sb.Accumulator().add(place(np.array([1e300, -1.0, -1e300, 5e-324, -5e-324])))
    roundabout.add_products(place(np.float32([0.25])), place(np.float32([-2])))
    assert plain.to_bytes() == roundabout.to_bytes()
    assert plain.to_bytes() != plain.add(np.array([5e-324])).to_bytes()


@pytest.mark.parametrize(
    ("a", "b"), [([math.inf], [math.inf, 3.0, math.inf]), ([math.nan], [math.inf, 1.0, -math.inf])]
)
def test_equal_special_values_have_equal_bytes(a, b):
    assert sb.Accumulator().add(a).to_bytes() == sb.Accumulator().add(b).to_bytes()


def test_bytes_restore_everything():
    x = every_kind("float64", 2, 30).T.reshape(30, 4, 6)
    saved = sb.Accumulator((4, 6)).add(x[:17]).to_bytes()
    restored = sb.Accumulator.from_bytes(saved)
    assert restored.to_bytes() == saved
    assert_bits(restored.add(x[17:]).result(), oracle.sum(x, 0))


def test_damaged_bytes_are_refused():
    saved = sb.Accumulator((2,)).add(np.array([1.5, -3e200])).to_bytes()
    cut = [saved[:length] for length in range(len(saved))]
    flipped = [saved[:i] + bytes([saved[i] ^ 0x40]) + saved[i + 1 :] for i in range(len(saved))]
    for damaged in [*cut, *flipped, saved + b"\0"]:
        with pytest.raises(ValueError, match=r"\w"):
            sb.Accumulator.from_bytes(damaged)


def test_shapes_must_match():
    with pytest.raises(ValueError, match=r"\(3,\)"):
        sb.Accumulator((3,)).add(np.ones((3, 2)))
    with pytest.raises(ValueError, match=r"\(3,\)"):
        sb.Accumulator((3,)) + sb.Accumulator((2,))
    with pytest.raises(TypeError):
        sb.Accumulator() + 1.0


def test_format_version_1_as_the_manual_specifies_it():
    body = b"SBACC" + struct.pack("<BHQ", 1, 1, 3)
    body += bytes([1, 67, 2, 0, 0, 0, 3, 0, 0]) + struct.pack("<2I", 2**31, 5)
    stored = body + struct.pack("<I", zlib.crc32(body))
    values = np.array([-5.5, 0, np.inf])
    assert_bits(sb.Accumulator.from_bytes(stored).result(), values)
    assert sb.Accumulator(3).add(values).to_bytes() == stored


def test_an_empty_shape_that_no_array_can_have_is_refused():
    body = b"SBACC" + struct.pack("<BH2Q", 1, 2, 0, 2**61)
    with pytest.raises(ValueError, match="no array has"):
        sb.Accumulator.from_bytes(body + struct.pack("<I", zlib.crc32(body)))
