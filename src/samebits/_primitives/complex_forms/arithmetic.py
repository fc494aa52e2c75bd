"""Elementwise arithmetic. As in C99, a real operand has no imaginary part, not even a zero."""

from typing import Any

from samebits._arrays import View, describe_any, gather_any
from samebits._arrays.labels import check_labels
from samebits._arrays.parts import split
from samebits._core.dtypes import DType, promote, resolve_any
from samebits._core.layout import Layout, Shape, contiguous_strides
from samebits._core.settings import cached_plan
from samebits._native import OUT, rebind, sequence
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Operation
from samebits._plans.work.complex import FIRST_SPARE_SLOT, ComplexElementwise, Form, Imaginary
from samebits._primitives.complex_forms.views import (
    NUMBERS,
    Output,
    bits_of_parts,
    complex_result,
    number_beside,
    real_result,
    requested,
    type_of_number,
)
from samebits._primitives.elementwise import apply, walk
from samebits._primitives.registry import complex_form, plain


@complex_form("add")
def _add(x: Any, y: Any, *, dtype: Any = None) -> Any:
    return _apply("add", (x, y), dtype)


@complex_form("subtract")
def _subtract(x: Any, y: Any, *, dtype: Any = None) -> Any:
    return _apply("subtract", (x, y), dtype)


@complex_form("multiply")
def _multiply(x: Any, y: Any, *, dtype: Any = None) -> Any:
    return _apply("multiply", (x, y), dtype)


@complex_form("divide")
def _divide(x: Any, y: Any, *, dtype: Any = None) -> Any:
    return _apply("divide", (x, y), dtype)


@complex_form("fma")
def _fma(x: Any, y: Any, z: Any, *, dtype: Any = None) -> Any:
    return _apply("fma", (x, y, z), dtype)


@complex_form("astype")
def _astype(x: Any, dtype: Any) -> Any:
    return _apply("convert", (x,), dtype)


@complex_form("conjugate")
def _conjugate(x: Any, *, dtype: Any = None) -> Any:
    return _apply("conjugate", (x,), dtype)


@complex_form("abs")
def _abs(x: Any, *, dtype: Any = None) -> Any:
    view = describe_any(x)
    rounded = real_result("abs", view, dtype)
    return plain.hypot(*split(view.array), dtype=rounded)


def _apply(name: str, operands: tuple[Any, ...], dtype: Any) -> Any:
    lead, views, spare = _gather(name, operands)
    facts = [(view.layout, view.array is None) for view in views]
    job = _plan(lead.backend, name, requested(dtype), lead.library.x64, *facts)
    if job is None:
        return plain.astype(apply(name, operands, resolve_any(dtype).part), dtype)
    if spare:
        views += [spare[0]] * (FIRST_SPARE_SLOT - len(views)) + spare
    return lead.library.run(job, lead, views)


def _gather(name: str, operands: tuple[Any, ...]) -> tuple[View, list[View], list[View]]:
    """Like `gather_with_numbers`. The last list holds the imaginary parts of immediates."""
    arrays = [operand for operand in operands if type(operand) not in NUMBERS]
    if len(arrays) > 1:
        check_labels(name, arrays)
    if len(arrays) in (0, len(operands)):
        return *gather_any(name, operands), []
    lead, views = gather_any(name, arrays)
    library, common, spare = lead.library, promote(*[view.layout[2] for view in views]), []
    for position, operand in enumerate(operands):
        if type(operand) not in NUMBERS:
            continue
        dtype = type_of_number(operand, common, library.x64)
        if library.takes_immediates:
            parts = bits_of_parts(operand, dtype)
            view, *rest = (View(None, n, ((), (), dtype), library, lead.backend) for n in parts)
            spare += rest
        else:
            view = number_beside(operand, dtype, lead)
        views.insert(position, view)
    return lead, views, spare


@cached_plan
def _plan(
    backend: Backend, name: str, dtype: DType | None, x64: bool, *operands: tuple[Layout, bool]
) -> Job | None:
    """None for arithmetic on real operands, whose result only has to be converted."""
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    dtype = complex_result(name, types, dtype, x64)
    is_complex = [t.is_complex for t in types]
    if len(types) > 1 and not any(is_complex):
        return None
    operation = Operation.CONVERT if name == "conjugate" else Operation[name.upper()]
    form, missing = _form(operation, is_complex)
    if name == "conjugate" and is_complex[0]:
        form = Form.CONJUGATE
    imaginary = tuple(Imaginary.STORED if own else missing[k] for k, own in enumerate(is_complex))
    shape, _, axes = walk(name, layouts, dtype, dtype, x64)
    return backend.elementwise(
        ComplexElementwise(shape, dtype, operation, types, immediate, axes, form, imaginary)
    )


def _form(operation: Operation, is_complex: list[bool]) -> tuple[Form, tuple[Imaginary, ...]]:
    """And what stands for the imaginary part of each operand that is real."""
    same, plus, minus = Imaginary.SAME_AS_REAL, Imaginary.PLUS_ZERO, Imaginary.MINUS_ZERO
    if operation is Operation.CONVERT:
        return Form.EACH_PART, (plus,)
    if operation in (Operation.ADD, Operation.SUBTRACT):  # y + -0 and y - +0 are y
        return Form.EACH_PART, (minus, minus if operation is Operation.ADD else plus)
    if operation is Operation.DIVIDE:
        return Form.WHOLE if is_complex[1] else Form.EACH_PART, (plus, same)
    if not any(is_complex[:2]):
        return Form.EACH_PART, (plus, minus, minus)
    return Form.WHOLE if all(is_complex[:2]) else Form.EACH_PART, (same, same, minus)


def with_turn(z: View, axis: int, *, conjugated: bool = False, shape: Shape | None = None) -> Any:
    """z and i z, stacked along a new axis: the real 2 x 2 matrix that multiplies by z.

    The array has this `shape`, if one is given.
    """
    job = _plan_turn(z.backend, z.layout, axis, conjugated, shape, z.library.x64)
    return z.library.run(job, z, (z,))


@cached_plan
def _plan_turn(
    backend: Backend, z: Layout, axis: int, conjugated: bool, shape: Shape | None, x64: bool
) -> Job:
    own, _, dtype = z
    stacked = (*own[:axis], 2, *own[axis:])
    strides = list(contiguous_strides(stacked, dtype.size))
    apart = strides.pop(axis)
    axes = walk("matmul", (z,), dtype, (own, tuple(strides), dtype), x64)[2]
    first, second = (
        backend.elementwise(
            ComplexElementwise(
                own, dtype, Operation.CONVERT, (dtype,), (False,), axes, form, (Imaginary.STORED,)
            )
        ).plan
        for form in (
            (Form.CONJUGATE, Form.SWAPPED) if conjugated else (Form.EACH_PART, Form.TURNED)
        )
    )
    plan = sequence([first, rebind(second, [(OUT, OUT, apart)])])
    return Job(backend, Output(shape or stacked, dtype), plan)
