"""Results of several steps, each of which may round, or functions with a stated accuracy."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging.balls import Ball
from samebits._checker.judging.claim import Claim, Expected, Model, Orders
from samebits._core.dtypes import FLOAT64, DType, holds


@dataclasses.dataclass(eq=False)
class Stepwise(Claim):
    """`steps` takes each operand as a Ball, or None, and gives a Ball or a tuple of them."""

    steps: Callable[..., Any]
    operands: tuple[Any, ...]
    exact: Callable[[DType], Any] | None = None
    is_strict: bool = False  # one function, and not a layer, whose underflow nobody specifies
    has_products: bool = False
    is_elementwise: bool = False
    casts: bool = False  # the code may first round its operands to the result's type
    ulps: int = 0
    output: int | None = None
    _shared: dict[Model, Any] = dataclasses.field(default_factory=dict)

    def outputs(self, count: int) -> list["Stepwise"]:
        """One claim for each of the results, sharing their evaluation."""
        return [dataclasses.replace(self, output=k) for k in range(count)]

    def right(self, dtype: DType) -> Any:
        return self.exact(dtype) if self.exact else None

    def inputs(self) -> Iterator[Any]:
        return (x for x in self.operands if hasattr(x, "dtype") and ops.type_of(x).is_float)

    def mapped(self, change: Callable[[Any], Any], *, addend_too: bool = False) -> "Stepwise":
        floats = set(map(id, self.inputs()))
        operands = tuple(change(x) if id(x) in floats else x for x in self.operands)
        return dataclasses.replace(self, operands=operands, exact=None, _shared={})

    def _ball(self, operand: Any, model: Model) -> Ball | None:
        if operand is None:
            return None
        narrowest = model.result if self.casts else model.working
        if not hasattr(operand, "dtype"):
            like = next((x for x in self.operands if ops.is_tensor(x)), None)
            number = np.asarray(float(operand))
            lost = abs(float(ops.wide(ops.cast(number, narrowest))) - float(number))
            value = number if like is None else like.new_full((), float(number), dtype=float)
            return Ball(model, value, lost if math.isfinite(lost) else 0.0)
        value = ops.wide(operand)
        if holds(narrowest, ops.type_of(operand)):
            return Ball(model, value)
        lost = abs(ops.wide(ops.cast(value, narrowest)) - value)
        return Ball(model, value, ops.finite_part(lost))

    def expected(self, model: Model) -> Expected:
        result = model.result
        if not self.is_strict:  # the outputs of a layer differ in type, and share one evaluation
            model = model._replace(flushes=True, result=result if self.casts else model.working)
            model = model._replace(flushes=False) if model.is_narrowed else model
        if model not in self._shared:
            self._shared.clear()
            self._shared[model] = self.steps(*(self._ball(x, model) for x in self.operands))
        ball = self._shared[model] if self.output is None else self._shared[model][self.output]
        radius = ball.radius if result is model.working else ball.error
        if model.working is FLOAT64:  # our own evaluation rounds as well
            radius = 2 * radius + (radius > 0) * ball.size * (2 * model.unit)
        floor = model.underflow if model.flushes else 0.0
        if model.orders is Orders.GOOD or isinstance(radius, float):
            return Expected(ball.value, radius, floor=floor)
        lost = (radius != radius) & ball.xp.isfinite(ball.value)  # as infinity times zero
        radius = ball.xp.where(lost, math.inf, radius)
        unbounded = radius == math.inf
        return Expected(ball.value, radius, floor=floor, may_reach=(unbounded, unbounded))
