"""How far each element of a result lies from what is expected."""

import math
from typing import Any

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging.claim import GOOD_ROUNDINGS, Claim, Expected, Model, Orders
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT32, FLOAT64, DType
from samebits._core.locks import made_once

EXPONENT_BITS = {FLOAT64: 0x7FF << 52, FLOAT32: 0xFF << 23}
FAR = 2.0**100  # the excess of an element that is infinitely far out
SAMPLE = 4096
PLAIN_ERROR = 2.0**-6  # of the largest value


class Measure:
    """`excess` is each element's error, less its last rounding, over its bound. Above 1 is bad."""

    def __init__(self, result: Array, claim: Claim, model: Model) -> None:
        self.claim, self.model, self.shape = claim, model, tuple(result.shape)
        self.found, self.xp = ops.flat(result), ops.xp_of(result)
        self._expected = expected = claim.expected(model)
        self.value = ops.flat(expected.value)
        if len(self.value) != len(self.found):
            raise ValueError(
                f"The result has shape {self.shape}, not {tuple(expected.value.shape)}."
            )
        self._radius, self._floor = self._spread(expected.radius), self._spread(expected.floor)
        self._reach = expected.may_reach and tuple(map(self._spread, expected.may_reach))
        parts = [self._excess(part) for part in ops.chunks(self.found)]
        self.excess = parts[0] if len(parts) == 1 else self.xp.concatenate(parts)
        self.most = float(self.excess.max())
        self.is_vacuous = False  # a plain error passes only because nothing bounds it
        if model.flushes or not self.most < FAR or self._has_overflowed():
            for part in ops.chunks(self.found):
                self.excess[part] = self._excess_of_odd_values(part)
            self.most = float(self.excess.max())

    def _spread(self, x: Any) -> Any:
        return float(x) if isinstance(x, float) else ops.flat(x, self._expected.value.shape)

    def bound(self, part: Any, kind: DType = FLOAT64) -> Any:
        radius, floor = (
            x if isinstance(x, float) else ops.cast(x[part], kind)
            for x in (self._radius, self._floor)
        )
        scale = self._expected.scale
        return (radius if scale == 1 else radius * scale) + floor

    def last_rounding(self, size: Array) -> Any:
        """Half an ulp of the result's type, at this magnitude."""
        dtype = self.model.result
        binade = (ops.bits_of(size) & EXPONENT_BITS[ops.type_of(size)]).view(size.dtype)
        return self.xp.clip(binade, ops.smallest_normal(dtype), None) * ops.unit_of(dtype)

    @made_once
    def _kind(self) -> DType:
        """float32 where all that is known is in that type, which halves the work."""
        parts = self.value, self._radius
        single = all(not isinstance(x, float) and ops.type_of(x) is FLOAT32 for x in parts)
        return FLOAT32 if single and self.model.result is not FLOAT64 else FLOAT64

    def _excess(self, part: slice) -> Any:
        """NaN or -inf wherever a value or its bound is not finite."""
        kind = self._kind
        value, bound = ops.cast(self.value[part], kind), self.bound(part, kind)
        error = abs(ops.cast(self.found[part], kind) - value)
        error -= self.last_rounding(abs(value) + bound)
        error /= bound + 2.0**kind.low
        return ops.cast(error, FLOAT32)

    def _has_overflowed(self) -> bool:
        return self._kind is FLOAT32 and bool(self.excess.min() == -math.inf)

    def _excess_of_odd_values(self, part: slice) -> Any:
        xp, dtype = self.xp, self.model.result
        found, value = ops.wide(self.found[part]), ops.wide(self.value[part])
        bound = self.bound(part) + xp.zeros_like(value)
        unbounded, bound = bound == math.inf, ops.finite_part(bound)
        # The result's type ends at an infinity that stands for every larger number.
        top = ops.largest_finite(dtype)
        error = abs(xp.clip(found, -top, top) - xp.clip(value, -top, top))
        error -= self.last_rounding(xp.clip(abs(value) + bound, None, top))
        excess = xp.clip(error / (bound + math.ulp(0.0)), -1, FAR)
        is_number = xp.isfinite(value) | (xp.isinf(value) & (abs(found) >= top / 2))
        excess = xp.where(is_number & (found == found), excess, FAR)
        fine = (found == value) | ((found != found) & (value != value))
        if self.model.flushes:
            fine |= (found == 0) & (abs(value) - bound < ops.smallest_normal(dtype))
        if not self.claim.is_strict:
            fine |= ~xp.isfinite(value)
        if self._reach:
            down, up = (x[part] for x in self._reach)
            either = (down & up) | (up & (value == -math.inf)) | (down & (value == math.inf))
            fine |= (found == math.inf) & up | (found == -math.inf) & down
            fine |= (found != found) & either | unbounded
            numbers = xp.isfinite(found) & xp.isfinite(value)
            plain = error > float(abs(ops.finite_part(value)).max()) * PLAIN_ERROR
            self.is_vacuous |= bool((unbounded & numbers & plain & (found != 0)).any())
        return ops.cast(xp.where(fine, 0.0, excess), FLOAT32)

    @property
    def holds(self) -> bool:
        return self.most <= 1

    @property
    def has_lost_numbers(self) -> bool:
        finite = self.xp.isfinite
        return bool((finite(self.value) & ~finite(ops.wide(self.found))).any())

    def is_out_of_range_at(self, places: Any) -> bool:
        """A step may overflow there, or the value is subnormal."""
        tiny = abs(self.at(places)[1]) < ops.smallest_normal(self.model.working)
        tiny &= self.claim.is_elementwise
        return bool(np.all(tiny | (ops.host(self.bound(places)) == math.inf)))

    def share_over(self, level: float) -> float:
        return int((self.excess > level).sum()) / len(self.excess) if self.most > level else 0.0

    @made_once
    def noisy_share(self) -> float:
        """Of the elements, those that are off by more than one rounding of their terms."""
        assert self.model.orders is Orders.GOOD
        return self.share_over(1 / GOOD_ROUNDINGS)

    def places_over(self, level: float) -> Any:
        """An even sample of the flat positions whose excess is above the level."""
        places = self.xp.where(self.excess > level)[0]
        return places[:: max(len(places) // SAMPLE, 1)]

    def worst_places(self, count: int) -> list[int]:
        """The worst position, and others spread over those that are bad."""
        others = ops.host(self.places_over(1))
        spread = (
            others[np.linspace(0, len(others) - 1, count - 1, dtype=int)] if len(others) else []
        )
        return list(dict.fromkeys([int(self.excess.argmax()), *map(int, spread)]))

    def index_of(self, place: int, shape: Any = None) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(place, self.shape if shape is None else shape)))

    def terms_at(self, place: int) -> tuple[Any, float] | None:
        return self.claim.terms(self.index_of(place, tuple(self._expected.value.shape)))

    def at(self, places: Any, expected: Expected | None = None) -> tuple[Any, Any]:
        """The result and the right value there, as float64 on the host."""
        value = self.value if expected is None else ops.flat(expected.value)
        found, right = (ops.host(ops.wide(x[places])) for x in (self.found, value))
        return found, right
