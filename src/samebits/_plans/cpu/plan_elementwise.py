"""Tasks for arithmetic and elementary functions."""

import dataclasses

from samebits._core import settings
from samebits._core.dtypes import holds
from samebits._core.layout import lead_with_long_axis
from samebits._plans.base import Backend, Job
from samebits._plans.cpu.job import CpuJob, split_evenly, tasks_for, tasks_for_slow, threads_for
from samebits._plans.work.elementwise import Elementwise
from samebits._plans.work.evaluation import Evaluation

TERMS_PER_ELEMENT = 4  # a function takes at least as long as adding this many terms


class ElementwisePlanner(Backend):
    def elementwise(self, work: Elementwise) -> Job:
        if work.count == 0:
            return CpuJob(work, [])
        work = dataclasses.replace(work, axes=lead_with_long_axis(work.axes, 16))
        staged = work.dtype.is_float and all(holds(work.dtype, t) for t in work.operand_types)
        tasks, share = split_evenly(work.count, tasks_for(work.count))
        kernel = "elementwise" if staged else "elementwise_mixed"
        return CpuJob(work, [(kernel, work.pack(share), tasks, threads_for(work.count))])

    def evaluate(self, work: Evaluation) -> Job:
        if work.count == 0:
            return CpuJob(work, [])
        work = dataclasses.replace(work, axes=lead_with_long_axis(work.axes, 16))
        terms = work.count * TERMS_PER_ELEMENT
        tasks, share = split_evenly(work.count, tasks_for_slow(work.count, terms))
        parameters = work.pack(share, settings.current().force_exact)
        return CpuJob(work, [(work.family, parameters, tasks, threads_for(terms))])
