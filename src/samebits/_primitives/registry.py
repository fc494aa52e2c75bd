"""One record for each primitive. Its public function, the modes' entries, the checker's claim and
the self-test's entry all follow from it.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

Gradients = Mapping[str, Callable[[], Any]]
Derivative = Callable[..., Gradients]  # see calls.py
Batching = Callable[..., Any]  # see batching.py


@dataclasses.dataclass(frozen=True)
class Curve:
    """What the checker and the modes must know of an elementary function."""

    stock_ulps: int  # the most that CUDA, NumPy, PyTorch or XLA was documented or seen to lose
    least: float = -math.inf  # of its domain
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


def curves() -> dict[str, Curve]:
    return {name: record.curve for name, record in PRIMITIVES.items() if record.curve}
