"""Launches for Fourier transforms. Each call fills its own tables, so no device memory is kept."""

from samebits._core.layout import ceil_div, round_up
from samebits._core.schema import constant
from samebits._native import OUT, WORK, Plan, rebind, sequence
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, Planner, floor_power_of_two
from samebits._plans.work.fourier import TABLES, Fourier, Move, Schedule

TILE_ROWS = BLOCK * constant("cuda/fourier.cu", "kRowsEach")
MOST_TOGETHER = 64  # leaves a team of four threads, which fill a sector
SWIZZLED = 16  # rows, within which the kernel moves them


class FourierPlanner(Planner):
    def transform(self, work: Fourier) -> Job:
        schedule = Schedule(work, TILE_ROWS)
        if not schedule.moves:
            return self._job(work, [])
        kernel = self.modules.function(Module("fourier", work.dtype.part.name), "fourier_tables")
        fills = [
            Launch(kernel, ceil_div(entries, BLOCK), BLOCK, parameters.pack())
            for parameters, entries in schedule.tables.launches(self._forced)
        ]
        steps = [rebind(self._job(work, fills).plan, [(OUT, TABLES, 0)])]
        steps += [self._plan_move(work, move) for move in schedule.filter_moves + schedule.moves]
        tables_at = schedule.space.take(schedule.tables.size)
        plan = rebind(sequence(steps), [(TABLES, WORK, tables_at)])
        return Job(self, work, plan, schedule.space.size)

    def _plan_move(self, work: Fourier, move: Move) -> Plan:
        module, fields = Module("fourier", work.dtype.part.name), move.parameters.fields
        if not move.is_pass:
            grid = ceil_div(fields["count"] * fields["step"]["items"], BLOCK)
            kernel = self.modules.function(module, "fourier_sweep")
            launch = Launch(kernel, grid, BLOCK, move.parameters.pack())
            return move.bound(self._job(work, [launch]).plan)
        kernel, row_bytes = self.modules.function(module, "fourier_pass"), 2 * work.dtype.part.size
        with self.modules.device.housekeeping():
            self.modules.device.allow_shared(kernel, TILE_ROWS * row_bytes)
        # A small batch is spread over the multiprocessors.
        spread = ceil_div(fields["count"], self.modules.device.multiprocessors)
        together = floor_power_of_two(min(TILE_ROWS // fields["rows"], MOST_TOGETHER, spread))
        shared = round_up(together * fields["rows"], SWIZZLED) * row_bytes
        parameters = move.parameters.pack(together=together)
        launch = Launch(kernel, ceil_div(fields["count"], together), BLOCK, parameters, shared)
        return move.bound(self._job(work, [launch]).plan)
