"""JAX's special functions, by the formulas of sb.special."""

from typing import Any

import numpy as np

from samebits._formulas.erfinv import inverse_erf
from samebits._formulas.namespace import run
from samebits._modes.jax_mode.functions import STEPS
from samebits._modes.jax_mode.rules import Array, Rule
from samebits.special._evaluation import evaluate

KERNELS = {
    "lgamma": "lgamma",
    "digamma": "digamma",
    "polygamma": "polygamma",
    "zeta": "hurwitz_zeta",
    "bessel_i0e": "i0e",
    "bessel_i1e": "i1e",
    "igamma": "gammainc",
    "igammac": "gammaincc",
    "igamma_grad_a": "gammainc_slope",
    "regularized_incomplete_beta": "betainc",
}


def _by_kernel(name: str) -> Rule:
    return lambda *operands, out, **_: evaluate(name, *operands, dtype=out.dtype)


def _inverse_erf(x: Array, *, out: Any, **_: Any) -> Array:
    working = np.float64 if out.dtype == np.float64 else np.float32
    return run(STEPS, inverse_erf, x.astype(working)).astype(out.dtype)


RULES: dict[str, Rule] = {
    **{name: _by_kernel(kernel) for name, kernel in KERNELS.items()},
    "erf_inv": _inverse_erf,
}
