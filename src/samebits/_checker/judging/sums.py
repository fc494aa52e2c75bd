"""Results that are sums of terms: reductions, scans, scatters, products and convolutions."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

from samebits._checker import array_ops as ops
from samebits._checker.judging.claim import Claim, Expected, Model, Orders, roundings
from samebits._checker.trees import is_float_array
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT32, FLOAT64, DType, promote, working_type
from samebits._core.locks import made_once

LONG = 1 << 20
CANCELLING_CHAIN = 64  # past its square, a good algorithm's partial sums cancel as the terms do
TRANSFORM_ROUNDINGS = 256  # for Winograd's and Fourier's, of the largest sum of magnitudes
SHRINK = 2.0**-600


@dataclasses.dataclass(eq=False)
class Sum(Claim):
    """`compute(*factors, addend, dtype)` is exact, and linear in each factor with weights that
    are not negative. `count` is the number of terms, for all results or for each.
    """

    compute: Callable[..., Any]
    factors: tuple[Any, ...]
    count: Any
    addend: Any = None
    terms_of: Callable[..., tuple[Any, float]] | None = None  # of (index, *factors, addend)
    sample: Callable[[Any], tuple["Sum", Any]] | None = None
    replays: bool = True
    is_normwise: bool = False
    is_scaled: bool = False
    hides_precision = True

    def __post_init__(self) -> None:
        self._values: dict[DType, Any] = {}
        self._sums: dict[tuple[int, DType], Any] = {}
        self.degree = len(self.factors)
        self.has_products = self.degree > 1
        self.is_strict = not self.is_normwise  # a transform spreads a NaN, and padding may not
        is_number = isinstance(self.count, int)
        most = self.count if is_number else int(self.count.max()) if ops.size_of(self.count) else 0
        self.count = float(most) if is_number else ops.wide(self.count)
        self.is_long = most >= LONG
        self.replay_terms = most if self.replays and not self.is_normwise else 0

    def right(self, dtype: DType) -> Any:
        if dtype not in self._values:
            self._values[dtype] = self.compute(*self.factors, self.addend, dtype)
        return self._values[dtype]

    def inputs(self) -> Iterator[Any]:
        return (x for x in self.factors if ops.type_of(x).is_float)

    def mapped(self, change: Callable[[Any], Any], *, addend_too: bool = False) -> "Sum":
        def changed(x: Any) -> Any:
            return change(x) if x is not None and ops.type_of(x).is_float else x

        copied = dataclasses.replace(
            self,
            factors=tuple(map(changed, self.factors)),
            addend=changed(self.addend) if addend_too else self.addend,
            sample=None,
            count=int(self.count) if isinstance(self.count, float) else self.count,
        )
        copied._sums = {} if addend_too else self._sums  # rounded factors hardly move them
        return copied

    def sampled(self, result: Array) -> tuple["Sum", Any] | None:
        return self.sample(result) if self.sample else None

    def terms(self, index: tuple[int, ...]) -> tuple[Any, float] | None:
        return self.terms_of(index, *self.factors, self.addend) if self.terms_of else None

    def _of_magnitudes(self, power: int, dtype: DType, shrink: float = 1) -> Any:
        """The sum of |term|^power, without the terms that are not finite."""

        def size(x: Any, factor: float = 1) -> Any:
            if x is None:
                return None
            plain = power == factor == 1 and ops.type_of(x) in (FLOAT32, FLOAT64)
            x = ops.finite_part(abs(x if plain else ops.cast(x, dtype)))
            return x if plain else (x * factor) ** power

        first, *others = self.factors
        sizes = size(first, shrink), *map(size, others), size(self.addend, shrink)
        return self.compute(*sizes, dtype)

    def _cached(self, power: int, dtype: DType) -> Any:
        if (power, dtype) not in self._sums:
            self._sums[power, dtype] = self._of_magnitudes(power, dtype)
        return self._sums[power, dtype]

    @made_once
    def _shrunk(self) -> Any:
        return self._of_magnitudes(1, FLOAT64, SHRINK)

    def expected(self, model: Model) -> Expected:
        dtype = FLOAT64 if model.working is FLOAT64 else working_type(model.result)
        value, sizes = self.right(dtype), self._cached(1, dtype)
        xp, count, unit = ops.xp_of(value), self.count, model.unit
        floor = (count + 2) * model.underflow
        # The value is itself rounded, by no more than one more rounding in its own type.
        own = ops.unit_of(dtype) / unit
        if self.is_normwise and ops.size_of(sizes) and model.orders is not Orders.GOOD:
            floor = floor + TRANSFORM_ROUNDINGS * ops.unit_of(dtype) * float(sizes.max())
        allowed = roundings(count, model.orders) + own
        if model.orders is Orders.GOOD and isinstance(count, float):
            if count > CANCELLING_CHAIN**2:
                sizes = xp.minimum(sizes, abs(value) + sizes * (CANCELLING_CHAIN / count**0.5))
            return Expected(value, sizes, float(allowed * unit), floor)

        step = self._one_rounding(sizes, unit)
        radius = step * allowed
        if model.is_narrowed:
            typical = abs(ops.finite_part(ops.wide(value))) + self._cached(2, FLOAT64) ** 0.5
            if self.is_normwise and ops.size_of(typical):
                typical, radius = typical * 0 + typical.max(), radius * 0 + radius.max()
            steps = 8 if model.orders is Orders.NARROW_INPUTS else 8 + 4 * count**0.5
            radius = xp.minimum(radius, typical * (steps * unit))
        if model.orders is Orders.GOOD:
            return Expected(value, radius, floor=floor)
        # Some order adds all the terms of one sign first.
        lean = ops.finite_part(ops.wide(value)) * unit
        top = ops.largest_finite(model.working) / (max(count, 1) if self.is_scaled else 1)
        edge = 2 * unit * (top - radius)
        infinite = ~xp.isfinite(value)
        reach = tuple(
            (step + sign * lean >= edge) | (infinite & (2 * step >= edge)) for sign in (-1, 1)
        )
        return Expected(value, radius, floor=floor, may_reach=(reach[0], reach[1]))

    def _one_rounding(self, sizes: Any, unit: float) -> Any:
        """u sum|terms| as float64, which holds it even where the sum overflows."""
        xp = ops.xp_of(sizes)
        if not ops.size_of(sizes) or math.isfinite(float(sizes.max())):
            return ops.wide(sizes) * unit
        sizes = self._cached(1, FLOAT64)
        return xp.where(xp.isfinite(sizes), sizes * unit, self._shrunk * unit / SHRINK)


def linear(
    evaluate: Callable[[list[Any], DType], Any],
    args: Any,
    factors: tuple[int, ...],
    count: Any = None,
    addend: int | None = None,
    **traits: Any,
) -> Sum:
    """`evaluate(args, their float type)` is exact, and linear in the arguments at these places.

    Without a `count`, it counts the terms itself.
    """
    places = (*factors, addend)

    def compute(*operands: Any) -> Any:
        *arrays, dtype = operands
        common = promote(dtype, *(ops.type_of(x) for x in arrays if x is not None))
        given = dict(zip(places, arrays, strict=True))
        changed = [given.get(k, x) for k, x in enumerate(args)]
        changed = [ops.cast(x, common) if is_float_array(x) else x for x in changed]
        return ops.cast(evaluate(changed, common), dtype)

    arrays = [None if k is None or k >= len(args) else args[k] for k in places]
    if count is None:
        count = compute(
            *(None if x is None else ops.xp_of(x).ones_like(x) for x in arrays), FLOAT32
        )
    return Sum(compute, tuple(arrays[:-1]), count, arrays[-1], **traits)
