"""Makes a function's calls known to the framework that is recording its arguments."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, cast

from samebits._core.dtypes import NotReal
from samebits._primitives.calls import Call
from samebits._primitives.registry import (
    COMPLEX_FORMS,
    Batching,
    Curve,
    Derivative,
    Function,
    Primitive,
    register,
)

SEAMS: dict[type, Any] = {}  # of array types that layers above define


@functools.cache
def _seam_of(kind: type) -> Any:
    """The module that records calls on arrays of this type, if any does."""
    if issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
        return importlib.import_module(f"{__package__}.in_torch")
    if "jax" in sys.modules and issubclass(kind, sys.modules["jax"].core.Tracer):
        return importlib.import_module(f"{__package__}.in_jax")
    return SEAMS.get(kind)


def is_recorded(value: Any) -> bool:
    return bool((seam := _seam_of(value.__class__)) and seam.is_recorded(value))


def differentiable(
    derivative: Derivative, batching: Batching | None = None, module: str = "samebits.nn"
) -> Callable[[Function], Function]:
    """A composite needs no batching rule. A primitive without one runs once for each lane."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            for value in (*args, *kwargs.values()) if kwargs else args:
                if (seam := _seam_of(value.__class__)) and seam.is_recorded(value):
                    bound = signature.bind(*args, **kwargs)
                    bound.apply_defaults()
                    made = Call(function, derivative, batching, bound.arguments, seam.is_array)
                    return seam.record(made, [bound.arguments[name] for name in made.names])
            return function(*args, **kwargs)

        call.__module__ = module  # where pickle finds it
        return cast(Function, call)

    return decorate


def _with_complex_form(real: Function) -> Function:
    """Real code refuses a complex type before it does any work, so real calls need no test."""

    @functools.wraps(real)
    def plain(*args: Any, **kwargs: Any) -> Any:
        try:
            return real(*args, **kwargs)
        except NotReal:
            if real.__name__ not in COMPLEX_FORMS:
                raise
        return COMPLEX_FORMS[real.__name__].plain(*args, **kwargs)

    return cast(Function, plain)


def primitive(
    derivative: Derivative,
    batching: Batching | None = None,
    curve: Curve | None = None,
    *,
    is_public: bool = True,
) -> Callable[[Function], Function]:
    def decorate(real: Function) -> Function:
        plain = _with_complex_form(real)
        function = differentiable(derivative, batching, "samebits")(plain)
        register(Primitive(plain.__name__, plain, function, is_public, curve))
        return function

    return decorate
