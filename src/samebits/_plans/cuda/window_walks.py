"""The axes of a convolution as its kernels number them; see _kernels/cuda/windows.h."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from samebits._core.layout import ceil_div
from samebits._core.schema import Fields
from samebits._plans.work.convolution import Convolution, Run

CODE_BITS = 31  # the last bit of a word marks a term that does not exist
MOST_OFFSET, MOST_TERMS = 2**31 - 1, 2**29


class Walks(NamedTuple):
    outputs: list[Run]  # the windows in x's order, then the kernels and the groups
    start: Run
    terms: list[Run]
    fields: Fields


def reach_of(runs: Sequence[Run]) -> int:
    """The largest offset in any array."""
    steps = [(run.extent - 1, (run.x, run.kernel, run.bias, run.out)) for run in runs]
    return max(sum(last * abs(strides[k]) for last, strides in steps) for k in range(4))


def fits(work: Convolution) -> bool:
    """Whether every offset and every count fits the kernels' 32 bits."""
    runs = [work.batch, work.groups, work.kernels, work.channels]
    runs += [run for slide in work.slides for run in slide[:3]]
    padded = sum(
        abs(image.x) * (abs(padding) + places.extent * stride + offsets.extent * dilation)
        for image, offsets, places, stride, padding, dilation, _ in work.slides
    )
    return (
        len(work.slides) <= 3 and reach_of(runs) + padded < MOST_OFFSET and work.terms <= MOST_TERMS
    )


def walks_of(work: Convolution) -> Walks | None:
    """Of a convolution without a spread. None if the positions do not fit a code."""
    windows, terms, start = [work.batch], [work.channels], work.start
    shift, last_code, sign_bits = 0, 0, 1 << CODE_BITS
    for image, offsets, places, stride, padding, dilation, _ in work.slides:
        reach = (places.extent - 1) * stride + (offsets.extent - 1) * dilation - padding
        unit = 0
        if work.terms and (padding > 0 or reach >= image.extent):
            unit = 1 << shift
            shift += (max(reach, image.extent) + abs(padding)).bit_length() + 1
            last_code += (image.extent - 1) * unit
            sign_bits |= 1 << (shift - 1)
        windows.append(places._replace(x=image.x * stride, code=unit * stride))
        terms.append(offsets._replace(x=image.x * dilation, code=unit * dilation))
        start = start._replace(x=start.x - padding * image.x, code=start.code - padding * unit)
    if shift > CODE_BITS:
        return None
    windows, terms = (sorted(runs, key=lambda run: abs(run.x)) for runs in (windows, terms))
    fields = {"terms": walk(terms), "last_code": last_code, "sign_bits": sign_bits}
    return Walks([*windows, work.kernels, work.groups], start, terms, fields)


def gap_fields(work: Convolution) -> Fields:
    """The struct Gaps."""
    start = Run(1, kernel=work.start.kernel)
    weights = [run._replace(x=0, bias=0) for run in (work.kernels, work.groups)]
    places, gaps = [work.batch._replace(x=0)], [1, 1, 1]
    for k, (name, slide) in enumerate(zip(("x", "bias", "code"), work.slides, strict=False)):
        gap = gaps[k] = slide.spread
        start = start._replace(**{name: -slide.padding % gap})
        weights.insert(0, slide.offsets._replace(**{name: slide.dilation % gap}))
        places.insert(0, slide.places._replace(**{name: slide.stride % gap}))
    return {
        "weights": walk(weights, start),
        "places": walk(places),
        "channels": work.channels.extent,
        "channel_stride": work.channels.kernel,
        "gaps": gaps,
    }


def walk(runs: Iterable[Run], start: Run = Run(1)) -> Fields:  # noqa: B008 (a tuple)
    joined: list[Run] = []
    for run in runs:
        if joined and run[1:] == tuple(joined[-1].extent * step for step in joined[-1][1:]):
            joined[-1] = joined[-1]._replace(extent=joined[-1].extent * run.extent)
        elif run.extent != 1:
            joined.append(run)
    count = math.prod(run.extent for run in joined)
    digits = [digit(run) for run in joined] if count else []
    return {"count": count, "rank": len(digits), "start": start._asdict(), "digits": digits}


def digit(run: Run) -> Fields:
    """The quotient is right for every index below 2^31 (Granlund and Montgomery)."""
    shift = max((run.extent - 1).bit_length() - 1, 0)
    return {**run._asdict(), "multiplier": ceil_div(1 << 32 + shift, run.extent), "shift": shift}


def offsets_of(runs: Sequence[Run], array: str, count: int) -> list[int]:
    """Of the first points of a walk."""
    offsets = [0]
    for run in runs:
        steps = range(min(run.extent, count))
        offsets = [k * getattr(run, array) + at for k in steps for at in offsets][:count]
    return offsets
