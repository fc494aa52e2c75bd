"""Unmodified JAX programs on our operations. docs/jax.md states the formulas.

Eager code, jit and every transformation end in the lowering of primitives to XLA, so that is the
one place where we step in. Tracing, derivatives and batching stay JAX's own.
"""

from collections.abc import Callable
from functools import partial

from samebits._modes.jax_mode import internals, portable, routing
from samebits._modes.session import Session


def install(session: Session) -> Callable[[], None]:
    """Turn the mode on in every thread, and return the call that turns it off."""
    return internals.intercept(partial(routing.lower, session), session.unsupported)


def operators() -> dict[str, str]:
    """Whether each supported primitive is "replaced" or "portable"."""
    kinds = dict.fromkeys(portable.NAMES, "portable") | dict.fromkeys(routing.RULES, "replaced")
    return dict(sorted(kinds.items()))
