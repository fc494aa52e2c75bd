"""Elementwise primitives, with answers from the oracles or from NumPy where that is exact."""

import operator
from functools import partial

import function_oracle
import gmpy2
import jax
import jax.numpy as jnp
import numpy as np
import oracle
from jax import lax
from jax_mode_tools import TYPES, Case
from samples import edge_values, generator


def patterns(x):
    return x.view(f"u{x.itemsize}")


def hard_pairs(dtype, count=120):
    """All pairs of edge values, then any patterns, subnormals, and numbers with ties to round."""
    form, rng = oracle.FORMATS[dtype], generator("jax pairs", dtype)

    def operand(grid):
        noise = rng.integers(0, 2 * form.sign, count, dtype=np.uint64).astype(form.unsigned)
        tiny = noise & form.unsigned.type(form.sign | (2 << form.fraction_bits) - 1)
        plain = np.r_[rng.normal(0, 3, count), rng.integers(-9, 9, count) / 2].astype(form.dtype)
        return np.concatenate([grid.ravel(), noise.view(form.dtype), tiny.view(form.dtype), plain])

    return tuple(map(operand, np.meshgrid(edge_values(dtype), edge_values(dtype))))


def one_nan(x):
    form = oracle.FORMATS[x.dtype.name]
    return np.where(np.isnan(x), form.array([form.nan]), x)


def exactly(function):
    """For NumPy functions that round nothing."""

    def expected(*operands):
        result = function(*(x.astype(np.float64) for x in operands))
        return result if result.dtype == bool else one_nan(result.astype(operands[0].dtype))

    return expected


def maximum(x, y):
    return np.where(x == y, np.where(np.signbit(x), y, x), np.maximum(x, y))


def minimum(x, y):
    return -maximum(-x, -y)


def converted(x, dtype):
    return oracle.multiply(x, np.ones((), x.dtype), dtype=dtype)


def _total_order(relation, x, y):
    sign = oracle.FORMATS[x.dtype.name].sign
    keys = ([n if n < sign else sign - 1 - n for n in patterns(z).tolist()] for z in (x, y))
    return np.array(list(map(relation, *keys)))


def _away_from_zero(x):
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _nextafter(x, y):
    return one_nan(np.where(x == y, y, np.nextafter(x, y)))


def _four_bit_exponent(x):
    fraction, exponent = np.frexp(x)
    size = np.ldexp(np.rint(abs(fraction) * 8), exponent - 3)
    return np.copysign(np.where(size >= 256, np.inf, np.where(size < 2**-6, 0, size)), x)


def _to_int32(x):
    return np.clip(np.nan_to_num(x.astype(np.float64)), -(2**31), 2**31 - 1).astype(np.int32)


def _fifth_power(x):
    square = oracle.multiply(x, x)
    return oracle.multiply(oracle.multiply(square, square), x)


def arithmetic(x, y):
    """What a GPU computes with XLA's own instructions, and the rewrites that threaten it."""
    add, multiply, divide = oracle.add, oracle.multiply, oracle.divide
    zero, third, six = (np.array(value, x.dtype) for value in (0, 1 / 3, 6))
    others = [np.dtype(name) for name in TYPES if name != x.dtype.name]
    return [
        Case("add", lax.add, (x, y), add),
        Case("sub", lax.sub, (x, y), oracle.subtract),
        Case("mul", lax.mul, (x, y), multiply),
        Case("div", lax.div, (x, y), divide),
        Case("sqrt", lax.sqrt, (x,), oracle.sqrt),
        Case("add of zero", lambda x: x + 0, (x,), lambda x: add(x, zero)),
        Case("div by a constant", lambda x: x / 6, (x,), lambda x: divide(x, six)),
        Case(
            "add to a product", lambda x, y: x * y + x, (x, y), lambda x, y: add(multiply(x, y), x)
        ),
        Case(
            "square plus 1/3",
            lambda x: lax.square(x) + third,
            (x,),
            lambda x: add(multiply(x, x), third),
        ),
        Case("add twice", lambda x: x + 6 + third, (x,), lambda x: add(add(x, six), third)),
        *[
            Case(
                f"convert_element_type to {other} and back",
                lambda x, other=other: (x.astype(other), x.astype(other).astype(x.dtype)),
                (x,),
                lambda x, other=other: (z := converted(x, other), converted(z, x.dtype)),
            )
            for other in others
        ],
    ]


def exact(x, y):
    dtype, one = x.dtype, np.ones((), x.dtype)
    sign = patterns(-np.zeros(1, dtype))
    whole = np.array([0, -3, 2049, 2**24 + 1, 2**24 + 2**16 + 1, -(2**31), 2**31 - 1], np.int32)
    wide = np.array([2**63 + 2**39 + 1, 2**63 + 2**10 + 1, 2**64 - 1], np.uint64)
    cases = [
        Case("neg", lax.neg, (x,), lambda x: oracle.multiply(x, -np.ones_like(x))),
        Case(
            "abs",
            lax.abs,
            (x,),
            lambda x: oracle.multiply((patterns(x) & ~sign).view(dtype), np.ones_like(x)),
        ),
        Case("sign", lax.sign, (x,), exactly(lambda x: np.copysign(np.sign(x), x))),
        Case("floor", lax.floor, (x,), exactly(np.floor)),
        Case("ceil", lax.ceil, (x,), exactly(np.ceil)),
        Case("round to even", jnp.rint, (x,), exactly(np.rint)),
        Case("round away", lax.round, (x,), exactly(_away_from_zero)),
        Case("rem", lax.rem, (x, y), exactly(np.fmod)),
        Case("nextafter", lax.nextafter, (x, y), _nextafter),
        Case("is_finite", lax.is_finite, (x,), exactly(np.isfinite)),
        Case("max", lax.max, (x, y), exactly(maximum)),
        Case("min", lax.min, (x, y), exactly(minimum)),
        Case(
            "clamp",
            lambda x, y: lax.clamp(y, x, one),
            (x, y),
            exactly(lambda x, y: minimum(maximum(y, x), 1.0)),
        ),
        Case(
            "reduce_precision",
            lambda x: lax.reduce_precision(x, 4, 2),
            (x,),
            exactly(_four_bit_exponent),
        ),
        Case("integer_pow", lambda x: x**-5, (x,), lambda x: oracle.divide(one, _fifth_power(x))),
        Case("add_any", lambda x, y: jax.vjp(lambda z: (z, z), x)[1]((x, y)), (x, y), oracle.add),
        Case("iota", lambda: lax.iota(dtype, 2100), (), lambda: np.arange(2100).astype(dtype)),
        Case(
            "convert_element_type to bool",
            lambda x: x.astype(bool),
            (x,),
            exactly(lambda x: x != 0),
        ),
        Case("convert_element_type to int32", lambda x: x.astype(np.int32), (x,), _to_int32),
        *[
            Case(
                f"convert_element_type of {n.dtype}",
                lambda n: n.astype(dtype),
                (n,),
                lambda n: converted(n, dtype),
            )
            for n in (whole, wide, whole.astype(np.int16), whole > 0)
        ],
        *[
            Case(name, getattr(lax, name), (x, y), exactly(getattr(operator, name)))
            for name in ("eq", "ne", "lt", "le", "gt", "ge")
        ],
        *[
            Case(
                f"{name}_to",
                getattr(lax, f"{name}_to_p").bind,
                (x, y),
                partial(_total_order, getattr(operator, name)),
            )
            for name in ("eq", "lt", "le")
        ],
    ]
    if hasattr(lax, "one_minus_square"):
        cases.append(
            Case(
                "one_minus_square",
                lax.one_minus_square,
                (x,),
                lambda x: oracle.multiply(oracle.add(one, x), oracle.subtract(one, x)),
            )
        )
    if hasattr(lax, "fmuladd"):
        cases += [
            *(Case(f.__name__, f, (x, y, x[::-1]), oracle.fma) for f in (lax.fma, lax.fmuladd)),
            Case(
                "polynomial",
                lambda x, y: lax.polynomial(x, [y, 1, y]),
                (x, y),
                lambda x, y: oracle.fma(oracle.fma(y, x, one), x, y),
            ),
        ]
    return cases


def functions(x, y):
    evaluate = function_oracle.evaluate
    return [
        *[
            Case(name, getattr(lax, name), (x,), partial(evaluate, name))
            for name in function_oracle.UNARY
            if hasattr(lax, name)
        ],
        Case("logistic", lax.logistic, (x,), partial(evaluate, "sigmoid")),
        Case("atan2", lax.atan2, (x, y), partial(evaluate, "atan2")),
        Case("pow", lax.pow, (x, y), partial(evaluate, "pow")),
    ]


def _mpfr(function):
    def expected(*operands):
        with gmpy2.context(precision=120):
            numbers = (map(gmpy2.mpfr, function_oracle.numbers(x)) for x in operands)
            return np.array([float(value) for value in map(function, *numbers)])

    return expected


def _erf_inv(x):
    """Newton's method on MPFR's erf, from SciPy's value."""
    from scipy.special import erfinv

    y = gmpy2.copy_sign(gmpy2.mpfr(float(erfinv(float(x)))), x)
    for _ in range(2 if 0 < abs(x) < 1 else 0):
        y -= (gmpy2.erf(y) - x) * gmpy2.sqrt(gmpy2.const_pi()) / 2 * gmpy2.exp(y * y)
    return y


def formulas(x):
    """These are not correctly rounded, and their answers are float64."""
    return [Case("erf_inv", lax.erf_inv, (x,), _mpfr(_erf_inv))]
