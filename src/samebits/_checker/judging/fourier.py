"""A Fourier transform, whose rounding errors spread over all the results of a line.

For a transform of N points with the factor s, let Y = s sqrt(N) ||x||, over the elements that it
reads. Y is the 2-norm of the exact results, and it bounds s sum|x|.

Any order: each part is within (20 log2(4 N) + P) u Y. Each level of a radix-2 transform loses
at most (1 + 4 sqrt 2) u Y in the 2-norm (Higham), and Bluestein's method takes three transforms of
under 4 N points. P adds up each length's largest prime factor, whose butterfly may be a plain sum.

A good algorithm: within (8 + 2 log2 N) u M, where M is the larger of the largest result and
Y / sqrt(N). A stage's values that feed one result have a sum of squares of at most M^2, so
independent roundings add a deviation of about u M / 2 for each stage. The usual bound is four times
as wide. These two are statistical, and the tests hold stock libraries to them.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

from samebits._arrays.moves import moves_of
from samebits._arrays.parts import from_pairs, is_complex
from samebits._checker import array_ops as ops
from samebits._checker.judging.claim import Claim, Expected, Model, Orders
from samebits._core.dtypes import FLOAT64
from samebits._core.locks import made_once
from samebits._plans.work.fourier import Form
from samebits._primitives import plain
from samebits.fft._arguments import KINDS, steps_along_axes, steps_along_axis
from samebits.fft._transform import Steps, transform

USUAL = 4


def _largest_prime(n: int) -> int:
    factor = 2
    while factor * factor <= n:
        n, factor = (n // factor, factor) if n % factor == 0 else (n, factor + 1)
    return n


@dataclasses.dataclass(eq=False)
class Transform(Claim):
    parts: Any  # of the operand
    is_complex: bool
    steps: Steps

    is_normwise = True
    beyond_all = "No rounding of a fast Fourier transform explains it."

    def __post_init__(self) -> None:
        reason = (
            "A line holds an infinity or NaN, or overflows, and algorithms differ in the result."
        )
        self.excuse = reason, lambda _: ops.xp_of(self.parts).isnan(self._reference[0])

    def inputs(self) -> Iterator[Any]:
        return iter([self.parts] * ops.type_of(self.parts).is_float)

    def mapped(self, change: Callable[[Any], Any], *, addend_too: bool = False) -> "Transform":
        return dataclasses.replace(self, parts=next(map(change, self.inputs()), self.parts))

    @made_once
    def _points(self) -> int:
        return math.prod(along.length for along in self.steps)

    @made_once
    def _reference(self) -> tuple[Any, Any, Any]:
        """The results in float64, and for each line its largest result and sqrt(N) ||x||."""
        parts, moves = ops.wide(self.parts), moves_of(self.parts)
        first_steps = {along.axis: along for along in reversed(self.steps)}
        for axis, along in first_steps.items():
            parts = moves.narrow(parts, axis, 0, along.takes)
        value = ops.in_parts(transform(from_pairs(parts) if self.is_complex else parts, self.steps))
        gives_real = self.steps[-1].form is Form.TO_REAL

        def norm(x: Any, has_parts: bool, ord: float) -> Any:
            axes = (*first_steps, *[x.ndim - 1] * has_parts)
            found = plain.norm(x, ord=ord, axis=axes, keepdims=True)
            found = found[..., 0] if has_parts else found
            return found if gives_real else found[..., None]

        # Half a spectrum stands for the whole.
        size = norm(parts, self.is_complex, 2) * math.sqrt(self._points * (1 + gives_real))
        value = moves.xp.where(moves.xp.isfinite(4 * size), value, math.nan)
        return value, norm(value, not gives_real, math.inf), size

    def expected(self, model: Model) -> Expected:
        value, largest, unscaled = self._reference
        xp, points = ops.xp_of(value), self._points
        size = unscaled * math.prod(along.length ** (-along.halves / 2) for along in self.steps)
        if model.orders in (Orders.ANY, Orders.NARROW_STEPS):
            primes = sum(_largest_prime(along.length) for along in self.steps)
            roundings = 20 * math.log2(4 * points) + primes
        else:
            roundings = (8 + 2 * math.log2(points)) * (USUAL if model.orders is Orders.USUAL else 1)
            size = xp.maximum(largest, size / math.sqrt(points))
        roundings *= 1 + (model.working is FLOAT64)  # the reference rounds as well
        radius, floor = size * (roundings * model.unit), roundings * points * model.underflow
        if model.orders is Orders.GOOD:
            return Expected(value, radius, floor=floor)
        overflows = ~(4 * unscaled <= ops.largest_finite(model.working))
        return Expected(value, radius, floor=floor, may_reach=(overflows, overflows))


def claim_of(x: Any, steps: Steps) -> Transform | None:
    return Transform(ops.in_parts(x), is_complex(x), steps) if steps else None


def _along_axis(
    name: str, a: Any, n: Any = None, axis: Any = -1, norm: Any = None, out: None = None
) -> Transform | None:
    return claim_of(a, steps_along_axis(name, tuple(a.shape), n, axis, norm))


def _along_axes(
    name: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None, out: None = None
) -> Transform | None:
    return claim_of(a, steps_along_axes(name, tuple(a.shape), s, axes, norm))


def _along_two_axes(
    name: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None, out: None = None
) -> Transform | None:
    return _along_axes(name, a, s, axes, norm)


_BY_RANK: dict[str, Callable[..., Transform | None]] = {"2": _along_two_axes, "n": _along_axes}

# With the arguments of sb.fft and numpy.fft.
CLAIMS: dict[str, Callable[..., Claim | None]] = {
    name: functools.partial(_BY_RANK.get(name[-1], _along_axis), name) for name in KINDS
}
