"""Tasks for arithmetic, elementary functions and formulas of them."""

import dataclasses
import math
from collections.abc import Sequence

from samebits._core import settings
from samebits._core.dtypes import FLOAT32, FLOAT64, holds, working_type
from samebits._core.layout import Axis, Shape, round_up
from samebits._core.schema import Struct, constant
from samebits._plans.base import Backend, Job
from samebits._plans.cpu.job import CpuJob
from samebits._plans.cpu.program import MAX_AXES, REGISTER_BYTES, program_of
from samebits._plans.cpu.slabs import SLAB_ELEMENTS, walk_of
from samebits._plans.work.codes import Operation
from samebits._plans.work.complex import ComplexElementwise, Form
from samebits._plans.work.elementwise import Absolute, Elementwise
from samebits._plans.work.evaluation import FUNCTIONS, Evaluation
from samebits._plans.work.fusion import Fusion, Step, Term, Trace

FUNCTION_COST = 4  # a function takes at least as long as adding this many terms
COMPLEX_SLAB = constant("cpu/complex.h", "kComplexSlab")
_COPIES = {t: Trace((Step("convert", (Term("operand", 0),)),), t) for t in (FLOAT32, FLOAT64)}


class ElementwisePlanner(Backend):
    def elementwise(self, work: Elementwise) -> Job:
        if work.count == 0:
            return CpuJob(work, [])
        staged = work.dtype.part.is_float and all(holds(work.dtype, t) for t in work.operand_types)
        if isinstance(work, ComplexElementwise):
            return _complex(work, work.dtype.name if staged else "complex_mixed")
        kernel = "elementwise" if staged else "elementwise_mixed"
        if isinstance(work, Absolute):
            kernel = "absolute"
        elif not staged and (job := _narrowing(work)):
            return job
        walk = walk_of(work.axes, 1)
        work = dataclasses.replace(work, axes=tuple(map(Axis._make, walk.axes)))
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
        extents = [line.extent for line in work.lines]
        axes = [
            (line.extent, *line.strides, work.dtype.size * math.prod(extents[:k]))
            for k, line in enumerate(work.lines)
        ]
        return _by_program(work, work.trace, axes, work.immediates)


def _complex(work: ComplexElementwise, kernel: str) -> Job:
    walk = walk_of(work.axes, 4 if work.form is Form.WHOLE else 2, COMPLEX_SLAB)
    work = dataclasses.replace(work, axes=tuple(map(Axis._make, walk.axes)))
    struct = Struct("cpu/complex.h", "SlabbedComplex")
    parameters = work.pack(struct(slabs=walk.fields, forced=settings.current().force_exact))
    return CpuJob(work, [(kernel, parameters, walk.tasks, walk.threads)])


def _narrowing(work: Elementwise) -> Job | None:
    """A conversion between floats is a formula of one exact step, whose result is rounded once."""
    source = work.operand_types[0]
    converts = work.operation is Operation.CONVERT and not work.immediate[0]
    if not (converts and source.is_float and work.dtype.is_float):
        return None
    return _by_program(work, _COPIES[working_type(source)], work.axes, 0)


def _by_program(
    work: Fusion | Elementwise, trace: Trace, axes: Sequence[Shape], immediates: int
) -> Job | None:
    program = program_of(trace, tuple([dtype.size == 2 for dtype in work.operand_types]))
    if not program.fits or len(axes) > MAX_AXES:
        return None
    functions = sum(step.name in FUNCTIONS for step in trace.steps)
    room = REGISTER_BYTES // (program.registers * trace.working_type.size) // 16 * 16
    cost = 1 + functions * FUNCTION_COST + len(trace.steps) // 4
    walk = walk_of(axes, cost, min(room, SLAB_ELEMENTS))
    parameters = Struct("cpu/program.h", "Program").pack(
        type=work.dtype.code,
        working_type=trace.working_type.code,
        operands=len(work.operand_types),
        operand_type=[dtype.code for dtype in work.operand_types],
        immediates=immediates,
        forced=settings.current().force_exact,
        register_length=round_up(math.prod(walk.sides), 16),
        constant_count=len(program.constants),
        instruction_count=len(program.instructions),
        rank=len(walk.axes),
        slabs=walk.fields,
        constants=program.constants,
        axes=[
            {"extent": axis[0], "stride": {"in": axis[1:-1], "out": axis[-1]}} for axis in walk.axes
        ],
        instructions=program.instructions,
    )
    job = CpuJob(work, [("formula", parameters, walk.tasks, walk.threads)])
    job.in_place = True
    return job
