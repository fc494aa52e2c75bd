"""Array operations that return the exact result rounded once: the same bits on every device."""

import functools as _functools

from samebits import distributed, linalg, montecarlo, nn, random, sparse, testing
from samebits._checker.check import check
from samebits._checker.judge import judge
from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.report import Report
from samebits._checker.reporting.verdict import Verdict
from samebits._checker.sampler import check_sampler
from samebits._core.errors import DeviceError, UnsupportedOperation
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
from samebits._modes.switch import disable, enable, register_replacement, reproducible
from samebits._ops import Accumulator
from samebits._ops.diff import diff
from samebits._ops.fingerprint import fingerprint
from samebits._plans import cuda as _cuda

__version__ = "0.1.0"

__all__ = [
    "Accumulator",
    "DeviceError",
    "Finding",
    "Report",
    "UnsupportedOperation",
    "Verdict",
    "add",
    "check",
    "check_sampler",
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
    "judge",
    "linalg",
    "log",
    "log1p",
    "log2",
    "matmul",
    "mean",
    "montecarlo",
    "multiply",
    "nn",
    "norm",
    "pow",
    "random",
    "register_replacement",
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
    from samebits._derivatives.fusing import check_fusion
    from samebits._selftest import check_module

    place = _functools.partial(upload, backend=_cuda.CudaBackend(modules, on_trial=True))
    if module.formula:
        check_fusion(module.formula, place)
    else:
        check_module(module.family, module.element, place)


_cuda.Modules.trial = _put_on_trial
