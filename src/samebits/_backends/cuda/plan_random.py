"""Grids for random draws."""

from samebits._backends.base import Job
from samebits._backends.cuda.planner import Planner
from samebits._jobs.draw import Draw


class RandomPlanner(Planner):
    def draw(self, work: Draw) -> Job:
        raise NotImplementedError
