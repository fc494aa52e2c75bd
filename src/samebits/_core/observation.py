"""The one way for a tool, such as the checker, to hear of samebits' own work.

Whoever does such work tests `hooks` first, so it costs next to nothing while nobody watches.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Result = TypeVar("Result")
# It takes who does the work (a `Library`, or the class `Call`), the work, and its arguments.
# It does the work, and returns the result or a stand-in. All threads call it.
Hook = Callable[..., Any]

hooks: list[Hook] = []


def observed(worker: object, work: Callable[..., Result], *arguments: Any) -> Result:
    for hook in dict.fromkeys(hooks):  # once, however many blocks hold it
        work = functools.partial(hook, worker, work)
    return work(*arguments)


@contextlib.contextmanager
def hooked(hook: Hook) -> Iterator[None]:
    hooks.append(hook)
    try:
        yield
    finally:
        hooks.remove(hook)
