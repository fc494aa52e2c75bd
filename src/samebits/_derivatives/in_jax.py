"""Gives a traced call its reverse-mode derivative, and its form under vmap."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from samebits import _matmul, _ops
from samebits._arrays import jax_batching as batching
from samebits._derivatives.attach import Call
from samebits._ops import arithmetic, functions, products, reductions
from samebits.sparse._formats import is_sparse

_BY_MODULE: dict[str, batching.Rule] = {
    arithmetic.__name__: batching.elementwise,
    functions.__name__: batching.elementwise,
    reductions.__name__: batching.reduction,
}
_BY_FUNCTION: dict[Callable[..., Any], batching.Rule] = {
    _ops.cumsum: batching.cumsum,
    _ops.vecdot: batching.vecdot,
    _ops.dot: lambda _, **operands: batching.vecdot(_traceable_vecdot, axis=0, **operands),
    products.sum_products: batching.sum_products,
    _matmul.matmul: batching.matmul,
}


def is_array(value: Any) -> bool:
    return isinstance(value, jax.Array)


def is_recorded(tracer: Any) -> bool:
    return bool(jnp.issubdtype(tracer.dtype, jnp.floating))


def record(call: Call, arrays: list[Any]) -> Any:
    def forward(*primals: Any) -> tuple[Any, Any]:
        # NumPy arrays get here as they are.
        values = [jnp.asarray(primal.value) for primal in primals]
        out = function(*values)
        # Residuals may hold only arrays, so which gradients are needed goes in their structure.
        return out, (call.to_keep(out, *values), [() if x.perturbed else None for x in primals])

    def backward(residuals: Any, g: Any) -> tuple[Any, ...]:
        kept, marks = residuals
        if isinstance(g, jax.custom_derivatives.SymbolicZero):
            return (None,) * len(arrays)
        return tuple(call.gradients(g, kept, [mark is not None for mark in marks]))

    def run(*values: Any) -> Any:
        arguments = call._others | dict(zip(call.names, map(jnp.asarray, values), strict=True))
        return _vectorised(call._function, arguments)

    function = jax.custom_vjp(run)
    function.defvjp(forward, backward, symbolic_zeros=True)
    return function(*arrays)


def _vectorised(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """A composite needs no rule of its own. A primitive without one runs once for each lane."""
    rule = _BY_FUNCTION.get(function) or _BY_MODULE.get(function.__module__)
    if rule is None or is_sparse(arguments.get("a")):
        return function(**arguments)
    return batching.call(function, rule, arguments)


def _traceable_vecdot(**arguments: Any) -> Any:
    return _vectorised(_ops.vecdot, arguments)
