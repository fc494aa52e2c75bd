"""Tasks for random draws."""

from samebits._backends.base import Backend, Job
from samebits._jobs.draw import Draw


class RandomPlanner(Backend):
    def draw(self, work: Draw) -> Job:
        raise NotImplementedError
