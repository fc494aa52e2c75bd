"""The Python objects that a function can reach, and a way to put them back as they were."""

import functools
import inspect
import operator
import sys
import threading
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterator
from typing import Any, cast

import numpy as np

from samebits._checker.sites import is_users_file
from samebits._checker.trees import MUTABLE
from samebits._primitives.sparse.formats import is_sparse

MOST_OBJECTS = 50_000
MOST_ITEMS = 10_000  # of one container; a longer one is a data set
MOST_BYTES = 1 << 28  # of NumPy arrays

# Other libraries' objects may stand for files and connections, which cannot be put back.
_OPENED = ("torch.nn.", "torch.optim.", "transformers.", "flax.", "scipy.sparse.")
_ATOMS = frozenset((type(None), bool, int, float, str, bytes))
_CONTAINERS = (dict, list, deque)


@functools.lru_cache(maxsize=1024)
def _is_opened(kind: type) -> bool:
    if issubclass(kind, type | types.ModuleType | threading.Thread) or hasattr(kind, "__dlpack__"):
        return False
    modules = (str(base.__module__) for base in kind.__mro__)
    if kind is types.SimpleNamespace or any(name.startswith(_OPENED) for name in modules):
        return True
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return is_users_file(file) if file else kind.__module__ not in sys.builtin_module_names


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _items(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def _is_array(x: Any) -> bool:
    return hasattr(type(x), "__dlpack__")


def _holds_arrays(x: Any, depth: int = 4) -> bool:
    if isinstance(x, (*_CONTAINERS, tuple)):
        return depth > 0 and any(_holds_arrays(item, depth - 1) for item in _items(x)[:64])
    return _is_array(x)


class Reachable:
    """Through arguments, variables that are named, containers and attributes.

    A variable or container that is no object's counts as state only if it holds arrays. The others
    are logs and counters, whose owner wants to hear of every call.
    """

    def __init__(self, function: Any, *arguments: Any) -> None:
        inner = function
        while isinstance(inner, functools.partial):
            inner = inner.func
        # The function itself may come from an installed package, and keep a generator there.
        owner, self._own = getattr(inner, "__self__", inner), inspect.unwrap(inner)
        self.others: list[Any] = []  # what was reached, but for containers and functions
        if not _is_opened(cast(Any, type(owner))):
            self.others += getattr(owner, "__dict__", {}).values()
        self.numbers: list[float] = []
        self._containers: list[Any] = []
        self._sparse: set[int] = set()  # the attributes of sparse matrices
        self._variables: list[tuple[Any, str]] = []  # cells, and modules' dictionaries
        seen: set[int] = set()
        waiting = deque((root, False) for root in (function, *arguments))
        while waiting and len(seen) < MOST_OBJECTS:
            x, owned = waiting.popleft()
            if id(x) not in seen:
                seen.add(id(x))
                inside, owned = self._open(x, owned)
                self.numbers += [item for item in inside if type(item) is float]
                waiting += [
                    (item, owned)
                    for item in inside
                    # Each PyTorch module has a dozen empty tables of hooks.
                    if type(item) not in _ATOMS and (type(item) is not OrderedDict or item)
                ]

    def _open(self, x: Any, owned: bool) -> tuple[Any, bool]:
        if isinstance(x, (*_CONTAINERS, tuple)):
            if len(x) > MOST_ITEMS:
                return (), owned
            if type(x) in MUTABLE and (owned or _holds_arrays(x)):
                self._containers.append(x)
            return _items(x), owned
        if isinstance(x, types.FunctionType):
            return self._named_by(x), False
        if isinstance(x, functools.partial):
            return (x.func, *x.args, *x.keywords.values()), False
        if isinstance(x, types.MethodType | types.BuiltinMethodType):
            return (x.__self__, getattr(x, "__func__", None)), False
        self.others.append(x)
        if _is_opened(cast(Any, type(x))) and isinstance(
            attributes := getattr(x, "__dict__", None), dict
        ):
            if is_sparse(x):
                self._sparse.add(id(attributes))
            return (attributes,), True
        return (), False

    def _named_by(self, function: types.FunctionType) -> list[Any]:
        if function is not self._own and not is_users_file(function.__code__.co_filename):
            return [getattr(function, "__wrapped__", None)]  # of a decorator, perhaps
        variables: list[tuple[Any, str]] = [
            (c, "cell_contents") for c in function.__closure__ or ()
        ]
        variables += [(function.__globals__, name) for name in set(_names_in(function.__code__))]
        values = [_value_of(*variable) for variable in variables]
        self._variables += [v for v, x in zip(variables, values, strict=True) if _holds_arrays(x)]
        return [*values, *(function.__defaults__ or ())]

    def replace(self, change: Callable[[Any], Any], *, in_sparse: bool = False) -> None:
        """Changes the arrays that its containers and variables hold."""

        def changed(x: Any, depth: int = 4) -> Any:
            if not isinstance(x, tuple):
                return change(x)
            new = [changed(item, depth - 1) for item in x] if depth and len(x) <= MOST_ITEMS else x
            kept = all(map(operator.is_, new, x))
            return x if kept else getattr(type(x), "_make", type(x))(new)

        for x in self._containers:
            if id(x) in self._sparse and not in_sparse:
                continue
            for key, item in list(x.items() if isinstance(x, dict) else enumerate(x)):
                if (new := changed(item)) is not item:
                    x[key] = new
        for owner, name in self._variables:
            if (new := changed(value := _value_of(owner, name))) is not value:
                _set(owner, name, new)

    def save(self, spared: Collection[int]) -> None:
        """`spared` has the ids of arrays that nothing will write to."""
        self._contents = [(x, x.copy(), _items(x)) for x in self._containers]
        self._values = [(*variable, _value_of(*variable)) for variable in self._variables]
        self._arrays, room = [], MOST_BYTES
        for x in self.others:
            plain = type(x) is np.ndarray and x.flags.writeable and not x.dtype.hasobject
            if plain and id(x) not in spared and x.nbytes <= room:
                room -= x.nbytes
                self._arrays.append((x, x.shape, x.tobytes()))

    def restore(self) -> bool:
        """Whether any array had been changed or replaced."""
        moved = False
        for x, before, items in self._contents:
            now = _items(x)
            if len(now) != len(items) or not all(map(operator.is_, now, items)):
                _refill(x, before)
                known = set(map(id, items))
                moved |= any(_holds_arrays(item) for item in now if id(item) not in known)
        for owner, name, value in self._values:
            if _value_of(owner, name) is not value:
                moved = True
                _set(owner, name, value)
        for x, shape, before in self._arrays:
            if x.shape == shape and x.tobytes() != before:
                moved = True
                x[...] = np.frombuffer(before, x.dtype).reshape(shape)
        return moved


def _refill(x: Any, before: Any) -> None:
    if isinstance(x, dict):  # never empty meanwhile, since it may be an object's attributes
        for key in x.keys() - before.keys():
            del x[key]
        x.update(before)
    else:
        x.clear()
        x.extend(before)


def _set(owner: Any, name: str, value: Any) -> None:
    (operator.setitem if isinstance(owner, dict) else setattr)(owner, name, value)


def _value_of(owner: Any, name: str) -> Any:
    try:
        return owner.get(name) if isinstance(owner, dict) else getattr(owner, name)
    except ValueError:  # a cell that is still empty
        return None
