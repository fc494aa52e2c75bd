"""Seeing a program's operations, in each array library."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from samebits._arrays.numpy_arrays import NUMPY
from samebits._checker.nests import arrays_in, is_float_array, mapped_arrays
from samebits._checker.watching import numpy_watch, sparse_watch
from samebits._checker.watching.observer import Observer
from samebits._checker.watching.sites import calling_site
from samebits._frameworks.imports import is_imported, watch_imports

_WATCHERS = {"torch": "torch_watch", "jax": "jax_watch"}


class Watch:
    """NumPy and CuPy have no hook of their own, so they are seen through marked arguments."""

    def __init__(self, observer: Observer, stack: contextlib.ExitStack) -> None:
        self._observer, self._stack = observer, stack
        self._watchers: dict[str, Any] = {}

    def follow_imports(self) -> None:
        for name, module in _WATCHERS.items():
            if name not in self._watchers and is_imported(name):
                self._watchers[name] = None  # importing the watcher may lead back here
                watcher = importlib.import_module(f"{__name__}.{module}").watch(self._observer)
                self._watchers[name] = self._stack.enter_context(watcher)

    def arguments(self, arguments: Any) -> Any:
        self._stack.enter_context(numpy_watch.watch(self._observer))
        self._stack.enter_context(numpy_watch.marking_results(NUMPY))
        self._stack.enter_context(sparse_watch.watch())
        if "cupy" in sys.modules:
            self._stack.enter_context(importlib.import_module(f"{__name__}.cupy_watch").watch())
        # The function gets its own lists and dictionaries, since it may write to them.
        originals: dict[int, tuple[Any, Any]] = {}
        marks: dict[int, Any] = {}

        def marked(x: Any) -> Any:
            if id(x) not in marks:
                marks[id(x)] = mark = numpy_watch.marked(x)
                originals[id(mark)] = mark, x
            return marks[id(x)]

        def as_given(x: Any) -> Any:
            return originals[id(x)][1] if id(x) in originals else numpy_watch.unmarked(x)

        arguments = mapped_arrays(marked, arguments, "write")
        self._stack.callback(mapped_arrays, as_given, arguments, "write")
        return arguments

    def results(self, returned: Any) -> dict[str, Any]:
        """The arrays in what a function gave. Those made out of our sight count as unchecked."""
        results = dict(arrays_in(returned))
        for key, x in results.items():
            torch = self._watchers.get("torch")
            if is_float_array(x) and (
                torch.is_blank(x) if torch and hasattr(x, "is_cuda") else self._is_unmarked(x)
            ):
                self._observer.unchecked(
                    f"the code that made the result{key}",
                    calling_site(),
                    "It came from code that cannot be seen into: a compiled kernel, or arrays "
                    "that do not descend from the arguments, as after numpy.asarray.",
                )
        return {key: numpy_watch.unmarked(x) for key, x in results.items()}

    def _is_unmarked(self, x: Any) -> bool:
        # A framework's result that was turned into NumPy has been seen.
        return (
            numpy_watch.can_mark(x)
            and x.ndim > 0
            and not any(watcher.saw_any for watcher in self._watchers.values())
        )


@contextlib.contextmanager
def watching(observer: Observer) -> Iterator[Watch]:
    """In this thread. A framework that is imported later joins then."""
    with contextlib.ExitStack() as stack:
        watch = Watch(observer, stack)
        stack.callback(watch_imports(tuple(_WATCHERS), watch.follow_imports))
        watch.follow_imports()
        yield watch
