"""JAX's elementwise primitives as steps of a fused formula, with the bits of their own rules."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from samebits._core.dtypes import DType, scalar_bits
from samebits._formulas.namespace import Steps, Value, f
from samebits._frameworks.jax.rewriting import Eqn
from samebits._modes.jax_mode import arithmetic
from samebits._plans.work.fusion import Step, Term
from samebits._primitives.registry import curves

_WORKING_TYPES = np.dtype(np.float32), np.dtype(np.float64)  # a narrower one rounds at each step


class Writer(Steps):
    """Lists the steps that it is asked to take. A value is a `Term`."""

    def __init__(self, working_type: DType) -> None:
        self.working_type = working_type
        self.written: list[Step] = []
        for name in ("abs", "where", "negative", "both", "either", "negated"):
            setattr(self, name, partial(self._write, name))

    def __getattr__(self, name: str) -> Callable[..., Term]:
        return partial(self._write, name)

    def _write(self, name: str, *operands: Any) -> Term:
        terms = [x if type(x) is Term else self.beside(x, None) for x in operands]
        self.written.append(Step(name, tuple(terms)))
        return Term("step", len(self.written) - 1)

    def compare(self, relation: Callable[[Any, Any], Any], x: Any, y: Any) -> Term:
        return self._write(relation.__name__, x, y)

    def beside(self, number: float, x: Any) -> Term:
        return Term("constant", scalar_bits(number, self.working_type))


def _max(x: Value, y: Value) -> Value:
    """What the comparisons leave is two zeros or a NaN. Their sum is -0 only if both zeros are."""
    return f.where(x < y, y, f.where((x > y) | (x == y) & (x != 0), x, x + y))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "exp2": partial(f.pow, 2.0),
    **{
        own.jax_name or name: getattr(f, name)
        for name, own in curves().items()
        if (own.jax_name or name) not in arithmetic.RULES
    },
}
# On its own, each of these is a call of our kernels.
ARITHMETIC: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "sqrt": f.sqrt,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "integer_pow": arithmetic.integer_pow,
    **FUNCTIONS,
}
# A product makes any NaN the usual one, as the rules do. `where` copies bits, as XLA does.
_ON_FLOATS: dict[str, Callable[..., Value]] = {
    **ARITHMETIC,
    "neg": lambda x: x * -1,
    "abs": lambda x: abs(x) * 1,
    "max": _max,
    "min": lambda x, y: _max(-x, -y) * -1,
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
}
# These take booleans first: a condition, or all of their operands.
_ON_BOOLEANS: dict[str, Callable[..., Value]] = {
    "select_n": lambda chosen, x, y: f.where(chosen, y, x),
    "convert_element_type": lambda chosen: f.where(chosen, 1, 0),
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}


def float_types(eqn: Eqn) -> set[Any]:
    return {atom.aval.dtype for atom in (*eqn.invars, *eqn.outvars)} - {np.dtype(bool)}


def has_steps(eqn: Eqn) -> bool:
    name = eqn.primitive.name
    if name not in _ON_FLOATS and name not in _ON_BOOLEANS:
        return False
    types, booleans = float_types(eqn), [x.aval.dtype == bool for x in eqn.invars]
    if len(types) > 1 or not all(dtype in _WORKING_TYPES for dtype in types):
        return False
    if name == "select_n":
        return booleans == [True, False, False]
    if name in _ON_BOOLEANS:
        return all(booleans) and bool(types) == (name == "convert_element_type")
    return not any(booleans) and (name != "integer_pow" or eqn.params["y"] not in (0, 1))


def write(eqn: Eqn, operands: list[Value]) -> Value:
    """The result is always the writer's latest step."""
    name = eqn.primitive.name
    settings = {"y": eqn.params["y"]} if name == "integer_pow" else {}
    return (_ON_FLOATS.get(name) or _ON_BOOLEANS[name])(*operands, **settings)
