"""Tasks for elementary functions."""

from samebits._backends.base import Backend, Job
from samebits._jobs.evaluation import Evaluation


class FunctionPlanner(Backend):
    def evaluate(self, work: Evaluation) -> Job:
        raise NotImplementedError
