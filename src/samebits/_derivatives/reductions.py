"""Derivatives of statistics, norms, prefix sums and index_add."""

import math
from typing import Any

from samebits import _ops
from samebits._arrays.moves import is_zero, moves_of
from samebits._core.layout import Shape
from samebits._derivatives.attach import Gradients, differentiable
from samebits._derivatives.elementwise import divide, multiply, subtract
from samebits._derivatives.fitting import sum, unreduced, widened


def _count(shape: Shape, spread: Any) -> int:
    return math.prod(n for n, kept in zip(shape, spread.shape, strict=True) if kept == 1)


def _mean_rule(g: Any, shapes: Any, axis: Any) -> Gradients:
    spread = unreduced(widened(g), shapes["x"], axis)
    return {"x": lambda: divide(spread, _count(shapes["x"], spread))}


def _deviations(x: Any, axis: Any) -> Any:
    x = widened(x)
    return subtract(x, mean(x, axis, keepdims=True))


def _per_freedom(spread: Any, shape: Shape, ddof: float) -> Any:
    return divide(spread, max(_count(shape, spread) - ddof, 0))


def _past_kink(g: Any, out: Any, shape: Shape, axis: Any) -> tuple[Any, Any]:
    """g and out, or 0 and 1 where out is zero. Their quotient could overflow, so none is taken."""
    where, flat = moves_of(g).xp.where, is_zero(out)
    pair = where(flat, 0, widened(g)), where(flat, 1, widened(out))
    return unreduced(pair[0], shape, axis), unreduced(pair[1], shape, axis)


def _var_rule(g: Any, x: Any, axis: Any, ddof: float) -> Gradients:
    weight = _per_freedom(unreduced(multiply(widened(g), 2), x.shape, axis), x.shape, ddof)
    return {"x": lambda: multiply(weight, _deviations(x, axis))}


def _std_rule(g: Any, out: Any, x: Any, axis: Any, ddof: float) -> Gradients:
    spread, size = _past_kink(g, out, x.shape, axis)
    weight = _per_freedom(spread, x.shape, ddof)
    return {"x": lambda: multiply(weight, divide(_deviations(x, axis), size))}


def _norm_rule(g: Any, out: Any, x: Any, ord: float, axis: Any) -> Gradients:
    moves, x = moves_of(g), widened(x)
    if ord == 2:
        spread, size = _past_kink(g, out, x.shape, axis)
        return {"x": lambda: multiply(spread, divide(x, size))}
    spread, fixed = unreduced(widened(g), x.shape, axis), moves.constant(x)
    ordered, where = moves.comparable(fixed), moves.xp.where
    signs = where(ordered > 0, 1, where(ordered < 0, -1, moves.zeros(fixed.shape, fixed)))
    if ord == math.inf:  # equal maxima share it
        largest = moves.comparable(norm(fixed, ord=ord, axis=axis, keepdims=True))
        signs = where(abs(ordered) == largest, signs, 0)
        ties = sum(abs(signs), axis, keepdims=True)
        spread = divide(spread, where(ties == 0, 1, ties))
    return {"x": lambda: multiply(spread, signs)}


def _cumsum_rule(g: Any, shapes: Any, dtypes: Any, axis: int | None) -> Gradients:
    flip, along = moves_of(g).xp.flip, axis or 0
    return {
        "x": lambda: flip(cumsum(flip(g, (along,)), along, dtype=dtypes["x"]), (along,)).reshape(
            shapes["x"]
        )
    }


def _index_add_rule(g: Any, index: Any, axis: int) -> Gradients:
    return {"x": lambda: g, "values": lambda: moves_of(g).take(g, index, axis)}


mean = differentiable(_mean_rule)(_ops.mean)
var = differentiable(_var_rule)(_ops.var)
std = differentiable(_std_rule)(_ops.std)
norm = differentiable(_norm_rule)(_ops.norm)
cumsum = differentiable(_cumsum_rule)(_ops.cumsum)
index_add = differentiable(_index_add_rule)(_ops.index_add)
