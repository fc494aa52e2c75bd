"""The primitives: each checks its arguments, plans a job once for their layouts, and runs it."""

from samebits._ops.accumulator import Accumulator
from samebits._ops.arithmetic import add, astype, divide, fma, multiply, sqrt, subtract
from samebits._ops.cumsum import cumsum
from samebits._ops.functions import (
    cos,
    erf,
    erfc,
    exp,
    expm1,
    log,
    log1p,
    log2,
    pow,
    rsqrt,
    sigmoid,
    sin,
    tanh,
)
from samebits._ops.index_add import index_add
from samebits._ops.products import dot, vecdot
from samebits._ops.reductions import mean, norm, std, sum, var

__all__ = [
    "Accumulator",
    "add",
    "astype",
    "cos",
    "cumsum",
    "divide",
    "dot",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "fma",
    "index_add",
    "log",
    "log1p",
    "log2",
    "mean",
    "multiply",
    "norm",
    "pow",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "std",
    "subtract",
    "sum",
    "tanh",
    "var",
    "vecdot",
]
