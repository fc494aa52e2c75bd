"""Attributes that are replaced while any check lasts, in whichever order the checks end."""

import collections
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

_ABSENT = object()
_lock = threading.Lock()
_users: collections.Counter[tuple[int, str]] = collections.Counter()
_originals: dict[tuple[int, str], Any] = {}


@contextlib.contextmanager
def patched(owner: Any, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Only the first of several overlapping checks calls `wrap`, on the attribute as it was."""
    key = id(owner), name
    with _lock:
        if not _users[key]:
            _originals[key] = vars(owner).get(name, _ABSENT)
            setattr(owner, name, wrap(getattr(owner, name)))
        _users[key] += 1
    try:
        yield
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                original = _originals.pop(key)
                delattr(owner, name) if original is _ABSENT else setattr(owner, name, original)
