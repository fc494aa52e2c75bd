"""The elementary functions from MPFR, which shares nothing with samebits.

MPFR truncates to 128 bits and says whether that lost anything. One more bit for that loss makes a
number that rounds to every type as the exact value does, and `oracle.Format` rounds it.
"""

import functools

import gmpy2
import numpy as np
import oracle
from gmpy2 import mpfr

PRECISION = 128
FAR = 5000  # an exponent past every type's range


@functools.cache
def _directed(precision):
    return [
        gmpy2.context(precision=precision, round=way) for way in (gmpy2.RoundDown, gmpy2.RoundUp)
    ]


def _sigmoid(x):
    """Truncated like the others. Precision grows until both ends of an interval agree."""
    if not gmpy2.is_regular(x):
        return 1 / (1 + gmpy2.exp(-x))
    # Past 2^12 or below 2^-400, all arguments of one sign truncate or underflow alike.
    x = gmpy2.copy_sign(mpfr(min(max(abs(x), 2.0**-400), 2.0**12)), x)
    context = gmpy2.get_context()
    precision = context.precision + 32
    while True:
        down, up = _directed(precision)
        power = down.exp(-x)
        low = +down.div(1, up.add(1, up.next_above(power)))
        high = up.div(1, down.add(1, power))
        if low == +high or high == 1:
            context.inexact = True  # the result is transcendental
            return low
        precision *= 2


def _rsqrt(x):
    return 1 / x if x == 0 else gmpy2.rec_sqrt(x)  # IEEE 754 keeps a zero's sign; MPFR does not


def _erfc(x):
    return gmpy2.erfc(gmpy2.copy_sign(mpfr(64), x) if abs(x) > 64 else x)  # faster, and as far out


FUNCTIONS = {
    "exp": gmpy2.exp,
    "expm1": gmpy2.expm1,
    "log": gmpy2.log,
    "log1p": gmpy2.log1p,
    "log2": gmpy2.log2,
    "sin": gmpy2.sin,
    "cos": gmpy2.cos,
    "tanh": gmpy2.tanh,
    "sigmoid": _sigmoid,
    "erf": gmpy2.erf,
    "erfc": _erfc,
    "rsqrt": _rsqrt,
    "pow": lambda x, y: x**y,
    "tan": gmpy2.tan,
    "asin": gmpy2.asin,
    "acos": gmpy2.acos,
    "atan": gmpy2.atan,
    "atan2": gmpy2.atan2,
    "sinh": gmpy2.sinh,
    "cosh": gmpy2.cosh,
    "asinh": gmpy2.asinh,
    "acosh": gmpy2.acosh,
    "atanh": gmpy2.atanh,
    "exp2": gmpy2.exp2,
    "exp10": gmpy2.exp10,
    "log10": gmpy2.log10,
    "cbrt": gmpy2.cbrt,
    "hypot": gmpy2.hypot,
}
BINARY = ("pow", "atan2", "hypot")
UNARY = tuple(name for name in FUNCTIONS if name not in BINARY)


def numbers(x):
    """The elements as Python numbers, exactly."""
    if x.dtype.name not in oracle.FORMATS:
        return [int(n) for n in x.ravel().tolist()]
    with np.errstate(invalid="ignore"):
        return x.astype(np.float64).ravel().tolist()


def _bits(form, value, inexact):
    if gmpy2.is_nan(value):
        return form.nan
    sign = form.sign if gmpy2.is_signed(value) else 0
    if gmpy2.is_infinite(value) or gmpy2.is_zero(value):
        return sign | (form.infinity if value else 0)
    mantissa, exponent = value.as_mantissa_exp()
    return sign | form.round(
        2 * abs(int(mantissa)) + inexact, max(-FAR, min(int(exponent), FAR)) - 1
    )


def evaluate(name, *operands, dtype=None):
    """The correctly rounded results, by default in the first operand's type."""
    operands = np.broadcast_arrays(*operands)
    form = oracle.FORMATS[np.dtype(dtype or operands[0].dtype).name]
    function, bits = FUNCTIONS[name], []
    with gmpy2.context(precision=PRECISION, round=gmpy2.RoundToZero):
        context = gmpy2.get_context()
        for arguments in zip(*map(numbers, operands), strict=True):
            context.inexact = False
            value = function(*map(mpfr, arguments))
            bits.append(_bits(form, value, context.inexact))
    return form.array(bits).reshape(operands[0].shape)


def integer_power(x, y, dtype):
    """x^y modulo the type's range; for y < 0, the real result cut toward zero, or 0 for x = 0."""
    x, y = np.broadcast_arrays(x, y)
    size = np.dtype(dtype).itemsize
    powers = [
        pow(a, abs(b), 1 << 8 * size) if b >= 0 or abs(a) == 1 else 0
        for a, b in zip(numbers(x), numbers(y), strict=True)
    ]
    return np.array(powers, f"u{size}").view(dtype).reshape(x.shape)
