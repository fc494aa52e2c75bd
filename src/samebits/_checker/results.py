"""All that a function's result holds, inside objects too."""

import collections
import functools
import inspect
import logging
import threading
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from samebits import _arrays
from samebits._arrays.leaves import children_of
from samebits._checker.sites import is_library_file
from samebits._checker.trees import leaves_of
from samebits._primitives.sparse.formats import is_sparse

MOST_OBJECTS = 100_000

# The floats in their objects are settings, such as an epsilon or a learning rate.
_MODELS = ("torch.", "transformers.", "flax.")
_CLOSED = (type, types.ModuleType, logging.Logger, threading.Thread, np.dtype)
_ATOMS = (type(None), bool, int, str, bytes)


class Unreadable:
    """Stands for values that cannot be read, and says why."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


def own_leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """As `leaves_of`, but without the numbers in samebits' own records, such as a solver's."""
    if (children := children_of(node)) is None:
        yield key, node
    elif _is_ours(type(node)):
        children = {name: x for name, x in children.items() if _arrays.is_array(x)}
    for name, child in (children or {}).items():
        yield from own_leaves(child, f"{key}[{name!r}]")


def _is_ours(kind: type) -> bool:
    return is_library_file(getattr(inspect.getmodule(kind), "__file__", None) or "")


def held_by(result: Any) -> Iterator[tuple[str, Any]]:
    """The arrays and floats that `leaves_of` does not reach, such as ``.solver.y``."""
    seen: dict[int, Any] = {}
    waiting = collections.deque((k, x, False) for k, x in leaves_of(result) if not _is_value(x))
    while waiting:
        key, x, in_model = waiting.popleft()
        if _is_value(x):
            if not (in_model and isinstance(x, float)):
                yield key, x
        elif not isinstance(x, _ATOMS + _CLOSED) and id(x) not in seen:
            seen[id(x)] = x
            if len(seen) > MOST_OBJECTS:
                yield key, Unreadable(f"The result holds over {MOST_OBJECTS:,} objects.")
                return
            in_model |= any(str(base.__module__).startswith(_MODELS) for base in type(x).__mro__)
            waiting += ((key + name, part, in_model) for name, part in _parts_of(x))


def _is_value(x: Any) -> bool:
    if isinstance(x, np.ndarray) and x.dtype.hasobject:
        return False
    return isinstance(x, float | complex | Unreadable) or _arrays.is_array(x) or is_sparse(x)


def _parts_of(x: Any) -> list[tuple[str, Any]]:
    kind = type(x)
    if isinstance(x, dict):
        return [(f"[{name!r}]", item) for name, item in x.items()]
    if isinstance(x, list | tuple | set | frozenset | collections.deque | np.ndarray):
        return [(f"[{k}]", item) for k, item in enumerate(getattr(x, "flat", x))]
    if inspect.isawaitable(x) or hasattr(kind, "__next__") or _is_lazy_array(x):
        return [("", Unreadable("Its values are only computed later, when nothing watches."))]
    if str(kind.__module__).startswith("pandas") and hasattr(kind, "to_numpy"):
        return [("", x.to_numpy())]
    if isinstance(x, functools.partial):
        return [(".args", x.args), (".keywords", x.keywords)]
    if isinstance(x, types.FunctionType):
        cells = inspect.getclosurevars(x).nonlocals if x.__closure__ else {}
        return [(f".{name}", value) for name, value in cells.items()]
    if isinstance(x, types.MethodType):
        return [("", x.__self__)]
    slots = (
        name
        for base in kind.__mro__
        for name, slot in vars(base).items()
        if isinstance(slot, types.MemberDescriptorType) and "__slots__" in vars(base)
    )
    parts = {name: getattr(x, name, None) for name in slots} | dict(getattr(x, "__dict__", {}))
    if not parts and (hasattr(kind, "__array__") or _is_buffer(x)):
        return [("", np.asarray(x))]
    return [] if _is_ours(kind) else [(f".{name}", value) for name, value in parts.items()]


def _is_lazy_array(x: Any) -> bool:
    return hasattr(type(x), "__dask_graph__") and x.__dask_graph__() is not None


def _is_buffer(x: Any) -> bool:
    try:
        return memoryview(x).format in "efd"
    except TypeError:
        return False
