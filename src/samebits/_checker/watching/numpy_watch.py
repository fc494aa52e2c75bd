"""Shows an observer what NumPy does to a function's arguments, and to all that comes of them."""

import contextlib
import copy
import functools
import importlib
import inspect
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from samebits._checker.nests import is_dense, is_inexact, leaves_of, mapped_arrays
from samebits._checker.reporting.reproducer import NUMPY_IMPORTS, span_of, strided
from samebits._checker.watching.numpy_rules import OUT_POSITIONS, RULES, rounds
from samebits._checker.watching.observer import Observer
from samebits._checker.watching.operation import Fill, Library, Operation
from samebits._checker.watching.patches import patched
from samebits._checker.watching.sites import OURS, calling_site, is_called_by_program
from samebits._derivatives import attach
from samebits.sparse._formats import is_sparse


class _State(threading.local):
    observer: Observer | None = None


_state = _State()
MARKED: dict[type, type] = {}  # each library's array type, and our subclass of it


def can_mark(x: Any) -> bool:
    return type(x) in MARKED


def marked(x: Any) -> Any:
    if (kind := MARKED.get(np.ndarray if type(x) is np.memmap else type(x))) is None:
        return x
    return x.view(type=kind)


def unmarked(x: Any) -> Any:
    plain = getattr(type(x), "plain_type", None)
    return x if plain is None else plain.view(x, type=plain)


def is_marked(x: Any) -> bool:
    return hasattr(type(x), "plain_type")


def _on_gpu(x: Any) -> bool:
    return type(x).__module__.startswith("cupy")


class _Arrays(Library):
    """NumPy and CuPy, each of which is the other's other device."""

    imports = NUMPY_IMPORTS

    def benched(self, x: Any) -> Any:
        return x.get() if is_sparse(x) and _on_gpu(x) else super().benched(x)

    def device_of(self, x: Any) -> str:
        return f"cuda:{x.device.id}" if _on_gpu(x) else "cpu"

    def devices(self) -> Sequence[str]:
        return ("cpu", "cuda") if "cupy" in sys.modules else ("cpu",)

    def strides_of(self, x: Any) -> tuple[int, ...] | None:
        return (
            None
            if any(step % x.itemsize for step in x.strides)
            else tuple(step // x.itemsize for step in x.strides)
        )

    def moved(self, operation: Operation, device: str) -> Operation:
        def to_gpu(x: Any) -> Any:
            if is_sparse(x):
                return getattr(importlib.import_module("cupyx.scipy.sparse"), f"{x.format}_matrix")(
                    x
                )
            return sys.modules["cupy"].asarray(x) if isinstance(x, np.ndarray) else x

        module = "numpy" if device == "cpu" else "cupy"
        name = operation.name.partition(".")[2]
        function: Any = (
            functools.reduce(getattr, name.split("."), sys.modules[module])
            if "sparse" not in operation.name
            else _product
        )
        there = operation.mapped(self.benched if device == "cpu" else to_gpu)
        return Operation(
            f"{module}.{name}",
            there.site,
            self,
            there.args,
            there.kwargs,
            there.rule,
            functools.partial(_again, name, function),
        )

    def refilled(self, x: Any, fill: Fill) -> Any:
        if is_sparse(x):
            twin = copy.copy(x) if _on_gpu(x) else x.copy()
            twin.data = self.refilled(twin.data, fill)
            return twin
        strides = self.strides_of(x) or self.strides_of(np.empty(x.shape, x.dtype))
        count, first = span_of(x.shape, strides)
        memory = fill(count, np.empty(0, x.dtype))
        if not _on_gpu(x):
            return strided(memory, x.shape, strides)
        cupy = sys.modules["cupy"]
        return cupy.ndarray(
            x.shape, x.dtype, cupy.asarray(memory).data + first * x.itemsize, x.strides
        )


def _product(a: Any, b: Any) -> Any:
    return a @ b


_ARRAYS = _Arrays()


def _again(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> list[Any]:
    if name.endswith(".at"):
        function(target := args[0].copy(), *args[1:], **kwargs)
        return [target]
    return [function(*args, **kwargs)]


@contextlib.contextmanager
def _observing(observer: Observer | None) -> Iterator[None]:
    outer, _state.observer = _state.observer, observer
    try:
        yield
    finally:
        _state.observer = outer


watch = _observing


def shown(
    package: str,
    name: str,
    call: Callable[..., Any],
    args: Any,
    kwargs: Any,
    *,
    again: Any = None,
    source: str | None = None,
) -> Any:
    """Make the program's call on plain arrays, show it, and mark what it gives.

    `again` does the same without changing its arguments, if `call` does not.
    """
    observer, given = (
        _state.observer,
        {id(x): x for _, x in leaves_of((args, kwargs)) if is_marked(x)},
    )
    plain = {key: unmarked(x) for key, x in given.items()}
    args, kwargs = mapped_arrays(lambda x: plain.get(id(x), x), (args, kwargs))
    site = calling_site() if observer else OURS
    judged = site is not OURS and rounds(name, args, kwargs)
    options = {
        key: x for key, x in kwargs.items() if key != "out" and not (key == "where" and x is True)
    }
    place = OUT_POSITIONS.get(name, len(args))
    out = args[place] if place < len(args) else kwargs.get("out")
    before: Any = tuple(None if k == place else x for k, x in enumerate(args))
    with _observing(None):
        if judged and (again is not None or name.endswith(".at") or out is not None):
            before, options = mapped_arrays(
                lambda x: x.copy(order="K") if is_dense(x) else x, (before, options)
            )
        result = call(*args, **kwargs)
        found = args[0] if name.endswith(".at") else result
        if observer and site is not OURS and any(is_inexact(x) for _, x in leaves_of(found)):
            if not judged or (
                name == "astype" and (found.dtype == args[0].dtype or not is_inexact(args[0]))
            ):
                observer.passed_over += 1
            else:
                function = functools.partial(_again, name, again or call)
                operation = Operation(
                    f"{package}.{name}",
                    site,
                    _ARRAYS,
                    before,
                    options,
                    _rule_for(name, before, options, found),
                    function,
                    source or _source(package, name),
                    (0,)
                    if name == "matmul"
                    and is_dense(before[0])
                    and before[0].ndim == 2 == np.ndim(found)
                    else (),
                )
                observer.see(operation, [found])
    if not observer or name == "empty_like":
        return result
    originals = {id(x): given[key] for key, x in plain.items()}
    return mapped_arrays(lambda x: originals[id(x)] if id(x) in originals else marked(x), result)


def _rule_for(name: str, args: Any, options: Any, found: Any) -> Any:
    """None too for arguments that the rule does not know, such as where=."""
    rule = RULES.get(name)
    try:
        if rule is None or is_sparse(found) or not inspect.signature(rule).bind(*args, **options):
            return None
    except TypeError:
        return None
    return rule


def _source(package: str, name: str) -> str | None:
    if name.endswith(".at"):
        return f"[np.{name}(*args, **kwargs) or args[0]]" if package == "numpy" else None
    if package == "numpy":
        return f"[np.{name}(*args, **kwargs)]"
    moved = "[cupy.asarray(x) if hasattr(x, 'ndim') else x for x in args]"
    call = f"(lambda cupy: [cupy.{name}(*{moved}, **kwargs)])(__import__('cupy'))"
    return call if package == "cupy" else None


def marked_method(package: str, plain: type, name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: shown(package, name, getattr(plain, name), args, kwargs)


class Marked(np.ndarray[Any, Any]):
    """A NumPy array whose operations are shown to the observer, while there is one."""

    plain_type = np.ndarray

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if any(not isinstance(x, np.ndarray) and hasattr(x, "__array_ufunc__") for x in inputs):
            return getattr(ufunc, method)(
                *map(unmarked, inputs), **kwargs
            )  # another library's turn
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return shown(
            "numpy" if hasattr(np, ufunc.__name__) else "scipy",
            name,
            getattr(ufunc, method),
            inputs,
            kwargs,
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return shown("numpy", name, function, args, kwargs)

    def __repr__(self) -> str:
        return repr(unmarked(self))

    def __reduce__(self) -> Any:
        return unmarked(self).__reduce__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return unmarked(self).__reduce_ex__(protocol)


for _name in ("sum", "mean", "var", "std", "cumsum", "dot", "trace", "astype"):
    setattr(Marked, _name, marked_method("numpy", np.ndarray, _name))


class _Seam:
    """Samebits' own operations keep the mark, and count as exact."""

    is_array = staticmethod(is_marked)

    @staticmethod
    def is_recorded(_: Any) -> bool:
        return True

    @staticmethod
    def record(call: attach.Call, arrays: list[Any]) -> Any:
        with _observing(None):
            result = call.run(*map(unmarked, arrays))
        return _as_ours(result)


def _as_ours(result: Any) -> Any:
    if not _state.observer:
        return result
    _state.observer.ours()
    return marked(result)


def marking_results(adapter: Any) -> contextlib.AbstractContextManager[None]:
    """For what has no seam, such as the solvers: each array that our kernels fill gets the mark."""

    def run(*args: Any) -> Any:
        result = type(adapter).run(adapter, *args)
        return _as_ours(result) if _state.observer and is_called_by_program() else result

    return patched(adapter, "run", lambda _: run)


def register(kind: Any) -> None:
    MARKED[kind.plain_type] = kind
    attach.SEAMS[kind] = _Seam


register(Marked)
