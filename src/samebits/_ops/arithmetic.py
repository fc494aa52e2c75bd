"""Elementwise arithmetic, exactly as IEEE 754 defines it.

Operands broadcast. `dtype` names the type of the one rounding; operands are not cast to it first.
"""

from typing import Any

from samebits._core.dtypes import (
    BOOL,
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
from samebits._core.settings import cached_plan
from samebits._ops.operands import gather_with_numbers
from samebits._ops.shapes import broadcast_shape
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Operation
from samebits._plans.work.elementwise import Elementwise


def add(x: Any, y: Any, *, dtype: Any = None) -> Any:
    """x + y, correctly rounded, with subnormals kept."""
    return _apply("add", (x, y), dtype)


def subtract(x: Any, y: Any, *, dtype: Any = None) -> Any:
    """x - y, correctly rounded, with subnormals kept."""
    return _apply("subtract", (x, y), dtype)


def multiply(x: Any, y: Any, *, dtype: Any = None) -> Any:
    """x * y, correctly rounded, with subnormals kept."""
    return _apply("multiply", (x, y), dtype)


def divide(x: Any, y: Any, *, dtype: Any = None) -> Any:
    """x / y, correctly rounded: never through a reciprocal, so x / x is 1 for finite nonzero x."""
    return _apply("divide", (x, y), dtype)


def sqrt(x: Any, *, dtype: Any = None) -> Any:
    """The square root, correctly rounded. It is NaN below zero, and -0 at -0."""
    return _apply("sqrt", (x,), dtype)


def fma(x: Any, y: Any, z: Any, *, dtype: Any = None) -> Any:
    """x * y + z with a single rounding."""
    return _apply("fma", (x, y, z), dtype)


def astype(x: Any, dtype: Any) -> Any:
    """A C-contiguous copy, rounded once."""
    return _apply("convert", (x,), dtype)


def _apply(name: str, operands: tuple[Any, ...], dtype: Any) -> Any:
    lead, views = gather_with_numbers(name, operands, wide_integers=name == "divide")
    job = _plan(
        lead.backend,
        name,
        None if dtype is None else resolve(dtype),
        lead.library.x64,
        *[(view.layout, view.array is None) for view in views],
    )
    return lead.library.run(job, lead, views)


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
