"""The type rules and plans of elementwise primitives.

Operands broadcast. `dtype` names the type of the one rounding; operands are not cast to it first.
"""

from typing import Any

from samebits._arrays import View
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
from samebits._primitives.shapes import broadcast_shape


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
    if type(y) in (int, float):
        if y == 2 and views[0].layout[2] is job.dtype and not current().force_exact:
            return apply("multiply", (x, x), None)  # the same bits, and no tie slows it
        if y < 0 and not job.dtype.is_float:
            raise ValueError(
                f"pow() of integers has an integer result, which the exponent {y} does not allow. "
                "Pass dtype=float, or write the exponent as a float."
            )
    return lead.library.run(job, lead, views)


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
    backend: Backend, name: str, dtype: DType | None, x64: bool, *operands: tuple[Layout, bool]
) -> Job:
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    natural = promote(*types)
    if name != "pow":
        natural = float_for(natural)
    elif natural is BOOL:
        natural = INT8
    dtype = result_type(name, natural, dtype, x64)
    shape, axes = broadcast_axes(name, layouts, dtype)
    return backend.evaluate(Evaluation(shape, dtype, name, types, immediate, axes))


@cached_plan
def _plan(
    backend: Backend, name: str, dtype: DType | None, x64: bool, *operands: tuple[Layout, bool]
) -> Job:
    operation = Operation[name.upper()]
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    natural = promote(*types)
    if operation is Operation.DIVIDE:
        natural = quotient_type(natural)
    elif operation is Operation.SQRT:
        natural = float_for(natural)
    dtype = result_type(name, natural, dtype, x64)
    if operation is Operation.SUBTRACT and dtype is BOOL:
        raise TypeError("subtract() has no boolean result. Pass dtype=int, or use x ^ y.")
    shape, axes = broadcast_axes(name, layouts, dtype)
    return backend.elementwise(Elementwise(shape, dtype, operation, types, immediate, axes))


def broadcast_axes(
    name: str, layouts: tuple[Layout, ...], dtype: DType
) -> tuple[Shape, tuple[Axis, ...]]:
    """The shape of an elementwise result, and the axes that walk it and up to three operands."""
    shape = broadcast_shape(name, *(layout[0] for layout in layouts))
    strides = [broadcast_strides(layout, shape) for layout in (*layouts, None, None)[:3]]
    steps = zip(shape, *strides, contiguous_strides(shape, dtype.size), strict=True)
    return shape, coalesce(reversed([Axis(*step) for step in steps]))
