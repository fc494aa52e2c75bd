"""Nested containers of arrays, as `fingerprint` and `diff` see them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits import _arrays
from samebits._ops.bit_patterns import FRACTION_BITS

_NUMBERS = (int, float, complex, np.number, np.bool_)


def branches(node: object) -> tuple[str, dict[Any, object]] | None:
    """Return a container's kind, "mapping" or "sequence", and its children; None for a leaf.

    A list or tuple is a leaf if it is a rectangular nest of plain numbers of one type. With mixed
    types NumPy would promote them, and could round two different integers to one float.
    """
    if isinstance(node, Mapping):
        return "mapping", dict(node)
    if isinstance(node, list | tuple):
        return None if _shape_and_type(node) else ("sequence", dict(enumerate(node)))
    if dataclasses.is_dataclass(node) and not isinstance(node, type) and not _arrays.is_array(node):
        return "mapping", {f.name: getattr(node, f.name) for f in dataclasses.fields(node)}
    return None


def is_label(leaf: object) -> bool:
    """Tell whether a leaf is one of the non-numeric values that often sit beside arrays."""
    return leaf is None or isinstance(leaf, str)


def host_array(leaf: object, caller: str, path: str) -> NDArray[Any]:
    """Return a leaf as a NumPy array of a type whose bits we can read."""
    # to_numpy would copy a NumPy array of the other byte order, which we can read in place.
    foreign = _arrays.is_array(leaf) and type(leaf) not in (np.ndarray, np.memmap)
    array: NDArray[Any] = _arrays.to_numpy(leaf) if foreign else np.asarray(leaf)
    if array.dtype.kind not in "biu" and array.dtype.name not in FRACTION_BITS:
        advice = (
            "Pass the real and imaginary parts separately."
            if array.dtype.kind == "c"
            else "Convert it to an array of one of those types."
        )
        raise TypeError(
            f"{caller}() reads float16, bfloat16, float32, float64, integer and boolean arrays, "
            f"but {path} ({type(leaf).__name__}) has dtype {array.dtype}. {advice}"
        )
    return array


def _shape_and_type(node: object) -> tuple[tuple[int, ...], type] | None:
    if type(node) is int and node >= 2**63:
        return (), np.uint64  # NumPy would read it as float64 beside a smaller integer
    if isinstance(node, _NUMBERS):
        return (), float if isinstance(node, float) else type(node)
    if not isinstance(node, list | tuple):
        return None
    children = {_shape_and_type(child) for child in node} or {((), float)}
    child = children.pop()
    return None if children or child is None else ((len(node), *child[0]), child[1])
