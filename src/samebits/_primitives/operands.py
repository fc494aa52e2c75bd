"""Operands that may be Python numbers, which take the type of the arrays beside them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits._arrays import View, describe, gather
from samebits._arrays.labels import check_labels
from samebits._core.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    default_type,
    promote,
    scalar_bits,
)

PYTHON_NUMBERS = (float, int, bool)


def number_type(number: float, arrays: DType, x64: bool) -> DType:
    if arrays.is_float or type(number) is bool:
        return arrays
    if type(number) is float:
        return default_type(FLOAT64, x64)
    return default_type(INT64, x64) if arrays is BOOL else arrays


def number_array(number: float, dtype: DType, like: View) -> View:
    """The number as a 0-d array beside `like`."""
    bits = np.array(scalar_bits(number, dtype), f"u{dtype.size}")
    return like.library.adopt(describe(bits.view(dtype.numpy)), like)


def addend_array(number: float, factors: Sequence[View], like: View) -> View:
    """A number that is added to terms made of these arrays."""
    common = promote(*[view.dtype for view in factors])
    return number_array(number, number_type(number, common, like.library.x64), like)


def gather_with_numbers(
    name: str, operands: Sequence[Any], *, wide_integers: bool = False
) -> tuple[View, list[View]]:
    """Like `gather`. Where the library allows, a number's view has no array, and its bits stand in
    place of the address. With `wide_integers`, an integer need not fit the arrays' integer type.
    """
    arrays = [operand for operand in operands if type(operand) not in PYTHON_NUMBERS]
    if len(arrays) > 1:
        check_labels(name, arrays)
    if len(arrays) in (0, len(operands)):
        return gather(name, operands)
    lead, views = gather(name, arrays)
    library, common = lead.library, promote(*[view.layout[2] for view in views])
    for position, operand in enumerate(operands):
        if type(operand) in PYTHON_NUMBERS:
            dtype = number_type(operand, common, library.x64)
            if wide_integers and not dtype.is_float:
                dtype = default_type(UINT64 if operand > 0 else INT64, library.x64)
            if library.takes_immediates:
                view = View(
                    None, scalar_bits(operand, dtype), ((), (), dtype), library, lead.backend
                )
            else:
                view = number_array(operand, dtype, lead)
            views.insert(position, view)
    return lead, views
