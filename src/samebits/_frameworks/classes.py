"""An object whose class is replaced while any check lasts."""

import collections
import contextlib
from collections.abc import Iterator

from samebits._core.locks import ProcessLock

_lock = ProcessLock()
_users: collections.Counter[int] = collections.Counter()
_originals: dict[int, type] = {}


@contextlib.contextmanager
def reclassed(owner: object, kind: type) -> Iterator[None]:
    with _lock():
        _originals.setdefault(id(owner), type(owner))
        _users[id(owner)] += 1
        owner.__class__ = kind
    try:
        yield
    finally:
        with _lock():
            _users[id(owner)] -= 1
            if not _users[id(owner)]:
                owner.__class__ = _originals.pop(id(owner))
