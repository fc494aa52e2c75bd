"""Complex arrays as real ones, so that real jobs can read and write them where they lie."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays import View, describe_any
from samebits._core.dtypes import (
    COMPLEX64,
    DType,
    promote,
    quotient_type,
    resolve_any,
    result_type,
    scalar_bits,
)
from samebits._core.layout import Layout, Shape
from samebits._plans import Job
from samebits._primitives.operands import PYTHON_NUMBERS, number_type

NUMBERS = (*PYTHON_NUMBERS, complex)


class Output(NamedTuple):
    shape: Shape
    dtype: DType


def pairs(layout: Layout) -> Layout:
    """With a last axis for the two parts."""
    shape, strides, dtype = layout
    return (*shape, 2), (*strides, dtype.part.size), dtype.part


def real_twin(layout: Layout) -> Layout:
    """The real parts. Real code can check its shapes, and word its errors, on these."""
    return *layout[:2], layout[2].part


def relabelled(job: Job, shape: Shape, dtype: DType) -> Job:
    """The same bytes, as an array of another shape and type."""
    return Job(job.backend, Output(shape, dtype), job.plan, job.workspace)


def requested(dtype: Any) -> DType | None:
    return None if dtype is None else resolve_any(dtype)


def complex_result(name: str, types: Sequence[DType], dtype: DType | None, x64: bool) -> DType:
    """Needs a complex type among the operands' and `dtype`."""
    return result_type(name, promote(*types, COMPLEX64), dtype, x64)


def type_of_number(number: complex, arrays: DType, x64: bool) -> DType:
    """In a complex operation. A real number stays real, and has no imaginary part."""
    part = number_type(0.0, arrays.part, x64)
    return promote(part, COMPLEX64) if type(number) is complex else part


def bits_of_parts(number: complex, dtype: DType) -> list[int]:
    parts = (number.real, number.imag) if dtype.is_complex else (number,)
    return [scalar_bits(part, dtype.part) for part in parts]  # type: ignore[arg-type]


def number_as_array(number: complex, dtype: DType) -> Any:
    """Rounded to that type, as a 0-d NumPy array."""
    bits = np.array(bits_of_parts(number, dtype), f"u{dtype.part.size}")
    return bits.view(dtype.numpy).reshape(())


def number_beside(number: complex, dtype: DType, like: View) -> View:
    return like.library.adopt(describe_any(number_as_array(number, dtype)), like)


def real_result(name: str, x: View, dtype: Any) -> DType:
    """The type of a real function of x. It refuses a complex `dtype`."""
    return result_type(name, quotient_type(x.dtype.part), requested(dtype), x.library.x64)


def beside(array: Any, like: View) -> View:
    """A view of an array that was made from an operand, for a job that `like` leads."""
    view = describe_any(array)
    return view if view.library is like.library else like.library.adopt(view, like)
