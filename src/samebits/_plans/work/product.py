"""One tile of a dense product through GEMM: the Python side of _kernels/jobs/product.h."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from samebits._core.dtypes import FLOAT64
from samebits._core.layout import Axis, Workspace, ceil_div, coalesce, round_up
from samebits._core.locks import made_once
from samebits._core.schema import Fields, Struct, constant
from samebits._plans.work.codes import Operation
from samebits._plans.work.elementwise import Elementwise
from samebits._plans.work.reduction import Reduction

MAX_CUTS = 2
MAX_DEPTH = 1 << 28  # keeps norm_bound true, and GEMM's sizes within 32 bits
FACTS = constant("jobs/product.h", "kFacts")
WORKLIST_BYTES = 24  # for each element, on a GPU

# The bound grows with the length of one GEMM's sums, so long ones are split and added carefully.
CHAIN, MAX_SPLITS = 2048, 8


class Gemm(NamedTuple):
    """c = a @ b.T on row-major batches. Offsets are bytes; steps between lines, elements."""

    batch: int
    rows: int
    columns: int
    depth: int
    a_at: int
    a_step: int
    b_at: int
    b_step: int
    c_at: int
    integer: bool = False  # int8 into int32, instead of float64


class Regions(NamedTuple):
    """Byte offsets; a's panel is at 0."""

    b_at: int
    facts_at: int
    masks_at: int
    planes_at: int
    size: int


@dataclasses.dataclass(frozen=True)
class Tile(abc.ABC):
    """The reduction's kept axes are exactly the columns, the rows and the batch."""

    reduction: Reduction
    keeps_b: bool = dataclasses.field(default=False, kw_only=True)  # from the tile before

    @property
    def fresh_lines(self) -> int:
        return self.a_lines if self.keeps_b else self.lines

    @property
    def extents(self) -> tuple[int, int, int]:
        columns, rows, batch = (axis.extent for axis in self.reduction.kept)
        return batch, rows, columns

    @property
    def a_lines(self) -> int:
        batch, rows, _ = self.extents
        return batch * rows

    @property
    def lines(self) -> int:
        batch, rows, columns = self.extents
        return batch * (rows + columns)

    @property
    @abc.abstractmethod
    def depth(self) -> int:
        """A line's padded length, in whole words of the masks."""

    @made_once
    @abc.abstractmethod
    def regions(self) -> Regions: ...

    @abc.abstractmethod
    def first_steps(self) -> Sequence[tuple[Elementwise | Reduction, int]]:
        """Work on a and then on b, each with the offset of its output."""

    @abc.abstractmethod
    def gemms(self) -> list[Gemm]: ...

    @abc.abstractmethod
    def pack(self, product: Fields) -> bytes: ...

    def fields(self, reduction: Fields, share: int, *, masks_by_word: bool) -> Fields:
        sizes = {key: getattr(self, key) for key in ("a_lines", "lines", "fresh_lines", "depth")}
        places = {key: at for key, at in self.regions._asdict().items() if key != "size"}
        return {
            **sizes,
            **places,
            "rows": self.extents[1],
            "columns": self.extents[2],
            "mask_word_stride": self.lines if masks_by_word else 1,
            "mask_line_stride": 1 if masks_by_word else self.depth // 32,
            "share": share,
            "reduction": reduction,
        }


@dataclasses.dataclass(frozen=True)
class Slices(Tile):
    """Through float64 GEMM."""

    cuts: int

    @property
    def depth(self) -> int:
        return round_up(self.reduction.length, 32)

    @property
    def steps(self) -> tuple[int, int]:
        return (self.cuts + 1) * self.depth, (2 * self.cuts + 1) * self.depth

    @property
    def chain(self) -> int:
        """The most terms in one sum of the inexact GEMMs. Two cuts leave too little to split."""
        length = self.steps[0]
        splits = 1 if self.cuts == MAX_CUTS else min(ceil_div(length, CHAIN), MAX_SPLITS)
        return round_up(ceil_div(length, splits), 32)

    @property
    def planes(self) -> int:
        return self.cuts + ceil_div(self.steps[0], self.chain)

    @made_once
    def regions(self) -> Regions:
        space = Workspace()
        space.take(8 * self.a_lines * self.steps[0])
        return Regions(
            space.take(8 * (self.lines - self.a_lines) * self.steps[1]),
            space.take(8 * FACTS * self.lines),
            space.take(self.lines * self.depth // 8),
            space.take(8 * self.planes * self.reduction.outputs),
            space.size,
        )

    def first_steps(self) -> list[tuple[Elementwise, int]]:
        """Copies into the last segment of each line."""
        columns, rows, batch = self.reduction.kept
        run = self.reduction.run
        operands = (
            (self.reduction.x_type, rows.extent, (run.x, rows.x, batch.x), 0),
            (self.reduction.y_type, columns.extent, (run.y, columns.y, batch.y), self.regions.b_at),
        )
        copies = []
        for (dtype, lines, strides, start), step in zip(operands, self.steps, strict=True):
            steps = zip(
                (run.extent, lines, batch.extent), strides, (1, step, lines * step), strict=True
            )
            axes = coalesce(Axis(extent, stride, out=8 * out) for extent, stride, out in steps)
            copy = Elementwise((), FLOAT64, Operation.CONVERT, (dtype,), (False,), axes)
            copies.append((copy, start + 8 * (step - self.depth)))
        return copies

    def gemms(self) -> list[Gemm]:
        """One for each plane: the exact ones, largest first, and then the inexact rest."""
        cuts, depth, (a_step, b_step) = self.cuts, self.depth, self.steps
        stretches = [(0, (cuts - 1 - k) * depth, (k + 1) * depth) for k in range(cuts)]
        for start in range(0, a_step, self.chain):
            stretches.append((start, cuts * depth + start, min(self.chain, a_step - start)))
        b_at, c_at, plane = self.regions.b_at, self.regions.planes_at, 8 * self.reduction.outputs
        return [
            Gemm(*self.extents, length, 8 * a, a_step, b_at + 8 * b, b_step, c_at + k * plane)
            for k, (a, b, length) in enumerate(stretches)
        ]

    def pack(self, product: Fields) -> bytes:
        return Struct("jobs/product.h", "Product", product).pack(
            cuts=self.cuts,
            planes=self.planes,
            # Slack counts 1.5 times, so this allows each step of GEMM 2^-52, in any rounding mode.
            error_factor=math.ldexp(ceil_div(7 * self.chain, 5), -53),
            second_unit=math.ldexp(1, ceil_div((self.depth - 1).bit_length(), 2) - 26),
        )
