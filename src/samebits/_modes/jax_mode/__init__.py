"""Unmodified JAX programs on our operations. docs/jax.md states the formulas.

Eager code, jit and every transformation end in the lowering of primitives to XLA, so that is the
one place where we step in. Tracing, derivatives and batching stay JAX's own.
"""

import contextlib
from collections.abc import Callable

from samebits._modes import session
from samebits._modes.jax_mode import internals, portable, routing
from samebits._modes.policy import Policy


def install() -> Callable[[], None]:
    """Turn the mode on in every thread, and return the call that turns it off."""
    return internals.intercept(routing.lower, session.unsupported)


def follow(default: Policy) -> None:
    """Called whenever a block opens or closes, with the strictest open policy."""


def entered(policy: Policy) -> contextlib.AbstractContextManager[object]:
    """Held in a thread while it is inside a `with` block or a decorated function."""
    return contextlib.nullcontext()


def replacement_registered(name: str) -> None:
    """Called when session.REPLACEMENTS changes while the mode is on."""


def operators() -> dict[str, str]:
    """Whether each supported primitive is "replaced" or "portable"."""
    kinds = dict.fromkeys(portable.NAMES, "portable") | dict.fromkeys(routing.RULES, "replaced")
    return dict(sorted(kinds.items()))
