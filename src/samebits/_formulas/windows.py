"""Sliding windows, and the exact sums over them that pooling takes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.layout import Shape, ceil_div
from samebits._formulas.blocks import Block, Span, assembled, block_size, cut, is_on_cpu, numbers
from samebits._primitives import plain

MANY_PLANES = 8


class Window(NamedTuple):
    """How a kernel slides over the last axes. Negative padding cuts."""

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

    def fitted(self, extents: Sequence[int], places: Sequence[int]) -> "Window":
        """With the padding at each end changed so that exactly these places fit."""
        axes = zip(extents, places, self.padding, self.spans, self.stride, strict=True)
        padding = [(pad, (m - 1) * step + span - pad - n) for n, m, (pad, _), span, step in axes]
        return self._replace(padding=tuple(padding))

    def transposed(self, places: Sequence[int], extents: Sequence[int]) -> "Window":
        """The flipped window that leads from these places, spread by the stride, to the extents."""
        pads = zip(self.spans, self.padding, strict=True)
        padding = tuple((span - 1 - before, 0) for span, (before, _) in pads)
        back = self._replace(stride=(1,) * len(self.size), padding=padding)
        return back.fitted(spread_extents(places, self.stride), extents)

    def padded(self, x: Array) -> Any:
        if any(n > 0 for pads in self.padding for n in pads):
            x = moves_of(x).pad(x, [(max(before, 0), max(end, 0)) for before, end in self.padding])
        for axis, (before, end) in enumerate(self.padding, start=-len(self.size)):
            if before < 0 or end < 0:
                size = x.shape[axis] + min(before, 0) + min(end, 0)
                x = moves_of(x).narrow(x, axis, max(-before, 0), size)
        return x

    def over(self, padded: Array, places: Sequence[Span]) -> Any:
        """Each of the last axes as two: the kernel's offsets, and some places. JAX makes a copy."""
        moves, axis = moves_of(padded), -len(places)
        for (start, count), span, step in zip(places, self.spans, self.stride, strict=True):
            if (size := (count - 1) * step + span) != padded.shape[axis]:
                padded = moves.narrow(padded, axis, start * step, size)
            axis += 1
        counts = [count for _, count in places]
        return moves.windows(
            padded, [*zip(self.size, self.dilation, counts, self.stride, strict=True)]
        )


def spread_extents(extents: Sequence[int], spread: Sequence[int]) -> Shape:
    """Once `spread` - 1 zeros lie between neighbours."""
    return tuple((n - 1) * gap + 1 for n, gap in zip(extents, spread, strict=True))


def window_sums(x: Array, window: Window, spread: Sequence[int] = ()) -> Any:
    """The sum in each window, rounded once. `spread` is as in `spread_extents`."""
    rank = len(window.size)
    extents = x.shape[x.ndim - rank :]
    if any(gap > 1 for gap in spread):
        places = window.places(spread_extents(extents, spread))
        return gathered_sums(x, [*map(_meeting, *window, spread, places)])
    padded, places = window.padded(x), window.places(extents)

    def of(part: Array, spans: Sequence[Span]) -> Any:
        return plain.sum(window.over(part, spans), tuple(range(-2 * rank, 0, 2)))

    if moves_of(x).has_views:
        return of(padded, [Span(0, count) for count in places])
    return _by_blocks(of, padded, places, math.prod(window.size))


class Picks(NamedTuple):
    """Which elements of an axis each of `places` sums: `width` at most."""

    places: int
    width: int
    step: int
    bounds: Callable[[Any], tuple[Any, Any]]  # of each numbered place: its first, and an end


def _meeting(
    size: int, stride: int, pads: tuple[int, int], dilation: int, spread: int, places: int
) -> Picks | None:
    """The window's offsets that meet an element, and none of the zeros between."""
    if (size, stride, *pads, spread) == (1, 1, 0, 0, 1):
        return None
    shared = math.gcd(dilation, spread)
    period = spread // shared

    def bounds(place: Any) -> tuple[Any, Any]:
        start = place * stride - pads[0]
        offset = -start // shared % period * pow(dilation // shared, -1, period) % period
        end = (start + (size - 1) * dilation) // spread + 1
        return (start + offset * dilation) // spread, end * (start % shared == 0)

    return Picks(places, ceil_div(size, period), dilation // shared, bounds)


def gathered_sums(x: Array, picks: Sequence[Picks | None]) -> Any:
    """Sums over the picked elements of the last axes, rounded once. Picks outside x are left out,
    and None leaves an axis as it is.
    """
    moves, rank = moves_of(x), len(picks)
    planes, extents = x.shape[: x.ndim - rank], x.shape[x.ndim - rank :]
    on_cpu = is_on_cpu(x)
    if math.prod(planes) >= MANY_PLANES and on_cpu:
        # With the planes innermost, the picks copy whole rows and the sums fill vectors.
        inner = moves.xp.moveaxis(x.reshape((math.prod(planes), *extents)), 0, -1)
        sums = gathered_sums(plain.astype(inner, x.dtype), [*picks, None])
        outer = plain.astype(moves.xp.moveaxis(sums, -1, 0), x.dtype)
        return outer.reshape((*planes, *sums.shape[:-1]))

    counter = np.empty(0) if on_cpu and moves.has_views else x  # NumPy is quickest on a few numbers

    def of(part: Array, spans: Sequence[Span]) -> Any:
        summed = []
        for axis, own, span, extent in zip(range(-rank, 0), picks, spans, extents, strict=True):
            if own is None:
                part = cut(part, {axis: span})
                continue
            first, end = own.bounds(numbers(span, counter))
            index = first + numbers(Span(0, own.width), counter)[:, None] * own.step
            counts = (index >= 0) & (index < end) & (index < extent)
            summed.append(part.ndim + axis)
            part = moves.take(part, moves_of(index).xp.where(counts, index, extent), axis)
        return plain.sum(part, tuple(summed))

    places = [own.places if own else n for own, n in zip(picks, extents, strict=True)]
    with_zeros = moves.pad(x, [(0, int(own is not None)) for own in picks])
    return _by_blocks(of, with_zeros, places, math.prod(own.width for own in picks if own))


def _by_blocks(
    of: Callable[[Array, Sequence[Span]], Any], x: Array, places: Sequence[int], cost: int
) -> Any:
    lead = x.ndim - len(places)

    def compute(block: Block) -> list[Any]:
        part = cut(x, {axis: block[axis] for axis in range(lead)})
        return [of(part, [block[axis] for axis in range(lead, x.ndim)])]

    extents = dict(enumerate((*x.shape[:lead], *places)))
    return assembled(compute, extents, cost, block_size(x), x)[0]
