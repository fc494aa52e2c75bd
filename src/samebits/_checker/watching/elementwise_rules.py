"""Elementwise functions that all the libraries have."""

import functools
from collections.abc import Callable
from typing import Any

from samebits._checker.judging import long_double
from samebits._checker.judging.primitives import ELEMENTWISE, elementwise, function_of

RULES: dict[str, Callable[..., Any]] = {
    **{
        name: functools.partial(function_of, steps) for name, steps in long_double.FUNCTIONS.items()
    },
    **{name: functools.partial(elementwise, name) for name in ELEMENTWISE},
    "square": lambda x: elementwise("multiply", x, x),
    "reciprocal": lambda x: elementwise("divide", 1, x),
}
