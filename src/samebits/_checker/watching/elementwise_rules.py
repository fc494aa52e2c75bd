"""Elementwise functions that all the libraries have, and that are not primitives of ours."""

import functools
import math
from collections.abc import Callable
from typing import Any

from samebits._checker.judging import long_double
from samebits._checker.judging.balls import Ball
from samebits._checker.judging.primitives import ELEMENTWISE, elementwise, function_of


def _sinh(x: Ball) -> Ball:
    return (x.apply("expm1") - (-x).apply("expm1")) * 0.5


_STEPS: dict[str, Callable[..., Ball]] = {
    "exp2": lambda x: (x * math.log(2)).apply("exp"),
    "log10": lambda x: x.apply("log") / math.log(10),
    "tan": lambda x: x.apply("sin") / x.apply("cos"),
    "sinh": _sinh,
    "cosh": lambda x: (x.apply("exp") + (-x).apply("exp")) * 0.5,
    "hypot": lambda x, y: (x * x + y * y).apply("sqrt"),
    **long_double.FUNCTIONS,
}

RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(function_of, steps) for name, steps in _STEPS.items()},
    **{name: functools.partial(elementwise, name) for name in ELEMENTWISE},
    "square": lambda x: elementwise("multiply", x, x),
    "reciprocal": lambda x: elementwise("divide", 1, x),
}
