"""Calls a function again without leaving a trace on the program."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from samebits._checker.judging import bench
from samebits._checker.nests import arrays_in, is_dense, mapped_arrays
from samebits._checker.random_state import RandomState
from samebits._checker.watching import watching
from samebits._checker.watching.observer import Observer


def _copied(x: Any) -> Any:
    if not is_dense(x):
        return x
    if bench.is_tensor(x):
        return x.detach().clone()
    return x.copy(order="K") if hasattr(x, "flags") else x.copy()


def _has_changed(x: Any, before: Any) -> bool:
    if getattr(x, "is_deleted", lambda: False)():
        return True
    if bench.is_tensor(x):
        return x.shape != before.shape or not bench.same(x.detach(), before)
    return hasattr(x, "flags") and (
        x.dtype.hasobject or bench.host(x).tobytes() != bench.host(before).tobytes()
    )


class _NoJournal(contextlib.AbstractContextManager["_NoJournal"]):
    wrote = False

    def __exit__(self, *_: Any) -> None: ...

    def undo(self) -> None: ...

    def gradients_kept(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


def _journal(arguments: Any, *, saves: bool) -> Any:
    if "torch" not in sys.modules:
        return _NoJournal()
    from samebits._checker.watching.torch_journal import Journal

    return Journal(arguments, saves=saves)


class Reruns:
    """The first call is the real one. Later ones start from its random state, get copies of the
    arguments that it changed, and have their writes to other tensors undone.
    """

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._function = function
        self.arguments = args, kwargs
        self._random = RandomState(function, self.arguments)
        self.keeps_state = self.draws = False
        self._changed: dict[int, Any] = {}
        self._first = _NoJournal()

    def first(self, observer: Observer) -> dict[str, Any]:
        before = {
            id(x): (x, _copied(x))
            for _, x in arrays_in(self.arguments)
            if x.ndim or bench.is_tensor(x)
        }
        with watching(observer) as watch, _journal(self.arguments, saves=False) as self._first:
            args, kwargs = watch.arguments(self.arguments)
            results = watch.results(self._function(*args, **kwargs))
        self.keeps_state, self.draws = self._first.wrote, self._random.has_moved()
        self._changed = {key: kept for key, (x, kept) in before.items() if _has_changed(x, kept)}
        self.arguments = mapped_arrays(self._as_before, self.arguments)
        # A later call may hand out the same buffer again.
        return {key: _copied(x) for key, x in results.items()}

    def _as_before(self, x: Any) -> Any:
        kept = self._changed.get(id(x))
        return (
            x
            if kept is None
            else kept.requires_grad_(x.requires_grad)
            if bench.is_tensor(x)
            else kept
        )

    @contextlib.contextmanager
    def harmless(self) -> Iterator[None]:
        with RandomState(self._function, self.arguments).kept(), self._first.gradients_kept():
            yield

    def again(
        self, arguments: Any, observer: Observer | None = None, function: Any = None
    ) -> dict[str, Any]:
        def fresh(x: Any) -> Any:
            if not is_dense(x):
                return x
            own = _copied(x) if self._changed else x
            return own.detach().requires_grad_(x.requires_grad) if bench.is_tensor(x) else own

        args, kwargs = arguments = mapped_arrays(fresh, arguments)
        function = function or self._function
        self._random.restore()
        with contextlib.ExitStack() as stack:
            watch = stack.enter_context(watching(observer)) if observer else None
            journal = _journal(arguments, saves=True)
            stack.callback(journal.undo)
            with journal:
                if watch:
                    args, kwargs = watch.arguments(arguments)
                returned = function(*args, **kwargs)
            results = watch.results(returned) if watch else dict(arrays_in(returned))
            self.keeps_state |= journal.wrote
            return {key: _copied(x) for key, x in results.items()}
