"""A Fourier transform along some axes, and the passes through memory that it takes on any device.

A line that fits a tile takes one pass, with all its steps. A longer one takes a pass for each
section, and a sweep for each other step. The bits are the same either way.
"""

import dataclasses
import enum
import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from samebits._core.dtypes import DType, complex_for
from samebits._core.layout import (
    Axis,
    Layout,
    Shape,
    Workspace,
    axis_fields,
    coalesce,
    contiguous_strides,
    size_of,
)
from samebits._core.schema import Fields, Struct, constant
from samebits._native import NULL, OUT, WORK, Plan, rebind
from samebits._plans.work import fourier_graph as graph
from samebits._plans.work.fourier_tables import HEADER, Tables

TABLES = 1  # the slot of the second input


class Form(enum.Enum):
    COMPLEX = enum.auto()
    FROM_REAL = enum.auto()  # gives half a spectrum
    TO_REAL = enum.auto()  # takes half a spectrum


class Along(NamedTuple):
    """The transform of every line along one axis. Lines are cut or padded to fit its length."""

    axis: int
    length: int
    form: Form
    is_inverse: bool  # the exponent is positive
    halves: int  # the result is divided by the square root of the length this many times

    @property
    def takes(self) -> int:
        return self.length // 2 + 1 if self.form is Form.TO_REAL else self.length

    @property
    def gives(self) -> int:
        return self.length // 2 + 1 if self.form is Form.FROM_REAL else self.length

    def shape_after(self, shape: Shape) -> Shape:
        return (*shape[: self.axis], self.gives, *shape[self.axis + 1 :])


@dataclasses.dataclass(frozen=True)
class Fourier:
    """Only the first step may be from real numbers, and only the last to them."""

    source: Layout  # of float32 or float64 parts
    steps: tuple[Along, ...]

    @property
    def shapes(self) -> list[Shape]:
        """The source's, and that after each step."""
        shapes = [self.source[0]]
        for along in self.steps:
            shapes.append(along.shape_after(shapes[-1]))
        return shapes

    @property
    def shape(self) -> Shape:
        return self.shapes[-1]

    @property
    def dtype(self) -> DType:
        part = self.source[2].part
        return part if self.steps[-1].form is Form.TO_REAL else complex_for(part)


class Region(NamedTuple):
    """Lines in memory. The fields from `step` on are those of the kernels' Side."""

    slot: int
    offset: int
    strides: Shape  # of the other axes
    step: int
    gap: int
    reals: int
    imaginaries: int
    conjugates: bool = False

    @property
    def side(self) -> Fields:
        return dict(list(self._asdict().items())[3:])

    def paired(self) -> "Region":
        """Real elements as half as many complex ones."""
        reals, imaginaries = (self.reals + 1) // 2, self.reals // 2
        return self._replace(
            step=2 * self.step, gap=self.step, reals=reals, imaginaries=imaginaries
        )


def _region(slot: int, offset: int, layout: Layout, axis: int, most: int) -> Region:
    shape, strides, dtype = layout
    count, others = min(shape[axis], most), strides[:axis] + strides[axis + 1 :]
    return Region(
        slot, offset, others, strides[axis], dtype.part.size, count, count * dtype.is_complex
    )


def _dense(shape: Shape, dtype: DType) -> Layout:
    return shape, contiguous_strides(shape, dtype.size), dtype


class Move(NamedTuple):
    """One launch: a Pass or a Sweep."""

    parameters: Struct
    source: Region
    target: Region

    @property
    def is_pass(self) -> bool:
        return self.parameters.name == "Pass"

    def bound(self, launch: Plan) -> Plan:
        return rebind(launch, [(0, *self.source[:2]), (OUT, *self.target[:2])])


def _move(
    name: str, source: Region, target: Region, axes: list[Axis], scale: float, **fields: object
) -> Move:
    ordered = coalesce(sorted(axes, key=lambda axis: (abs(axis.x) or math.inf, axis.out)))
    across_source, across_target = (
        ordered[0].extent > 1 and 0 < abs(stride) < abs(region.step)
        for stride, region in ((ordered[0].x, source), (ordered[0].out, target))
    )
    parameters = Struct(HEADER, name)(
        count=size_of(ordered),
        rank=len(ordered),
        axes=axis_fields(ordered),
        source=source.side,
        target=target.side,
        scale=scale,
        **fields,
    )
    if name == "Sweep":
        return Move(parameters(across=across_source or across_target), source, target)
    return Move(
        parameters(across_source=across_source, across_target=across_target), source, target
    )


def _step(action: str, items: int, length: int, **tables: int) -> Fields:
    return {"action": constant(HEADER, f"k{action}"), "items": items, "length": length, **tables}


class _Batch:
    """The moves that can be made on the lines along one axis."""

    def __init__(self, extents: Shape, tables: Tables) -> None:
        self._extents, self._tables = extents, tables

    def _axes(self, source: Region, target: Region) -> list[Axis]:
        strides = zip(self._extents, source.strides, target.strides, strict=True)
        return [Axis(extent, x, out=out) for extent, x, out in strides]

    def sweep(self, step: Fields, source: Region, target: Region, scale: float) -> list[Move]:
        return [_move("Sweep", source, target, self._axes(source, target), scale, step=step)]

    def whole(
        self, length: int, source: Region, target: Region, scale: float, **steps: object
    ) -> list[Move]:
        fields = {"rows": length} | self._tables.stages(length) | steps
        return [_move("Pass", source, target, self._axes(source, target), scale, **fields)]

    def transform(self, length: int, source: Region, target: Region, scale: float) -> list[Move]:
        """The first pass reverses the order of the sections, and the others work in place.

        With several sections, the source must be unpadded, and the target complex.
        """
        first, *later = graph.sections(length)
        if not later:
            return self.whole(length, source, target, scale)

        def column(region: Region, stride: int, count: int, conjugates: bool) -> Region:
            imaginaries = count if region.imaginaries else 0
            return region._replace(
                step=region.step * stride,
                reals=count,
                imaginaries=imaginaries,
                conjugates=conjugates and region.conjugates,
            )

        moves, done, digits = [], first, []
        for section in later:
            rest = length // (done * section)
            digits.append(Axis(section, rest * source.step, out=done * target.step))
            near, far = target.step, done * section * target.step
            axes = [Axis(done, near, 1, out=near), Axis(rest, far, out=far)]
            moves.append(
                _move(
                    "Pass",
                    column(target, done, section, False),
                    column(target, done, section, rest == 1),
                    axes + self._axes(target, target),
                    scale if rest == 1 else 1,
                    rows=section,
                    twist=self._tables.twist(done, section),
                    **self._tables.stages(section),
                )
            )
            done *= section
        ends = column(source, length // first, first, True), column(target, 1, first, False)
        axes = digits + self._axes(source, target)
        return [_move("Pass", *ends, axes, 1, rows=first, **self._tables.stages(first)), *moves]


_Link = Callable[[Region, Region, float], list[Move]]


class Schedule:
    """`moves` do the work. Before them, the tables are filled, and then `filter_moves` run."""

    def __init__(self, work: Fourier, most_rows: int) -> None:
        self._dtype, self._most_rows = complex_for(work.source[2].part), most_rows
        self.tables, self.space = Tables(self._dtype), Workspace()
        self.moves: list[Move] = []
        shapes = work.shapes
        layouts = [work.source, *(_dense(shape, self._dtype) for shape in shapes[1:-1])]
        layouts.append(_dense(work.shape, work.dtype))
        homes = [(OUT, 0)]
        for along, shape in zip(work.steps[:0:-1], shapes[-2:0:-1], strict=True):
            stays = _works_in_place(along, shape)
            homes.append(homes[-1] if stays else (WORK, self._take(shape)))
        homes = [(0, 0), *reversed(homes)]
        for k, along in enumerate(work.steps):
            if math.prod(shapes[k + 1]):
                source = _region(*homes[k], layouts[k], along.axis, along.takes)
                target = _region(*homes[k + 1], layouts[k + 1], along.axis, along.gives)
                self.moves += self._moves_along(along, shapes[k], source, target)
        self.filter_moves = [move for n in self.tables.filters for move in self._make_filter(n)]

    def _take(self, shape: Shape) -> int:
        return self.space.take(math.prod(shape) * self._dtype.size)

    def _moves_along(
        self, along: Along, shape: Shape, source: Region, target: Region
    ) -> list[Move]:
        tables, axis, form = self.tables, along.axis, along.form
        batch = _Batch(shape[:axis] + shape[axis + 1 :], tables)
        scale = graph.scale(along.length, along.halves, self._dtype.precision)
        source = source._replace(conjugates=along.is_inverse and form is not Form.FROM_REAL)
        target = target._replace(conjugates=along.is_inverse and form is not Form.TO_REAL)
        length, first, last = along.length, {}, {}
        if form is not Form.COMPLEX and graph.is_halved(length, form is Form.TO_REAL):
            length //= 2
            pairs = length // 2 + 1, length
            if form is Form.FROM_REAL:
                source = source.paired()
                last = _step("Untangle", *pairs, **tables.real_roots(length))
            else:
                target, scale = target.paired(), 2 * scale
                first = _step("Tangle", *pairs, **tables.real_roots(length))
        elif form is Form.FROM_REAL:
            last = _step("Trim", along.gives, length)
        elif form is Form.TO_REAL:
            first = _step("Mirror", along.takes, length)

        working = graph.working_length(length)
        chirp, filtering, unchirp = {}, {}, {}
        if working != length:
            chirp = _step("Chirp", working, length, table_at=tables.chirp(length))
            filtering = _step("Filter", working, length, table_at=tables.filter(length))
            unchirp = _step("Unchirp", length, length, table_at=tables.chirp(length))
        rows = max(working, along.takes if first else target.reals)
        if working <= graph.LONGEST_WHOLE and rows <= self._most_rows:
            steps = {"before": [first, chirp], "filter": filtering, "after": [unchirp, last]}
            return batch.whole(working, source, target, scale, rows=rows, **steps)

        copy = _step("Copy", length, length)
        if not (first or chirp) and (source.reals < length or 0 < source.imaginaries < length):
            first = copy
        if not (last or chirp) and not target.imaginaries:
            last = copy
        transform = functools.partial(batch.transform, working)
        links: list[_Link] = [functools.partial(batch.sweep, s) for s in (first, chirp) if s]
        links.append(transform)
        if filtering:
            links += [functools.partial(batch.sweep, filtering), transform]
        links += [functools.partial(batch.sweep, step) for step in (unchirp, last) if step]

        between = _dense((*shape[:axis], working, *shape[axis + 1 :]), self._dtype)
        spares = [_region(WORK, self._take(between[0]), between, axis, working) for _ in links[1:3]]
        moves = []
        for k, link in enumerate(links[:-1]):
            moves += link(source, spares[k % 2], 1)
            source = spares[k % 2]
        return moves + links[-1](source, target, scale)

    def _make_filter(self, length: int) -> list[Move]:
        working, batch = graph.working_length(length), _Batch((), self.tables)
        line = _dense((working,), self._dtype)
        nowhere, wrapped, spectrum = (
            _region(slot, offset, line, 0, working)
            for slot, offset in (
                (NULL, 0),
                (WORK, self._take((working,))),
                (TABLES, self.tables.filter(length)),
            )
        )
        wrap = _step("Wrap", working, length, table_at=self.tables.chirp(length))
        scale = graph.scale(working, 2, self._dtype.precision)
        moves = batch.sweep(wrap, nowhere, wrapped, 1)
        return moves + batch.transform(working, wrapped, spectrum, scale)


def _works_in_place(along: Along, shape: Shape) -> bool:
    """Whether each line is read whole, into a tile or the workspace, before it is written."""
    is_read_whole = (
        along.length <= graph.LONGEST_WHOLE or graph.working_length(along.length) != along.length
    )
    return along.form is Form.COMPLEX and shape[along.axis] == along.length and is_read_whole
