"""Stands in for blocks.py on a JAX that we cannot reach into. Only JAX's own work is refused."""

import contextlib
import functools
from collections.abc import Callable

import jax

from samebits._frameworks.jax import versions
from samebits._modes import session
from samebits._modes.policy import Policy


def install() -> Callable[[], None]:
    _listen()
    return lambda: None


def follow(default: Policy) -> None:
    jax.clear_caches()  # so that each program is built again, and noticed


def entered(policy: Policy) -> contextlib.AbstractContextManager[object]:
    if versions.is_tracing():  # that program is built after the block has closed
        _refuse()
    return contextlib.nullcontext()


@functools.cache
def _listen() -> None:
    versions.notice_work(_refuse)


def _refuse() -> None:
    session.unsupported(
        f"Work on JAX {jax.__version__}",
        known_as=["jax"],
        advice=f"Install a version that samebits supports: {versions.SUPPORTED}.",
    )
