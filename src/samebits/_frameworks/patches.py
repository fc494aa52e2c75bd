"""Attributes that are replaced for a while, in whichever order those whiles end."""

import contextlib
import dataclasses
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from samebits._frameworks.imports import watch_imports

Wrap = Callable[[Any], Any]

_ABSENT = object()


@dataclasses.dataclass
class _Attribute:
    own: Any  # as it stood in its owner's __dict__
    original: Any
    wraps: list[Wrap]


_lock = threading.RLock()
_patched: dict[tuple[int, str], _Attribute] = {}


@contextlib.contextmanager
def patched(owner: Any, name: str, wrap: Wrap) -> Iterator[None]:
    """`wrap` makes the new attribute from the old. Overlapping patches stack, but of several whose
    `wrap` is the same code, only the first applies.
    """
    key = id(owner), name
    with _lock:
        if key not in _patched:
            own = vars(owner).get(name, _ABSENT)
            _patched[key] = _Attribute(own, getattr(owner, name, None), [])
        attribute = _patched[key]
        attribute.wraps.append(wrap)
        _apply(owner, name, attribute)
    try:
        yield
    finally:
        with _lock:
            attribute.wraps.remove(wrap)
            if attribute.wraps:
                _apply(owner, name, attribute)
            elif _patched.pop(key).own is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, attribute.own)


def _apply(owner: Any, name: str, attribute: _Attribute) -> None:
    value, applied = attribute.original, set()
    for wrap in attribute.wraps:
        code = wrap.code if isinstance(wrap, around) else getattr(wrap, "func", wrap).__code__
        if code not in applied:
            applied.add(code)
            value = wrap(value)
    setattr(owner, name, value)


class around:
    """A `wrap` for functions. `outer` gets the original ahead of the caller's arguments."""

    def __init__(self, outer: Callable[..., Any]) -> None:
        self._outer, self.code = outer, getattr(outer, "func", outer).__code__

    def __call__(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            return self._outer(original, *args, **kwargs)

        return call


@contextlib.contextmanager
def once_imported(
    module: str, change: Callable[[Any], contextlib.AbstractContextManager[object]]
) -> Iterator[None]:
    """Holds `change(module)` from the time that the module is imported, if it ever is."""
    with contextlib.ExitStack() as stack:
        if sys.modules.get(module):
            stack.enter_context(change(sys.modules[module]))
        else:
            stack.callback(
                watch_imports((module,), lambda: stack.enter_context(change(sys.modules[module])))
            )
        yield


def patched_once_imported(
    module: str, kind: str, method: str, wrap: Wrap
) -> contextlib.AbstractContextManager[None]:
    """A method of a class, which some releases of the module lack."""

    def change(found: Any) -> contextlib.AbstractContextManager[None]:
        owner = getattr(found, kind, None)
        return patched(owner, method, wrap) if owner else contextlib.nullcontext()

    return once_imported(module, change)


@contextlib.contextmanager
def together(changes: Iterable[contextlib.AbstractContextManager[object]]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for change in changes:
            stack.enter_context(change)
        yield


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
