"""Random draws: the Python side of the headers in jobs/ that the structs below name."""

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
COMPONENT_BYTES = len(Struct("arith/random/gamma.h", "Tilted").pack())
REJECTING = (Method.GAMMA, Method.BETA, Method.DIRICHLET, Method.POISSON, Method.BINOMIAL)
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
        return self.source.method.formula.call

    @property
    def rejects(self) -> bool:
        """Then an item is an element, and not a Philox block; see jobs/rejection.h."""
        return self.source.method in REJECTING

    @property
    def row_length(self) -> int:
        return math.prod(self.shape) // max(self.source.rows, 1)

    @property
    def row_blocks(self) -> int:
        wide = self.dtype is FLOAT64 or self.source.method.formula is Method.INTEGERS
        return ceil_div(self.row_length, 1 if self.rejects else 2 if wide else 4)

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


class Dirichlet(Fill):
    """Gamma variates go to the workspace, and each line of them is then divided by its sum."""

    @property
    def lines(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def workspace(self) -> int:
        return self.items * COMPONENT_BYTES

    def pack_lines(self, share: int = 0) -> bytes:
        struct = Struct("jobs/rejection.h", "Simplex")(type=self.dtype.code, share=share)
        return struct.pack(length=self.shape[-1], lines=self.lines)


@dataclasses.dataclass(frozen=True)
class Slopes:
    """The gradients of gamma draws or, with the shapes' totals, of Dirichlet draws."""

    shape: Shape
    dtype: DType
    has_totals: bool
    axes: tuple[Axis, ...]

    @property
    def items(self) -> int:
        return math.prod(self.shape)

    def pack(self, share: int = 0) -> bytes:
        struct = Struct("jobs/slopes.h", "Slopes")(rank=len(self.axes), axes=axis_fields(self.axes))
        return struct.pack(
            type=self.dtype.code, has_totals=self.has_totals, count=self.items, share=share
        )


@dataclasses.dataclass(frozen=True)
class Covariance:
    """The transposed factors of the matrices in the last two axes."""

    shape: Shape
    dtype: DType
    matrix_type: DType
    strides: Shape  # within a matrix
    axes: tuple[Axis, ...]  # from matrix to matrix
    tolerance: float
    checks: bool  # that they are symmetric and semidefinite, besides finite
    validates = True

    @property
    def order(self) -> int:
        return self.shape[-1]

    @property
    def items(self) -> int:
        return size_of(self.axes)

    @property
    def slot_bytes(self) -> int:
        """Of the workspace for one matrix."""
        return 8 * (self.order + 1) ** 2

    def pack(self, share: int = 0) -> bytes:
        return Struct("jobs/covariance.h", "Covariance")(share=share, count=self.items).pack(
            type=self.dtype.code,
            matrix_type=self.matrix_type.code,
            order=self.order,
            row_stride=self.strides[0],
            column_stride=self.strides[1],
            checks=self.checks,
            tolerance=self.tolerance,
            rank=len(self.axes),
            axes=axis_fields(self.axes),
        )


@dataclasses.dataclass(frozen=True)
class Subset:
    """Each row of the source has distinct integers below `population`."""

    shape: Shape
    dtype: DType
    source: Source
    population: int

    @property
    def items(self) -> int:
        return math.prod(self.shape)

    @property
    def table_bytes(self) -> tuple[int, int]:
        """The workspace, and how much of it starts as zeros."""
        return 24 * self.items, 8 * self.items

    def pack(self, share: int = 0) -> bytes:
        struct = Struct("jobs/subset.h", "Subset")(source=self.source.fields(), share=share)
        length = self.items // self.source.rows
        return struct.pack(type=self.dtype.code, length=length, population=self.population)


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


Draw = Fill | Slopes | Covariance | Subset | Shuffle | Sample | DistinctSample


def is_idle(work: Draw) -> bool:
    """Whether there is nothing to do. Weights are checked even for no draws."""
    return 0 in (work.shape[:-1] if isinstance(work, Lines) else work.shape)
