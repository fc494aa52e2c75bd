"""Tasks for special functions."""

import dataclasses

from samebits._core.layout import Axis
from samebits._core.schema import Struct
from samebits._plans.base import Backend, Job
from samebits._plans.cpu.job import CpuJob
from samebits._plans.cpu.slabs import walk_of
from samebits._plans.work.special import Special

UNARY_COST, OTHER_COST = 32, 256  # an element takes about as long as adding so many terms


class SpecialPlanner(Backend):
    def special(self, work: Special) -> Job:
        if work.count == 0:
            return CpuJob(work, [])
        walk = walk_of(work.axes, UNARY_COST if len(work.operand_types) == 1 else OTHER_COST)
        work = dataclasses.replace(work, axes=tuple(map(Axis._make, walk.axes)))
        parameters = work.pack(Struct("cpu/special.h", "SlabbedSpecial")(slabs=walk.fields))
        return CpuJob(work, [(work.kernel, parameters, walk.tasks, walk.threads)])
