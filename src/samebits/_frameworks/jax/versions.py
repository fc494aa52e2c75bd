"""The versions of JAX that we can reach into, and how to notice the work of any other."""

import importlib
from collections.abc import Callable
from typing import Any

import jax

from samebits._frameworks.jax.patching import wrap

OLDEST, NEWEST = (0, 10), (0, 12)
SUPPORTED = "JAX {}.{} to {}.{}".format(*OLDEST, *NEWEST)


def is_supported() -> bool:
    return bool(OLDEST <= jax.__version_info__[:2] <= NEWEST)


def is_tracing() -> bool:
    """Whether this thread is inside jit, grad or another transformation."""
    return not importlib.import_module("jax._src.core").trace_state_clean()


def notice_work(notice: Callable[[], None]) -> None:
    """From now on, call `notice` when JAX builds a program or runs one compiled ahead of time.

    It uses public interfaces only. Programs in JAX's caches pass unseen until those are cleared.
    """

    def listen(event: str, *_: Any, **__: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            notice()

    def call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        notice()
        return original(*args, **kwargs)

    jax.monitoring.register_event_duration_secs_listener(listen)
    wrap(jax.stages.Compiled, "__call__", call)
