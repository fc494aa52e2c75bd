"""What the modes of all frameworks share: the open blocks, users' replacements, and refusals."""

import contextvars
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from samebits._core.errors import UnsupportedOperation
from samebits._modes import run_log
from samebits._modes.policy import Policy, strictest

REPLACEMENTS: dict[str, Callable[..., Any]] = {}  # users' own, by plain name

_LIBRARIES = frozenset(
    "contextlib cupy functools jax jaxlib numba runpy samebits threading torch triton".split()  # noqa: SIM905
)

_open: dict[object, Policy] = {}  # by block
_own: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar("blocks", default=())
_default: Policy | None = None
_warned: set[str] = set()


def add_block(block: object, policy: Policy) -> None:
    """It governs this thread, or this asyncio task, until it is removed."""
    if not _open:
        _warned.clear()
    _open[block] = policy
    _own.set((*(other for other in _own.get() if other in _open), block))
    _choose_default()


def remove_block(block: object) -> None:
    del _open[block]
    _choose_default()


def _choose_default() -> None:
    global _default
    _default = strictest(_open.values()) if _open else None


def default_policy() -> Policy | None:
    """That of a thread with no block of its own. None where no block is open."""
    return _default


def own_policy() -> Policy | None:
    """That of this thread's innermost block."""
    return next(filter(None, map(_open.get, reversed(_own.get()))), None)


def current_policy() -> Policy | None:
    return own_policy() or _default


note_replaced = run_log.note_replaced


def unsupported(
    name: str,
    where: str | None = None,
    policy: Policy | None = None,
    *,
    known_as: Sequence[str] = (),
    advice: str = "Write it with supported operators, or move it out of the block.",
) -> None:
    """Raise, unless the policy lets the operator run as it is. `where` is "file:line".

    `allow` may hold its name, or any that it is `known_as`; the first of those is suggested.
    """
    policy = policy or current_policy()
    if policy is None or policy.allows(name, *known_as):
        return
    where = where or calling_line()
    place = f"at {where}" if where else "in a backward pass"
    fault = f"{name}, called {place}, has no reproducible version."
    if policy.strict:
        raise UnsupportedOperation(
            f'{fault} {advice} To run it as it is, pass allow=["{(*known_as, name)[0]}"] or '
            "strict=False."
        )
    run_log.note_uncovered(name, place)
    if name not in _warned:
        _warned.add(name)
        warnings.warn(f"{fault} Its bits may differ between devices.", RuntimeWarning, stacklevel=2)


def calling_line() -> str | None:
    """The innermost line outside samebits and the frameworks, and then the user's own if that
    belongs to another installed package.
    """
    frame: FrameType | None = sys._getframe()
    first = None
    while frame:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            if f"{os.sep}site-packages{os.sep}" not in line:
                return f"{first} from {line}" if first else line
            first = first or line
        frame = frame.f_back
    return first
