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


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    own.jax_name or name: getattr(f, name)
    for name, own in curves().items()
    if (own.jax_name or name) not in arithmetic.RULES
}
# On its own, each of these is a call of our kernels, except in a short loop.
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
    **_FUNCTIONS,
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


def working_types(eqn: Eqn) -> set[Any]:
    """Its float types; or for a cast between two, the wider."""
    types = {atom.aval.dtype for atom in (*eqn.invars, *eqn.outvars)} - {np.dtype(bool)}
    return {max(types, key=lambda dtype: dtype.itemsize)} if _is_cast(eqn) else types


def narrows(eqn: Eqn) -> bool:
    """Such an equation can only end a formula, whose result is rounded as it is stored."""
    return _is_cast(eqn) and eqn.outvars[0].aval.dtype not in working_types(eqn)


def _is_cast(eqn: Eqn) -> bool:
    """One that a formula makes as it stores its result, or loads a 16-bit operand as float32."""
    if eqn.primitive.name != "convert_element_type":
        return False
    source, target = (atom.aval.dtype.itemsize for atom in (*eqn.invars, *eqn.outvars))
    return bool(source > target > 1 or (source, target) == (2, 4))


def has_steps(eqn: Eqn) -> bool:
    name = eqn.primitive.name
    if name not in _ON_FLOATS and name not in _ON_BOOLEANS:
        return False
    types, booleans = working_types(eqn), [x.aval.dtype == bool for x in eqn.invars]
    if len(types) > 1 or not all(dtype in _WORKING_TYPES for dtype in types):
        return False
    if _is_cast(eqn):
        return True
    if name == "select_n":
        return booleans == [True, False, False]
    if name in _ON_BOOLEANS:
        return all(booleans) and bool(types) == (name == "convert_element_type")
    return not any(booleans) and (name != "integer_pow" or eqn.params["y"] not in (0, 1))


def is_call(eqn: Eqn) -> bool:
    """Whether on its own it is a call of our kernels, even in a short loop."""
    return eqn.primitive.name in _FUNCTIONS or _is_cast(eqn)


def write(eqn: Eqn, operands: list[Value]) -> Value:
    """The result is always the writer's latest step."""
    if _is_cast(eqn):
        return operands[0] * 1
    name = eqn.primitive.name
    settings = {"y": eqn.params["y"]} if name == "integer_pow" else {}
    return (_ON_FLOATS.get(name) or _ON_BOOLEANS[name])(*operands, **settings)
