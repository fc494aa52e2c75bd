"""Whether a framework traces the caller, as it can even if none of its arrays reaches us."""

import functools
import importlib
import sys
from typing import Any


@functools.cache
def _modules() -> tuple[Any, Any]:
    return importlib.import_module("jax"), importlib.import_module("jax.extend.core")


def is_staged_by_jax() -> bool:
    """True under jit, scan and their kin, and false under grad or vmap alone. It imports JAX."""
    jax, core = _modules()
    # The probe below would start JAX's devices, so it is kept for code that is being traced.
    if not hasattr(core, "find_top_trace") or type(core.find_top_trace(())).__name__ == "EvalTrace":
        return False
    return isinstance(jax.lax.iota("int32", 1), jax.core.Tracer)


def is_vectorising() -> bool:
    """Whether the calling code runs once for all the lanes of a vmap."""
    if "jax" in sys.modules and _is_batched_by_jax():
        return True
    layers = "torch" in sys.modules and sys.modules["torch"]._C._functorch.get_interpreter_stack()
    return any(layer.key().name == "Vmap" for layer in layers or ())


def _is_batched_by_jax() -> bool:
    trace = getattr(_modules()[1], "find_top_trace", lambda _: None)(())
    while trace is not None and type(trace).__name__ != "BatchTrace":
        trace = getattr(trace, "parent_trace", None)
    return trace is not None
