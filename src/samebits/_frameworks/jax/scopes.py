"""A value that follows a block's work through JAX: its scope. Outside all blocks it is None.

JAX holds it in two places, both part of the key of every cache of traces and programs:

- Its XLA metadata. JAX copies that onto each equation, and restores it whenever it batches,
  differentiates, transposes or lowers that equation. So the scope outlasts the block.
- A context of our own, for a thread whose metadata hides the default's.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
from jax._src import config
from jax._src.interpreters import mlir
from jax._src.xla_metadata_lib import XlaMetadata, current_xla_metadata, update_metadata

from samebits._frameworks.jax.patching import wrap

_KEY = "samebits"
_metadata = config.xla_metadata_context_manager
_context = jax.make_user_context(None)._obj


class _Thread(threading.local):
    before: tuple[Any, Any] | None = None  # its metadata and context, while it holds a scope


_thread = _Thread()


def current() -> Any:
    """That of the equation which JAX is working on, or else the thread's."""
    return (current_xla_metadata() or {}).get(_KEY) or _context.value


def covers_thread() -> bool:
    """False while JAX works on a block's equations after the last block has closed."""
    return _context.value is not None


def set_default(scope: Hashable | None) -> None:
    """For threads that hold none."""
    _context.set_global(scope)
    _metadata.set_global(None if scope is None else XlaMetadata({_KEY: scope}))


def hold(scope: Hashable | None) -> None:
    """For this thread. None returns it to the default."""
    if scope is not None:
        marked = update_metadata(_metadata.value, {_KEY: scope})
        before = _metadata.swap_local(marked), _context.swap_local(scope)
        _thread.before = _thread.before or before
    elif _thread.before:
        _metadata.set_local(_thread.before[0])
        _context.set_local(_thread.before[1])
        _thread.before = None


def hide_from_xla() -> None:
    """Metadata would become an attribute of each instruction, which XLA's passes can see."""

    def attach(original: Callable[..., None], context: Any, operation: Any) -> None:
        metadata = getattr(context.jaxpr_eqn_ctx, "xla_metadata", None)
        if metadata and metadata.keys() != {_KEY}:
            original(context, operation)

    wrap(mlir, "wrap_xla_metadata_in_place", attach)
