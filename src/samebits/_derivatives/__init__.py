"""The primitives with their derivatives, for PyTorch's autograd and for JAX.

A derivative is a composite: a fixed formula of primitives, and so differentiable in turn.
"""

from samebits._derivatives.attach import differentiable
from samebits._derivatives.elementwise import (
    add,
    cos,
    divide,
    erf,
    erfc,
    exp,
    expm1,
    fma,
    log,
    log1p,
    log2,
    multiply,
    pow,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    subtract,
    tanh,
)
from samebits._derivatives.fitting import convert, sum, sum_products, widened
from samebits._derivatives.products import dot, matmul, vecdot
from samebits._derivatives.reductions import cumsum, index_add, mean, norm, std, var

__all__ = [
    "add",
    "convert",
    "cos",
    "cumsum",
    "differentiable",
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
    "matmul",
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
    "sum_products",
    "tanh",
    "var",
    "vecdot",
    "widened",
]
