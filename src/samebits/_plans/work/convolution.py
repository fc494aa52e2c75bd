"""A convolution as sums over strided axes. Both of its gradients are convolutions too."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from samebits._core.dtypes import DType
from samebits._core.layout import Shape, ceil_div


class Run(NamedTuple):
    """An extent, with a stride in elements for each array. `code` is for the planner."""

    extent: int
    x: int = 0
    kernel: int = 0
    bias: int = 0
    out: int = 0
    code: int = 0


class Phase(NamedTuple):
    """Along an axis, the places at which the same offsets meet elements and not zeros."""

    number: int
    offsets: slice
    stride: int
    padding: tuple[int, int]
    dilation: int


def phases_of(
    size: int, stride: int, pads: tuple[int, int], dilation: int, spread: int, places: int
) -> list[Phase]:
    of_places, of_offsets = (spread // math.gcd(spread, step) for step in (stride, dilation))
    steps = stride * of_places // spread, dilation * of_offsets // spread
    phases = []
    for number in range(min(of_places, places)):
        start = number * stride - pads[0]
        first = next((k for k in range(size) if (start + k * dilation) % spread == 0), size)
        padding = -((start + first * dilation) // spread), 0
        phases.append(Phase(number, slice(first, size, of_offsets), steps[0], padding, steps[1]))
    return phases


class Slide(NamedTuple):
    """A spatial axis. At place p, offset k meets position p stride + k dilation - padding of x, in
    which `spread` - 1 zeros lie between neighbours.
    """

    image: Run
    offsets: Run
    places: Run
    stride: int
    padding: int
    dilation: int
    spread: int = 1

    def phases(self) -> Iterator[tuple["Slide", Run]]:
        """Each as an axis without a spread, and where it starts."""
        image, offsets, places, stride, padding, dilation, spread = self
        phases = phases_of(offsets.extent, stride, (padding, 0), dilation, spread, places.extent)
        for phase in phases:
            own = range(offsets.extent)[phase.offsets]
            count = ceil_div(places.extent - phase.number, len(phases))
            runs = (
                Run(len(own), kernel=offsets.kernel * own.step),
                Run(count, out=places.out * len(phases)),
            )
            start = Run(1, kernel=offsets.kernel * own.start, out=places.out * phase.number)
            yield Slide(image, *runs, phase.stride, phase.padding[0], phase.dilation), start


@dataclasses.dataclass(frozen=True)
class Convolution:
    """Each output sums x times the kernel over the channels and the offsets, and then its bias."""

    shape: Shape
    dtype: DType  # of all the arrays
    batch: Run
    groups: Run
    kernels: Run  # of a group
    channels: Run  # of a group
    slides: tuple[Slide, ...]
    has_bias: bool = False
    start: Run = Run(1)  # noqa: RUF009 (a tuple)
    zeroed_output: int = 0

    @property
    def terms(self) -> int:
        return self.channels.extent * math.prod(slide.offsets.extent for slide in self.slides)

    @property
    def windows(self) -> int:
        return self.batch.extent * math.prod(slide.places.extent for slide in self.slides)

    @property
    def outputs(self) -> int:
        return self.windows * self.kernels.extent * self.groups.extent

    def phases(self) -> Iterator["Convolution"]:
        """Convolutions without a spread, which together fill the result."""
        for choice in itertools.product(*(slide.phases() for slide in self.slides)):
            slides, starts = zip(*choice, strict=True)
            start = Run(*map(sum, zip(self.start, *starts, strict=True)))
            yield dataclasses.replace(self, slides=slides, start=start)
