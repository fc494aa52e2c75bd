"""Shows an observer what NumPy does to a function's arguments, and to all that comes of them."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits._checker.nests import is_dense, is_inexact, leaves_of, mapped_arrays
from samebits._checker.watching.numpy_library import ARRAYS, run_again, source_of
from samebits._checker.watching.numpy_rules import OUT_POSITIONS, RULES, rounds
from samebits._checker.watching.observer import Observer
from samebits._checker.watching.operation import Operation
from samebits._checker.watching.sites import OURS, calling_site, is_called_by_program
from samebits._derivatives import attach
from samebits._frameworks.patches import patched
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


@contextlib.contextmanager
def watch(observer: Observer | None) -> Iterator[None]:
    outer, _state.observer = _state.observer, observer
    try:
        yield
    finally:
        _state.observer = outer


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
    observer = _state.observer
    given = {id(x): x for _, x in leaves_of((args, kwargs)) if is_marked(x)}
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
    with watch(None):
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
                function = functools.partial(run_again, name, again or call)
                operation = Operation(
                    f"{package}.{name}",
                    site,
                    ARRAYS,
                    before,
                    options,
                    _rule_for(name, before, options, found),
                    function,
                    source or source_of(package, name),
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


def marked_method(package: str, plain: type, name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: shown(package, name, getattr(plain, name), args, kwargs)


class Marked(np.ndarray[Any, Any]):
    """A NumPy array whose operations are shown to the observer, while there is one."""

    plain_type = np.ndarray

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        if any(not isinstance(x, np.ndarray) and hasattr(x, "__array_ufunc__") for x in inputs):
            # It is another library's turn.
            return getattr(ufunc, method)(*map(unmarked, inputs), **kwargs)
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
        with watch(None):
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
