"""Operators that users and other libraries define. One that is made of covered ones just runs."""

import functools
from collections.abc import Callable
from typing import Any

from samebits._core.errors import UnsupportedOperation
from samebits._frameworks.torch.opaque import Trial
from samebits._frameworks.torch.operators import Operator, tensors_in, written_by
from samebits._frameworks.torch.state import is_capturing, thread
from samebits._modes import session
from samebits._modes.torch_mode.refusals import names_of, policy_here, refuse, users_replacement

_passed: set[str] = set()


def run_custom(operator: Operator, run: Callable[[], Any], args: Any, kwargs: Any) -> Any:
    """`run` calls the operator's own kernel."""
    if session.REPLACEMENTS and (found := users_replacement(operator)):
        return found[1](*args, **kwargs)
    given, changed = tensors_in([args, list(kwargs.values())]), written_by(operator, args, kwargs)
    return _run_on_trial(str(operator), names_of(operator), run, given, changed)


def run_extension(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled function that is no operator. It may write to any of its tensors."""
    given = tensors_in([args, list(kwargs.values())])
    if thread.runs_stock or not given:
        return function(*args, **kwargs)
    if name in session.REPLACEMENTS:
        return session.REPLACEMENTS[name](*args, **kwargs)
    run = functools.partial(function, *args, **kwargs)
    return _run_on_trial(name, (name, name.partition(".")[0]), run, given, given)


def _run_on_trial(
    name: str,
    known_as: tuple[str, ...],
    run: Callable[[], Any],
    given: list[Any],
    changed: list[Any],
) -> Any:
    policy = policy_here()
    if not policy or any(x.is_meta for x in given):
        return run()
    refused = functools.partial(
        refuse,
        name,
        known_as,
        advice="It computes with code other than PyTorch's operators. Give sb.register_replacement "
        "a version that is written with them.",
    )
    if policy.allows(name, *known_as):
        refused()
        before, thread.runs_stock = thread.runs_stock, True
        try:
            return run()
        finally:
            thread.runs_stock = before
    if is_capturing():  # nothing can be compared then, so it is judged by the warm-up
        if name not in _passed:
            refused()
        return run()

    trial = Trial(given, changed)
    try:
        result = trial.run(run)
        if trial.is_opaque:
            _passed.discard(name)
            refused()
        else:
            _passed.add(name)
    except UnsupportedOperation:
        trial.undo()
        raise
    return result
