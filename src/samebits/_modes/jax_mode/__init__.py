"""Unmodified JAX programs on our operations. docs/jax.md states the formulas.

Eager code, jit and every transformation end in the lowering of primitives to XLA, so that is where
we step in. Derivatives and batching stay JAX's own.
"""

import importlib

from samebits._frameworks.jax import versions

_blocks = importlib.import_module(
    f"{__name__}.{'blocks' if versions.is_supported() else 'other_version'}"
)
install, follow, entered = _blocks.install, _blocks.follow, _blocks.entered


def replacement_registered(name: str) -> None:
    if versions.is_supported():
        _blocks.follow_replacements()


def operators() -> dict[str, str]:
    """Whether each supported primitive is "replaced" or "portable"."""
    from samebits._modes.jax_mode import portable, routing

    kinds = dict.fromkeys(portable.NAMES | portable.ON_INTEGERS, "portable")
    return dict(
        sorted((kinds | dict.fromkeys(routing.RULES | routing.COMPLEX_RULES, "replaced")).items())
    )
