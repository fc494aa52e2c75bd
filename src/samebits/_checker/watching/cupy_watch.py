"""Shows an observer what CuPy does to a function's arguments.

CuPy's functions consult no subclass, so they are wrapped for as long as the check lasts.
"""

import contextlib
import operator
import sys
from collections.abc import Callable
from typing import Any

import cupy

from samebits._arrays.cupy_arrays import CUPY
from samebits._checker.sites import is_users_file
from samebits._checker.trees import leaves
from samebits._checker.watching import numpy_watch, own_watch
from samebits._checker.watching.numpy_names import CONSTANTS
from samebits._checker.watching.numpy_rules import METHODS, OPERATORS, RULES, SELECTING
from samebits._checker.watching.numpy_watch import is_marked, marked_method, shown, unmarked
from samebits._frameworks.numpy_like import wrapping_cupy


class Marked(cupy.ndarray):  # type: ignore[misc]
    plain_type = cupy.ndarray

    @property
    def T(self) -> Any:
        return self.transpose()

    def get(self, *args: Any, **kwargs: Any) -> Any:
        return numpy_watch.converted([self], unmarked(self).get(*args, **kwargs))

    def __float__(self) -> float:
        return float(numpy_watch.as_python(self.item()))


def _define(special: str, name: str) -> None:
    plain, in_place = getattr(operator, special), getattr(operator, f"i{special}")
    setattr(Marked, f"__{special}__", lambda x, y: shown("cupy", name, plain, (x, y), {}))
    setattr(Marked, f"__r{special}__", lambda x, y: shown("cupy", name, plain, (y, x), {}))
    setattr(
        Marked,
        f"__i{special}__",
        lambda x, y: shown("cupy", name, in_place, (x, y), {}, again=plain),
    )


for _special, _name in (OPERATORS | {"matmul": "matmul"}).items():
    _define(_special, _name)
for _name in {*RULES, *SELECTING, *METHODS, "all", "any"} - {"view"}:
    if callable(getattr(cupy.ndarray, _name, None)):
        setattr(Marked, _name, marked_method("cupy", cupy.ndarray, _name))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "and", "or", "invert"):
    setattr(Marked, f"__{_name}__", marked_method("cupy", cupy.ndarray, f"__{_name}__"))
numpy_watch.register(Marked)
own_watch.COUNTED[CUPY] = True


class _Wrapped:
    """One of CuPy's functions or ufuncs."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name, self._function = name, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not any(is_marked(x) for x in leaves((args, kwargs))):
            result = self._function(*args, **kwargs)
            caller = sys._getframe(1)
            is_solver = str(caller.f_globals.get("__name__")).startswith("cupyx.")
            if self._name in CONSTANTS and (is_solver or is_users_file(caller.f_code.co_filename)):
                return numpy_watch.constant(self._name, result, (args, kwargs))
            return result
        return shown("cupy", self._name, self._function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._function, name)
        if name in ("at", "reduce", "accumulate"):
            return _Wrapped(f"{self._name}.{name}", found)
        return found


def _wrapped(name: str, function: Callable[..., Any]) -> _Wrapped:
    return _Wrapped(name, function)


def watch() -> contextlib.AbstractContextManager[None]:
    return wrapping_cupy(_wrapped)
