"""Grids for dense reductions."""

from samebits._core.layout import Workspace, ceil_div, clamp, round_up
from samebits._core.schema import Struct
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.planner import (
    BLOCK,
    WARP,
    WAVES,
    Planner,
    element_of,
    floor_power_of_two,
    to_clear,
)
from samebits._plans.work.codes import Grade, Terms
from samebits._plans.work.reduction import Reduction

LANE_TERMS = 64  # the least that makes a further split worth its merge
BLOCKED = Struct("cuda/blocked.cu", "Blocked")


def _lanes_and_threads(work: Reduction, resident: int) -> tuple[int, int]:
    """For a dense reduction: the threads that share a split, and how many to aim for in all."""
    if work.outputs_lie_closer:
        return 1, resident
    enough = max(min(WARP, work.run.extent // 16), 2 * resident * WAVES // work.outputs)
    return floor_power_of_two(min(enough, work.run.extent // 8, BLOCK)), resident * WAVES


class ReductionPlanner(Planner):
    def reduce(self, work: Reduction) -> Job:
        if work.outputs == 0:
            return self._job(work, [])
        space = Workspace()
        if work.skips_fast_pass(self._forced):
            return self._exact_only(work, self._worklists(work, space), space)
        largest = work.terms is Terms.LARGEST
        family = Terms.MAGNITUDES if largest else work.terms
        module = Module(family.name.lower(), element_of(work.x_type, work.y_type))
        if work.blocked:
            few = clamp(floor_power_of_two(2 * work.kept[1].extent - 1), 2, 8)
            tally = self.modules.function(Module("blocked", module.element), f"blocks_of_{few}")
            many, blocks = work.kept[0], work.blocks(few)
            teams, threads = many.extent * blocks, self._resident(tally, BLOCK) * BLOCK
            lanes = (
                1 if work.outputs_lie_closer else min(floor_power_of_two(work.length // 16), WARP)
            )
        else:
            grade = "largest" if largest else "careful" if work.grade is Grade.CAREFUL else "quick"
            tally = self.modules.function(module, f"tally_{grade}")
            teams = work.outputs
            lanes, threads = _lanes_and_threads(work, self._resident(tally, BLOCK) * BLOCK)
        wanted = min(threads // (teams * lanes), work.length // (lanes * LANE_TERMS))
        split_length = round_up(ceil_div(max(work.length, 1), max(wanted, 1)), 16 * lanes)
        splits = max(ceil_div(work.length, split_length), 1)
        schedule = self._worklists(work, space)(
            splits=splits,
            split_length=split_length,
            lanes=lanes,
            partials_at=space.take(work.outputs * splits * work.tally_bytes if splits > 1 else 0),
        )
        first = BLOCKED(**schedule.fields, few_blocks=blocks) if work.blocked else schedule
        launches = [self._teams(tally, work, first, teams * splits)]
        if splits > 1:
            merge = self.modules.function(module, "merge_largest" if largest else "merge_splits")
            merging = schedule(lanes=min(floor_power_of_two(splits // 4), BLOCK))
            launches.append(self._teams(merge, work, merging, work.outputs))
        if not largest:
            launches.append(self._finish_exactly(work, schedule))
        return self._job(work, launches, space.size, 0 if splits > 1 else to_clear(launches[0]))
