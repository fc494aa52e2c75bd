"""The language of formulas that also reduce along rows, such as softmax.

Such a formula takes a `RowSteps` first, and computes only through it: with the elementwise
primitives, and with the methods below. It returns a tuple of results. Each is an array, None, or a
function that gives an array when it is wanted.
"""

import math
from collections.abc import Callable
from typing import Any

from samebits import _primitives as d
from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.dtypes import DType, promote, resolve, working_type
from samebits._formulas.blocks import Block, assembled, block_size, cut, is_on_cpu
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Formula, Steps
from samebits._primitives.fitting import product_to
from samebits._primitives.registry import ops

Axes = tuple[int, ...]
RowFormula = Callable[..., tuple[Any, ...]]


def largest(x: Array, axes: Axes) -> Any:
    """The maximum, as a constant, with +0 for either zero and -inf for nothing."""
    moves = moves_of(x)
    if 0 in x.shape:
        return d.add(d.sum(moves.constant(x), axes, keepdims=True), -math.inf)
    return d.add(moves.largest(moves.constant(x), axes), 0.0)


class RowSteps(Steps):
    """A step at a time. Reductions keep their axes, and round to the working type by default."""

    primitives = ops

    def fused(self, formula: Formula, *operands: Any, dtype: Any = None) -> Any:
        return fused(formula, *operands, dtype=dtype)

    def widened(self, x: Any) -> Any:
        return d.widened(x)

    def rounded(self, x: Any, dtype: Any) -> Any:
        return d.convert(x, dtype)

    def largest(self, x: Any, axes: Axes) -> Any:
        return largest(x, axes)

    def sum(self, x: Any, axes: Axes, dtype: Any = None) -> Any:
        return d.sum(x, axes, dtype=dtype or _working(x), keepdims=True)

    def dot(self, x: Any, y: Any, axes: Axes, dtype: Any = None) -> Any:
        return d.sum_products(x, y, axes, dtype=dtype or _working(x, y))

    def mean(self, x: Any, axes: Axes, dtype: Any = None) -> Any:
        return d.mean(x, axes, dtype=dtype or _working(x), keepdims=True)

    def var(self, x: Any, axes: Axes) -> Any:
        return d.var(x, axes, dtype=_working(x), keepdims=True)

    def dot_as(self, x: Any, y: Any, like: Any) -> Any:
        """Summed over the axes that `like` is broadcast along, and rounded to its type."""
        return product_to(x, y, tuple(like.shape), like.dtype)

    def sum_of(self, formula: Formula, x: Any, y: Any, axes: Axes) -> Any:
        """On the CPU in blocks of x, whose terms never leave the cache."""

        def of(block: Block) -> list[Any]:
            return [self.sum(fused(formula, cut(x, block), cut(y, block)), axes)]

        # Only axes ahead of the summed ones are split, so that a block lies together in memory.
        lead = min(axes, default=0)
        most = block_size(x) if moves_of(x).has_views and is_on_cpu(x) else math.inf
        return assembled(of, dict(enumerate(x.shape[:lead])), math.prod(x.shape[lead:]), most, x)[0]


def _working(*arrays: Any) -> DType:
    return working_type(promote(*[resolve(x.dtype) for x in arrays]))


def row_sum(steps: RowSteps, x: Any, axes: Axes) -> tuple[Any]:
    return (steps.sum(x, axes, x.dtype),)


def row_mean(steps: RowSteps, x: Any, axes: Axes) -> tuple[Any]:
    return (steps.mean(x, axes, x.dtype),)


STEPWISE = RowSteps()
