"""Calls a function again without leaving a trace on the program."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits._arrays.labels import AxisLabels, is_labelled, labels_of
from samebits._arrays.leaves import refuse_cycles
from samebits._checker import array_ops as ops
from samebits._checker.judging.baseline import RerunError
from samebits._checker.origins import account_for
from samebits._checker.random_state import RandomState
from samebits._checker.reachable import Reachable
from samebits._checker.reporting.finding import Finding
from samebits._checker.results import Unreadable, held_by, own_leaves
from samebits._checker.trees import (
    arrays_in,
    has_float_parts,
    is_dense,
    is_inexact,
    leaves,
    leaves_of,
    mapped_arrays,
)
from samebits._checker.watching import current, watching
from samebits._checker.watching.numpy_watch import is_marked, unmarked
from samebits._checker.watching.observer import Observer

_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_MOST_DRAWS = 1000


def _copied(x: Any) -> Any:
    if not is_dense(x):
        return x
    if ops.is_tensor(x):
        return x.detach().clone()
    return x.copy(order="K") if hasattr(x, "flags") else x.copy()


def _is_donated(x: Any) -> bool:
    return hasattr(type(x), "is_deleted") and is_dense(x) and x.is_deleted()


def _spare(x: Any) -> Any:
    return _copied(x) if hasattr(type(x), "is_deleted") and not _is_donated(x) else x


def _has_changed(x: Any, before: Any) -> bool:
    if _is_donated(x):
        return True
    if ops.is_tensor(x):
        return x.shape != before.shape or not ops.same(x.detach(), before)
    return hasattr(x, "flags") and (x.dtype.hasobject or x.tobytes() != before.tobytes())


def _is_unread(x: Any) -> bool:
    return isinstance(x, Unreadable) or (is_inexact(x) and not has_float_parts(x))


def _is_whole_number(x: Any) -> bool:
    return isinstance(x, int) and x.bit_length() < 64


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
    arguments that it changed, and have their writes to tensors and to what it reaches undone.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        *,
        thorough: bool,
    ) -> None:
        """If it is `thorough`, Python's integers and what objects hold are results too."""
        self._function, self._thorough = function, thorough
        self.optional: set[str] = set()  # the subscripts of those
        self.uncovered: list[Finding] = []  # on what it changed, which no reference gives
        self.arguments = args, kwargs
        self._reachable = self._reach()
        self._random = RandomState(self._reachable)
        self.moves_state = False  # arrays outside its arguments, which may be only scratch
        self.unread: list[str] = []  # the subscripts of results that cannot be compared
        self.labels: dict[str, list[AxisLabels]] = {}  # of the latest call's results
        self.keeps_state = self.draws = self._donates = False
        self._changed: dict[int, Any] = {}
        self._first = _NoJournal()

    def _reach(self) -> Reachable:
        args, kwargs = self.arguments
        return Reachable(self._function, *args, *kwargs.values())

    def first(self, observer: Observer) -> dict[str, Any]:
        before = {
            id(x): (x, _copied(x))
            for x in leaves(self.arguments)
            if is_dense(x) and not isinstance(x, np.generic)
        }
        as_given = mapped_arrays(lambda x: x, self.arguments, "copy")
        with watching(observer) as watch:
            args, kwargs = watch.arguments(self.arguments, self._reachable)
            with _journal(self.arguments, saves=False) as self._first:
                returned = self._function(*args, **kwargs)
        refuse_cycles(returned, "check", "the result")
        held = dict(held_by(returned))
        results = self._results_in(returned)
        self.unread = [key for key, x in (*leaves_of(returned), *held.items()) if _is_unread(x)]
        self.uncovered = account_for(
            observer, self._function, dict(own_leaves(returned)) | held, self._reach().others
        )
        self.keeps_state, self.draws = self._first.wrote, self._random.has_moved()
        self._changed = {key: kept for key, (x, kept) in before.items() if _has_changed(x, kept)}
        self.arguments = mapped_arrays(self._as_before, as_given)
        # A later call may hand out the same buffer again.
        return {key: _copied(x) for key, x in results.items()}

    def _results_in(self, returned: Any) -> dict[str, Any]:
        results = dict(arrays_in(returned))
        self.labels = {key: labels_of(x) for key, x in leaves_of(returned) if is_labelled(x)}
        if self._thorough:
            more = {k: np.int64(x) for k, x in leaves_of(returned) if _is_whole_number(x)}
            more |= {key + k: x for key, held in held_by(returned) for k, x in arrays_in(held)}
            self.optional |= more.keys()
            results |= more
        return {key: unmarked(x) for key, x in results.items()}

    def _as_before(self, x: Any) -> Any:
        kept = self._changed.get(id(x))
        if kept is None:
            return x
        return kept.requires_grad_(x.requires_grad) if ops.is_tensor(x) else kept

    @contextlib.contextmanager
    def harmless(self) -> Iterator[None]:
        """For all the later calls."""
        self._donates = any(map(_is_donated, self._reachable.others))
        self._reachable = self._reach()
        if any(map(is_marked, self._reachable.others)):
            self._reachable.replace(unmarked)
            self._reachable = self._reach()
        self._reachable.save({id(x) for x in leaves(self.arguments)})
        with RandomState(self._reachable).kept(), self._first.gradients_kept():
            yield

    def uniform_draws(self) -> set[float]:
        """The first that each generator would have given in the first call."""
        self._random.restore()
        own = [x for x in self._reachable.others if isinstance(x, _GENERATORS)]
        return {rng.random() for rng in (random, np.random, *own) for _ in range(_MOST_DRAWS)}

    def _put_back(self) -> None:
        self.moves_state |= self._reachable.restore()

    def again(
        self,
        arguments: Any,
        observer: Observer | None = None,
        function: Any = None,
        change: Callable[[Any], Any] | None = None,
    ) -> dict[str, Any]:
        """Of the function, or of another that may change any of the arguments.

        `change` is applied meanwhile to the arrays that the function reaches.
        """
        made: dict[int, Any] = {}
        copies = bool(self._changed or function)

        def fresh(x: Any) -> Any:
            if is_dense(x) and id(x) not in made:
                own = _copied(x) if copies else x
                tensor = ops.is_tensor(x)
                made[id(x)] = own.detach().requires_grad_(x.requires_grad) if tensor else own
            return made.get(id(x), x)

        args, kwargs = arguments = mapped_arrays(fresh, arguments, "copy")
        function = function or self._function
        self._random.restore()
        with contextlib.ExitStack() as stack:
            stack.callback(self._put_back)
            if self._donates:  # JAX would consume the arrays that are to be put back
                self._reachable.replace(_spare)
            if change:
                self._reachable.replace(change, in_sparse=True)
            if observer:
                reached = Reachable(function, *args, *kwargs.values())
                args, kwargs = stack.enter_context(watching(observer)).arguments(arguments, reached)
            journal = _journal(arguments, saves=True)
            stack.callback(journal.undo)
            with journal:
                try:
                    returned = function(*args, **kwargs)
                except Exception as error:
                    raise RerunError(f"{type(error).__name__}: {error}"[:200].strip()) from error
            refuse_cycles(returned, "check", "the result")
            self.keeps_state |= journal.wrote
            with current.observing(None):
                return {key: _copied(x) for key, x in self._results_in(returned).items()}
