"""Choices that JAX makes while it traces, which change bits and leave no primitive to judge."""

import importlib
import types
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import partial_eval

from samebits._frameworks.jax import scopes


def contract_from_the_left() -> None:
    """In a scope, `einsum` takes its operands in order, not in one that follows their shapes.

    `multi_dot` and `jax.image.resize` go through it. An order that the caller gave is kept.
    """
    einsum: Any = importlib.import_module("jax._src.numpy.einsum")
    planner = einsum.opt_einsum

    class FromTheLeft(planner.paths.PathOptimizer):  # type: ignore[name-defined, misc]
        def __call__(self, operands: list[Any], *_: Any) -> list[tuple[int, int]]:
            # Each product joins the end of the list.
            return [(0, 1), *((0, last) for last in range(len(operands) - 2, 0, -1))]

    def contract_path(*operands: Any, optimize: Any, **options: Any) -> Any:
        is_given = isinstance(optimize, list | tuple | einsum.Unoptimized)
        if scopes.current() is not None and not is_given:
            optimize = FromTheLeft()
        return planner.contract_path(*operands, optimize=optimize, **options)

    einsum.opt_einsum = types.SimpleNamespace(**vars(planner) | {"contract_path": contract_path})


def keep_casts_from_numpy() -> None:
    """Under jit, JAX has NumPy cast a constant. Out of range, that result depends on the CPU."""
    primitive = jax.lax.convert_element_type_p
    fold = partial_eval.const_fold_rules[primitive]

    def fold_if_defined(constants: list[Any], params: dict[str, Any], outputs: Any) -> Any:
        (value,), target = constants, params["new_dtype"]
        if scopes.current() is not None and _is_out_of_range(value, target):
            return None
        return fold(constants, params, outputs)

    partial_eval.const_fold_rules[primitive] = fold_if_defined


def _is_out_of_range(value: Any, target: Any) -> bool:
    jnp = jax.numpy
    if isinstance(value, jax.Array) or np.ndim(value) or not jnp.issubdtype(target, np.integer):
        return False
    if not jnp.issubdtype(np.asarray(value).dtype, np.floating):
        return False
    return not int(jnp.iinfo(target).min) <= float(np.asarray(value)) <= int(jnp.iinfo(target).max)
