"""Claims for stock special functions, against ours in float64.

Nobody documents their errors, so each bound follows the usual formula: a few ulps of the terms that
it adds, and what a few ulps in each argument would do. The second part is measured on both sides of
the argument, as these functions are not monotonic.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from samebits import special
from samebits._checker import array_ops as ops
from samebits._checker.judging.balls import Ball
from samebits._checker.judging.claim import Orders
from samebits._checker.judging.primitives import function_of
from samebits._checker.judging.stepwise import Stepwise
from samebits._primitives import plain
from samebits.special._evaluation import evaluate

ULPS, ARGUMENT_ULPS = 16, 2
MOST_CLEARED = 2.0**-7  # a larger relative error of a tail is at best unchecked
NEAR_UNDERFLOW = 1024  # times the least normal number: below this, a factor may have underflowed

Terms = Callable[..., Any]  # takes the result's size and the arguments, and gives the terms' size


def _log_size(x: Any) -> Any:
    return ops.finite_part(abs(plain.log(abs(x))))


def _of_logarithm(size: Any, x: Any) -> Any:
    """A recurrence or a reflection leaves terms that can cancel, as at the zeros."""
    return size + 1 + (x < 0) * _log_size(x) * (1 + abs(x))


def _of_digamma(size: Any, x: Any) -> Any:
    return size + 1 + _log_size(x)


def _of_powers(size: Any, s: Any, q: Any) -> Any:
    """Each power may be exp(-s log q). Below zero, the terms on both sides of it can cancel."""
    nearest = abs(q - ops.xp_of(q).round(q))
    return (size + (q < 0) * ops.finite_part(plain.pow(nearest, -s))) * (1 + s * _log_size(q) / 4)


def _of_polygamma(size: Any, n: Any, x: Any) -> Any:
    weight = special.gamma(n + 1)
    powers = _of_powers(size / weight, n + 1, x) * weight * (1 + _log_size(weight) / 4)
    return ops.xp_of(size).where(n == 0, _of_digamma(size, x), powers)


def _of_tail(size: Any, exponent: Any, is_direct: Any) -> Any:
    """The smaller tail is an exponential, and the other is 1 less that."""
    tail = ops.xp_of(size).where(is_direct, size, abs(1 - size))
    return size + tail * exponent / 4 + ~is_direct


def _gamma_exponent(a: Any, x: Any) -> Any:
    return a * _log_size(x) + x + abs(special.gammaln(a))


def _of_lower(size: Any, a: Any, x: Any) -> Any:
    return _of_tail(size, _gamma_exponent(a, x), (x < a) | (x < 1))


def _of_upper(size: Any, a: Any, x: Any) -> Any:
    return _of_tail(size, _gamma_exponent(a, x), (x > a) & (x > 1.1))


def _of_slope(size: Any, a: Any, x: Any) -> Any:
    tail = ops.xp_of(size).minimum(special.gammainc(a, x), special.gammaincc(a, x) + (x <= 1))
    return (size + tail * (_log_size(x) + abs(special.digamma(a + 1)))) * (
        1 + _gamma_exponent(a, x)
    )


def _of_beta(size: Any, a: Any, b: Any, x: Any) -> Any:
    gammas = sum(abs(special.gammaln(z)) + 16 for z in (a, b, a + b))
    exponent = a * _log_size(x) + b * _log_size(1 - x) + gammas
    return _of_tail(size, exponent, x < (a + 1) / (a + b + 2))


_TERMS: dict[str, Terms] = {
    "gammaln": _of_logarithm,
    "lgamma": _of_logarithm,
    "digamma": _of_digamma,
    "polygamma": _of_polygamma,
    "hurwitz_zeta": _of_powers,
}
_PLAIN_TERMS: dict[str, Terms] = {
    "zeta": lambda size, x: size * (x < 0) / (abs(x) + 0.01),  # 1 - x is rounded beside the pole
    "gammainc": _of_lower,
    "gammaincc": _of_upper,
    "gammainc_slope": _of_slope,
    "betainc": _of_beta,
}
_COUNTING = ("polygamma", "hurwitz_zeta")  # their first argument may have to stay an integer


def _further_loss(name: str, out: Ball, values: list[Any]) -> Any:
    """What plain formulas lose, and good ones do not."""
    model = out.model
    loss = out.size * (out.size < NEAR_UNDERFLOW * ops.smallest_normal(model.working))
    if name in ("i0", "i1"):  # exp(x) overflows a little sooner
        overflows = abs(values[0]) > math.log(ops.largest_finite(model.working))
        return out.xp.where(overflows, math.inf, loss)
    if name not in _PLAIN_TERMS:
        return loss
    plain_loss = ops.finite_part(_PLAIN_TERMS[name](out.size, *values)) * (2 * ULPS * model.unit)
    if model.orders is Orders.USUAL:  # past this the bound says little, and clears nothing
        plain_loss = out.xp.minimum(plain_loss, out.size * MOST_CLEARED + 2 * ULPS * model.unit)
    return loss + plain_loss


def _applied(name: str, *operands: Ball) -> Ball:
    function: Any = special.erfinv if name == "erfinv" else functools.partial(evaluate, name)
    model, values = operands[0].model, [x.value for x in operands]
    out = Ball(model, function(*values), rounds=True)
    terms = ops.finite_part(_TERMS[name](out.size, *values)) if name in _TERMS else out.size
    out.radius = terms * (2 * ULPS * model.unit) + ULPS * model.underflow
    if model.orders in (Orders.USUAL, Orders.ANY):
        out.radius = out.radius + _further_loss(name, out, values)
    for k, x in enumerate(operands):
        ulps = 0 if k == 0 and name in _COUNTING else ARGUMENT_ULPS
        step = x.error + x.size * (2 * ulps * model.unit)
        ends = (function(*values[:k], x.value + way, *values[k + 1 :]) for way in (step, -step))
        out.radius = out.radius + out.xp.maximum(
            *(ops.finite_part(abs(y - out.value)) for y in ends)
        )
    return out


def claim(name: str, *operands: Any) -> Stepwise:
    """`name` is erfinv, or one of SPECIAL_FUNCTIONS."""
    return function_of(functools.partial(_applied, name), *operands)


def multivariate_gamma(x: Any, p: int) -> Stepwise:
    def steps(x: Ball) -> Ball:
        terms = (_applied("lgamma", x - k / 2) for k in range(p))
        return sum(terms, x.lift(p * (p - 1) / 4 * math.log(math.pi)))

    return function_of(steps, x)


def _claim_on(name: str, **operands: Any) -> Stepwise:
    given = [x for x in operands.values() if x is not None]
    return claim("hurwitz_zeta" if name == "zeta" and len(given) == 2 else name, *given)


CLAIMS = {name: functools.partial(_claim_on, name) for name in special.__all__}
