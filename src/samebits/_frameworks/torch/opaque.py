"""Tells whether a custom operator is made of PyTorch's operators alone, by watching it run.

We keep a copy of what each operator wrote. Memory that differs from its copy when it is next used,
or a result that no operator made, is the work of some other code.
"""

import sys
import threading
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from samebits._frameworks.torch.operators import form_of, storage_of, tensors_in, written_by
from samebits._frameworks.torch.state import as_kernel, unwatched
from samebits._frameworks.torch.tensors import bytes_in

_EXPORTS = frozenset({"numpy", "__array__", "__dlpack__"})
_UNWRITTEN = 0xA5  # fills new memory, which may else still hold the last call's right answer


class _Watching(threading.local):
    trials: tuple["Trial", ...] = ()


_watching = _Watching()


class Trial:
    def __init__(self, given: list[Any], changed: list[Any]) -> None:
        """`given` are the tensors among the arguments, and `changed` those that it may write."""
        self.is_opaque = False
        # None stands for memory that needs no check.
        self._copies: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.trust(given)
        self.record(changed)
        self._changed, self._before = changed, [self._copies.get(s) for s in _storages(changed)]

    def run(self, call: Callable[[], Any]) -> Any:
        before, _watching.trials = _watching.trials, (*_watching.trials, self)
        try:
            with _Exports(self), _Writes(self):
                result = call()
        finally:
            _watching.trials = before
        results = tensors_in(result)
        self.check([*results, *self._changed])
        self.is_opaque |= any(storage not in self._copies for storage in _storages(results))
        return result

    def undo(self) -> None:
        """Give the arguments their values back."""
        with unwatched():
            for storage, before in zip(_storages(self._changed), self._before, strict=True):
                if before is not None and storage.nbytes() == len(before):
                    bytes_in(storage).copy_(before)

    def trust(self, tensors: list[Any]) -> None:
        self._copies.update(dict.fromkeys(_storages(tensors)))

    def record(self, tensors: list[Any], *, blank: bool = False) -> None:
        with unwatched(), as_kernel(stock=True):
            for storage in _storages(tensors):
                memory = bytes_in(storage)
                self._copies[storage] = (memory.fill_(_UNWRITTEN) if blank else memory).clone()

    def check(self, tensors: list[Any]) -> None:
        with unwatched():
            for storage in _storages(tensors):
                if (copy := self._copies.get(storage)) is not None:
                    self.is_opaque |= not torch.equal(bytes_in(storage), copy)


def trust(result: Any) -> None:
    """For what samebits has made out of sight of dispatch modes."""
    for trial in _watching.trials:
        trial.trust(tensors_in(result))


def _storages(tensors: list[Any]) -> list[Any]:
    return [s for x in tensors if not x.is_meta and (s := storage_of(x)) is not None]


def _is_called_by_our_kernels() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(("torch", __name__)):
        frame = frame.f_back
    return bool(frame and str(frame.f_globals.get("__name__")).startswith("samebits._arrays"))


class _Exports(TorchFunctionMode):  # type: ignore[misc]
    """What goes out to NumPy can come back as a constant."""

    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self._trial = trial

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(function, "__name__", "") in _EXPORTS and not _is_called_by_our_kernels():
            self._trial.is_opaque = True
        return function(*args, **kwargs or {})


class _Writes(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, trial: Trial) -> None:
        super().__init__()
        self._trial = trial

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled under the mode, and that guard imports the compiler

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        form, kwargs = form_of(operator), kwargs or {}
        if form.is_view and form.name != "lift_fresh":
            return operator(*args, **kwargs)
        given = tensors_in([args, list(kwargs.values())])
        self._trial.check(given)
        result = operator(*args, **kwargs)
        if _is_called_by_our_kernels():
            self._trial.trust(tensors_in(result))
        else:
            blank = form.name.startswith(("empty", "new_empty")) and not form.outs
            made = [*tensors_in(result), *written_by(operator, args, kwargs)]
            self._trial.record(made, blank=blank)
        return result
