"""Grids for elementary functions."""

from samebits._backends.base import Job
from samebits._backends.cuda.compiler import Module
from samebits._backends.cuda.families.functions import share_of
from samebits._backends.cuda.job import Launch
from samebits._backends.cuda.planner import BLOCK, Planner, element_of
from samebits._jobs.evaluation import Evaluation
from samebits._jobs.layout import ceil_div


class FunctionPlanner(Planner):
    def evaluate(self, work: Evaluation) -> Job:
        if work.count == 0:
            return self._job(work, [])
        name = "evaluate_function" if work.dtype.is_float else "raise_integers"
        kernel = self.modules.function(Module("functions", element_of(work.dtype)), name)
        grid = ceil_div(work.count, share_of(work.dtype) * BLOCK)
        return self._job(work, [Launch(kernel, grid, BLOCK, work.pack(self._forced))])
