"""Shows an observer the calls that a program makes of samebits itself, which count as exact."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from samebits._checker.trees import leaves_of
from samebits._checker.watching import current
from samebits._checker.watching.numpy_watch import marked
from samebits._checker.watching.sites import call_by_program, calling_site
from samebits._derivatives.attach import Call
from samebits._frameworks.patches import patched

_SEEN = "the checker has read the arguments"


def _arguments_of(frame: FrameType) -> list[Any]:
    """Only the first time that it is asked."""
    names = inspect.getargvalues(frame)
    if names.locals.get(_SEEN):
        return []
    names.locals[_SEEN] = True
    given = [names.locals.get(name or "") for name in (*names.args, names.varargs, names.keywords)]
    return [x for _, x in leaves_of(given)]


def _following(counts: bool, original: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any) -> Any:
        observer = current.observer()
        if not (observer and (frame := call_by_program())):
            return original(*args)
        with current.observing(None):
            if observer.ledger:
                observer.ledger.read(_arguments_of(frame), "samebits", calling_site(frame.f_back))
            result = original(*args)
            if observer.ledger:
                observer.ledger.made(x for _, x in leaves_of(result))
        if counts:
            observer.ours()
        return marked(result) if observer.marks else result

    return run


def results_of(adapter: object, *, counts: bool = True) -> contextlib.AbstractContextManager[None]:
    """Each array that our kernels fill for one library."""
    return patched(adapter, "run", functools.partial(_following, counts))


@contextlib.contextmanager
def differentiable_calls() -> Iterator[None]:
    """These may end with steps that PyTorch hides from us."""
    with (
        patched(Call, "run", functools.partial(_following, True)),
        patched(Call, "gradients", functools.partial(_following, True)),
    ):
        yield
