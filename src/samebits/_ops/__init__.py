"""The primitives: each checks its arguments, plans a job once for their layouts, and runs it."""

from samebits._ops.accumulator import Accumulator
from samebits._ops.arithmetic import add, astype, divide, fma, multiply, sqrt, subtract
from samebits._ops.cumsum import cumsum
from samebits._ops.index_add import index_add
from samebits._ops.products import dot, vecdot
from samebits._ops.reductions import mean, norm, std, sum, var

__all__ = [
    "Accumulator",
    "add",
    "astype",
    "cumsum",
    "divide",
    "dot",
    "fma",
    "index_add",
    "mean",
    "multiply",
    "norm",
    "sqrt",
    "std",
    "subtract",
    "sum",
    "var",
    "vecdot",
]
