"""Elementary functions, and the steps of formulas that are made of them."""

import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from samebits._formulas.namespace import Steps
from samebits._modes.jax_mode import bits
from samebits._modes.jax_mode.rules import Array, Rule
from samebits._primitives import plain
from samebits._primitives.registry import curves


class _Steps(Steps):
    """JAX's own primitives, which the mode replaces in turn by instructions that XLA can fuse."""

    add, subtract, multiply, divide = operator.add, operator.sub, operator.mul, operator.truediv
    abs, sqrt = staticmethod(lax.abs), staticmethod(lax.sqrt)

    def compare(self, relation: Callable[[Any, Any], Any], x: Array, y: Any) -> Any:
        return relation(x, y)

    def beside(self, number: float, x: Array) -> Array:
        return jnp.full((), number, x.dtype)

    def copysign(self, x: Array, y: Array) -> Array:
        return bits.with_sign_of(bits.canonical(y), x)


STEPS = _Steps()


def _rounded_once(function: Callable[..., Array]) -> Rule:
    return lambda *operands, out, **_: function(*operands, dtype=out.dtype)


def _polynomial(x: Array, *coefficients: Array, out: Any, **_: Any) -> Array:
    *others, total = coefficients
    for coefficient in reversed(others):
        total = plain.fma(total, x, coefficient, dtype=out.dtype)
    return jnp.broadcast_to(total, out.shape)


RULES: dict[str, Rule] = {
    "fma": _rounded_once(plain.fma),
    "fmuladd": _rounded_once(plain.fma),
    "polynomial": _polynomial,
    **{own.jax_name or name: _rounded_once(getattr(plain, name)) for name, own in curves().items()},
}
