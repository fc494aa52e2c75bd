"""What a family of kernels tells the compiler."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from samebits._core.dtypes import FLOATS, DType

FLOAT_ELEMENTS = tuple(dtype.name for dtype in FLOATS)


class Family(NamedTuple):
    """One source file, compiled once for each element: a float type, or "any"."""

    name: str
    stem: str
    elements: tuple[str, ...] = ("any",)
    macros: Callable[[DType | None], Mapping[str, int]] = lambda _: {}  # besides SB_ELEMENT
    functions: tuple[str, ...] = ()  # the elementary ones that it computes
