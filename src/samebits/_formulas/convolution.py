"""Convolutions as matrix products, so every element of them and of their gradients rounds once."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits import _primitives as d
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.layout import Shape
from samebits._formulas.operands import as_arrays, float_type
from samebits._primitives.registry import Gradients

MOST_UNFOLDED = 1 << 25  # elements at a time


class Window(NamedTuple):
    """How a kernel slides over the last axes."""

    size: Shape
    stride: Shape
    padding: tuple[tuple[int, int], ...]
    dilation: Shape

    @property
    def spans(self) -> Shape:
        return tuple((n - 1) * gap + 1 for n, gap in zip(self.size, self.dilation, strict=True))

    def places(self, extents: Sequence[int]) -> Shape:
        axes = zip(extents, self.padding, self.spans, self.stride, strict=True)
        return tuple((n + sum(pads) - span) // step + 1 for n, pads, span, step in axes)

    def unfolded(self, x: Array, axis: int) -> Any:
        """x at each of the kernel's offsets, along a new axis. Negative padding cuts."""
        moves, rank = moves_of(x), len(self.size)
        places = self.places(x.shape[-rank:])
        if any(n > 0 for pads in self.padding for n in pads):
            x = moves.pad(x, [(max(before, 0), max(after, 0)) for before, after in self.padding])
        choices = [
            [
                slice(k, k + (count - 1) * step + 1, step)
                for k in range(max(-before, 0), max(-before, 0) + span, gap)
            ]
            for count, step, (before, _), span, gap in zip(
                places, self.stride, self.padding, self.spans, self.dilation, strict=True
            )
        ]
        return moves.xp.stack([x[(..., *at)] for at in itertools.product(*choices)], axis)


def _parts(total: int, elements_each: int) -> list[slice]:
    step = max(MOST_UNFOLDED // max(elements_each, 1), 1)
    return [slice(first, first + step) for first in range(0, max(total, 1), step)]


def _joined(parts: list[Any], axis: int) -> Any:
    moves = moves_of(parts[0])
    return moves.contiguous(parts[0] if len(parts) == 1 else moves.xp.concatenate(parts, axis))


def _by_group(x: Array, groups: int) -> Any:
    """(batch, channels, ...) as (groups, channels of one, batch, ...)."""
    return x.swapaxes(0, 1).reshape((groups, x.shape[1] // groups, x.shape[0], *x.shape[2:]))


def convolve(
    x: Array, weight: Any, bias: Any, window: Window, groups: int, dtype: Any = None
) -> Any:
    places, outputs, terms = (
        window.places(x.shape[2:]),
        weight.shape[0],
        math.prod(weight.shape[1:]),
    )
    kernels = weight.reshape((groups, outputs // groups, terms))
    bias = None if bias is None else bias.reshape((groups, outputs // groups, 1))

    def of(some: Any) -> Any:
        columns = window.unfolded(_by_group(some, groups), 2)
        columns = columns.reshape((groups, terms, len(some) * math.prod(places)))
        out = d.matmul(kernels, columns, add=bias, dtype=dtype)
        return out.reshape((outputs, len(some), *places)).swapaxes(0, 1)

    return _joined([of(x[part]) for part in _parts(len(x), groups * terms * math.prod(places))], 0)


def weight_gradient(g: Array, x: Array, window: Window, groups: int, dtype: Any) -> Any:
    terms, size = len(g) * math.prod(g.shape[2:]), math.prod(window.size)
    rows, grouped = (
        _by_group(g, groups).reshape((groups, g.shape[1] // groups, terms)),
        _by_group(x, groups),
    )

    def of(some: Any) -> Any:
        columns = window.unfolded(some, 2).reshape((groups, some.shape[1] * size, terms))
        return d.matmul(rows, columns.mT, dtype=dtype)

    parts = [of(grouped[:, part]) for part in _parts(grouped.shape[1], groups * size * terms)]
    return _joined(parts, 2).reshape((g.shape[1], grouped.shape[1], *window.size))


def transposed(
    g: Array,
    weight: Any,
    bias: Any,
    window: Window,
    groups: int,
    extents: Sequence[int],
    dtype: Any = None,
) -> Any:
    """The gradient for an input of these extents: g spread by zeros, under the flipped kernel."""
    moves, rank = moves_of(g), len(window.size)
    for axis, step in enumerate(window.stride, start=2):
        if step > 1:
            spaced = moves.xp.stack([g] + [moves.zeros(g.shape, g)] * (step - 1), axis + 1)
            g = spaced.reshape((*g.shape[:axis], g.shape[axis] * step, *g.shape[axis + 1 :]))
    padding = tuple(
        (span - 1 - before, extent + before - own)
        for span, (before, _), extent, own in zip(
            window.spans, window.padding, extents, g.shape[2:], strict=True
        )
    )
    outputs, inputs = weight.shape[0] // groups, weight.shape[1]
    flipped = moves.xp.flip(weight, tuple(range(2, 2 + rank))).reshape(
        (groups, outputs, inputs, *window.size)
    )
    flipped = flipped.swapaxes(1, 2).reshape((groups * inputs, outputs, *window.size))
    return convolve(
        g, flipped, bias, window._replace(stride=(1,) * rank, padding=padding), groups, dtype
    )


def _pair(name: str, value: Any, least: int) -> Shape:
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(values) not in (1, 2) or not all(hasattr(n, "__index__") and n >= least for n in values):
        raise ValueError(
            f"conv2d() needs one or two integers from {least} up for {name}, not {value!r}."
        )
    return tuple(map(operator.index, (values * 2)[:2]))


def _window(weight: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    window = Window(
        tuple(weight.shape[2:]), _pair("stride", stride, 1), (), _pair("dilation", dilation, 1)
    )
    if padding != "same":
        widths = _pair("padding", 0 if padding == "valid" else padding, 0)
        return window._replace(padding=tuple((n, n) for n in widths))
    if window.stride != (1, 1):
        raise ValueError("conv2d() takes padding='same' only with stride 1. Give it in numbers.")
    return window._replace(padding=tuple(((span - 1) // 2, span // 2) for span in window.spans))


def _rule(
    g: Array, input: Any, weight: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Gradients:
    window = _window(weight, stride, padding, dilation)
    x, g = (input[None], g[None]) if input.ndim == 3 else (input, g)
    return {
        "input": lambda: transposed(g, weight, None, window, groups, x.shape[2:], x.dtype),
        "weight": lambda: weight_gradient(g, x, window, groups, weight.dtype),
        "bias": lambda: g.swapaxes(1, 3),
    }


@d.differentiable(_rule)
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Cross-correlation of (batch, channels, height, width), with each element rounded once.

    The bias is one more term. So is each product with the padding, which is NaN for a weight
    that is not finite.
    """
    channels = "in" if groups == 1 else "in a group"
    keys = ["batch", "in", "rows", "columns"], ["out", channels, "dy", "dx"], ["out"]
    check_labels("conv2d", (input, weight, bias), lambda rank, *_: (keys[0][-rank:], *keys[1:]))
    x, weight, bias = as_arrays("conv2d", input, weight, bias)
    float_type("conv2d", x, weight)
    fits = x.ndim in (3, 4) and weight.ndim == 4 and groups > 0 and 0 not in weight.shape[2:]
    if not fits or x.shape[-3] != groups * weight.shape[1] or weight.shape[0] % groups:
        raise ValueError(
            f"conv2d() cannot apply weights {tuple(weight.shape)} to {tuple(x.shape)} in {groups} "
            "groups. It takes (outputs, channels / groups, height, width) and ([batch,] channels, "
            "height, width), with outputs a multiple of groups."
        )
    if bias is not None and tuple(bias.shape) != weight.shape[:1]:
        raise ValueError(
            f"conv2d() needs a bias of shape ({weight.shape[0]},), not {tuple(bias.shape)}."
        )
    window = _window(weight, stride, padding, dilation)
    if min(window.places(x.shape[-2:])) < 1:
        raise ValueError(
            f"conv2d()'s kernel spans {window.spans}, more than the padded input of "
            f"{tuple(x.shape[-2:])}. Add padding, or use a smaller kernel."
        )
    out = convolve(x[None] if x.ndim == 3 else x, weight, bias, window, groups)
    return out[0] if x.ndim == 3 else out
