"""The oracle answers to MPFR, to the processor's own IEEE arithmetic and to plain Fractions."""

import math
from fractions import Fraction

import numpy as np
import oracle
import pytest
from checks import assert_bits
from samples import FLOATS, edge_values, every_kind, factors, generator, sample


def one_nan(x):
    return np.where(np.isnan(x), x.dtype.type(np.nan), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_agrees_with_mpfr(dtype):
    gmpy2 = pytest.importorskip("gmpy2")
    form, rng = oracle.FORMATS[dtype], generator(dtype)
    precision = form.fraction_bits + 1
    target = gmpy2.context(
        precision=precision, emin=form.least_exponent + 1, emax=form.bias + 1, subnormalize=True
    )
    roomy = gmpy2.context(precision=1000)

    def value(pattern):
        return float(form.array(pattern))

    for _ in range(3000):
        tie = 2 * int(rng.integers(1 << int(rng.integers(1, precision + 1)))) + 1
        integer = (tie << 70) + int(rng.integers(-1, 2))
        top = int(rng.choice([form.least_exponent, 1 - form.bias, 0, form.bias]))
        exponent = top + int(rng.integers(-3, 4)) - integer.bit_length()
        divisor = int(rng.integers(1, 50))
        x = roomy.mul_2exp(gmpy2.mpfr(integer, 1000), 0)
        x = roomy.mul(x, roomy.exp2(exponent))
        assert value(form.round(-integer, exponent)) == -float(target.plus(x))
        assert value(form.round_ratio(integer, divisor, exponent)) == target.div(x, divisor)
        assert value(form.round_ratio(integer * 3, 3, exponent)) == target.plus(x)
        assert value(form.round_root(integer, 1, exponent)) == target.sqrt(x)
        square = tie * tie * 3 << 140
        nudged = form.round_root(square + integer - (tie << 70), 3, 2 * exponent)
        assert value(nudged) == target.plus(x)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("operation", ["add", "subtract", "multiply", "divide", "sqrt"])
def test_elementwise_agrees_with_the_processor(operation, dtype):
    values = np.concatenate([edge_values(dtype), sample("anything", dtype, 100)])
    operands = [values] if operation == "sqrt" else [values[:, None], values]
    with np.errstate(all="ignore"):
        stock = one_nan(getattr(np, operation)(*operands))
    assert_bits(getattr(oracle, operation)(*operands), stock)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reductions_agree_with_their_definitions(dtype):
    def rounded(value):
        return oracle.from_fractions([value], dtype)[0]

    for x, y in zip(every_kind(dtype, 2, 11), factors(dtype, 2, 11), strict=True):
        if oracle.exact(x).nan.any() or oracle.exact(x).infinite.any():
            continue
        terms, weights = ([Fraction(float(v)) for v in array] for array in (x, y))
        mean = sum(terms) / 11
        assert_bits(oracle.sum(x), rounded(sum(terms)))
        assert_bits(oracle.mean(x), rounded(mean))
        assert_bits(oracle.var(x, ddof=1), rounded(sum((t - mean) ** 2 for t in terms) / 10))
        assert_bits(oracle.norm(x, ord=1), rounded(sum(map(abs, terms))))
        assert_bits(oracle.norm(x, ord=math.inf), rounded(max(map(abs, terms))))
        assert_bits(oracle.dot(x, y), rounded(sum(map(Fraction.__mul__, terms, weights))))
        assert_bits(oracle.cumsum(x)[4], rounded(sum(terms[:5])))
