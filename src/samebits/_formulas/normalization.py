"""Layer and RMS normalisation. Batch and group normalisation share the formulas."""

import math
import operator
from typing import Any

import ml_dtypes

from samebits import _primitives as d
from samebits._arrays.labels import check_labels
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import resolve, working_type
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Value, f
from samebits._formulas.operands import as_arrays, float_type
from samebits._primitives.fitting import product_to
from samebits._primitives.registry import Gradients

Axes = tuple[int, ...]


def moments(x: Array, axes: Axes) -> tuple[Any, Any]:
    dtype = working_type(resolve(x.dtype))
    return d.mean(x, axes, dtype=dtype, keepdims=True), d.var(x, axes, dtype=dtype, keepdims=True)


def inverse_deviation(variance: Array, eps: float) -> Any:
    return d.rsqrt(d.add(variance, eps))


def _normalized(
    x: Value, mean: Value | None, gain: Value, weight: Value | None, bias: Value | None
) -> Value:
    x = (x if mean is None else x - mean) * gain
    if weight is None:
        return x if bias is None else x + bias
    return x * weight if bias is None else f.fma(x, weight, bias)


def normalized(
    x: Array, mean: Any, gain: Array, weight: Any = None, bias: Any = None, dtype: Any = None
) -> Any:
    return fused(_normalized, x, mean, gain, weight, bias, dtype=dtype)


def weighted(g: Array, weight: Any) -> Any:
    return g if weight is None else d.multiply(g, d.widened(weight))


def _input_gradient(
    h: Value, standard: Value, along: Value, mean: Value | None, gain: Value
) -> Value:
    return _normalized(f.fma(standard, along, h), mean, gain, None, None)


def input_gradient(
    g: Array, standard: Array, gain: Array, weight: Any, axes: Axes, *, centred: bool = True
) -> Any:
    """gain (h - mean(h) - standard mean(h standard)), with h = g weight."""
    h = weighted(g, weight)
    along = d.divide(d.sum_products(h, standard, axes), -math.prod(h.shape[k] for k in axes))
    mean = d.mean(h, axes, keepdims=True) if centred else None
    return fused(_input_gradient, h, standard, along, mean, gain)


def trailing_axes(name: str, x: Array, normalized_shape: Any, *parameters: Any) -> Axes:
    single = hasattr(normalized_shape, "__index__")
    shape = tuple(map(operator.index, [normalized_shape] if single else normalized_shape))
    shapes = [tuple(x.shape[-len(shape) :]), *(tuple(p.shape) for p in parameters if p is not None)]
    if not shape or any(own != shape for own in shapes):
        raise ValueError(
            f"{name}() needs the input to end in normalized_shape, {shape}, and its parameters to "
            f"have that shape. It got {', '.join(map(str, [tuple(x.shape), *shapes[1:]]))}."
        )
    return tuple(range(x.ndim - len(shape), x.ndim))


def _layer_statistics(x: Array, axes: Axes, eps: float) -> tuple[Any, Any]:
    mean, variance = moments(x, axes)
    return mean, inverse_deviation(variance, eps)


def _rms_statistics(x: Array, axes: Axes, eps: float | None) -> tuple[None, Any]:
    working = working_type(resolve(x.dtype))
    if eps is None:
        eps = float(ml_dtypes.finfo(working.numpy).eps)
    total = d.sum_products(x, x, axes, dtype=working)
    return None, inverse_deviation(d.divide(total, math.prod(x.shape[k] for k in axes)), eps)


def _gradients(g: Array, x: Array, mean: Any, gain: Array, weight: Any, axes: Axes) -> Gradients:
    g, standard = d.widened(g), normalized(x, mean, gain)
    return {
        "input": lambda: input_gradient(g, standard, gain, weight, axes, centred=mean is not None),
        "weight": lambda: product_to(g, standard, tuple(weight.shape), weight.dtype),
        "bias": lambda: g,
    }


def _layer_rule(g: Array, input: Any, normalized_shape: Any, weight: Any, eps: float) -> Gradients:
    x, axes = d.widened(input), trailing_axes("layer_norm", input, normalized_shape)
    return _gradients(g, x, *_layer_statistics(x, axes, eps), weight, axes)


def _rms_rule(
    g: Array, input: Any, normalized_shape: Any, weight: Any, eps: float | None
) -> Gradients:
    x, axes = d.widened(input), trailing_axes("rms_norm", input, normalized_shape)
    return _gradients(g, x, *_rms_statistics(x, axes, eps), weight, axes)


@d.differentiable(_layer_rule)
def layer_norm(
    input: ArrayLike,
    normalized_shape: Any,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Any:
    """fma((x - mean) rsqrt(var + eps), weight, bias), with exact statistics of the last axes."""
    check_labels("layer_norm", (input, weight, bias))
    x, weight, bias = as_arrays("layer_norm", input, weight, bias)
    axes = trailing_axes("layer_norm", x, normalized_shape, weight, bias)
    result = float_type("layer_norm", x)
    return normalized(x, *_layer_statistics(x, axes, eps), weight, bias, result)


@d.differentiable(_rms_rule)
def rms_norm(
    input: ArrayLike,
    normalized_shape: Any,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Any:
    """(x rsqrt(sum(x^2) / n + eps)) weight. By default eps is the working type's epsilon."""
    check_labels("rms_norm", (input, weight))
    x, weight = as_arrays("rms_norm", input, weight)
    axes = trailing_axes("rms_norm", x, normalized_shape, weight)
    result = float_type("rms_norm", x)
    return normalized(x, *_rms_statistics(x, axes, eps), weight, None, result)
