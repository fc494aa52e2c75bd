"""Running error analysis: a float64 value, and how far honest code may have strayed from it.

Values come from samebits' own operations, and radii from the array library's.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging.claim import Model, Orders, roundings
from samebits._core.dtypes import FLOAT64, DType
from samebits._core.locks import made_once
from samebits._primitives import plain
from samebits._primitives.registry import curves

CURVES = curves()


def _is_zero(radius: Any) -> bool:
    return isinstance(radius, float) and radius == 0


def _plus(a: Any, b: Any) -> Any:
    return b if _is_zero(a) else a if _is_zero(b) else a + b


def _plus_product(a: Any, b: Any, c: Any) -> Any:
    """a + b c, in one pass where the library can."""
    if _is_zero(b) or _is_zero(a):
        return a if _is_zero(b) else b * c
    if ops.is_tensor(a) and ops.is_tensor(b):
        return a.addcmul(b, c) if ops.is_tensor(c) else a.add(b, alpha=c)
    return a + b * c


def _times(radius: Any, size: Callable[[], Any]) -> Any:
    return 0.0 if _is_zero(radius) else radius * size()


class Ball:
    """`radius` leaves out the rounding of the step that made it, if one did; `error` has it."""

    __array_ufunc__ = None

    def __init__(self, model: Model, value: Any, radius: Any = 0.0, rounds: bool = False) -> None:
        self.model, self.value, self.radius, self.rounds = model, value, radius, rounds
        self.xp = ops.xp_of(value)

    @made_once
    def size(self) -> Any:
        """The magnitude, or zero for a value that is not finite, which no step rounds."""
        return ops.finite_part(abs(self.value))

    @made_once
    def error(self) -> Any:
        if not self.rounds:
            return self.radius
        error = _plus_product(self.radius, self.size, self.model.unit) + self.model.underflow
        if self.model.orders is Orders.GOOD:
            return error
        # The largest number still takes all that lies within half an ulp of it.
        past = self.size - ops.largest_finite(self.model.working) + self.radius
        return self.xp.where(past > self.size * (self.model.unit / 2), math.inf, error)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    def _spread(self, radius: Any) -> Any:
        full = ops.is_tensor(radius) or isinstance(radius, np.ndarray)
        return self.xp.broadcast_to(radius, self.shape) if full else self.size * 0 + radius

    def _step(self, value: Any, radius: Any) -> "Ball":
        return Ball(self.model, value, radius, rounds=True)

    def lift(self, other: Any) -> "Ball":
        """A formula's constant, which the code has rounded unless it is short."""
        if isinstance(other, Ball):
            return other
        exact = not math.isfinite(other) or (math.frexp(other)[0] * 256).is_integer()
        value = self.value.new_full((), other) if ops.is_tensor(self.value) else np.float64(other)
        return Ball(self.model, value, 0.0 if exact else abs(other) * self.model.unit)

    def moved(self, move: Callable[[Any], Any]) -> "Ball":
        """After a move of elements that takes no arithmetic."""
        radius = self.radius if isinstance(self.radius, float) else move(self._spread(self.radius))
        return Ball(self.model, move(self.value), radius, self.rounds)

    def reshape(self, shape: Any) -> "Ball":
        return self.moved(lambda x: x.reshape(tuple(shape)))

    def widened(self, more: Any) -> "Ball":
        return Ball(self.model, self.value, _plus(self.radius, more), self.rounds)

    def stored(self, dtype: DType) -> "Ball":
        """Kept in a narrower type on the way."""
        if dtype.precision >= self.model.working.precision:
            return self
        return self.widened(self.size * ops.unit_of(dtype) + 2.0**dtype.low)

    def where(self, chosen: Any, other: Any) -> "Ball":
        other = self.lift(other)
        value = self.xp.where(chosen, self.value, other.value)
        errors = self.error, other.error
        if all(map(_is_zero, errors)):
            return Ball(self.model, value)
        mine, theirs = (e if not isinstance(e, float) else self.lift(e).value for e in errors)
        return Ball(self.model, value, self.xp.where(chosen, mine, theirs))

    def clipped(self, low: float | None, high: float | None) -> "Ball":
        return Ball(self.model, self.xp.clip(self.value, low, high), self.error)

    def __neg__(self) -> "Ball":
        return Ball(self.model, -self.value, self.radius, self.rounds)

    def __abs__(self) -> "Ball":
        return Ball(self.model, abs(self.value), self.radius, self.rounds)

    def __add__(self, other: Any) -> "Ball":
        other = self.lift(other)
        return self._step(plain.add(self.value, other.value), _plus(self.error, other.error))

    def __sub__(self, other: Any) -> "Ball":
        other = self.lift(other)
        return self._step(plain.subtract(self.value, other.value), _plus(self.error, other.error))

    def __mul__(self, other: Any) -> "Ball":
        other = self.lift(other)
        radius = _times(self.error, lambda: _plus(other.size, other.error))
        if not _is_zero(other.error):
            radius = _plus_product(radius, other.error, self.size)
        return self._step(plain.multiply(self.value, other.value), radius)

    def __truediv__(self, other: Any) -> "Ball":
        other = self.lift(other)
        out = self._step(plain.divide(self.value, other.value), 0.0)
        radius = _plus(self.error, _times(other.error, lambda: out.size))
        radius = _times(radius, lambda: 1 / self.xp.clip(abs(other.value) - other.error, 0, None))
        out.radius = _plus(radius, out._ulps("divide"))
        return out

    def __rsub__(self, other: Any) -> "Ball":
        return self.lift(other) - self

    def __rtruediv__(self, other: Any) -> "Ball":
        return self.lift(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def _ulps(self, name: str) -> Any:
        ulps = 1 if self.model.is_narrowed else CURVES[name].stock_ulps
        return self.size * (2 * ulps * self.model.unit) + ulps * self.model.underflow

    def apply(self, name: str) -> "Ball":
        """One of samebits' functions of one operand."""
        function, curve = getattr(plain, name), CURVES[name]
        out, error = self._step(function(self.value), 0.0), self.error
        if curve.rounds_argument:
            error = _plus(error, self.size * (2 * self.model.unit))
        if name == "exp":
            error = self.xp.exp(self.value + error) - out.value
        elif curve.steepest:
            error = error * curve.steepest
        elif not _is_zero(error):
            domain = float(curve.least), float(curve.most)
            low, high = (function(self.xp.clip(self.value + e, *domain)) for e in (-error, error))
            # The ends also serve cosh, which turns: being convex, it moves most at the outer one.
            moved = self.xp.maximum(abs(low - out.value), abs(high - out.value))
            if name == "tan":  # within less than a period, it falls only across a pole
                moved = self.xp.where((high < low) | (error > 1), math.inf, moved)
            error = moved
        out.radius = _plus(error, out._ulps(name))
        return out._cut_off() if name in ("sigmoid", "erfc") else out

    def hypot(self, other: "Ball") -> "Ball":
        out = self._step(plain.hypot(self.value, other.value), 0.0)
        out.radius = _plus(_plus(self.error, other.error), out._ulps("hypot"))
        return out

    def atan2(self, x: "Ball") -> "Ball":
        """A move (dx, dy) turns a point by the angle whose sine is (x dy - y dx) / (r r')."""
        out, shift = self._step(plain.atan2(self.value, x.value), 0.0), _plus(self.error, x.error)
        out.radius = out._ulps("atan2")
        if _is_zero(shift):
            return out
        r = plain.hypot(self.value, x.value)
        sine = (x.size / r * self.error + self.size / r * x.error) / (r - shift)
        jumps = (shift > r / 2) | ((x.value < 0) & (self.size < self.error))  # origin, and cut
        turn = self.xp.where(jumps, 2 * math.pi, ops.finite_part(sine) * (math.pi / 2))
        return out.widened(turn)

    def _cut_off(self, where: Any = True) -> "Ball":
        """One over a step that overflows is zero, where the result would be subnormal."""
        if self.model.orders is Orders.GOOD:
            return self
        tiny = self.size < ops.smallest_normal(self.model.working)
        return self.widened(self.size * (tiny & where))

    def __pow__(self, other: Any) -> "Ball":
        other = self.lift(other)
        out = self._step(plain.pow(self.value, other.value), 0.0)
        # Whole powers may be repeated products, and others exp(y log x).
        logarithm = ops.finite_part(abs(self.xp.log(self.size)))
        drift = other.size * (logarithm + 1) * (2 * self.model.unit)
        drift = _plus(drift, _times(other.error, lambda: logarithm))
        drift = _plus(drift, _times(self.error, lambda: ops.finite_part(other.size / self.size)))
        out.radius = out.size * self.xp.expm1(drift) + out._ulps("pow")
        if self.model.orders is not Orders.GOOD:
            # Libraries take a square root for a half, which differs at -0 and -inf.
            at_ends = (self.size == 0) & self.xp.signbit(self.value)
            out.radius = self.xp.where(at_ends & (other.size == 0.5), math.inf, out.radius)
        return out._cut_off(other.value < 0)

    def count(self, axes: tuple[int, ...]) -> int:
        return math.prod(self.shape[k] for k in axes)

    def roundings(self, count: int) -> float:
        """The relative error of a sum of so many terms."""
        if self.model.is_narrowed:
            return float(min(count + 2, 4 + count**0.5) * self.model.unit)
        return float(roundings(count, self.model.orders) * self.model.unit)

    def _total(self, x: Any, axes: tuple[int, ...]) -> Any:
        return x.sum(axes, keepdims=True) if axes else x

    def sum(self, axes: tuple[int, ...]) -> "Ball":
        """The axes are kept."""
        value, count = plain.sum(self.value, axes, keepdims=True), self.count(axes)
        sizes = self._total(self.size, axes)
        radius = sizes * self.roundings(count) + count * self.model.underflow
        if not _is_zero(self.error):
            radius = radius + self._total(self._spread(self.error), axes)
        if self.model.orders is Orders.USUAL and count > 1 and ops.size_of(value):
            radius = radius + 2 * ops.finite_part(abs(self._in_sequence(axes) - value))
        if self.model.orders is not Orders.GOOD:
            radius = self.xp.where(sizes > ops.largest_finite(self.model.working), math.inf, radius)
        return self._step(value, radius)

    def _in_sequence(self, axes: tuple[int, ...]) -> Any:
        """The sum that a plain loop gives. Its errors can all lean one way."""
        terms = ops.host(ops.cast(self.value, self.model.working))
        kept = [1 if k in axes else extent for k, extent in enumerate(self.shape)]
        terms = np.moveaxis(terms, axes, range(len(axes))).reshape(self.count(axes), -1)
        total = np.add.accumulate(terms)[-1].reshape(kept).astype(np.float64)
        return ops.beside(self.value, total)

    def mean(self, axes: tuple[int, ...]) -> "Ball":
        return self.sum(axes) / self.count(axes)

    def largest(self, axes: tuple[int, ...]) -> "Ball":
        """A shift for exponents. Any value would serve, so it has no error."""
        if not axes or not ops.size_of(self.value):
            return Ball(self.model, self._total(self.value, axes) if axes else self.value)
        return Ball(self.model, ops.finite_part(self.xp.amax(self.value, axes, keepdims=True)))

    def __matmul__(self, other: "Ball") -> "Ball":
        count, model = self.shape[-1], self.model
        if model.orders is Orders.USUAL:
            model = model._replace(orders=Orders.ANY)
        relative = Ball(model, self.value).roundings(count)
        radius = (
            _plus_product(self.error, self.size, relative) @ other.size + count * model.underflow
        )
        if not _is_zero(other.error):
            radius = radius + _plus(self.size, self.error) @ other._spread(other.error)
        # The library's own float64 product is close enough to judge narrower types, and quicker.
        product = plain.matmul if model.working is FLOAT64 else operator.matmul
        return self._step(product(self.value, other.value), radius)

    @property
    def transposed(self) -> "Ball":
        return self.moved(lambda x: x.swapaxes(-1, -2))

    def joined(self, others: list["Ball"], axis: int) -> "Ball":
        if not others:
            return self
        balls = [self, *others]
        values, radii = [b.value for b in balls], [b._spread(b.radius) for b in balls]
        value, radius = (self.xp.concatenate(x, axis) for x in (values, radii))
        return Ball(self.model, value, radius, self.rounds)
