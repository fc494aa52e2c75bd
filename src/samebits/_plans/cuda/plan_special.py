"""Grids for special functions."""

from samebits._core.layout import ceil_div
from samebits._core.schema import Struct
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, Planner
from samebits._plans.work.special import Special


class SpecialPlanner(Planner):
    def special(self, work: Special) -> Job:
        if work.count == 0:
            return self._job(work, [])
        kernel = self.modules.function(Module("special"), work.kernel)
        parameters = work.pack(Struct("jobs/special.h", "Broadcast"))
        return self._job(work, [Launch(kernel, ceil_div(work.count, BLOCK), BLOCK, parameters)])
