"""The complex elementary functions from MPC, and the errors of results against them."""

import math

import gmpy2
import numpy as np
from gmpy2 import mpc, mpfr

PRECISION = 80
LONG = 2400  # so many bits hold 1 + z, and what cancels in e^z - 1, for any float64


def _long(function):
    """For those that MPC lacks."""

    def evaluated(z):
        with gmpy2.context(precision=LONG):
            return function(z)

    return evaluated


def _over(z, number):
    return mpc(z.real / number, z.imag / number)


IN_MPC = "sqrt exp log log10 sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()  # noqa: SIM905
FUNCTIONS = {
    **{name: getattr(gmpy2, name) for name in IN_MPC},
    "log2": lambda z: _over(gmpy2.log(z), gmpy2.log(2)),
    "rsqrt": lambda z: 1 / gmpy2.sqrt(z),
    "exp2": _long(lambda z: gmpy2.exp(mpc(z.real * gmpy2.log(2), z.imag * gmpy2.log(2)))),
    "expm1": _long(lambda z: gmpy2.exp(z) - 1),
    "log1p": _long(lambda z: gmpy2.log(mpc(z.real + 1, z.imag))),
    "sigmoid": _long(lambda z: 1 / (1 + gmpy2.exp(-z))),
    "pow": lambda z, w: z**w,
}


def exact(name, *operands):
    with gmpy2.context(precision=PRECISION):
        rows = zip(*(x.ravel().tolist() for x in operands), strict=True)
        return [FUNCTIONS[name](*map(mpc, row)) for row in rows]


def errors(found, right):
    """In ulps, of the worse part by its own ulp, and of the worse part by the larger part's ulp."""
    limits = np.finfo(found.dtype)
    top = mpfr(2) ** int(limits.maxexp)

    def ulp(x):
        exponent = gmpy2.get_exp(x) - 1 if x else limits.minexp
        return mpfr(2) ** int(max(exponent, limits.minexp) - limits.nmant)

    each, whole = [], []
    with gmpy2.context(precision=PRECISION):
        for z, w in zip(found.ravel().tolist(), right, strict=True):
            # An infinity stands for every number past the range.
            own, true = ([max(min(mpfr(x), top), -top) for x in (v.real, v.imag)] for v in (z, w))
            gaps = [abs(a - b) if z == z else math.inf for a, b in zip(own, true, strict=True)]
            each.append(max(float(gap / ulp(x)) for gap, x in zip(gaps, true, strict=True)))
            whole.append(float(max(gaps) / ulp(max(map(abs, true)))))
    return np.array(each), np.array(whole)
