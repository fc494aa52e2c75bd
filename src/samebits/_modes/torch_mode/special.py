"""PyTorch's special functions, by the formulas of sb.special."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._formulas.erfinv import inverse_erf
from samebits._formulas.namespace import Value, f
from samebits._modes.torch_mode.pointwise import by_formulas, pointwise, result_type, wide
from samebits._modes.torch_mode.tables import STOCK, replaces
from samebits.special._evaluation import evaluate

LOG_PI = float.fromhex("0x1.250d048e7a1bdp+0")

KERNELS = {
    "lgamma": "lgamma",
    "digamma": "digamma",
    "i0": "i0",
    "igamma": "gammainc",
    "igammac": "gammaincc",
    "special_erfcx": "erfcx",
    "special_i0e": "i0e",
    "special_i1": "i1",
    "special_i1e": "i1e",
    "special_log_ndtr": "log_ndtr",
    "special_modified_bessel_i0": "i0",
    "special_modified_bessel_i1": "i1",
    "special_ndtri": "ndtri",
    "special_zeta": "hurwitz_zeta",
}
for _name, _kernel in KERNELS.items():
    pointwise(_name, integers_too=not _name.startswith("igamma"), widens=False)(
        functools.partial(evaluate, _kernel)
    )


@pointwise("polygamma", integers_too=True, widens=False)
def polygamma(n: int, x: Tensor) -> Any:
    if n < 0:
        raise ValueError(f"polygamma(n, x) does not support negative n, and got {n}.")
    return evaluate("polygamma", n, wide(x), dtype=x.dtype)  # 16 bits may not hold n


pointwise("polygamma_", integers_too=True, widens=False)(lambda x, n: polygamma(n, x))


@replaces("mvlgamma", integers_too=True)
def log_multivariate_gamma(x: Tensor, p: int) -> Any:
    """The terms are float64 whatever x is, as they may cancel."""
    if p < 1 or x.dtype is torch.bool:
        return STOCK
    steps = torch.arange(p, dtype=torch.float64, device=x.device) * 0.5
    total = sb.sum(evaluate("lgamma", x.double()[..., None] - steps), -1)
    return sb.fma(total.new_full((), p * (p - 1) / 4), LOG_PI, total, dtype=result_type(x))


def _entropy(x: Value) -> Value:
    return f.where(x == 0, 0, f.where(x < 0, -math.inf, -x * f.log(x)))


def _times_log1p(x: Any, y: Any) -> Value:
    return f.where((x == 0) & (y == y), 0, x * f.log1p(f.beside(y, x)))


def _sinc(x: Value) -> Value:
    angle = x * math.pi
    return f.where(x == 0, 1, f.sin(angle) / angle)


by_formulas(
    integers_too=True,
    erfinv=inverse_erf,
    sinc=_sinc,
    special_entr=_entropy,
    special_xlog1py=_times_log1p,
)
