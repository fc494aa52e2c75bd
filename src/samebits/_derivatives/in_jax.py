"""Gives a traced call its reverse-mode derivative."""

from typing import Any

import jax
import jax.numpy as jnp

from samebits._derivatives.attach import Call


def is_array(value: Any) -> bool:
    return isinstance(value, jax.Array)


def is_recorded(tracer: Any) -> bool:
    return bool(jnp.issubdtype(tracer.dtype, jnp.floating))


def record(call: Call, arrays: list[Any]) -> Any:
    def forward(*primals: Any) -> tuple[Any, Any]:
        values = [
            jnp.asarray(primal.value) for primal in primals
        ]  # NumPy arrays get here as they are
        out = function(*values)
        # Residuals may hold only arrays, so which gradients are needed goes in their structure.
        return out, (call.to_keep(out, *values), [() if x.perturbed else None for x in primals])

    def backward(residuals: Any, g: Any) -> tuple[Any, ...]:
        kept, marks = residuals
        if isinstance(g, jax.custom_derivatives.SymbolicZero):
            return (None,) * len(arrays)
        return tuple(call.gradients(g, kept, [mark is not None for mark in marks]))

    function = jax.custom_vjp(lambda *values: call.run(*map(jnp.asarray, values)))
    function.defvjp(forward, backward, symbolic_zeros=True)
    return function(*arrays)
