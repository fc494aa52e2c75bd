"""softmax, log_softmax and logsumexp, all shifted by the final maximum."""

from typing import Any

from samebits import _primitives as d
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Value, f
from samebits._formulas.operands import as_arrays, float_type
from samebits._formulas.row_fusing import by_rows
from samebits._formulas.rows import STEPWISE, Axes, RowFormula, RowSteps, largest
from samebits._primitives.fitting import unreduced
from samebits._primitives.registry import Gradients
from samebits._primitives.shapes import AxisArgument, as_axes, as_axis, check_axes


def axes_of(name: str, x: Array, dim: Any) -> tuple[int, ...]:
    axes = tuple(check_axes(name, as_axes(name, dim), max(x.ndim, 1)))
    return axes if x.ndim else ()


def _along(name: str, formula: RowFormula, input: Any, dim: int, dtype: Any) -> Any:
    (x,) = as_arrays(name, input)
    x = x if dtype is None else d.convert(x, dtype)
    result = float_type(name, x)
    return by_rows(formula, x, axes=axes_of(name, x, as_axis(name, dim)), dtype=result)[0]


def shifted_exp(x: Value, shift: Value) -> Value:
    return f.exp(x - shift)


def quotient(x: Value, y: Value) -> Value:
    return x / y


def centred_product(x: Value, y: Value, centre: Value) -> Value:
    return x * (y - centre)


def _twice_shifted(x: Value, first: Value, second: Value) -> Value:
    return x - first - second


def _less_share(g: Value, out: Value, total: Value) -> Value:
    return f.fma(f.exp(out), -total, g)


def _softmax(steps: RowSteps, x: Any, axes: Axes, dtype: Any) -> tuple[Any]:
    x = steps.widened(x)
    weights = steps.fused(shifted_exp, x, steps.largest(x, axes))
    return (steps.fused(quotient, weights, steps.sum(weights, axes), dtype=dtype),)


def _log_softmax(steps: RowSteps, x: Any, axes: Axes, dtype: Any) -> tuple[Any]:
    x = steps.widened(x)
    shift = steps.largest(x, axes)
    total = steps.sum_of(shifted_exp, x, shift, axes)
    return (steps.fused(_twice_shifted, x, shift, steps.log(total), dtype=dtype),)


def _softmax_gradient(steps: RowSteps, g: Any, out: Any, axes: Axes, dtype: Any) -> tuple[Any]:
    g, out = steps.widened(g), steps.widened(out)
    return (steps.fused(centred_product, out, g, steps.dot(g, out, axes), dtype=dtype),)


def _log_softmax_gradient(steps: RowSteps, g: Any, out: Any, axes: Axes, dtype: Any) -> tuple[Any]:
    g = steps.widened(g)
    return (steps.fused(_less_share, g, out, steps.sum(g, axes), dtype=dtype),)


def softmax_gradient(g: Array, out: Array, dim: int, dtype: Any) -> Any:
    return by_rows(_softmax_gradient, g, out, axes=axes_of("softmax", g, dim), dtype=dtype)[0]


def log_softmax_gradient(g: Array, out: Array, dim: int, dtype: Any) -> Any:
    return by_rows(_log_softmax_gradient, g, out, axes=axes_of("softmax", g, dim), dtype=dtype)[0]


@d.differentiable(
    lambda g, out, dim, dtypes: {"input": lambda: softmax_gradient(g, out, dim, dtypes["input"])}
)
def softmax(input: ArrayLike, dim: int = -1, *, dtype: Any = None) -> Any:
    """e / sum(e) along `dim`, with e = exp(x - max x). As in PyTorch, x is first cast to `dtype`.

    >>> softmax([0.0, 0.0, float("-inf")]).tolist()
    [0.5, 0.5, 0.0]
    """
    return _along("softmax", _softmax, input, dim, dtype)


@d.differentiable(
    lambda g, out, dim, dtypes: {
        "input": lambda: log_softmax_gradient(g, out, dim, dtypes["input"])
    }
)
def log_softmax(input: ArrayLike, dim: int = -1, *, dtype: Any = None) -> Any:
    """s - log(sum(exp(s))) along `dim`, with s = x - max x."""
    return _along("log_softmax", _log_softmax, input, dim, dtype)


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
    out = d.convert(d.add(d.log(STEPWISE.sum_of(shifted_exp, x, shift, axes)), shift), result)
    return out if keepdim else out.reshape([n for k, n in enumerate(x.shape) if k not in axes])
