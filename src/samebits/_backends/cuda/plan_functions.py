"""Grids for elementary functions."""

from samebits._backends.base import Job
from samebits._backends.cuda.planner import Planner
from samebits._jobs.evaluation import Evaluation


class FunctionPlanner(Planner):
    def evaluate(self, work: Evaluation) -> Job:
        raise NotImplementedError
