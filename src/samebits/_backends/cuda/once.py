"""A cached property for what must be unique. functools' may run twice when threads race."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


def made_once(make: Callable[[Any], Value]) -> "functools.cached_property[Value]":
    """A loser of the race drops its own value and takes the winner's."""

    @functools.wraps(make)
    def first(self: Any) -> Any:
        return vars(self).setdefault(f"_first_{make.__name__}", make(self))

    return functools.cached_property(first)
