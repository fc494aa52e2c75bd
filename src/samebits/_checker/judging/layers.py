"""Layers and their gradients on Balls.

Where honest code picks among algebraic forms, each is written in the form that cancels most.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging.balls import Ball
from samebits._checker.judging.claim import USUAL_DEVIATIONS, Orders
from samebits._core.dtypes import DType

Axes = tuple[int, ...]

CPU_TILE_SCORES, GPU_TILE_SCORES = 1 << 20, 1 << 25
VANISHING_EXPONENT = 800  # exp of minus this is zero in every type
ROOT_TWO_OVER_PI = math.sqrt(2 / math.pi)


def _gelu_parts(x: Ball, approximate: str) -> tuple[Ball, Ball]:
    """The gate's argument, and the odd function of it."""
    if approximate == "tanh":
        inner = (x * x * x * 0.044715 + x) * ROOT_TWO_OVER_PI
        return inner, inner.apply("tanh")
    inner = x * math.sqrt(0.5)
    # oneDNN forms erf as 1 minus a product, so its error does not shrink with it.
    return inner, inner.apply("erf").widened(0.0 if x.model.is_narrowed else 16 * x.model.unit)


def gelu(x: Ball, approximate: str = "none") -> Ball:
    return x * 0.5 * (_gelu_parts(x, approximate)[1] + 1)


def gelu_gradient(g: Ball, x: Ball, approximate: str = "none") -> Ball:
    inner, odd = _gelu_parts(x, approximate)
    if approximate == "tanh":
        slope = (1 - odd * odd) * (x * x * (3 * 0.044715) + 1)
    else:
        slope = (-(inner * inner)).apply("exp")
    return g * ((odd + 1) * 0.5 + x * slope * (ROOT_TWO_OVER_PI / 2))


def silu(x: Ball) -> Ball:
    return x * x.apply("sigmoid")


def silu_gradient(g: Ball, x: Ball) -> Ball:
    gate = x.apply("sigmoid")
    return g * gate * (x * (1 - gate) + 1)


def softplus(x: Ball) -> Ball:
    return x.clipped(0, None) + (-abs(x)).apply("exp").apply("log1p")


def _exponentials(x: Ball, axes: Axes) -> tuple[Ball, Ball]:
    shift = x.largest(axes)
    if x.model.orders is not Orders.GOOD:  # under a mask of the least number, overflow does no harm
        x = x.where(~(x.value + x.error < shift.value - VANISHING_EXPONENT), -math.inf)
    # Fast kernels scale x and the shift by log2(e) before they subtract.
    return (x - shift).widened(shift.size * (2 * x.model.unit)).apply("exp"), shift


def softmax(x: Ball, axes: Axes) -> Ball:
    weights, _ = _exponentials(x, axes)
    return weights / weights.sum(axes)


def logsumexp(x: Ball, axes: Axes) -> Ball:
    weights, shift = _exponentials(x, axes)
    total = weights.sum(axes).apply("log") + shift
    if x.model.orders is Orders.ANY:  # a chain of logaddexp rounds the whole result at each term
        total = total.widened(total.size * (x.count(axes) ** 0.5 * USUAL_DEVIATIONS * x.model.unit))
    return total


def log_softmax(x: Ball, axes: Axes) -> Ball:
    weights, shift = _exponentials(x, axes)
    return x - (weights.sum(axes).apply("log") + shift)


def softmax_gradient(g: Ball, out: Ball, axes: Axes) -> Ball:
    return g * out - out * (g * out).sum(axes)


def log_softmax_gradient(g: Ball, out: Ball, axes: Axes) -> Ball:
    return g - out.apply("exp") * g.sum(axes)


def moments(x: Ball, axes: Axes, ddof: float = 0) -> tuple[Ball, Ball]:
    """The mean's error enters each deviation, which covers Welford's method as well."""
    mean, count = x.mean(axes), x.count(axes)
    centred = x - mean
    squares = (centred * centred).sum(axes)
    if x.model.orders is Orders.ANY:  # the textbook formula subtracts two large sums
        squares = squares.widened(3 * (x * x).sum(axes).radius)
    return mean, squares / max(count - ddof, 0)


def norm(x: Ball, order: float, axes: Axes) -> Ball:
    if order == 1:
        return abs(x).sum(axes)
    if order == 2:
        return (x * x).sum(axes).apply("sqrt")
    return (abs(x) ** order).sum(axes) ** (1 / order)


def inverse_deviation(variance: Ball, eps: float) -> Ball:
    return (variance + eps).apply("rsqrt")


def standardized(x: Ball, mean: Ball | None, gain: Ball, roundings: float | None = None) -> Ball:
    """Many kernels scale x and the mean apart, and subtract afterwards."""
    if mean is None:
        return x * gain
    return (x - mean).widened((x.size + mean.size) * (roundings or 4 * x.model.unit)) * gain


def affine(x: Ball, weight: Ball | None, bias: Ball | None) -> Ball:
    x = x if weight is None else x * weight
    return x if bias is None else (x + bias).widened(bias.size * (2 * x.model.unit))


def normalized(
    x: Ball, weight: Ball | None, bias: Ball | None, axes: Axes, eps: float
) -> tuple[Ball, Ball, Ball]:
    """The result, the mean and the inverse deviation."""
    mean, variance = moments(x, axes)
    gain = inverse_deviation(variance, eps)
    return affine(standardized(x, mean, gain), weight, bias), mean, gain


def rms_normalized(x: Ball, weight: Ball | None, axes: Axes, eps: float) -> tuple[Ball, Ball]:
    gain = inverse_deviation((x * x).mean(axes), eps)
    return affine(x * gain, weight, None), gain


def normalized_gradients(
    g: Ball,
    x: Ball,
    mean: Ball | None,
    gain: Ball,
    weight: Ball | None,
    axes: Axes | None,
    shared: Axes,
) -> tuple[Ball, Ball, Ball]:
    """Of x, the weight and the bias. Statistics are over `axes`, or fixed."""
    longest = max(x.count(axes or ()), x.count(shared))
    standard, h = standardized(x, mean, gain, x.roundings(longest)), affine(g, weight, None)
    if axes is not None:
        along = standard * (h * standard).mean(axes)
        h = h - along if mean is None else h - along - h.mean(axes)
    return h * gain, (g * standard).sum(shared), g.sum(shared)


@dataclasses.dataclass(eq=False)
class Attention:
    """Kernels for 16-bit types round the weights to that type, `stored`, for the next product."""

    q: Ball
    k: Ball
    v: Ball
    mask: Ball | None
    causal: bool
    scale: float
    stored: DType

    def __post_init__(self) -> None:
        q, k, self.group = self.q, self.k, 1
        if min(len(q.shape), len(k.shape)) > 2 and 0 < k.shape[-3] < q.shape[-3]:
            self.group = q.shape[-3] // k.shape[-3]
            heads = (np.arange(q.shape[-3]) // self.group).tolist()
            self.k, self.v = (x.moved(lambda z: z[..., heads, :, :]) for x in (k, self.v))

    def _tiles(self) -> Iterator[tuple[slice, Ball]]:
        """Some queries, and their share for each key."""
        *batch, queries, _ = self.q.shape
        keys = self.k.shape[-2]
        most = GPU_TILE_SCORES if ops.on_gpu(self.q.value) else CPU_TILE_SCORES
        step = max(most // max(math.prod(batch) * keys, 1), 1)
        for first in range(0, max(queries, 1), step):
            rows = slice(first, min(first + step, queries))
            scores = (_rows(self.q, rows) * self.scale) @ self.k.transposed
            if self.mask is not None:
                several = len(self.mask.shape) > 1 and self.mask.shape[-2] > 1
                scores = scores + (_rows(self.mask, rows) if several else self.mask)
            if self.causal:
                places = ops.beside(scores.value, np.arange(max(keys, queries)))
                scores = scores.where(places[:keys] <= places[rows, None], -math.inf)
            last = (len(scores.shape) - 1,)
            weights, _ = _exponentials(scores, last)
            total = weights.sum(last)
            yield rows, (weights * (1 / total.where(total.value != 0, 1))).stored(self.stored)

    def output(self) -> Ball:
        first, *others = (shares @ self.v for _, shares in self._tiles())
        return first.joined(others, -2)

    def gradients(self, g: Ball) -> tuple[Ball, Ball, Ball]:
        of_queries, of_keys, of_values = [], self.k.lift(0), self.v.lift(0)
        for rows, shares in self._tiles():
            pull, last = _rows(g, rows), (len(shares.shape) - 1,)
            mean = ((shares @ self.v).stored(self.stored) * pull).sum(last)
            of_scores = shares * (pull @ self.v.transposed - mean) * self.scale
            of_scores = of_scores.stored(self.stored)
            of_queries.append(of_scores @ self.k)
            of_keys = of_keys + of_scores.transposed @ _rows(self.q, rows)
            of_values = of_values + shares.transposed @ pull
        whole = of_queries[0].joined(of_queries[1:], -2)
        return whole, self._shared(of_keys), self._shared(of_values)

    def _shared(self, gradient: Ball) -> Ball:
        if self.group == 1:
            return gradient
        *batch, heads, keys, features = gradient.shape
        split = gradient.stored(self.stored).reshape(
            (*batch, heads // self.group, self.group, keys, features)
        )
        return split.sum((len(batch) + 1,))


def _rows(x: Ball, rows: slice) -> Ball:
    return x.moved(lambda z: z[..., rows, :])


def additive(mask: Any) -> Any:
    """A boolean mask as 0 and -inf."""
    if mask is None or ops.type_of(mask).is_float:
        return mask
    return ops.xp_of(mask).where(mask, 0.0, -math.inf)
