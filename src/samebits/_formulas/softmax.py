"""softmax, log_softmax and logsumexp, all shifted by the final maximum."""

import math
from typing import Any

from samebits import _primitives as d
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._formulas.blocks import Block, assembled, block_size, cut, is_on_cpu
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Value, f
from samebits._formulas.operands import as_arrays, float_type
from samebits._primitives.fitting import unreduced
from samebits._primitives.registry import Gradients
from samebits._primitives.shapes import AxisArgument, as_axes, as_axis, check_axes


def largest(x: Array, axes: tuple[int, ...]) -> Any:
    """The maximum, as a constant, with +0 for either zero and -inf for nothing."""
    moves = moves_of(x)
    if 0 in x.shape:
        return d.add(d.sum(moves.constant(x), axes, keepdims=True), -math.inf)
    return d.add(moves.largest(moves.constant(x), axes), 0.0)


def axes_of(name: str, x: Array, dim: Any) -> tuple[int, ...]:
    axes = tuple(check_axes(name, as_axes(name, dim), max(x.ndim, 1)))
    return axes if x.ndim else ()


def _prepared(name: str, input: Any, dim: int, dtype: Any) -> tuple[Any, tuple[int, ...], Any]:
    (x,) = as_arrays(name, input)
    x = x if dtype is None else d.convert(x, dtype)
    result = float_type(name, x)
    return d.widened(x), axes_of(name, x, as_axis(name, dim)), result


def shifted_exp(x: Value, shift: Value) -> Value:
    return f.exp(x - shift)


def quotient(x: Value, y: Value) -> Value:
    return x / y


def centred_product(x: Value, y: Value, centre: Value) -> Value:
    return x * (y - centre)


def _twice_shifted(x: Value, first: Value, second: Value) -> Value:
    return x - first - second


def _log_softmax_gradient(g: Value, out: Value, total: Value) -> Value:
    return f.fma(f.exp(out), -total, g)


def _sum_of_exps(x: Array, shift: Array, axes: tuple[int, ...]) -> Any:
    """On the CPU in blocks, whose exponentials never leave the cache."""

    def of(block: Block) -> list[Any]:
        return [d.sum(fused(shifted_exp, cut(x, block), cut(shift, block)), axes, keepdims=True)]

    # Only axes ahead of the summed ones are split, so that a block lies together in memory.
    lead = min(axes, default=0)
    most = block_size(x) if moves_of(x).has_views and is_on_cpu(x) else math.inf
    return assembled(of, dict(enumerate(x.shape[:lead])), math.prod(x.shape[lead:]), most, x)[0]


def softmax_gradient(g: Array, out: Array, axes: tuple[int, ...]) -> Any:
    g, out = d.widened(g), d.widened(out)
    return fused(centred_product, out, g, d.sum_products(g, out, axes))


def log_softmax_gradient(g: Array, out: Array, axes: tuple[int, ...]) -> Any:
    g = d.widened(g)
    return fused(_log_softmax_gradient, g, out, d.sum(g, axes, keepdims=True))


@d.differentiable(
    lambda g, out, dim: {"input": lambda: softmax_gradient(g, out, axes_of("softmax", g, dim))}
)
def softmax(input: ArrayLike, dim: int = -1, *, dtype: Any = None) -> Any:
    """e / sum(e) along `dim`, with e = exp(x - max x). As in PyTorch, x is first cast to `dtype`.

    >>> softmax([0.0, 0.0, float("-inf")]).tolist()
    [0.5, 0.5, 0.0]
    """
    x, axes, result = _prepared("softmax", input, dim, dtype)
    weights = fused(shifted_exp, x, largest(x, axes))
    return fused(quotient, weights, d.sum(weights, axes, keepdims=True), dtype=result)


@d.differentiable(
    lambda g, out, dim: {"input": lambda: log_softmax_gradient(g, out, axes_of("softmax", g, dim))}
)
def log_softmax(input: ArrayLike, dim: int = -1, *, dtype: Any = None) -> Any:
    """s - log(sum(exp(s))) along `dim`, with s = x - max x."""
    x, axes, result = _prepared("log_softmax", input, dim, dtype)
    shift = largest(x, axes)
    return fused(_twice_shifted, x, shift, d.log(_sum_of_exps(x, shift, axes)), dtype=result)


def _logsumexp_rule(g: Array, input: Any, dim: Any) -> Gradients:
    x, axes = d.widened(input), axes_of("logsumexp", input, dim)
    weights = fused(shifted_exp, x, largest(x, axes))
    share = d.divide(unreduced(d.widened(g), x.shape, axes), d.sum(weights, axes, keepdims=True))
    return {"input": lambda: d.multiply(weights, share)}


@d.differentiable(_logsumexp_rule)
def logsumexp(input: ArrayLike, dim: AxisArgument = None, keepdim: bool = False) -> Any:
    """m + log(sum(exp(x - m))), where m is the maximum, or 0 if that is not finite."""
    (x,) = as_arrays("logsumexp", input)
    result, x = float_type("logsumexp", x), d.widened(x)
    axes, xp = axes_of("logsumexp", x, dim), moves_of(x).xp
    shift = largest(x, axes)
    shift = xp.where(xp.isfinite(shift), shift, 0)
    out = d.convert(d.add(d.log(_sum_of_exps(x, shift, axes)), shift), result)
    return out if keepdim else out.reshape([n for k, n in enumerate(x.shape) if k not in axes])
