"""The language of elementwise formulas, which knows no framework.

A formula is a function of `Value`s and Python numbers. It may use + - * /, abs, comparisons, & | ~,
and the functions of `f`: each elementwise primitive, and the other methods of `Steps`. Every step
rounds once, to the type of the values. What carries the steps out is a `Steps`: the primitives
themselves, a mode's own instructions, or a writer of one fused kernel.
"""

import operator
from collections.abc import Callable
from typing import Any

from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.dtypes import BFLOAT16, FLOAT16
from samebits._primitives.fitting import convert
from samebits._primitives.registry import ops, plain

Formula = Callable[..., "Value"]


class Steps:
    """On the arrays of any library."""

    primitives = plain
    negative = operator.neg
    both, either, negated = operator.and_, operator.or_, operator.invert

    def __getattr__(self, name: str) -> Callable[..., Any]:
        step: Callable[..., Any] = getattr(self.primitives, name)
        setattr(self, name, step)
        return step

    def compare(self, relation: Callable[[Any, Any], Any], x: Array, y: Any) -> Any:
        return moves_of(x).compare(relation, x, y if hasattr(y, "dtype") else self.beside(y, x))

    def where(self, chosen: Array, x: Any, y: Any) -> Any:
        return moves_of(chosen).xp.where(chosen, x, y)

    def beside(self, number: float, x: Array) -> Any:
        """The number as an array of x's type."""
        return self.subtract(number, moves_of(x).zeros((), x))

    def abs(self, x: Array) -> Any:
        return self.where(moves_of(x).xp.signbit(x), self.multiply(x, -1), x)

    def copysign(self, x: Array, y: Array) -> Any:
        """Every NaN counts as positive."""
        is_negative = moves_of(y).xp.signbit(y) & ~moves_of(y).xp.isnan(y)
        return self.where(is_negative, self.multiply(size := self.abs(x), -1), size)

    def through_float16(self, x: Array) -> Any:
        """Rounded to float16, and then in x's type again."""
        return convert(convert(x, FLOAT16), x.dtype)

    def through_bfloat16(self, x: Array) -> Any:
        return convert(convert(x, BFLOAT16), x.dtype)

    def is_float64(self, x: Array) -> bool:
        return bool(x.dtype.itemsize == 8)


class _Recorded(Steps):
    """Each step has its derivative, and so has the formula."""

    primitives = ops


PLAIN, RECORDED = Steps(), _Recorded()


def _binary(name: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        step, y = getattr(self.steps, name), other.raw if type(other) is Value else other
        return Value(step(y, self.raw) if swapped else step(self.raw, y), self.steps)

    return method


def _unary(name: str) -> Callable[["Value"], "Value"]:
    return lambda self: Value(getattr(self.steps, name)(self.raw), self.steps)


def _relation(relation: Callable[[Any, Any], Any]) -> Callable[["Value", Any], Any]:
    def method(self: "Value", other: Any) -> "Value":
        y = other.raw if type(other) is Value else other
        return Value(self.steps.compare(relation, self.raw, y), self.steps)

    return method


class Value:
    __slots__ = ("raw", "steps")

    def __init__(self, raw: Any, steps: Steps) -> None:
        self.raw, self.steps = raw, steps

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __and__ = __rand__ = _binary("both")
    __or__ = __ror__ = _binary("either")
    __neg__, __abs__, __invert__ = _unary("negative"), _unary("abs"), _unary("negated")
    __lt__, __le__ = _relation(operator.lt), _relation(operator.le)
    __gt__, __ge__ = _relation(operator.gt), _relation(operator.ge)
    __eq__, __ne__ = _relation(operator.eq), _relation(operator.ne)

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on an array. Use f.where.")

    @property
    def is_float64(self) -> bool:
        return self.steps.is_float64(self.raw)


class _Functions:
    def __getattr__(self, name: str) -> Formula:
        def function(*operands: Any) -> Value:
            for first in operands:
                if type(first) is Value:
                    break
            raws = [x.raw if type(x) is Value else x for x in operands]
            return Value(getattr(first.steps, name)(*raws), first.steps)

        setattr(self, name, function)
        return function

    @staticmethod
    def beside(number: Any, x: Any) -> Value:
        """A number as a value like x. A value stays as it is."""
        return number if type(number) is Value else Value(x.steps.beside(number, x.raw), x.steps)


f = _Functions()


def run(steps: Steps, formula: Formula, *operands: Any, **settings: Any) -> Any:
    """The formula, a step at a time. Its arrays must all have the working type."""
    values = [Value(x, steps) if hasattr(x, "dtype") else x for x in operands]
    return formula(*values, **settings).raw
