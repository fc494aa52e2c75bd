"""Random draws: the Python side of streams.h, fill.h, shuffle.h, lines.h and sample.h in jobs/."""

import dataclasses
import math
from typing import NamedTuple

from samebits._core.dtypes import FLOAT64, DType
from samebits._core.layout import Axis, Shape, Workspace, ceil_div, pack_axes, pack_words, size_of
from samebits._plans.work.codes import Method

WEIGHT_TILE = 256
MASS_BYTES, CANDIDATE_BYTES = 24, 16
WEIGHTS_PER_DRAW = 32  # with more, walking through tiles costs less than a table of prefixes


class Argument(NamedTuple):
    dtype: DType
    immediate: bool  # its bits stand in place of its address
    stride: int = 0  # from row to row

    def pack(self) -> bytes:
        return pack_words(self.dtype.code, self.immediate, self.stride)


class Source(NamedTuple):
    """Where the random words come from. Each row reads a stream of its own."""

    method: Method
    addressed: bool  # through at()
    rows: int
    forced_blocks: int  # for tests: the seed's place holds this many blocks, used first
    seed: Argument
    step: Argument
    stream: Argument

    def pack(self) -> bytes:
        operands = b"".join(operand.pack() for operand in (self.seed, self.step, self.stream))
        return pack_words(self.method, self.addressed, self.rows, self.forced_blocks) + operands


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

    def pack(self, tile: int) -> bytes:
        sizes = pack_words(self.dtype.code, self.endpoint, self.row_length, self.row_blocks, tile)
        parameters = b"".join(operand.pack() for operand in self.parameters)
        axes = pack_words(len(self.axes)) + pack_axes(self.axes)
        return self.source.pack() + sizes + parameters + axes


@dataclasses.dataclass(frozen=True)
class Shuffle:
    shape: Shape
    dtype: DType
    source: Source

    @property
    def places(self) -> int:
        return math.prod(self.shape)

    def pack(self, tile: int = 0) -> bytes:
        return self.source.pack() + pack_words(self.dtype.code, self.shape[-1], tile)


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

    def pack_lines(self) -> bytes:
        weights = pack_words(self.weight_type.code, self.length, self.stride, self.count)
        in_row = self.count // self.source.rows
        results = pack_words(in_row, self.draws, self.dtype.code, len(self.axes))
        return self.source.pack() + weights + results + pack_axes(self.axes)


class SampleTables(NamedTuple):
    guide_bits: int  # 0 for no table of prefixes
    force_exact: bool
    masses_at: int
    prefixes_at: int
    guides_at: int
    size: int

    @property
    def guide_length(self) -> int:
        return (1 << self.guide_bits) + 1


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

    def lay_out(self, force_exact: bool) -> SampleTables:
        draws = self.draws * self.count // self.tables
        tabled = (
            not force_exact and draws >= 8 and self.length < min(WEIGHTS_PER_DRAW * draws, 2**32)
        )
        guide_bits = min(max(self.length, 1024), draws).bit_length() - 1 if tabled else 0
        space = Workspace()
        masses_at = space.take(self.tables * (self.tiles + 1) * MASS_BYTES)
        prefixes_at = space.take(tabled * self.tables * (self.length + 1) * 8)
        guides_at = space.take(tabled * self.tables * ((1 << guide_bits) + 1) * 4)
        return SampleTables(guide_bits, force_exact, masses_at, prefixes_at, guides_at, space.size)

    def pack(self, tables: SampleTables, tile: int = 0) -> bytes:
        return self.pack_lines() + pack_words(self.tables, self.tiles, *tables[:-1], tile)


class DistinctSample(Lines):
    """Without replacement. `fields` are those that each back end's kernels add."""

    @property
    def kept(self) -> int:
        """Even with no draws, the best candidate shows whether any weight is positive."""
        return max(self.draws, 1)

    def pack(self, *fields: int) -> bytes:
        return self.pack_lines() + pack_words(*fields)


Draw = Fill | Shuffle | Sample | DistinctSample


def is_idle(work: Draw) -> bool:
    """Whether there is nothing to do. Weights are checked even for no draws."""
    return 0 in (work.shape[:-1] if isinstance(work, Lines) else work.shape)
