"""Grids for elementary functions, and for formulas of them."""

import math

from samebits._core.layout import ceil_div
from samebits._core.schema import constant
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.families import pack_macros
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, WARP, Planner, element_of
from samebits._plans.work.evaluation import Evaluation
from samebits._plans.work.fusion import Fusion

FORMULA_SHARE = constant("cuda/formula.cu", "kShare")


class FunctionPlanner(Planner):
    def evaluate(self, work: Evaluation) -> Job:
        if work.count == 0:
            return self._job(work, [])
        name = "evaluate_function" if work.dtype.is_float else "raise_integers"
        kernel = self.modules.function(Module(work.family, element_of(work.dtype)), name)
        share = math.prod(pack_macros(work.dtype).values()) if work.dtype.is_float else 1
        grid = ceil_div(work.count, share * BLOCK)
        return self._job(work, [Launch(kernel, grid, BLOCK, work.pack(forced=self._forced))])

    def fuse(self, work: Fusion) -> Job:
        extent = work.lines[0].extent
        lanes = min(1 << (ceil_div(extent, FORMULA_SHARE) - 1).bit_length(), WARP)
        teams_per_line = ceil_div(extent, lanes * FORMULA_SHARE)
        teams = teams_per_line * math.prod(line.extent for line in work.lines[1:])
        kernel = self.modules.function(Module("formula", formula=work.expression), "formula")
        parameters = work.pack(
            forced=self._forced, lanes=lanes, teams_per_line=teams_per_line, teams=teams
        )
        return self._job(work, [Launch(kernel, ceil_div(teams * lanes, BLOCK), BLOCK, parameters)])
