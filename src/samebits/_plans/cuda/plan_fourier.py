"""Launches for Fourier transforms. Each call fills its own tables, so no device memory is kept."""

from samebits._core.dtypes import DType
from samebits._core.layout import ceil_div, round_up
from samebits._core.schema import Fields, Struct, constant
from samebits._native import OUT, WORK, Plan, rebind, sequence
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.families import FOURIER_POWERS
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, Planner, floor_power_of_two
from samebits._plans.work.fourier import TABLES, Fourier, Move, Schedule
from samebits._plans.work.fourier_tables import HEADER

TILE_ROWS = BLOCK * constant("cuda/fourier.h", "kRowsEach")
MOST_TOGETHER = 64  # leaves a team of four threads, which fill a sector
SWIZZLED = 16  # rows, within which the kernel moves them
UNTANGLE = constant(HEADER, "kUntangle")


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
        if not move.is_pass:
            launch = self._sweep(work.dtype.part, move.parameters)
        elif _is_plain_power(move.parameters.fields):
            launch = self._pass_in_registers(work.dtype.part, move.parameters)
        else:
            launch = self._pass(work.dtype.part, move.parameters)
        return move.bound(self._job(work, [launch]).plan)

    def _sweep(self, part: DType, parameters: Struct) -> Launch:
        kernel = self.modules.function(Module("fourier", part.name), "fourier_sweep")
        items = parameters.fields["count"] * parameters.fields["step"]["items"]
        return Launch(kernel, ceil_div(items, BLOCK), BLOCK, parameters.pack())

    def _pass(self, part: DType, parameters: Struct) -> Launch:
        count, rows = parameters.fields["count"], parameters.fields["rows"]
        kernel = self.modules.function(Module("fourier", part.name), "fourier_pass")
        with self.modules.device.housekeeping():
            self.modules.device.allow_shared(kernel, TILE_ROWS * 2 * part.size)
        # A small batch is spread over the multiprocessors.
        spread = ceil_div(count, self.modules.device.multiprocessors)
        together = floor_power_of_two(min(TILE_ROWS // rows, MOST_TOGETHER, spread))
        shared = round_up(together * rows, SWIZZLED) * 2 * part.size
        packed = parameters.pack(together=together)
        return Launch(kernel, ceil_div(count, together), BLOCK, packed, shared)

    def _pass_in_registers(self, part: DType, parameters: Struct) -> Launch:
        count, length = parameters.fields["count"], parameters.fields["length"]
        kernel = self.modules.function(Module(f"fourier_{length}", part.name), "fourier_power")
        together, shared = TILE_ROWS // length, TILE_ROWS * 2 * part.size
        with self.modules.device.housekeeping():
            self.modules.device.allow_shared(kernel, shared)
        return Launch(kernel, ceil_div(count, together), BLOCK, parameters.pack(), shared)


def _is_plain_power(fields: Fields) -> bool:
    """Whether fourier_powers.cu can take the pass."""
    steps = [*fields.get("before", ()), fields.get("filter"), *fields.get("after", ())]
    return (
        fields["length"] in FOURIER_POWERS
        and fields["target"]["reals"] >= fields["length"]
        and all(step["action"] == UNTANGLE for step in steps if step)
    )
