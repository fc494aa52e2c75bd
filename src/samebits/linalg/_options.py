"""Checks of the solvers' scalar arguments."""

import math
import operator
from typing import Any


def tolerance_option(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a real number, but got {value!r}.")
    number = float(value)
    if not 0 <= number < math.inf:
        raise ValueError(f"{name} must be finite and not negative, but got {value!r}.")
    return number


def count_option(name: str, value: Any) -> int:
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, but got {value!r}.") from None
    if count < 1:
        raise ValueError(f"{name} must be at least 1, but got {count}.")
    return count


def check_callback(callback: Any) -> None:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function or None, but got {callback!r}.")
