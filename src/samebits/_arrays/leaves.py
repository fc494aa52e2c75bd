"""Nested containers of arrays, as `fingerprint`, `diff` and the checker see them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits import _arrays
from samebits._arrays.bit_patterns import FRACTION_BITS, as_reals
from samebits._arrays.numpy_arrays import MAX_AXES

MAX_DEPTH = 200

_NUMBERS = (int, float, complex, np.number, np.bool_)
_PLAIN = frozenset((type(None), bool, int, float, str))


def branches(node: object) -> tuple[str, dict[Any, object]] | None:
    """Return a container's kind, "mapping" or "sequence", and its children; None for a leaf.

    A list or tuple is a leaf if it is a rectangular nest of plain numbers of one type. With mixed
    types NumPy would promote them, and could round two different integers to one float.
    """
    if isinstance(node, list | tuple):
        return None if _shape_and_type(node) else ("sequence", dict(enumerate(node)))
    children = children_of(node)
    return None if children is None else ("mapping", dict(children))


def children_of(node: Any) -> Mapping[Any, Any] | None:
    """The items of a list, tuple, mapping or dataclass; None for anything else."""
    if type(node) in _PLAIN or hasattr(type(node), "__dlpack__"):
        return None
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if isinstance(node, Mapping):
        return node
    if dataclasses.is_dataclass(node) and not isinstance(node, type) and not _arrays.is_array(node):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


def refuse_cycles(root: object, caller: str, name: str) -> None:
    """And nesting past MAX_DEPTH. A walk of either would use up Python's stack."""
    ancestors: dict[int, str] = {}

    def visit(node: object, path: str) -> None:
        if id(node) in ancestors:
            raise ValueError(
                f"{caller}() cannot read a container that holds itself, but {path} is "
                f"{ancestors[id(node)]}. Leave that link out, or pass the arrays alone."
            )
        if (children := children_of(node)) is None:
            return
        if len(ancestors) == MAX_DEPTH:
            raise ValueError(
                f"{caller}() reads containers that are nested up to {MAX_DEPTH} deep, but "
                f"{path[:40]}... goes deeper. Flatten it, or pass the arrays alone."
            )
        ancestors[id(node)] = path
        for key, child in children.items():
            if type(key) not in _PLAIN:
                visit(key, f"a key of {path}")
            if type(child) not in _PLAIN:
                visit(child, f"{path}[{key!r}]")
        del ancestors[id(node)]

    visit(root, name)


def is_label(leaf: object) -> bool:
    """Tell whether a leaf is one of the non-numeric values that often sit beside arrays."""
    return leaf is None or isinstance(leaf, str)


def host_array(leaf: object, caller: str, path: str) -> NDArray[Any]:
    """Return a leaf as a NumPy array of a type whose bits we can read."""
    # to_numpy would copy a NumPy array of the other byte order, which we can read in place.
    foreign = _arrays.is_array(leaf) and type(leaf) not in (np.ndarray, np.memmap)
    array: NDArray[Any] = _arrays.to_numpy_any(leaf) if foreign else np.asarray(leaf)
    if array.dtype.kind not in "biu" and as_reals(array).dtype.name not in FRACTION_BITS:
        raise TypeError(
            f"{caller}() reads float16, bfloat16, float32, float64, complex64, complex128, integer "
            f"and boolean arrays, but {path} ({type(leaf).__name__}) has dtype {array.dtype}. "
            "Convert it to an array of one of those types."
        )
    return array


def _shape_and_type(node: object) -> tuple[tuple[int, ...], type] | None:
    if type(node) is int and node >= 2**63:
        return (), np.uint64  # NumPy would read it as float64 beside a smaller integer
    if isinstance(node, _NUMBERS):
        return (), next((kind for kind in (float, complex) if isinstance(node, kind)), type(node))
    if not isinstance(node, list | tuple):
        return None
    children = {_shape_and_type(child) for child in node} or {((), float)}
    child = children.pop()
    if children or child is None or len(child[0]) == MAX_AXES:
        return None
    return (len(node), *child[0]), child[1]
