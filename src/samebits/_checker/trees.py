"""The arrays inside a function's arguments and results."""

import collections
import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import numpy as np

from samebits import _arrays
from samebits._arrays.leaves import children_of
from samebits._core.dtypes import ANY_BY_NAME, BY_NAME
from samebits._primitives.sparse.formats import is_sparse

MUTABLE = (list, dict, collections.OrderedDict, collections.defaultdict, collections.deque)


def is_dense(x: Any) -> bool:
    return (
        _arrays.is_array(x)
        and not (is_sparse(x) or getattr(x, "is_nested", False))
        and not isinstance(x, np.ma.MaskedArray)
    )


def type_name(x: Any) -> str:
    return _name_of(x.dtype)


@functools.lru_cache(maxsize=256)
def _name_of(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def is_float_array(x: Any) -> bool:
    return is_dense(x) and (dtype := BY_NAME.get(type_name(x))) is not None and dtype.is_float


def has_float_parts(x: Any) -> bool:
    """A dense array of real or complex floats, of a type that we read."""
    return is_dense(x) and type_name(x) in ANY_BY_NAME and ANY_BY_NAME[type_name(x)].part.is_float


def is_inexact(x: Any) -> bool:
    """Any array, dense or sparse, of real or complex floats."""
    return (_arrays.is_array(x) or is_sparse(x)) and type_name(x).startswith(
        ("float", "bfloat", "complex", "longd")
    )


def leaves_of(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if (children := children_of(node)) is None:
        yield key, node
    for name, child in (children or {}).items():
        yield from leaves_of(child, f"{key}[{name!r}]")


def leaves(node: Any) -> list[Any]:
    return [leaf for _, leaf in leaves_of(node)]


def arrays_in(node: Any) -> Iterator[tuple[str, Any]]:
    """Dense arrays of the types that we read, and Python's inexact numbers, by their subscripts."""
    for key, leaf in leaves_of(node):
        if type(leaf) in (float, complex):
            yield key, np.asarray(leaf)[()]
        elif is_dense(leaf) and type_name(leaf) in ANY_BY_NAME:
            yield key, leaf


def mapped_arrays(
    change: Callable[[Any], Any], node: Any, mutable: Literal["copy", "write", None] = None
) -> Any:
    """Changes each leaf. A container in which nothing changes is kept, and any other is copied.

    Containers that are `mutable` may instead always be copied, or be written to.
    """
    if (children := children_of(node)) is None:
        return change(node)
    new = {name: mapped_arrays(change, child, mutable) for name, child in children.items()}
    how = mutable and _is_mutable(node) and mutable
    if how != "copy" and all(new[name] is child for name, child in children.items()):
        return node
    if isinstance(node, list | tuple) and not how:
        return getattr(type(node), "_make", type(node))(new.values())
    if isinstance(node, Mapping) and not hasattr(node, "__setitem__"):
        return type(node)(new)  # type: ignore[call-arg]
    copied = node if how == "write" else copy.copy(node)
    for name in [name for name, child in children.items() if new[name] is not child]:
        if isinstance(node, Mapping | list):
            copied[name] = new[name]
        else:
            object.__setattr__(copied, name, new[name])
    return copied


def _is_mutable(node: Any) -> bool:
    """A subclass may refuse writes and copies."""
    if isinstance(node, list | tuple | Mapping):
        return type(node) in MUTABLE
    return not node.__dataclass_params__.frozen
