"""Layer, group and batch normalisation, by the formulas of sb.nn.layer_norm."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from samebits import _primitives as sb
from samebits._formulas.normalization import (
    Axes,
    input_gradient,
    inverse_deviation,
    moments,
    normalized,
    trailing_axes,
    weighted,
)
from samebits._modes.torch_mode.pointwise import wide, working_type
from samebits._modes.torch_mode.tables import replaces


def _normalized(
    x: Tensor, axes: Axes, weight: Any, bias: Tensor | None, eps: float
) -> tuple[Any, Any, Any]:
    mean, variance = moments(x, axes)
    gain = inverse_deviation(variance, eps)
    return normalized(x, mean, gain, weight, bias, x.dtype), mean, gain


def _gradients(
    g: Tensor,
    x: Tensor,
    mean: Tensor,
    gain: Tensor,
    weight: Any,
    axes: Axes | None,
    shared: Axes,
    shape: Any,
    wanted: Any,
) -> tuple[Any, ...]:
    """Statistics are over `axes`, or fixed. Parameters have `shape`, and serve `shared` axes."""
    dtype = x.dtype if weight is None else weight.dtype
    g, standard = wide(g), normalized(x, mean, gain)
    formulas: tuple[Callable[[], Any], ...] = (
        lambda: (
            weighted(g, weight) * gain
            if axes is None
            else input_gradient(g, standard, gain, weight, axes)
        ).to(x.dtype),
        lambda: sb.sum_products(g, standard, shared, dtype=dtype).view(shape),
        lambda: sb.sum(g, shared, dtype=dtype).view(shape),
    )
    return tuple(
        formula() if want else None for formula, want in zip(formulas, wanted, strict=True)
    )


@replaces("native_layer_norm")
def layer(x: Tensor, shape: Any, weight: Any, bias: Tensor | None, eps: float) -> Any:
    return _normalized(x, trailing_axes("layer_norm", x, shape, weight, bias), weight, bias, eps)


@replaces("native_layer_norm_backward")
def layer_gradients(
    g: Tensor, x: Tensor, shape: Any, mean: Tensor, gain: Tensor, weight: Any, _: Any, wanted: Any
) -> Any:
    axes = trailing_axes("layer_norm", x, shape)
    return _gradients(
        g, x, wide(mean), wide(gain), weight, axes, tuple(range(axes[0])), shape, wanted
    )


def _viewed(shape: Any, *tensors: Any) -> list[Any]:
    return [None if x is None else x.reshape(shape) for x in tensors]


@replaces("native_group_norm")
def group(
    x: Tensor,
    weight: Any,
    bias: Tensor | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
) -> Any:
    weight, bias = _viewed((groups, channels // groups, 1), weight, bias)
    out, mean, gain = _normalized(
        x.reshape(batch, groups, channels // groups, area), (2, 3), weight, bias, eps
    )
    return out.view(x.shape), mean.view(batch, groups), gain.view(batch, groups)


@replaces("native_group_norm_backward")
def group_gradients(
    g: Tensor,
    x: Tensor,
    mean: Tensor,
    gain: Tensor,
    weight: Any,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    wanted: Any,
) -> Any:
    each = channels // groups
    of_x, *others = _gradients(
        *_viewed((batch, groups, each, area), g, x),
        *_viewed((batch, groups, 1, 1), wide(mean), wide(gain)),
        *_viewed((groups, each, 1), weight),
        (2, 3),
        (0, 3),
        (channels,),
        wanted,  # type: ignore[call-arg]
    )
    return *_viewed(x.shape, of_x), *others


def _by_channel(x: Tensor, *vectors: Any) -> list[Any]:
    return _viewed((x.shape[1], *[1] * (x.ndim - 2)), *vectors)


@replaces("native_batch_norm")
def batch(
    x: Tensor,
    weight: Any,
    bias: Tensor | None,
    running_mean: Any,
    running_variance: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    working, axes = working_type(x.dtype), (0, *range(2, x.ndim))
    if training:
        mean, variance = (z.view(-1) for z in moments(x, axes))
        count = x.numel() // max(x.shape[1], 1)
        for running, now in (
            (running_mean, mean),
            (running_variance, sb.divide(variance * count, count - 1)),
        ):
            if running is not None:
                running.copy_(sb.fma(now, momentum, running.to(now.dtype) * (1 - momentum)))
    else:
        mean, variance = running_mean.to(working), running_variance.to(working)
    gain = inverse_deviation(variance, eps)
    *statistics, weight, bias = _by_channel(x, mean, gain, weight, bias)
    out = normalized(x, statistics[0], statistics[1], weight, bias, x.dtype)
    return (out, mean, gain) if training else (out, x.new_empty(0), x.new_empty(0))


@replaces("native_batch_norm_backward")
def batch_gradients(
    g: Tensor,
    x: Tensor,
    weight: Any,
    running_mean: Any,
    running_variance: Any,
    mean: Tensor,
    gain: Tensor,
    training: bool,
    eps: float,
    wanted: Any,
) -> Any:
    if not training:
        mean, gain = running_mean, inverse_deviation(wide(running_variance), eps)
    mean, gain, weight = _by_channel(x, wide(mean), wide(gain), weight)
    axes = (0, *range(2, x.ndim))
    return _gradients(
        g, x, mean, gain, weight, axes if training else None, axes, x.shape[1:2], wanted
    )
