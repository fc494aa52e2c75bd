"""Python's floats carry no mark, so they are known by their values."""

import collections
import functools
import itertools
import math
import operator
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from samebits._checker.sites import CALLER, is_tool_file

RECENT = 6  # numbers, on which Python may have done one more step
LARGEST_COUNT = 1 << 20

_UNARY = (operator.neg, math.sqrt, math.exp, math.log, math.log2, math.log10)
_BINARY = (operator.add, operator.sub, operator.mul, operator.truediv)


class KnownFloats:
    """Those that were given or that seen operations made."""

    def __init__(self) -> None:
        self._values: set[complex] = set()
        self._recent: collections.deque[float] = collections.deque(maxlen=RECENT)
        self._total = 0.0
        self.have_left = False  # Python has had some to compute with

    def add(self, values: Iterable[Any]) -> None:
        for value in map(as_number, values):
            self._values.add(value)
            if isinstance(value, float) and value not in self._recent:
                self._recent.append(value)

    def handed_out(self, value: Any) -> None:
        """A program often adds these up, as it does its losses."""
        if isinstance(value, float):
            self.have_left = True
            self._total += value
            self.add([self._total, value])

    def explain(self, x: Any) -> bool:
        """It is one of them, or one right step from the latest, as `total / count` is."""
        value = as_number(x)
        if value in self._values:
            return True
        # Round numbers follow from too many others.
        if not isinstance(value, float) or not math.isfinite(value) or _is_round(value):
            return False
        if found := any(value == near for near in self._one_step(value)):
            self.add([value])
        return found

    def _one_step(self, wanted: float) -> Iterator[float]:
        steps = [functools.partial(f, a) for f in _UNARY for a in self._recent]
        pairs = itertools.product(self._recent, repeat=2)
        steps += [functools.partial(f, a, b) for a, b in pairs for f in _BINARY]
        for a in filter(lambda a: a and math.isfinite(a), self._recent):
            for step, count in ((operator.truediv, a / wanted), (operator.mul, wanted / a)):
                if 1 < count < LARGEST_COUNT:
                    steps.append(functools.partial(step, a, round(count)))
        for step in steps:
            try:
                yield step()
            except (ArithmeticError, ValueError):
                continue


def as_number(x: Any) -> Any:
    value = complex(x)
    return math.nan if value != value else value if value.imag else value.real


def _is_round(value: float) -> bool:
    return (math.frexp(value)[0] * 256).is_integer()


def are_literals(values: Any) -> bool:
    """Whether the code that is running spells them all out."""
    values, spelled = np.asarray(values).ravel(), {math.inf}
    frame: types.FrameType | None = sys._getframe(1)
    while frame:
        if not is_tool_file(frame.f_code.co_filename):
            spelled |= _literals_of(frame.f_code)
            spelled.update(abs(x) for x in frame.f_globals.values() if type(x) is float)
        elif frame.f_code.co_filename == CALLER:
            break
        frame = frame.f_back
    with np.errstate(all="ignore"):
        sizes = abs(values[values == values])
        return bool(np.isin(sizes, np.array(list(spelled)).astype(sizes.dtype)).all())


def floats_in(code: types.CodeType) -> list[float]:
    return [x for x in code.co_consts if type(x) is float]


@functools.lru_cache(maxsize=1024)
def _literals_of(code: types.CodeType) -> frozenset[float]:
    found, waiting = set(), list(code.co_consts)
    while waiting:
        x = waiting.pop()
        if type(x) in (float, complex) or (type(x) is int and x.bit_length() < 64):
            found.add(float(abs(x)))
        elif type(x) is tuple:
            waiting += x
    return frozenset(found)
