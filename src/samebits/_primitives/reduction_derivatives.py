"""Derivatives of sums, statistics and norms."""

import math
from typing import Any

from samebits._arrays.moves import is_zero, moves_of
from samebits._core.array import Array
from samebits._core.layout import Shape
from samebits._primitives.fitting import signs_of, unreduced, widened
from samebits._primitives.registry import Gradients, ops


def of_sum(g: Array, shapes: Any, axis: Any) -> Gradients:
    return {"x": lambda: unreduced(g, shapes["x"], axis)}


def _count(shape: Shape, spread: Array) -> int:
    return math.prod(n for n, kept in zip(shape, spread.shape, strict=True) if kept == 1)


def of_mean(g: Array, shapes: Any, axis: Any) -> Gradients:
    spread = unreduced(widened(g), shapes["x"], axis)
    return {"x": lambda: ops.divide(spread, _count(shapes["x"], spread))}


def _deviations(x: Any, axis: Any) -> Any:
    x = widened(x)
    return ops.subtract(x, ops.mean(x, axis, keepdims=True))


def _per_freedom(spread: Array, shape: Shape, ddof: float) -> Any:
    return ops.divide(spread, max(_count(shape, spread) - ddof, 0))


def _past_kink(g: Array, out: Array, shape: Shape, axis: Any) -> tuple[Any, Any]:
    """g and out, or 0 and 1 where out is zero. Their quotient could overflow, so none is taken."""
    where, flat = moves_of(g).xp.where, is_zero(out)
    pair = where(flat, 0, widened(g)), where(flat, 1, widened(out))
    return unreduced(pair[0], shape, axis), unreduced(pair[1], shape, axis)


def of_var(g: Array, x: Any, axis: Any, ddof: float) -> Gradients:
    weight = _per_freedom(unreduced(ops.multiply(widened(g), 2), x.shape, axis), x.shape, ddof)
    return {"x": lambda: ops.multiply(weight, _deviations(x, axis))}


def of_std(g: Array, out: Array, x: Any, axis: Any, ddof: float) -> Gradients:
    spread, size = _past_kink(g, out, x.shape, axis)
    weight = _per_freedom(spread, x.shape, ddof)
    return {"x": lambda: ops.multiply(weight, ops.divide(_deviations(x, axis), size))}


def of_norm(g: Array, out: Array, x: Any, ord: float, axis: Any) -> Gradients:
    moves, x = moves_of(g), widened(x)
    if ord == 2:
        spread, size = _past_kink(g, out, x.shape, axis)
        return {"x": lambda: ops.multiply(spread, ops.divide(x, size))}
    spread, fixed = unreduced(widened(g), x.shape, axis), moves.constant(x)
    signs, where = signs_of(x), moves.xp.where
    if ord == math.inf:  # equal maxima share it
        largest = moves.comparable(ops.norm(fixed, ord=ord, axis=axis, keepdims=True))
        signs = where(abs(moves.comparable(fixed)) == largest, signs, 0)
        ties = ops.sum(abs(signs), axis, keepdims=True)
        spread = ops.divide(spread, where(ties == 0, 1, ties))
    return {"x": lambda: ops.multiply(spread, signs)}
