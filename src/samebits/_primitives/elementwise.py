"""The type rules and plans of elementwise primitives.

Operands broadcast. `dtype` names the type of the one rounding; operands are not cast to it first.
"""

from typing import Any

from samebits._arrays import View, describe, destination
from samebits._core.array import Array
from samebits._core.dtypes import (
    BOOL,
    INT8,
    DType,
    float_for,
    promote,
    quotient_type,
    resolve,
    result_type,
)
from samebits._core.layout import (
    Axis,
    Layout,
    Shape,
    broadcast_strides,
    coalesce,
    contiguous_strides,
)
from samebits._core.settings import cached_plan, current
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Operation
from samebits._plans.work.elementwise import Elementwise
from samebits._plans.work.evaluation import Evaluation
from samebits._primitives.operands import gather_with_numbers
from samebits._primitives.shapes import broadcast_shape, check_broadcasts_to

Result = DType | Layout | None  # the type that was asked for, if any, or the destination's layout


def apply(name: str, operands: tuple[Any, ...], dtype: Any) -> Any:
    lead, views = gather_with_numbers(name, operands, wide_integers=name == "divide")
    job = _plan(
        lead.backend,
        name,
        None if dtype is None else resolve(dtype),
        lead.library.x64,
        *[(view.layout, view.array is None) for view in views],
    )
    return lead.library.run(job, lead, views)


def evaluate(name: str, operands: tuple[Any, ...], dtype: Any) -> Any:
    job, lead, views = _evaluation(name, operands, dtype)
    return lead.library.run(job, lead, views)


def power(x: Any, y: Any, dtype: Any) -> Any:
    job, lead, views = _evaluation("pow", (x, y), dtype)
    squares = type(y) in (int, float) and y == 2 and views[0].layout[2] is job.dtype
    if squares and not current().force_exact:
        return apply("multiply", (x, x), None)  # the same bits, and no tie slows it
    _check_exponent(y, job.dtype)
    return lead.library.run(job, lead, views)


def _check_exponent(y: Any, dtype: DType) -> None:
    if type(y) in (int, float) and y < 0 and not dtype.is_float:
        raise ValueError(
            f"pow() of integers has an integer result, which the exponent {y} does not allow. "
            "Pass dtype=float, or write the exponent as a float."
        )


def write(name: str, operands: tuple[Any, ...], into: Array) -> Array:
    """An operation or function, rounded once to the type of `into` and stored there.

    The destination may have any strides, and may overlap the operands. JAX returns a new array.
    """
    is_function = name.upper() not in Operation.__members__
    wide = describe(into).dtype.is_float if is_function else name == "divide"
    lead, views = gather_with_numbers(name, operands, wide_integers=wide)
    library, target = lead.library, destination(name, into, lead)
    if name == "pow":
        _check_exponent(operands[1], target.dtype)

    def job_for(result: Layout) -> Job:
        facts = [(view.layout, view.array is None) for view in views]
        plan = _plan_function if is_function else _plan
        return plan(lead.backend, name, result, library.x64, *facts)

    fresh = target.shape, contiguous_strides(target.shape, target.dtype.size), target.dtype
    if not library.writes_in_place:
        return library.run_all(job_for(fresh), lead, views)[0]
    job = job_for(target.layout)
    if any(view.collides_with(target, job.in_place) for view in views):
        return write("convert", (library.run_all(job_for(fresh), lead, views)[0],), into)
    library.run_all(job, lead, views, [target])
    return into


def _evaluation(name: str, operands: tuple[Any, ...], dtype: Any) -> tuple[Job, View, list[View]]:
    requested = None if dtype is None else resolve(dtype)
    real = requested is not None and requested.is_float
    lead, views = gather_with_numbers(name, operands, wide_integers=real)
    job = _plan_function(
        lead.backend,
        name,
        requested,
        lead.library.x64,
        *[(view.layout, view.array is None) for view in views],
    )
    return job, lead, views


@cached_plan
def _plan_function(
    backend: Backend, name: str, result: Result, x64: bool, *operands: tuple[Layout, bool]
) -> Job:
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    natural = promote(*types)
    if name != "pow":
        natural = float_for(natural)
    elif natural is BOOL:
        natural = INT8
    shape, dtype, axes = walk(name, layouts, natural, result, x64)
    return backend.evaluate(Evaluation(shape, dtype, name, types, immediate, axes))


@cached_plan
def _plan(
    backend: Backend, name: str, result: Result, x64: bool, *operands: tuple[Layout, bool]
) -> Job:
    operation = Operation[name.upper()]
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    natural = promote(*types)
    if operation is Operation.DIVIDE:
        natural = quotient_type(natural)
    elif operation is Operation.SQRT:
        natural = float_for(natural)
    shape, dtype, axes = walk(name, layouts, natural, result, x64)
    if operation is Operation.SUBTRACT and dtype is BOOL:
        raise TypeError("subtract() has no boolean result. Pass dtype=int, or use x ^ y.")
    job = backend.elementwise(Elementwise(shape, dtype, operation, types, immediate, axes))
    job.in_place = True  # unlike a function, which reads an operand again for a hard case
    return job


def walk(
    name: str, layouts: tuple[Layout, ...], natural: DType, result: Result, x64: bool
) -> tuple[Shape, DType, tuple[Axis, ...]]:
    """The result's shape and type, and the axes that walk it and up to three operands."""
    shape = broadcast_shape(name, *(layout[0] for layout in layouts))
    if result is None or isinstance(result, DType):
        dtype = result_type(name, natural, result, x64)
        stored = contiguous_strides(shape, dtype.size)
    else:
        check_broadcasts_to(name, "the operands", shape, result[0])
        shape, stored, dtype = *result[:2], result_type(name, natural, result[2], x64)
    strides = [broadcast_strides(layout, shape) for layout in (*layouts, None, None)[:3]]
    axes = [Axis(*step) for step in zip(shape, *strides, stored, strict=True)]
    return shape, dtype, coalesce(sorted(axes, key=lambda axis: abs(axis.out)))
