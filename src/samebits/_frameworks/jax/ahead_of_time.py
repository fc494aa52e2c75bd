"""What `lower().compile()` returns is in no cache, and cannot be lowered again."""

import weakref
from collections.abc import Callable
from typing import Any

from jax._src import stages

from samebits._frameworks.jax import scopes
from samebits._frameworks.jax.patching import wrap

_scope_of: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()


def check_calls(check: Callable[[Any, Any], None]) -> None:
    """Before such a program runs in a scope, call `check(that scope, its lowering's scope)`."""

    def initialise(original: Any, lowered: Any, *args: Any, **kwargs: Any) -> None:
        original(lowered, *args, **kwargs)
        _scope_of[lowered._lowering] = scopes.current()

    def compile(original: Any, lowered: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = original(lowered, *args, **kwargs)
        _scope_of[compiled._executable] = _scope_of.get(lowered._lowering)
        return compiled

    def call(original: Any, compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := scopes.current()) is not None:
            check(scope, _scope_of.get(compiled._executable))
        return original(compiled, *args, **kwargs)

    wrap(stages.Lowered, "__init__", initialise)
    wrap(stages.Lowered, "compile", compile)
    wrap(stages.Compiled, "__call__", call)
