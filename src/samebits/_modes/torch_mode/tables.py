"""The tables of replacements.

A replacement takes the arguments of an operator's functional form, for every overload. It runs with
the mode off, so of PyTorch's arithmetic it may use only float32 and float64 +, - and *. It returns
the result, `Stock` to run the operator itself, or NotImplemented.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Replacement(NamedTuple):
    function: Callable[..., Any]
    integers_too: bool  # it is also called when no argument is a float
    any_float: bool  # and when one is complex, or has 8 bits


class Stock(NamedTuple):
    """The stock operator is portable here, or will raise its own error."""

    arguments: tuple[Any, ...] | None = None  # positional ones, if they are to change


STOCK = Stock()
DENSE: dict[str, Replacement] = {}
SPARSE: dict[str, Replacement] = {}
FUSED: dict[str, Callable[..., Any]] = {}  # optimisers' steps, which run with the mode on
COMPOSITES: dict[str, Callable[..., Any]] = {}  # these run above autograd, with the mode on


def replaces(
    *names: str,
    integers_too: bool = False,
    any_float: bool = False,
    table: dict[str, Replacement] = DENSE,
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        table.update(dict.fromkeys(names, Replacement(function, integers_too, any_float)))
        return function

    return register
