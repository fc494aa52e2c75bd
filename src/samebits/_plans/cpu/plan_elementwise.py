"""Tasks for arithmetic, elementary functions and formulas of them."""

import dataclasses
import math

from samebits._core import settings
from samebits._core.dtypes import holds
from samebits._core.layout import Axis, round_up
from samebits._core.schema import Struct
from samebits._plans.base import Backend, Job
from samebits._plans.cpu.job import CpuJob
from samebits._plans.cpu.program import MAX_AXES, REGISTER_BYTES, program_of
from samebits._plans.cpu.slabs import SLAB_ELEMENTS, walk_of
from samebits._plans.work.elementwise import Elementwise
from samebits._plans.work.evaluation import FUNCTIONS, Evaluation
from samebits._plans.work.fusion import Fusion

FUNCTION_COST = 4  # a function takes at least as long as adding this many terms


class ElementwisePlanner(Backend):
    def elementwise(self, work: Elementwise) -> Job:
        if work.count == 0:
            return CpuJob(work, [])
        walk = walk_of(work.axes, 1)
        work = dataclasses.replace(work, axes=tuple(map(Axis._make, walk.axes)))
        staged = work.dtype.is_float and all(holds(work.dtype, t) for t in work.operand_types)
        kernel = "elementwise" if staged else "elementwise_mixed"
        struct = Struct("cpu/elementwise.h", "SlabbedElementwise")(slabs=walk.fields)
        return CpuJob(work, [(kernel, work.pack(struct), walk.tasks, walk.threads)])

    def evaluate(self, work: Evaluation) -> Job:
        if work.count == 0:
            return CpuJob(work, [])
        walk = walk_of(work.axes, FUNCTION_COST)
        work = dataclasses.replace(work, axes=tuple(map(Axis._make, walk.axes)))
        struct = Struct("cpu/functions.h", "SlabbedEvaluation")(slabs=walk.fields)
        parameters = work.pack(struct, settings.current().force_exact)
        return CpuJob(work, [(work.family, parameters, walk.tasks, walk.threads)])

    def fuse(self, work: Fusion) -> Job | None:
        if 0 in work.shape:
            return CpuJob(work, [])
        trace = work.trace
        program = program_of(trace, tuple([dtype.size == 2 for dtype in work.operand_types]))
        if not program.fits or len(work.lines) > MAX_AXES:
            return None
        extents = [line.extent for line in work.lines]
        axes = [
            (line.extent, *line.strides, work.dtype.size * math.prod(extents[:k]))
            for k, line in enumerate(work.lines)
        ]
        functions = sum(step.name in FUNCTIONS for step in trace.steps)
        room = REGISTER_BYTES // (program.registers * trace.working_type.size) // 16 * 16
        cost = 1 + functions * FUNCTION_COST + len(trace.steps) // 4
        walk = walk_of(axes, cost, min(room, SLAB_ELEMENTS))
        parameters = Struct("cpu/program.h", "Program").pack(
            type=work.dtype.code,
            working_type=trace.working_type.code,
            operands=len(work.operand_types),
            operand_type=[dtype.code for dtype in work.operand_types],
            immediates=work.immediates,
            forced=settings.current().force_exact,
            register_length=round_up(math.prod(walk.sides), 16),
            constant_count=len(program.constants),
            instruction_count=len(program.instructions),
            rank=len(walk.axes),
            slabs=walk.fields,
            constants=program.constants,
            axes=[
                {"extent": axis[0], "stride": {"in": axis[1:-1], "out": axis[-1]}}
                for axis in walk.axes
            ],
            instructions=program.instructions,
        )
        job = CpuJob(work, [("formula", parameters, walk.tasks, walk.threads)])
        job.in_place = True
        return job
