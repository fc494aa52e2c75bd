"""Decides, for each equation, between a replacement, JAX's own lowering, and a refusal."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from samebits._modes import session
from samebits._modes.jax_mode import (
    arithmetic,
    bits,
    functions,
    ordering,
    portable,
    products,
    reductions,
    scatters,
    sparse,
    windows,
)
from samebits._modes.jax_mode.internals import (
    INSTRUCTION,
    Equation,
    enclosing_primitives,
    source_line,
)
from samebits._modes.jax_mode.rules import FLOATS, Array, NoReplacement, PortableHere, Rule

RULES: dict[str, Rule] = {
    name: rule
    for group in (arithmetic, functions, ordering, products, reductions, scatters, sparse, windows)
    for name, rule in group.RULES.items()
}

# These may do anything inside, or follow the platform, whatever types go in and out.
_OPAQUE = frozenset(
    {"approx_top_k", "call_exported", "ffi_call", "pallas_call", "rng_bit_generator", "rng_uniform"}
)


def lower(equation: Equation) -> Any:
    name = equation.primitive.name
    try:
        rule = _rule_for(equation)
        results = _replace(equation, rule) if rule else None
    except PortableHere:
        results = None
    except NoReplacement as form:
        session.unsupported(f"JAX's {name} {form}".strip(), source_line())
        return equation.lower_as_stock()
    if results is None:
        return equation.lower_as_stock(on_every_platform_alike=name in portable.EXPANDED)
    session.note_replaced()
    return results


def _rule_for(equation: Equation) -> Rule | None:
    """None where JAX's own lowering is portable."""
    name = equation.primitive.name
    if name in _OPAQUE:
        raise NoReplacement
    if name == "platform_index" and _parts_platforms(equation.params["platforms"]):
        raise NoReplacement("(lax.platform_dependent)")  # eager code meets this and no `cond`
    if name in portable.MOVES and any(out.dtype == jnp.bfloat16 for out in equation.outputs):
        return partial(bits.moved, equation.primitive)  # XLA's CPU would convert it and back
    if name in portable.NAMES or _is_ours(equation):
        return None
    if name == "io_callback" and not equation.outputs:
        return None
    types = [aval.dtype for aval in (*equation.inputs, *equation.outputs) if hasattr(aval, "dtype")]
    inexact = [dtype for dtype in types if jnp.issubdtype(dtype, jnp.inexact)]
    if not inexact and not _differs_on_integers(name):
        return None
    if name not in RULES:
        raise NoReplacement
    for dtype in inexact:
        if dtype not in FLOATS:
            raise NoReplacement(f"of {dtype}")
    return RULES[name]


def _parts_platforms(branches: Sequence[Sequence[str] | None]) -> bool:
    return any(("cpu" in names) != ("cuda" in names) for names in branches if names)


def _differs_on_integers(name: str) -> bool:
    if name in ("reduce", "reduce_window"):
        # XLA takes the terms in any order, and the initial value any number of times. That is
        # safe only where JAX chose the function, to write another primitive such as `argmax`.
        return portable.CONTROL.issuperset(enclosing_primitives())
    # Devices part at duplicates and ties, and a GPU's convolution saturates where the CPU's wraps.
    return name in ("scatter", "sort", "top_k", "conv_general_dilated")


def _is_ours(equation: Equation) -> bool:
    if equation.primitive.name == "buffer_callback":
        return str(getattr(equation.params["callback"], "__module__", "")).startswith("samebits.")
    return equation.primitive is INSTRUCTION


def _replace(equation: Equation, rule: Rule) -> Any:
    outputs = equation.outputs

    def replacement(*operands: Array) -> Sequence[Array]:
        results = rule(*operands, out=outputs[0], **equation.params)
        results = results if equation.primitive.multiple_results else [results]
        assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in outputs]
        return list(results)

    # The user's settings are for the user's code. Our operations plan for the default device.
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_device(_device(equation)),
    ):
        return equation.lower_as(replacement)


def _device(equation: Equation) -> Any:
    platform, *others = equation.platforms
    if others or platform not in ("cpu", "cuda"):
        raise NoReplacement(f"for {' and '.join(equation.platforms)}")
    if equation.device_count > 1:
        raise NoReplacement("in a program spread over several devices")
    devices, chosen = jax.local_devices(backend=platform), jax.config.jax_default_device
    return chosen if chosen in devices else devices[0]
