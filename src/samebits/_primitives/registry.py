"""One record for each primitive. Its public function, the modes' entries, the checker's claim and
the self-test's entry all follow from it.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Gradients = Mapping[str, Callable[[], Any]]
Derivative = Callable[..., Gradients]  # see calls.py
Batching = Callable[..., Any]  # see batching.py


@dataclasses.dataclass(frozen=True)
class Curve:
    """What the checker and the modes must know of an elementary function."""

    stock_ulps: int  # the most that CUDA, NumPy, PyTorch or XLA was documented or seen to lose
    least: float = -math.inf  # of its domain
    most: float = math.inf
    steepest: float | None = None  # bounds the slope of one that is not monotonic
    rounds_argument: bool = False  # stock code scales or squares the argument on the way
    jax_name: str | None = None  # where it is not ours


@dataclasses.dataclass(frozen=True, eq=False)
class Primitive:
    name: str
    plain: Callable[..., Any]  # has the signature, applies the type rule, plans and runs
    function: Callable[..., Any]  # the same, with its derivative and batching rule attached
    is_public: bool
    curve: Curve | None


class _Functions:
    def __getattr__(self, name: str) -> Callable[..., Any]:
        raise AttributeError(f"samebits has no primitive named {name!r}.")


PRIMITIVES: dict[str, Primitive] = {}

# Derivatives are made of primitives whose derivatives use them in turn, so they call them here.
ops = _Functions()
plain = _Functions()  # for callers that are never differentiated, and lie beneath a framework


def register(record: Primitive) -> None:
    PRIMITIVES[record.name] = record
    setattr(ops, record.name, record.function)
    setattr(plain, record.name, record.plain)


@dataclasses.dataclass(frozen=True)
class ComplexForm:
    plain: Callable[..., Any]
    derivative: Derivative | None  # where the record's own does not hold for complex numbers


COMPLEX_FORMS: dict[str, ComplexForm] = {}


def complex_form(name: str, derivative: Derivative | None = None) -> Callable[[Function], Function]:
    """The function that serves a primitive's calls when an operand or `dtype` is complex.

    It has the primitive's signature. The record's batching rule holds for it too.
    """

    def attach(function: Function) -> Function:
        COMPLEX_FORMS[name] = ComplexForm(function, derivative)
        return function

    return attach


def curves() -> dict[str, Curve]:
    return {name: record.curve for name, record in PRIMITIVES.items() if record.curve}
