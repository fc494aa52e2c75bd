"""Whether JAX is tracing the caller. Code that never passes us a JAX array can be traced too."""

import functools
import importlib
from typing import Any


@functools.cache
def _modules() -> tuple[Any, Any]:
    return importlib.import_module("jax"), importlib.import_module("jax.extend.core")


def is_staging() -> bool:
    """True under jit, scan and their kin, and false under grad or vmap alone."""
    jax, core = _modules()
    # The probe below would start JAX's devices, so it is kept for code that is being traced.
    if not hasattr(core, "find_top_trace") or type(core.find_top_trace(())).__name__ == "EvalTrace":
        return False
    return isinstance(jax.lax.iota("int32", 1), jax.core.Tracer)


def is_batching() -> bool:
    """True under vmap."""
    trace = getattr(_modules()[1], "find_top_trace", lambda _: None)(())
    while trace is not None and type(trace).__name__ != "BatchTrace":
        trace = getattr(trace, "parent_trace", None)
    return trace is not None
