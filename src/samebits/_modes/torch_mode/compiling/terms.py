"""The mode's elementwise operators as formulas, which can be joined."""

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from samebits._formulas.activations import gelu_formula, silu_formula
from samebits._formulas.namespace import Formula, Value, f
from samebits._frameworks.torch.operators import Operator, form_of, tensors_in
from samebits._frameworks.torch.tensors import dense_kind
from samebits._modes.torch_mode.pointwise import FORMULAS, working_type
from samebits._primitives.registry import curves

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_CONVERSIONS = "_to_copy", "to", "type_as"


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """It is computed in the working type, and rounded to `dtype`."""

    formula: Formula
    args: tuple[Any, ...]  # terms, the nodes of a graph, and numbers
    options: Mapping[str, Any]
    dtype: Any


def _add(x: Value, y: Any, alpha: float = 1) -> Value:
    return x + y if alpha == 1 else f.fma(y, alpha, x)


def _subtract(x: Any, y: Any, alpha: float = 1) -> Any:
    return x - y if alpha == 1 else f.fma(y, -alpha, x)


def _square(x: Value, _: float = 2) -> Value:
    return x * x


# 16-bit results of these are float32 results, rounded again.
_OF_ANY_TYPE: dict[str, Formula] = {
    "add": _add,
    "div": operator.truediv,
    "gelu": lambda x, approximate="none": gelu_formula(approximate)(x),
    "mul": operator.mul,
    "neg": operator.neg,
    "relu": lambda x: f.where(x <= 0, 0, x),
    "rsub": lambda x, y, alpha=1: _subtract(y, x, alpha),
    "silu": silu_formula,
    "square": _square,
    "sub": _subtract,
}


def _formula(name: str, args: Any, dtype: Any) -> Formula | None:
    if name in _OF_ANY_TYPE or name in FORMULAS:
        return _OF_ANY_TYPE.get(name) or FORMULAS[name]
    exponent = args[1] if name == "pow" and not isinstance(args[1], Tensor) else None
    if exponent == 2:
        return _square
    rounds_once = name in curves() and name != "divide" and exponent not in (0.5, -0.5)
    return getattr(f, name) if rounds_once and dtype is working_type(dtype) else None


def term_of(
    called: Operator, args: Any, kwargs: Any, result: Any, known: Mapping[int, Any]
) -> Term | None:
    """`known` gives, by identity, what each tensor stands for."""
    form, tensors = form_of(called), tensors_in(args)
    if form.in_place or form.outs or "rounding_mode" in kwargs or tensors_in([*kwargs.values()]):
        return None
    if not (tensors and isinstance(result, Tensor) and all(id(x) in known for x in tensors)):
        return None
    working = working_type(result.dtype)
    for x in (*tensors, result):
        is_float = x.dtype in _FLOATS and dense_kind(x) and x.numel()
        if not (is_float and working_type(x.dtype) is working and x.device == result.device):
            return None
    if working is torch.float64 and not result.is_cpu:  # only the CPU fuses it
        return None
    if form.name in _CONVERSIONS:
        return Term(operator.mul, (known[id(args[0])], 1), {}, result.dtype)
    if not (formula := _formula(form.name, args, result.dtype)):
        return None
    if any(isinstance(x, bool | complex) for x in (*args, *kwargs.values())):
        return None
    named = tuple(known[id(x)] if isinstance(x, Tensor) else x for x in args)
    return Term(formula, named, kwargs, result.dtype)
