"""Claims for PyTorch's softmax, normalisations, attention and losses."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._checker import array_ops as ops
from samebits._checker.judging import layers, primitives
from samebits._checker.judging.balls import Ball
from samebits._checker.judging.stepwise import Stepwise
from samebits._checker.watching.torch_rules import axes_of, rule, typed

NONE, MEAN, SUM = range(3)  # a loss's reductions
_LEAST_SPREAD = 9.999999960041972e-13  # 1e-12 in float32, as PyTorch has it in every type


def _along(layer: Callable[..., Ball], x: Tensor, dim: Any, _: Any = None) -> Any:
    return Stepwise(lambda z: layer(z, axes_of(x, dim)), (x,))


def _along_gradient(layer: Callable[..., Ball], g: Tensor, out: Tensor, dim: int, _: Any) -> Any:
    return Stepwise(lambda g, z: layer(g, z, axes_of(out, dim)), (g, out))


rule("_softmax")(functools.partial(_along, layers.softmax))
rule("_safe_softmax")(lambda x, dim, dtype=None: _along(layers.softmax, typed(x, dtype), dim))
rule("_log_softmax")(functools.partial(_along, layers.log_softmax))
rule("logsumexp")(functools.partial(_along, layers.logsumexp))
rule("_softmax_backward_data")(functools.partial(_along_gradient, layers.softmax_gradient))
rule("_log_softmax_backward_data")(functools.partial(_along_gradient, layers.log_softmax_gradient))


def _shaped(shape: Any, *tensors: Any) -> list[Any]:
    return [x.reshape(shape) if x is not None and x.numel() else None for x in tensors]


def _normalized(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: tuple[int, ...], eps: float
) -> Any:
    def steps(x: Ball, weight: Ball | None, bias: Ball | None) -> Any:
        return layers.normalized(x, weight, bias, axes, eps)

    return Stepwise(steps, (x, weight, bias)).outputs(3)


def _gradients(
    g: Tensor,
    x: Tensor,
    mean: Tensor | None,
    gain: Tensor | None,
    weight: Tensor | None,
    axes: Any,
    shared: Any,
    eps: float | None = None,
) -> Any:
    """With `eps`, `gain` is a variance."""

    def steps(g: Ball, x: Ball, mean: Ball | None, gain: Ball, weight: Ball | None) -> Any:
        gain = gain if eps is None else layers.inverse_deviation(gain, eps)
        return layers.normalized_gradients(g, x, mean, gain, weight, axes, shared)

    return Stepwise(steps, (g, x, mean, gain, weight)).outputs(3)


@rule("native_layer_norm")
def _layer_norm(
    x: Tensor, shape: Any, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Any:
    return _normalized(x, weight, bias, primitives.trailing(x, shape), eps)


@rule("native_layer_norm_backward")
def _layer_gradients(g: Any, x: Any, shape: Any, mean: Any, gain: Any, weight: Any, *_: Any) -> Any:
    axes = primitives.trailing(x, shape)
    kept = (*x.shape[: axes[0]], *[1] * len(axes))
    mean = None if mean is None else mean.reshape(kept)
    return _gradients(g, x, mean, gain.reshape(kept), weight, axes, tuple(range(axes[0])))


@rule("_fused_rms_norm")
def _rms_norm(x: Tensor, shape: Any, weight: Tensor | None, eps: float | None) -> Any:
    axes = primitives.trailing(x, shape)
    least = primitives.default_epsilon(x) if eps is None else eps
    steps = functools.partial(layers.rms_normalized, axes=axes, eps=least)
    return Stepwise(steps, (x, weight)).outputs(2)


rule("_fused_rms_norm_backward")(
    lambda g, x, shape, gain, weight, _: _layer_gradients(g, x, shape, None, gain, weight)
)


@rule("native_group_norm")
def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *settings: Any) -> Any:
    batch, channels, area, groups, eps = settings
    weight, bias = _shaped((groups, channels // groups, 1), weight, bias)
    x = x.reshape(batch, groups, channels // groups, area)
    return _normalized(x, weight, bias, (2, 3), eps)


@rule("native_group_norm_backward")
def _group_gradients(g: Any, x: Any, mean: Any, gain: Any, weight: Any, *settings: Any) -> Any:
    batch, channels, area, groups, _ = settings
    g, x = (z.reshape(batch, groups, channels // groups, area) for z in (g, x))
    mean, gain = (z.reshape(batch, groups, 1, 1) for z in (mean, gain))
    (weight,) = _shaped((groups, channels // groups, 1), weight)
    return _gradients(g, x, mean, gain, weight, (2, 3), (0, 3))


def _by_channel(x: Tensor, *vectors: Any) -> list[Any]:
    return _shaped((x.shape[1], *[1] * (x.ndim - 2)), *vectors)


@rule("native_batch_norm", "cudnn_batch_norm")
def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    rate: float,
    eps: float,
) -> Any:
    weight, bias, mean, variance = _by_channel(x, weight, bias, mean, variance)
    if training:
        axes = (0, *range(2, x.ndim))

        def running(x: Ball, mean: Ball, variance: Ball, rate: Ball) -> Any:
            pairs = zip((mean, variance), layers.moments(x, axes, 1), strict=True)
            return [
                (old * (1 - rate)).stored(stored) + (new.stored(stored) * rate).stored(stored)
                for old, new in pairs
            ]

        claims = _normalized(x, weight, bias, axes, eps)
        if mean is not None and variance is not None:
            stored = ops.type_of(mean)
            claims += Stepwise(running, (x, mean, variance, rate), casts=True).outputs(2)
        return claims

    def steps(x: Ball, weight: Ball | None, bias: Ball | None, mean: Ball, variance: Ball) -> Ball:
        gain = layers.inverse_deviation(variance, eps)
        return layers.affine(layers.standardized(x, mean, gain), weight, bias)

    return Stepwise(steps, (x, weight, bias, mean, variance))


@rule("_native_batch_norm_legit")
def _batch_norm_of_either_form(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any
) -> Any:
    padded: Any = (None, None, *rest)[-5:]
    return _batch_norm(x, weight, bias, *padded)


rule("_native_batch_norm_legit_no_training")(lambda *args: _batch_norm(*args[:5], False, *args[5:]))  # type: ignore[call-arg]
rule("_batch_norm_with_update")(lambda *args: _batch_norm(*args[:5], True, *args[5:]))  # type: ignore[call-arg]


@rule("native_batch_norm_backward", "batch_norm_backward")
def _batch_gradients(
    g: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    mean: Tensor | None,
    gain: Tensor | None,
    training: bool,
    eps: float,
    *_: Any,
) -> Any:
    axes = (0, *range(2, x.ndim))
    if training:
        mean, gain, weight = _by_channel(x, mean, gain, weight)
        return _gradients(g, x, mean, gain, weight, axes, axes)
    mean, variance, weight = _by_channel(x, running_mean, running_variance, weight)
    return _gradients(g, x, mean, variance, weight, None, axes, eps)


rule("cudnn_batch_norm_backward")(
    lambda x, g, *args: _batch_gradients(g, x, *args[:5], True, args[5])
)


def _attention(
    g: Any,
    qkv: Any,
    mask: Any,
    dropout: float = 0,
    causal: bool = False,
    *_: Any,
    scale: Any = None,
) -> Any:
    q, k, v = qkv
    claim = primitives.attention(q, k, v, mask, dropout, causal, scale, gradient=g)
    return claim.outputs(3) if claim and g is not None else claim


def _flash(g: Any, qkv: Any, dropout: float = 0, causal: bool = False, *_: Any, **more: Any) -> Any:
    """On CUDA, its causal mask meets the last key, and not the first."""
    q, mask = qkv[0], more.pop("attn_mask", None)
    queries, keys = q.shape[-2], qkv[1].shape[-2]
    if causal and q.is_cuda and queries != keys:
        mask, causal = q.new_ones(queries, keys, dtype=torch.bool).tril(keys - queries), False
    return _attention(g, qkv, mask, dropout, causal, **more)


# Where each kernel has the gradient, the query, key and value, the mask and the settings.
_ATTENTION: dict[str, Callable[..., Any]] = {
    "flash_attention": lambda *a, **k: _flash(None, a[:3], *a[3:], **k),
    "flash_attention_for_cpu": lambda *a, **k: _flash(None, a[:3], *a[3:], **k),
    "flash_attention_for_cpu_backward": lambda g, *a, **k: _flash(g, a[:3], *a[5:], **k),
    "flash_attention_backward": lambda g, *a, **k: _flash(g, a[:3], *a[9:11], **k),
    "efficient_attention": lambda *a, **k: _attention(None, a[:3], a[3], *a[5:], **k),
    "cudnn_attention": lambda *a, **k: _attention(None, a[:3], a[3], *a[5:], **k),
    "efficient_attention_backward": lambda g, *a, **k: _attention(
        g, a[:3], a[3], a[8], *a[10:], **k
    ),
    "cudnn_attention_backward": lambda g, *a, **k: _attention(g, a[:3], a[7], *a[12:], **k),
}
for _name, _claim in _ATTENTION.items():
    rule(f"_scaled_dot_product_{_name}")(_claim)


def _reduced(terms: Ball, reduction: int) -> Ball:
    if reduction == NONE:
        return terms
    every = tuple(range(len(terms.shape)))
    terms = terms.stored(terms.model.result)
    return terms.mean(every) if reduction == MEAN else terms.sum(every)


@rule("mse_loss")
def _squared_error(x: Tensor, target: Tensor, reduction: int = MEAN) -> Any:
    return Stepwise(lambda x, y: _reduced((x - y) * (x - y), reduction), (x, target), casts=True)


@rule("mse_loss_backward")
def _squared_error_gradient(g: Tensor, x: Tensor, target: Tensor, reduction: int) -> Any:
    count = x.numel() if reduction == MEAN else 1
    return Stepwise(lambda g, x, y: (x - y) * g * 2 / count, (g, x, target), casts=True)


def _robust(
    is_huber: bool, x: Tensor, target: Tensor, reduction: int = MEAN, width: float = 1
) -> Any:
    def steps(x: Ball, y: Ball, width: Ball) -> Ball:
        miss = abs(x - y)
        terms = (miss * miss * 0.5 / width).where(miss.value < width.value, miss - width * 0.5)
        return _reduced(terms * width if is_huber else terms, reduction)

    return Stepwise(steps, (x, target, width), casts=True)


def _robust_gradient(
    is_huber: bool, g: Tensor, x: Tensor, target: Tensor, reduction: int, width: float
) -> Any:
    def steps(g: Ball, x: Ball, y: Ball, edge: Ball) -> Ball:
        slope = ((x - y) / edge).clipped(-1, 1) * g / count
        return slope * edge if is_huber else slope

    count = x.numel() if reduction == MEAN else 1
    return Stepwise(steps, (g, x, target, width), casts=True) if width else None


for _name in ("smooth_l1_loss", "huber_loss"):
    rule(_name)(functools.partial(_robust, _name == "huber_loss"))
    rule(f"{_name}_backward")(functools.partial(_robust_gradient, _name == "huber_loss"))


@rule("binary_cross_entropy_with_logits")
def _logit_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    positive: Tensor | None = None,
    reduction: int = MEAN,
) -> Any:
    def steps(x: Ball, y: Ball, weight: Ball | None, positive: Ball | None) -> Ball:
        likely = -layers.softplus(-x)
        terms = (1 - y) * x - (likely if positive is None else likely * ((positive - 1) * y + 1))
        return _reduced(layers.affine(terms, weight, None), reduction)

    return Stepwise(steps, (x, target, weight, positive), casts=True)


@rule("binary_cross_entropy")
def _entropy(x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN) -> Any:
    def steps(x: Ball, y: Ball, weight: Ball | None) -> Ball:
        yes, no = (z.apply("log").where(z.value > math.exp(-100), -100) for z in (x, 1 - x))
        return _reduced(layers.affine((y - 1) * no - y * yes, weight, None), reduction)

    return Stepwise(steps, (x, target, weight), casts=True)


@rule("binary_cross_entropy_backward")
def _entropy_gradient(
    g: Tensor, x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN
) -> Any:
    def steps(g: Ball, x: Ball, y: Ball, weight: Ball | None) -> Ball:
        spread = (1 - x) * x
        spread = spread.where(spread.value > _LEAST_SPREAD, _LEAST_SPREAD)
        return layers.affine(g * (x - y) / spread, weight, None) / count

    count = x.numel() if reduction == MEAN else 1
    return Stepwise(steps, (g, x, target, weight), casts=True)


def _picks(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> tuple[int, Any, Any]:
    """The axis of the classes, each target's place along it, and its weight."""
    axis, counted = min(x.ndim - 1, 1), target != ignored
    places = torch.where(counted, target, 0).long()
    places = places.reshape(*x.shape[:axis], 1, *x.shape[axis + 1 :])
    weights = x.new_ones(()) if weight is None else weight[places]
    return axis, places, torch.where(counted.reshape(places.shape), weights, 0)


@rule("nll_loss_forward", "nll_loss2d_forward")
def _likelihood(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int
) -> Any:
    axis, places, weights = _picks(x, target, weight, ignored)

    def steps(picked: Ball, weights: Ball) -> Ball:
        terms = -(picked * weights)
        if reduction != MEAN:
            return _reduced(terms, reduction)
        return _reduced(terms, SUM) / _reduced(weights, SUM).stored(terms.model.result)

    picked = torch.where(weights != 0, x.gather(axis, places), 0)
    return Stepwise(steps, (picked, weights), casts=True)


@rule("nll_loss_backward", "nll_loss2d_backward")
def _likelihood_gradient(
    g: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total: Tensor,
) -> Any:
    axis, places, weights = _picks(x, target, weight, ignored)

    def steps(g: Ball, weights: Ball, total: Ball) -> Ball:
        slopes = g * weights / total if reduction == MEAN else g * weights
        return (-slopes.where(weights.value != 0, 0)).moved(
            lambda z: z.new_zeros(x.shape).scatter_(axis, places, z.expand(places.shape))
        )

    g = g.reshape(places.shape) if g.numel() > 1 else g
    return Stepwise(steps, (g, weights, total), casts=True)
