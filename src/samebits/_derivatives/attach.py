"""Gives a function a derivative rule that either framework can use.

A rule takes `g`, the gradient of the result, and whichever of these it names: the function's
arguments, `out` (its result), `shapes` and `dtypes` (of its array arguments, by name). Only what it
names is kept for it. It returns, by name, a function that gives each operand's gradient.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from samebits import _arrays
from samebits._arrays.moves import moves_of
from samebits._core.observation import hooks, observed

Function = TypeVar("Function", bound=Callable[..., Any])
Gradients = Mapping[str, Callable[[], Any]]
Rule = Callable[..., Gradients]

SEAMS: dict[type, Any] = {}  # of array types that layers above define
_OPERANDS = ("x", "y", "z", "a", "b", "add", "values")


class Call:
    """One recorded call. The framework holds its `arrays`, and hands them back."""

    def __init__(
        self,
        function: Callable[..., Any],
        rule: Rule,
        arguments: dict[str, Any],
        is_array: Callable[[Any], bool],
    ) -> None:
        self._function, self._rule = function, rule
        self.names = [name for name, value in arguments.items() if is_array(value)]
        self._others = {name: value for name, value in arguments.items() if name not in self.names}
        self.shapes = {name: tuple(arguments[name].shape) for name in self.names}
        self.dtypes = {name: arguments[name].dtype for name in self.names}

    def run(self, *arrays: Any) -> Any:
        arguments = self._others | dict(zip(self.names, arrays, strict=True))
        if hooks:
            return observed(Call, functools.partial(self._function, **arguments))
        return self._function(**arguments)

    def to_keep(self, out: Any, *arrays: Any) -> list[Any]:
        wanted = _parameters(self._rule)
        return [
            x if name in wanted else None
            for name, x in zip(("out", *self.names), (out, *arrays), strict=True)
        ]

    def gradients(self, g: Any, kept: Any, needed: Any) -> list[Any]:
        if hooks:
            return observed(Call, self._gradients, g, kept, needed)
        return self._gradients(g, kept, needed)

    def _gradients(self, g: Any, kept: Any, needed: Any) -> list[Any]:
        from samebits._derivatives.fitting import fitted

        known = self._others | dict(zip(("out", *self.names), kept, strict=True))
        known |= {
            name: _arrays.like(moves_of(g).constant(g), np.asarray(known[name]))
            for name in _OPERANDS
            if isinstance(known.get(name), list | tuple)
        }
        known |= {"g": g, "shapes": self.shapes, "dtypes": self.dtypes}
        formulas = self._rule(**{name: known[name] for name in _parameters(self._rule)})
        return [
            fitted(formulas[name](), self.shapes[name], self.dtypes[name])
            if need and name in formulas
            else None
            for name, need in zip(self.names, needed, strict=True)
        ]


@functools.cache
def _parameters(rule: Rule) -> tuple[str, ...]:
    return tuple(inspect.signature(rule).parameters)


@functools.cache
def _seam_of(kind: type) -> Any:
    """The module that records calls on arrays of this type, if any does."""
    if kind in SEAMS:
        return SEAMS[kind]
    if issubclass(kind, getattr(sys.modules.get("torch"), "Tensor", ())):
        from samebits._derivatives import in_torch

        return in_torch
    if "jax" in sys.modules and issubclass(kind, sys.modules["jax"].core.Tracer):
        from samebits._derivatives import in_jax

        return in_jax
    return None


def is_recorded(value: Any) -> bool:
    return bool((seam := _seam_of(value.__class__)) and seam.is_recorded(value))


def differentiable(rule: Rule) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            for value in (*args, *kwargs.values()) if kwargs else args:
                if (seam := _seam_of(value.__class__)) and seam.is_recorded(value):
                    bound = signature.bind(*args, **kwargs)
                    bound.apply_defaults()
                    recorded = Call(function, rule, bound.arguments, seam.is_array)
                    return seam.record(recorded, [bound.arguments[n] for n in recorded.names])
            return function(*args, **kwargs)

        # Pickle finds a function by this name.
        call.__module__ = "samebits.nn" if ".nn." in function.__module__ else "samebits"
        return cast(Function, call)

    return decorate
