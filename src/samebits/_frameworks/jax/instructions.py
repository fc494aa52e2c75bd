"""XLA's own elementwise instructions, with none of JAX's rules in between."""

import weakref
from collections.abc import Callable
from typing import Any

import jax
from jax._src import compiler
from jax._src.interpreters import mlir
from jax._src.lib.mlir.dialects import hlo
from jax.extend.core import Primitive

from samebits._frameworks.jax.patching import wrap

_LOOSENING = ("fast_math", "ftz")  # in the names of XLA's options that change what these compute
_users: "weakref.WeakSet[Any]" = weakref.WeakSet()  # the MLIR modules that hold any


def instruction(name: str, *operands: Any, dtype: Any = None) -> Any:
    """By its StableHLO name. Only "convert" takes a dtype."""
    operands = jax.numpy.broadcast_arrays(*operands)
    return INSTRUCTION.bind(*operands, name=name, dtype=dtype or operands[0].dtype)


def ignore_loosening_options() -> None:
    """Drop such options from the `compiler_options` of a program that holds our instructions."""

    def compile(
        original: Callable[..., Any], backend: Any, module: Any, *rest: Any, **keywords: Any
    ) -> Any:
        for options in rest if module in _users else ():  # their place varies with JAX's version
            if overrides := getattr(options, "env_option_overrides", None):
                options.env_option_overrides = [
                    pair for pair in overrides if not any(word in pair[0] for word in _LOOSENING)
                ]
        return original(backend, module, *rest, **keywords)

    wrap(compiler, "compile_or_get_cached", compile)


def _lower(context: Any, *operands: Any, name: str, dtype: Any) -> list[Any]:
    _users.add(context.module_context.module)
    if name == "convert":
        return [mlir.convert_hlo(context, *operands, *context.avals_in, *context.avals_out)]
    return [getattr(hlo, name)(*operands)]


INSTRUCTION = Primitive("samebits_instruction")
INSTRUCTION.def_abstract_eval(lambda x, *_, name, dtype: x.update(dtype=dtype, weak_type=False))
mlir.register_lowering(INSTRUCTION, _lower)
