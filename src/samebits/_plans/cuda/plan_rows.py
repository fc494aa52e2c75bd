"""Grids for sparse products."""

from samebits._core.layout import Workspace, ceil_div
from samebits._core.schema import Struct, constant
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.families import NARROW_ELEMENTS
from samebits._plans.cuda.planner import (
    SMALL_BLOCK,
    WARP,
    Planner,
    element_of,
    floor_power_of_two,
    to_clear,
)
from samebits._plans.work.codes import Finish, Terms
from samebits._plans.work.reduction import Reduction

ROW_LANE_TERMS = 4  # entries of an average sparse row for each of its lanes
LONG_ROW = 4096
WIDE_ROW = 32  # columns
THREAD_COLUMNS = constant("cuda/wide_rows.cu", "kColumns")
KERNELS = {Terms.VALUES: "bins", Terms.PRODUCTS: "rows"}


def _is_wide(work: Reduction) -> bool:
    types = {work.dtype, work.x_type, work.y_type, work.addend_type or work.dtype}
    return (
        len(types) == 1
        and work.dtype.name in NARROW_ELEMENTS
        and work.finish is Finish.SUM
        and len(work.kept) == 2
        and work.kept[0].y == work.dtype.size
        and WIDE_ROW <= work.kept[0].extent < 2**30
        and work.outputs < WIDE_ROW << 29
    )


class RowPlanner(Planner):
    def multiply_rows(self, work: Reduction) -> Job:
        if work.outputs == 0:
            return self._job(work, [])
        space = Workspace()
        schedule = self._worklists(work, space)
        if self._forced:
            return self._exact_only(work, schedule, space)
        rows = work.kept[-1].extent
        if work.outputs == rows and work.terms is Terms.PRODUCTS and work.length > 0:
            return self._multiply_vector(work, schedule, space)
        if _is_wide(work):
            return self._multiply_wide(work, schedule, space)
        usual = ceil_div(work.length, rows)
        if work.outputs // rows >= 8:
            # Neighbouring threads share a row and read neighbouring columns; keep it so.
            lanes, team_length = 1, max(LONG_ROW, 4 * usual)
        else:
            lanes = min(floor_power_of_two(usual // ROW_LANE_TERMS), WARP)
            team_length = max(32 * lanes, 2 * usual) if lanes < WARP else LONG_ROW
        # Rows as long as the average stay in the fast pass if there are enough to fill the device.
        crowded = work.outputs * lanes >= 256 * self.modules.device.multiprocessors
        long_length = max(LONG_ROW, 4 * usual) if crowded else LONG_ROW
        teams = Struct("cuda/rows.cu", "Rows", schedule.fields)(
            lanes=lanes, team_length=min(team_length, long_length), warp_length=long_length
        )
        module = Module("rows", element_of(work.x_type, work.y_type))
        kernel = self.modules.function(module, KERNELS[work.terms])
        launches = [
            self._teams(kernel, work, teams, work.outputs, SMALL_BLOCK),
            self._finish_exactly(work, schedule),
        ]
        return self._job(work, launches, space.size, to_clear(launches[0]))

    def _multiply_wide(self, work: Reduction, schedule: Struct, space: Workspace) -> Job:
        columns, rows = (axis.extent for axis in work.kept)
        lanes = min(floor_power_of_two(columns // THREAD_COLUMNS), WARP)
        teams_per_row = ceil_div(columns, lanes * THREAD_COLUMNS)
        longest = max(LONG_ROW, 4 * ceil_div(work.length, rows))
        teams = Struct("cuda/wide_rows.cu", "WideRows", schedule.fields)(
            lanes=lanes, teams_per_row=teams_per_row, longest=longest
        )
        kernel = self.modules.function(Module("wide_rows", work.dtype.name), KERNELS[work.terms])
        launches = [
            self._teams(kernel, work, teams, rows * teams_per_row, SMALL_BLOCK),
            self._finish_exactly(work, schedule),
        ]
        return self._job(work, launches, space.size, to_clear(launches[0]))

    def _multiply_vector(self, work: Reduction, schedule: Struct, space: Workspace) -> Job:
        module = Module("chunks", element_of(work.x_type, work.y_type))
        # Small chunks leave more cache for the vector; long rows fill more lanes in large ones.
        size = "large" if work.length > 20 * work.outputs else "small"
        length = SMALL_BLOCK * constant("cuda/chunks.cu", f"k{size.title()}Share")
        chunks = ceil_div(work.length + work.outputs, length)
        chunked = Struct("cuda/chunks.cu", "Chunks", schedule.fields)(
            chunks=chunks,
            chunk_length=length,
            parts_at=space.take(2 * chunks * work.tally_bytes),
            first_rows_at=space.take(8 * (chunks + 1)),
        )
        find, multiply, join = (
            self.modules.function(module, name)
            for name in ("find_chunks", f"{size}_chunks_{work.index_type}", "join_chunks")
        )
        launches = [
            self._teams(find, work, chunked, chunks + 1, SMALL_BLOCK),
            self._teams(multiply, work, chunked, chunks * SMALL_BLOCK, SMALL_BLOCK),
            self._teams(join, work, chunked, chunks, SMALL_BLOCK),
            self._finish_exactly(work, schedule),
        ]
        return self._job(work, launches, space.size)
