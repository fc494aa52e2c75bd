"""Layer and RMS normalisation. Batch and group normalisation share the formulas."""

import math
import operator
from typing import Any

import ml_dtypes

from samebits import _derivatives as d
from samebits._derivatives.attach import Gradients
from samebits._derivatives.fitting import product_to
from samebits._dtypes import resolve
from samebits.nn._operands import as_arrays, float_type

Axes = tuple[int, ...]


def moments(x: Any, axes: Axes) -> tuple[Any, Any]:
    return d.mean(x, axes, keepdims=True), d.var(x, axes, keepdims=True)


def inverse_deviation(variance: Any, eps: float) -> Any:
    return d.rsqrt(d.add(variance, eps))


def standardized(x: Any, mean: Any, gain: Any) -> Any:
    return d.multiply(x if mean is None else d.subtract(x, mean), gain)


def affine(x: Any, weight: Any, bias: Any) -> Any:
    weight, bias = d.widened(weight), d.widened(bias)
    if weight is None:
        return x if bias is None else d.add(x, bias)
    return d.multiply(x, weight) if bias is None else d.fma(x, weight, bias)


def input_gradient(
    g: Any, standard: Any, gain: Any, weight: Any, axes: Axes, *, centred: bool = True
) -> Any:
    """gain (h - mean(h) - standard mean(h standard)), with h = g weight."""
    h = affine(g, weight, None)
    along = d.divide(d.sum_products(h, standard, axes), -math.prod(h.shape[k] for k in axes))
    return standardized(
        d.fma(standard, along, h), d.mean(h, axes, keepdims=True) if centred else None, gain
    )


def trailing_axes(name: str, x: Any, normalized_shape: Any, *parameters: Any) -> Axes:
    single = hasattr(normalized_shape, "__index__")
    shape = tuple(map(operator.index, [normalized_shape] if single else normalized_shape))
    shapes = [tuple(x.shape[-len(shape) :]), *(tuple(p.shape) for p in parameters if p is not None)]
    if not shape or any(own != shape for own in shapes):
        raise ValueError(
            f"{name}() needs the input to end in normalized_shape, {shape}, and its parameters to "
            f"have that shape. It got {', '.join(map(str, [tuple(x.shape), *shapes[1:]]))}."
        )
    return tuple(range(x.ndim - len(shape), x.ndim))


def _layer_statistics(x: Any, axes: Axes, eps: float) -> tuple[Any, Any]:
    mean, variance = moments(x, axes)
    return mean, inverse_deviation(variance, eps)


def _rms_statistics(x: Any, axes: Axes, eps: float | None) -> tuple[None, Any]:
    if eps is None:
        eps = float(ml_dtypes.finfo(resolve(x.dtype).numpy).eps)
    square = d.divide(d.sum_products(x, x, axes), math.prod(x.shape[k] for k in axes))
    return None, inverse_deviation(square, eps)


def _gradients(g: Any, x: Any, mean: Any, gain: Any, weight: Any, axes: Axes) -> Gradients:
    g, standard = d.widened(g), standardized(x, mean, gain)
    return {
        "input": lambda: input_gradient(g, standard, gain, weight, axes, centred=mean is not None),
        "weight": lambda: product_to(g, standard, tuple(weight.shape), weight.dtype),
        "bias": lambda: g,
    }


def _layer_rule(g: Any, input: Any, normalized_shape: Any, weight: Any, eps: float) -> Gradients:
    x, axes = d.widened(input), trailing_axes("layer_norm", input, normalized_shape)
    return _gradients(g, x, *_layer_statistics(x, axes, eps), weight, axes)


def _rms_rule(
    g: Any, input: Any, normalized_shape: Any, weight: Any, eps: float | None
) -> Gradients:
    x, axes = d.widened(input), trailing_axes("rms_norm", input, normalized_shape)
    return _gradients(g, x, *_rms_statistics(x, axes, eps), weight, axes)


@d.differentiable(_layer_rule)
def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    """fma((x - mean) rsqrt(var + eps), weight, bias), with exact statistics of the last axes."""
    x, weight, bias = as_arrays("layer_norm", input, weight, bias)
    axes = trailing_axes("layer_norm", x, normalized_shape, weight, bias)
    result, x = float_type("layer_norm", x), d.widened(x)
    return d.convert(
        affine(standardized(x, *_layer_statistics(x, axes, eps)), weight, bias), result
    )


@d.differentiable(_rms_rule)
def rms_norm(
    input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None
) -> Any:
    """(x rsqrt(sum(x^2) / n + eps)) weight. By default eps is the working type's epsilon."""
    x, weight = as_arrays("rms_norm", input, weight)
    axes = trailing_axes("rms_norm", x, normalized_shape, weight)
    result, x = float_type("rms_norm", x), d.widened(x)
    return d.convert(affine(standardized(x, *_rms_statistics(x, axes, eps)), weight, None), result)
