"""Array operations that return the exact result rounded once: the same bits on every device."""

import functools as _functools

from samebits import distributed, linalg, nn, random, sparse, testing
from samebits._backends import cuda as _cuda
from samebits._derivatives import (
    add,
    cos,
    cumsum,
    divide,
    dot,
    erf,
    erfc,
    exp,
    expm1,
    fma,
    index_add,
    log,
    log1p,
    log2,
    matmul,
    mean,
    multiply,
    norm,
    pow,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    std,
    subtract,
    sum,
    tanh,
    var,
    vecdot,
)
from samebits._errors import DeviceError, UnsupportedOperation
from samebits._modes.switch import disable, enable, reproducible
from samebits._ops import Accumulator
from samebits._ops.diff import diff
from samebits._ops.fingerprint import fingerprint

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "DeviceError",
    "UnsupportedOperation",
    "add",
    "cos",
    "cumsum",
    "diff",
    "disable",
    "distributed",
    "divide",
    "dot",
    "enable",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "fingerprint",
    "fma",
    "index_add",
    "linalg",
    "log",
    "log1p",
    "log2",
    "matmul",
    "mean",
    "multiply",
    "nn",
    "norm",
    "pow",
    "random",
    "reproducible",
    "rsqrt",
    "sigmoid",
    "sin",
    "sparse",
    "sqrt",
    "std",
    "subtract",
    "sum",
    "tanh",
    "testing",
    "var",
    "vecdot",
]


def _put_on_trial(modules: _cuda.Modules, module: _cuda.Module) -> None:
    from samebits._arrays.own_arrays import upload
    from samebits._selftest import check_module

    backend = _cuda.CudaBackend(modules, on_trial=True)
    check_module(module.family, module.element, _functools.partial(upload, backend=backend))


_cuda.Modules.trial = _put_on_trial
