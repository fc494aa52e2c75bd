"""Random draws: the Python side of streams.h, fill.h, shuffle.h, lines.h and sample.h in jobs/."""

import dataclasses
import math
from typing import NamedTuple

from samebits._core.dtypes import FLOAT64, DType
from samebits._core.layout import Axis, Shape, Workspace, axis_fields, ceil_div, size_of
from samebits._core.schema import Fields, Struct, constant
from samebits._plans.work.codes import Method

WEIGHT_TILE = constant("jobs/sample.h", "kWeightTile")
MASS_BYTES = len(Struct("arith/random/weights.h", "Mass").pack())
CANDIDATE_BYTES = len(Struct("jobs/distinct.h", "Candidate").pack())
WEIGHTS_PER_DRAW = 32  # with more, walking through tiles costs less than a table of prefixes


class Argument(NamedTuple):
    dtype: DType
    immediate: bool  # its bits stand in place of its address
    stride: int = 0  # from row to row

    def fields(self) -> Fields:
        return {"type": self.dtype.code, "immediate": self.immediate, "stride": self.stride}


class Source(NamedTuple):
    """Where the random words come from. Each row reads a stream of its own."""

    method: Method
    addressed: bool  # through at()
    rows: int
    forced_blocks: int  # for tests: the seed's place holds this many blocks, used first
    seed: Argument
    step: Argument
    stream: Argument

    def fields(self) -> Fields:
        return {k: v.fields() if isinstance(v, Argument) else v for k, v in self._asdict().items()}


@dataclasses.dataclass(frozen=True)
class Fill:
    shape: Shape
    dtype: DType
    source: Source
    endpoint: bool
    parameters: tuple[Argument, Argument]
    axes: tuple[Axis, ...]  # the parameters' strides; none if every element has the same ones
    validates: bool

    @property
    def distribution(self) -> str:
        method = self.source.method
        return "uniform" if method is Method.RANDOM else method.call

    @property
    def row_length(self) -> int:
        return math.prod(self.shape) // max(self.source.rows, 1)

    @property
    def row_blocks(self) -> int:
        wide = self.dtype is FLOAT64 or self.source.method is Method.INTEGERS
        return ceil_div(self.row_length, 2 if wide else 4)

    @property
    def items(self) -> int:
        return self.source.rows * self.row_blocks

    def pack(self, share: int) -> bytes:
        return Struct("jobs/fill.h", "Fill")(source=self.source.fields(), share=share).pack(
            type=self.dtype.code,
            endpoint=self.endpoint,
            row_length=self.row_length,
            row_blocks=self.row_blocks,
            parameter=[argument.fields() for argument in self.parameters],
            rank=len(self.axes),
            axes=axis_fields(self.axes),
        )


@dataclasses.dataclass(frozen=True)
class Shuffle:
    shape: Shape
    dtype: DType
    source: Source

    @property
    def places(self) -> int:
        return math.prod(self.shape)

    def pack(self, share: int = 0) -> bytes:
        struct = Struct("jobs/shuffle.h", "Shuffle")(source=self.source.fields(), share=share)
        return struct.pack(type=self.dtype.code, length=self.shape[-1])


@dataclasses.dataclass(frozen=True)
class Lines:
    """Lines of weights, and the indices drawn from each, along the last axis of `shape`."""

    shape: Shape
    dtype: DType
    source: Source
    weight_type: DType
    length: int
    stride: int
    axes: tuple[Axis, ...]  # from line to line
    validates = True

    @property
    def count(self) -> int:
        return size_of(self.axes)

    @property
    def draws(self) -> int:
        return self.shape[-1]

    def pack(self, schedule: Struct, **launch: int) -> bytes:
        lines = {key: getattr(self, key) for key in ("length", "stride", "count", "draws")}
        lines |= {"source": self.source.fields(), "in_row": self.count // self.source.rows}
        lines |= {"type": self.weight_type.code, "index_type": self.dtype.code}
        lines |= {"rank": len(self.axes), "axes": axis_fields(self.axes)}
        return schedule.pack(lines=lines, **launch)


class Sample(Lines):
    """With replacement."""

    @property
    def tables(self) -> int:
        """Lines that are all the same weights share their sums."""
        return self.count if any(axis.x for axis in self.axes) else 1

    @property
    def tiles(self) -> int:
        return ceil_div(self.length, WEIGHT_TILE)

    @property
    def blocks(self) -> int:
        return self.count * max(ceil_div(self.draws, 2), 1)

    def lay_out(self, force_exact: bool, space: Workspace) -> tuple[Struct, int]:
        """The schedule, and the length of a line's guide: 0 for no table of prefixes."""
        draws = self.draws * self.count // self.tables
        tabled = (
            not force_exact and draws >= 8 and self.length < min(WEIGHTS_PER_DRAW * draws, 2**32)
        )
        guide_bits = min(max(self.length, 1024), draws).bit_length() - 1 if tabled else 0
        guide_length = tabled * ((1 << guide_bits) + 1)
        schedule = Struct("jobs/sample.h", "Sample")(tables=self.tables, tiles=self.tiles)(
            guide_bits=guide_bits,
            force_exact=force_exact,
            masses_at=space.take(self.tables * (self.tiles + 1) * MASS_BYTES),
            prefixes_at=space.take(tabled * self.tables * (self.length + 1) * 8),
            guides_at=space.take(self.tables * guide_length * 4),
        )
        return schedule, guide_length


class DistinctSample(Lines):
    """Without replacement."""

    @property
    def kept(self) -> int:
        """Even with no draws, the best candidate shows whether any weight is positive."""
        return max(self.draws, 1)


Draw = Fill | Shuffle | Sample | DistinctSample


def is_idle(work: Draw) -> bool:
    """Whether there is nothing to do. Weights are checked even for no draws."""
    return 0 in (work.shape[:-1] if isinstance(work, Lines) else work.shape)
