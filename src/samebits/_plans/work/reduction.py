"""Sums of terms, one sum an output: the Python side of _kernels/jobs/reduction.h."""

import dataclasses

from samebits._core import settings
from samebits._core.dtypes import FLOAT32, FLOAT64, DType
from samebits._core.layout import Axis, Shape, Workspace, axis_fields, ceil_div, size_of
from samebits._core.schema import Fields, Struct
from samebits._plans.work.codes import NO_TYPE, Finish, Grade, Terms
from samebits._plans.work.window import MAX_TERMS, NO_WINDOW, Window, squared, window_of

# Short sums land on exact ties often, and only the careful grade settles those.
CAREFUL_LENGTH = 256

ESTIMATE_BYTES = len(Struct("arith/estimate.h", "Estimate").pack())

# A schedule is one of these, or of a kernel family's own, with the fields that divide the work.
REDUCTION = Struct("jobs/reduction.h", "Reduction")
EXACT_SCAN = Struct("jobs/exact_scan.h", "ExactScan")


@dataclasses.dataclass(frozen=True)
class Reduction:
    """Axes run fastest first.

    With an `index_type` the terms are those of a sparse matrix's rows: the last kept axis is the
    rows, with its x stride through the row pointers, and the summed axis is the dense operand's.
    """

    shape: Shape
    dtype: DType
    kept: tuple[Axis, ...]
    summed: tuple[Axis, ...]
    terms: Terms
    x_type: DType
    y_type: DType  # x_type if the terms have one factor
    finish: Finish = Finish.SUM
    divisor: float = 1.0  # zero makes every result NaN
    addend_type: DType | None = None
    index_type: DType | None = None
    entries: int | None = None  # of a sparse matrix
    keeps_empty: bool = False  # an output with no term is a copy of its addend
    validates: bool = False  # the indices have not been checked yet
    fixed_window: Window | None = None  # in place of the one that the element types need
    blocked: bool = False  # a skinny product; see _kernels/jobs/blocked.h

    def __post_init__(self) -> None:
        if self.length > MAX_TERMS:
            raise ValueError(
                f"One result would have {self.length} terms, and samebits handles 2^40. "
                "Add the data in parts with sb.Accumulator."
            )

    @property
    def outputs(self) -> int:
        return size_of(self.kept)

    @property
    def length(self) -> int:
        return size_of(self.summed) if self.entries is None else self.entries

    @property
    def run(self) -> Axis:
        return self.summed[0]

    @property
    def window(self) -> Window:
        if self.fixed_window:
            return self.fixed_window
        two_factors = self.terms in (Terms.SQUARES, Terms.PRODUCTS)
        term = (self.x_type, self.y_type) if two_factors else (self.x_type,)
        return window_of(term, (self.addend_type,)) if self.addend_type else window_of(term)

    @property
    def squares_window(self) -> Window:
        return squared(self.window) if self.terms is Terms.MOMENTS else NO_WINDOW

    @property
    def exact_bytes(self) -> int:
        return 8 * (self.window.words + self.squares_window.words)

    @property
    def tally_bytes(self) -> int:
        return ESTIMATE_BYTES * (2 if self.terms is Terms.MOMENTS else 1)

    @property
    def outputs_lie_closer(self) -> bool:
        """Whether memory is read in order by stepping across outputs, not along their terms."""
        first = self.kept[0]
        if self.blocked:
            return first.reach < abs(self.run.x if first.x else self.run.y)
        return first.extent >= 8 and first.reach < self.run.reach

    @property
    def quick_grade(self) -> Grade:
        return quick_grade(self.terms, self.x_type if self.x_type is self.y_type else None)

    @property
    def grade(self) -> Grade:
        grade = self.quick_grade
        too_rough = grade is Grade.ROUGH and self.dtype is FLOAT64
        return Grade.CAREFUL if self.length <= CAREFUL_LENGTH or too_rough else grade

    def blocks(self, size: int) -> int:
        """Of a blocked product's few lines, over all batches."""
        return ceil_div(self.kept[1].extent, size) * size_of(self.kept[2:])

    def skips_fast_pass(self, forced: bool) -> bool:
        return self.finish is Finish.WORDS or (forced and self.terms is not Terms.LARGEST)

    def scatter_schedule(self, copies: int, space: Workspace) -> Struct:
        bins, table = self.kept[-1].extent, self.outputs * self.exact_bytes
        shape = Struct("jobs/tables.h", "Scatter")(bins=bins, columns=self.outputs // bins)
        return shape(
            copies=copies, touched_at=space.take(self.outputs), copies_at=space.take(copies * table)
        )

    def fields(self, forced: bool) -> Fields:
        addend, index = (t.code if t else NO_TYPE for t in (self.addend_type, self.index_type))
        result = {"finish": self.finish, "type": self.dtype.code, "divisor": self.divisor}
        return {
            "terms": self.terms,
            "x_type": self.x_type.code,
            "y_type": self.y_type.code,
            "addend_type": addend,
            "index_type": index,
            "keeps_empty": self.keeps_empty,
            "skips_fast_pass": self.skips_fast_pass(forced),
            "repair_counter": settings.current().repair_counter,
            "formula": {**result, "count": self.length},
            "window": self.window._asdict(),
            "squares_window": self.squares_window._asdict(),
            "outputs": self.outputs,
            "length": self.length,
            "kept_rank": len(self.kept),
            "summed_rank": len(self.summed),
            "run": axis_fields([self.run])[0],
            "axes": axis_fields(self.kept + self.summed[1:]),
        }

    def pack(self, schedule: Struct, forced: bool) -> bytes:
        return schedule.pack(**self.fields(forced))


def quick_grade(terms: Terms, element: DType | None) -> Grade:
    """The grade for long runs of one element type; None stands for a mix of types.

    The rough grade never proves a tie, and ties are common in 16-bit sums. A variance cancels too
    much for it, and an integer result needs zero slack.
    """
    if element is None or not element.is_float:
        return Grade.CAREFUL
    return Grade.ROUGH if element is FLOAT32 and terms is not Terms.MOMENTS else Grade.COMPENSATED
