"""Elementwise arithmetic on complex numbers, and absolute values."""

import itertools
from fractions import Fraction

import complex_oracle
import numpy as np
import oracle
import pytest
from checks import assert_bits
from complex_checks import COMPLEX, check_complex, complex_edges, complex_sample
from places import PLACES
from samples import FLOATS, edge_values, restrided, sample

import samebits as sb

BINARY = ("add", "subtract", "multiply", "divide")


def hard_operands(dtype):
    """Ties, cancellation, underflow, overflow and special values, in runs that fill vectors."""
    kinds = ("plain", "coarse", "wide", "tiny", "huge", "anything", "zeros")
    x, y, z = (
        np.concatenate([complex_sample(k, dtype, 24, seed) for k in kinds]) for seed in range(3)
    )
    w = complex_sample("plain", dtype, 24, 3)
    others = [w.conj(), 1 / w, np.full_like(w, 1.5), w, complex_sample("tiny", dtype, 24)]
    x, y = np.concatenate([x, *[w] * len(others)]), np.concatenate([y, *others])
    cancelling = complex_oracle.multiply(np.tile(w, len(others)), -np.concatenate(others))
    return x, y, np.concatenate([z, cancelling])


@pytest.mark.parametrize("dtype", COMPLEX)
def test_each_part_is_rounded_once(engine, dtype):
    x, y, z = hard_operands(dtype)
    for name in BINARY:
        check_complex(engine, name, x, y)
        check_complex(engine, name, x, y.real)
        check_complex(engine, name, x.real, y)
    for pick in itertools.product([np.asarray, np.real], repeat=3):
        check_complex(
            engine, "fma", *(f(v) for f, v in zip(pick, (x, y, z), strict=True)), dtype=dtype
        )
    check_complex(engine, "conjugate", x)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_a_tiny_term_breaks_a_tie(engine, dtype):
    digits = np.finfo(dtype).nmant + 1
    tiny = np.tile([1j, -1j, 0], 8) * 2.0 ** (-2 * digits)
    x = np.array(1 + 2.0 ** -(digits // 2) + tiny, dtype)
    y = np.array(1 + 2.0 ** (digits // 2 - digits) + tiny[0], dtype)
    assert len(set(complex_oracle.multiply(x, y).real)) == 2
    check_complex(engine, "multiply", x, y)
    check_complex(engine, "fma", x.real + dtype(0), y, x.imag)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_edges_meet_edges(engine, dtype):
    edges = complex_edges(dtype, 3)
    for name in ("multiply", "divide"):
        check_complex(engine, name, edges[:, None], edges[::2])
    check_complex(engine, "fma", edges[:, None], edges[::3], edges[::-3])


def test_mixed_types_round_once(engine):
    x, y, z = hard_operands(np.complex128)
    narrow = np.resize(complex_sample("anything", np.complex64, 99), len(x))
    integers = np.resize(sample("plain", "float64", 50).view(np.int64), len(x))
    for name in BINARY:
        check_complex(engine, name, x, y, dtype=np.complex64)
        check_complex(engine, name, narrow, y)
        check_complex(engine, name, integers, narrow)
        check_complex(engine, name, x.real, y.real, dtype=np.complex64)
    check_complex(engine, "fma", x, y, z, dtype=np.complex64)
    check_complex(engine, "fma", x, narrow, integers)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_every_library_and_layout(place, dtype):
    x, y = (complex_sample("anything", dtype, (5, 19), seed) for seed in (0, 1))
    for view in restrided(x).values():
        check_complex(place, "multiply", view, y)
    check_complex(place, "divide", x, y[:, :1])
    check_complex(place, "fma", x[0, 0], y, x.real[0])
    check_complex(place, "multiply", x[:0], y[0])
    check_complex(place, "abs", x)


def test_a_long_line_has_the_bits_of_its_pieces(engine):
    x, y = (np.resize(z, 1850) for z in hard_operands(np.complex64)[:2])
    for name, (a, b) in itertools.product(BINARY, ((x, y), (x[::-1], y.real), (x.imag, y))):
        pieces = [getattr(sb, name)(a[k : k + 370], b[k : k + 370]) for k in range(0, 1850, 370)]
        assert_bits(getattr(sb, name)(engine(a), engine(b)), np.concatenate(pieces), name)
    assert_bits(sb.divide(0.1 - 3j, engine(y)), sb.divide(0.1 - 3j, y))


def test_slabs_and_threads(hardware):
    x, y = (complex_sample("plain", np.complex64, (300, 700), seed) for seed in (0, 1))
    rows = [sb.multiply(a, b) for a, b in zip(x, y, strict=True)]
    assert_bits(sb.multiply(hardware(np.asfortranarray(x)), hardware(y)), np.stack(rows))
    assert_bits(rows[-1], complex_oracle.multiply(x[-1], y[-1]))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_python_numbers_take_the_arrays_precision(place, dtype):
    x, a, b = complex_sample("plain", dtype, 20), 0.1 - 0.3j, 0.7 + 1e-3j
    typed = [np.array(number, dtype) for number in (a, b)]
    assert_bits(sb.fma(a, place(x), b), complex_oracle.fma(typed[0], x, typed[1]))
    assert_bits(sb.divide(a, place(x.real)), complex_oracle.divide(typed[0], x.real))
    assert_bits(sb.multiply(place(x), 0.1), complex_oracle.multiply(x, typed[0].real))


def test_result_types_follow_numpy():
    for a, b in itertools.product(["c8", "c16"], ["?", "i2", "i4", "u8", "f2", "f4", "f8", "c16"]):
        assert sb.add(np.ones(1, a), np.ones(1, b)).dtype == np.promote_types(a, b)
        assert sb.add(1j, np.ones(1, b)).dtype == (1j + np.ones(1, b)).dtype
    assert sb.multiply([1j, 2], 1j).tolist() == [-1, 2j]
    with pytest.raises(TypeError, match="complex result here"):
        sb.add(np.ones(2, complex), 1, dtype=float)
    with pytest.raises(TypeError, match="real result here"):
        sb.abs(np.ones(2, complex), dtype=complex)
    with pytest.raises(TypeError, match="real numbers only"):
        sb.atan2(np.ones(2, complex), 1.0)


def test_quotients_are_accurate_at_any_scale():
    x, y = (complex_sample("wide", np.complex128, 400, seed) for seed in (0, 1))
    y[:200] = x[:200] * (0.25 + 1e-9j)
    for p, q, found in zip(x, y, sb.divide(x, y), strict=True):
        a, b, c, d = map(Fraction, (p.real, p.imag, q.real, q.imag))
        for above, part in ((a * c + b * d, found.real), (b * c - a * d, found.imag)):
            right = above / (c * c + d * d)
            if abs(right) < 2**1023:
                assert abs(Fraction(part) - right) <= abs(right) * 3 / 2**53 + Fraction(1, 2**1074)
    assert_bits(sb.divide(x, x).real, np.ones(400))


def test_quotients_follow_c99_at_infinities():
    inf, nan = np.inf, np.nan
    assert np.isinf(
        sb.divide([complex(inf, nan), 1 + 1j, complex(inf, inf)], [2j, 0j, 1 + 0j])
    ).all()
    assert (sb.divide([1e308 + 1e308j, 1j], [complex(inf, inf), complex(nan, inf)]) == 0).all()
    assert np.isnan(sb.divide([0j, complex(inf, 0)], [0j, complex(0, inf)]).view(float)).all()


def test_a_real_operand_has_no_imaginary_part():
    assert_bits(sb.multiply(2.0, np.array([complex(np.inf, 1)])), np.array([complex(np.inf, 2)]))
    assert_bits(sb.add(np.array([complex(1, -0.0)]), 1), np.array([complex(2, -0.0)]))


@pytest.mark.skipif("torch-cpu" not in PLACES, reason="needs PyTorch")
def test_pytorchs_lazy_signs_are_honoured():
    x = complex_sample("plain", np.complex64, (4, 4))
    lazy = PLACES["torch-cpu"](x).conj()
    assert lazy.is_conj()
    assert lazy.imag.is_neg()
    for name in ("multiply", "vecdot", "matmul"):
        assert_bits(
            getattr(sb, name)(lazy, lazy), getattr(complex_oracle, name)(x.conj(), x.conj())
        )
    assert_bits(sb.add(lazy.imag, lazy), complex_oracle.add(-x.imag, x.conj()))
    assert_bits(sb.sum(lazy, 0), complex_oracle.sum(x.conj(), 0))
    assert sb.fingerprint(lazy) == oracle.fingerprint(x.conj())


def test_absolute_values(engine):
    for dtype in FLOATS:
        check_complex(engine, "abs", np.tile(edge_values(dtype), 3))
    integers = np.array([-128, -127, -1, 0, 127], np.int8)
    check_complex(engine, "abs", integers)
    check_complex(engine, "abs", integers, dtype=np.uint16)
    check_complex(engine, "abs", integers, dtype=np.float32)
    check_complex(engine, "abs", complex_edges(np.complex64, 2))
    check_complex(engine, "abs", complex_sample("wide", np.complex128, 50), dtype=np.float32)
