"""Tasks for a scatter that keeps one estimate for each bin; see _kernels/cpu/bins.h."""

import dataclasses

from samebits._core import settings
from samebits._core.dtypes import DType
from samebits._core.layout import Axis, Shape, size_of
from samebits._core.schema import Fields, Struct, constant
from samebits._plans.base import Job
from samebits._plans.cpu.job import MOST_TASK_TERMS, CpuJob, split_evenly, tasks_for, threads_for

BIN_BYTES = constant("cpu/bins.h", "kBinBytes")
MAX_AXES = constant("jobs/layout.h", "kMaxAxes")
MOST_BINS = 1 << 18  # a larger table misses the cache so often that a sort is quicker
TABLE_BYTES = 48 << 20  # of all tasks together


@dataclasses.dataclass(frozen=True)
class BinnedLines:
    shape: Shape
    dtype: DType  # a float, and that of the values and the bins' starts too
    index_type: DType
    wraps: bool  # negative indices count from the end
    terms: Axis
    bins: Axis
    lines: tuple[Axis, ...]
    validates = True


def _fields(axis: Axis) -> Fields:
    strides = axis._asdict()
    return {"extent": strides.pop("extent"), "stride": strides}


def add_to_bins(work: BinnedLines) -> Job | None:
    """None if the work is empty, or its lines are too long for one task."""
    lines, table = size_of(work.lines), work.bins.extent * BIN_BYTES
    cost = 4 * (work.terms.extent + work.bins.extent)
    if settings.current().force_exact or not (
        lines and 0 < work.bins.extent <= MOST_BINS and len(work.lines) <= MAX_AXES
    ):
        return None
    tasks, share = split_evenly(lines, min(tasks_for(lines * cost), TABLE_BYTES // table), 1)
    if share * cost > 8 * MOST_TASK_TERMS:
        return None
    parameters = Struct("cpu/bins.h", "BinnedLines").pack(
        type=work.dtype.code,
        index_type=work.index_type.code,
        wraps=work.wraps,
        lines=lines,
        share=share,
        rank=len(work.lines),
        terms=_fields(work.terms),
        bins=_fields(work.bins),
        axes=[_fields(axis) for axis in work.lines],
    )
    launch = "add_to_bins", parameters, tasks, threads_for(lines * cost)
    return CpuJob(work, [launch], tasks * table, zeroed=tasks * table)
