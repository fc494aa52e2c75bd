"""JAX's special primitives."""

from samebits._modes.jax_mode.rules import Rule

RULES: dict[str, Rule] = {}
