"""Primitives that we do not cover. The user may replace or allow one; otherwise it is refused."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from samebits._core.errors import UnsupportedOperation
from samebits._frameworks.jax import primitives
from samebits._frameworks.jax.lowering import Equation, enclosing, source_line
from samebits._modes import session
from samebits._modes.jax_mode.rules import Array
from samebits._modes.policy import plain_name


def lower(equation: Equation, form: str, is_expandable: bool) -> Any:
    """`form` describes the variant that we lack, if we cover others."""
    names, policy = _names(equation), equation.scope.policy
    if function := _replacement(names):
        return _lower_replacement(equation, function)
    if policy.allows(*names):
        return equation.lower_untouched()
    if is_expandable:
        return equation.lower_as_stock(on_every_platform_alike=True)
    name = " to ".join(reversed(names))
    session.unsupported(f"JAX's {name} {form}".strip(), source_line(), policy, known_as=names)
    return equation.lower_as_stock()


def run_eagerly(
    scope: Any,
    primitive: Any,
    operands: Sequence[Array],
    params: dict[str, Any],
    own_code: Callable[[], Any],
) -> Any:
    """Another package's primitive, which must fare outside jit as it does inside."""
    name = primitive.name
    is_expanded = primitives.is_composite(primitive) and not scope.policy.allows(name)
    if is_expanded or (_replacement([name]) and primitives.is_traceable(primitive)):
        return primitives.run_lowered(primitive, operands, params)
    if function := _replacement([name]):
        return function(*map(jnp.asarray, operands), **params)
    session.unsupported(f"JAX's {name}", policy=scope.policy, known_as=[name])
    return own_code()


def _names(equation: Equation) -> list[str]:
    """The most particular comes first."""
    name = equation.primitive.name
    return [equation.params["target_name"], name] if name == "ffi_call" else [name]


def _replacement(names: Sequence[str]) -> Callable[..., Any] | None:
    return session.REPLACEMENTS.get(plain_name(names[0]))


def _lower_replacement(equation: Equation, function: Callable[..., Any]) -> Any:
    name, *_ = names = _names(equation)
    if any(_names(outer) == names and outer.inputs == equation.inputs for outer in enclosing()):
        raise UnsupportedOperation(
            f"The replacement registered for {name} uses {name} itself. "
            "Write it with supported operators only."
        )
    params = equation.ffi_attributes if equation.primitive.name == "ffi_call" else equation.params
    wanted = _described(equation.outputs)

    def checked(*operands: Array) -> list[Array]:
        results = [jnp.asarray(x) for x in jax.tree.leaves(function(*operands, **params))]
        if _described(results) != wanted:
            raise TypeError(
                f"The replacement registered for {name} gave {_described(results)}, "
                f"and must give {wanted}, as {name} does."
            )
        return results

    return equation.lower_as(checked)


def _described(arrays: Sequence[Any]) -> str:
    return ", ".join(f"{x.dtype}{list(x.shape)}" for x in arrays) or "nothing"
