"""What a trace takes for granted, and Dynamo's own guards do not check."""

import contextlib
import os
from collections.abc import Iterator
from types import FunctionType
from typing import Any

import torch

from samebits._frameworks.patches import around, patched

_PATCHED_OR_FIXED = "torch", "builtins"  # each block patches some of PyTorch's classes


class Premises:
    """Classes and the environment stay as they were, and a cache only spares work."""

    def __init__(self) -> None:
        self._methods: dict[tuple[type, str], object] = {}
        self._sizes: dict[type, int] = {}  # a new attribute may hide an inherited one
        self._environment: dict[Any, Any] | None = None
        self._open_caches = 0

    def hold(self, _: object) -> bool:
        for (owner, name), method in self._methods.items():
            if getattr(owner, name, None) != method:
                return False
        for owner, size in self._sizes.items():
            if len(vars(owner)) != size:
                return False
        return self._environment is None or self._environment == _environment()

    @contextlib.contextmanager
    def gathering(self) -> Iterator[None]:
        dynamo = torch._dynamo
        inlining = dynamo.symbolic_convert.InliningInstructionTranslator
        wrapper = dynamo.variables.functions.WrapperUserFunctionVariable
        effects = dynamo.side_effects.SideEffects
        with (
            patched(inlining, "inline_call_", around(self._inline)),
            patched(wrapper, "call_function", around(self._call_wrapper)),
            patched(effects, "check_allowed_side_effect", around(self._change)),
        ):
            yield

    def _inline(self, original: Any, frame: Any) -> Any:
        code = frame.f_code
        if frame.f_globals is vars(os):
            self._environment = dict(_environment())
        if code.co_argcount:
            first = frame.symbolic_locals.get(code.co_varnames[0])
            for owner in _classes_of(first):
                self._note_methods(owner, code)
                self._sizes |= {
                    base: len(vars(base))
                    for base in owner.__mro__
                    if base.__module__.partition(".")[0] not in _PATCHED_OR_FIXED
                }
        return original(frame)

    def _note_methods(self, owner: type, code: Any) -> None:
        """A decorator or an alias gives a method a name other than its code's."""
        names = {code.co_name} | {
            name
            for base in owner.__mro__
            for name, value in vars(base).items()
            if type(value) is FunctionType and value.__code__ is code
        }
        for name in names:
            for base in owner.__mro__:
                if base is owner or name in vars(base):
                    method = getattr(base, name, None)
                    if method == getattr(base, name, None):  # unless each look-up makes a new one
                        self._methods[base, name] = method

    def _call_wrapper(self, original: Any, variable: Any, *args: Any, **kwargs: Any) -> Any:
        """Dynamo passes over `functools.lru_cache`, as if every call were the first."""
        wrapper = variable.wrapper_obj
        if not hasattr(wrapper, "cache_info") or str(wrapper.__module__).startswith("torch."):
            return original(variable, *args, **kwargs)
        self._open_caches += 1
        try:
            result = original(variable, *args, **kwargs)
        finally:
            self._open_caches -= 1
        if not (result.source or _is_immutable(result)):
            raise RuntimeError(f"the cache of {wrapper.__name__} holds an object that may change")
        return result

    def _change(self, original: Any, effects: Any, variable: Any) -> Any:
        if self._open_caches and variable.source:
            raise RuntimeError("a cached function has a side effect")
        return original(effects, variable)


def _environment() -> Any:
    return vars(os.environ)["_data"]


def _classes_of(variable: Any) -> list[type]:
    """Those in which a method of this value is looked up. A look at an unused argument would
    make Dynamo guard it.
    """
    if variable is None:
        return []
    if variable.is_realized():
        value = vars(variable.unwrap()).get("value")
    else:
        value = variable.peek_value()
    return [value] if isinstance(value, type) else [type(value)]


def _is_immutable(variable: Any) -> bool:
    if not variable.is_python_constant():
        return False
    try:
        hash(variable.as_python_constant())
    except TypeError:
        return False
    return True
