"""Claims for JAX's primitives. A rule takes NumPy operands, and the primitive's parameters."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging import long_double, primitives, special
from samebits._checker.judging.primitives import function_of
from samebits._checker.judging.sums import Sum, linear
from samebits._checker.watching import elementwise_rules
from samebits._core.dtypes import DType
from samebits._modes.jax_mode import portable
from samebits._modes.jax_mode.routing import RULES as EXACT
from samebits._modes.jax_mode.special import KERNELS as SPECIAL_KERNELS
from samebits._primitives.registry import curves

# These round nothing.
_SELECTING_NAMES = """
    abs bcoo_extract bcoo_fromdense bcoo_sort_indices bcoo_transpose bcsr_extract bcsr_fromdense
    ceil clamp cummax cummin floor iota max min neg nextafter
    reduce_window_max reduce_window_min rem round scatter scatter-max scatter-min
    select_and_gather_add sign sort stage top_k
"""
SELECTING = portable.MOVES | portable.PLUMBING | frozenset(_SELECTING_NAMES.split())

# What these must give, by NumPy.
SELECTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda x, **_: abs(x),
    "neg": lambda x, **_: -x,
    "max": lambda x, y, **_: np.maximum(x, y),
    "min": lambda x, y, **_: np.minimum(x, y),
    "clamp": lambda low, x, high, **_: np.minimum(np.maximum(x, low), high),
    "select_n": lambda which, *cases, **_: np.choose(which.astype(np.intp), cases, mode="clip"),
}

_OUR_NAMES = {
    "add_any": "add",
    "sub": "subtract",
    "mul": "multiply",
    **{curve.jax_name: name for name, curve in curves().items() if curve.jax_name},
}


def _elementwise(name: str, *operands: Any, **_: Any) -> Any:
    return elementwise_rules.RULES[name](*operands)


def _special(name: str, *operands: Any, **_: Any) -> Any:
    return special.claim(name, *operands)


def _horner(x: Any, *coefficients: Any) -> Any:
    return functools.reduce(lambda total, term: total * x + term, reversed(coefficients))


def _exactly(name: str, out: Any, **params: Any) -> Callable[..., Any]:
    """The primitive as `reproducible` computes it, for `linear`."""

    def evaluate(args: list[Any], dtype: DType) -> Any:
        with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
            shape = jax.ShapeDtypeStruct(out.shape, dtype.numpy)
            return np.asarray(EXACT[name](*map(jax.device_put, args), out=shape, **params))

    return evaluate


def _linear(name: str, *factors: int, **traits: Any) -> Callable[..., Sum]:
    return lambda *args, **params: linear(_exactly(name, **params), args, factors, **traits)


def _convolution(x: Any, kernel: Any, **params: Any) -> Any:
    count = kernel.size // max(kernel.shape[params["dimension_numbers"].rhs_spec[0]], 1)
    evaluate = _exactly("conv_general_dilated", **params)
    return linear(evaluate, (x, kernel), (0, 1), count, is_normwise=True)


def _dot_general(a: Any, b: Any, *, dimension_numbers: Any, **_: Any) -> Any:
    return primitives.contraction(a, b, *dimension_numbers)


def _extreme(name: str, x: Any, *, axes: Any, out: Any, **_: Any) -> Any:
    if not x.size:  # there is nothing to miss
        return primitives.conversion(ops.host(out))
    return primitives.extreme(name, x, tuple(axes))


def _cumsum(x: Any, *, axis: int, reverse: bool, **params: Any) -> Any:
    if not reverse:
        return primitives.cumsum(x, axis)
    return _linear("cumsum", 0)(x, axis=axis, reverse=reverse, **params)


def _cumprod(x: Any, *, axis: int, reverse: bool, **_: Any) -> Any:
    turn = axis if reverse else ()
    return long_double.products(
        x, lambda z: np.flip(np.flip(z, turn).cumprod(axis), turn), x.shape[axis]
    )


RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_elementwise, name) for name in elementwise_rules.RULES},
    **{name: functools.partial(_elementwise, ours) for name, ours in _OUR_NAMES.items()},
    "integer_pow": lambda x, y, **_: primitives.elementwise("pow", x, y),
    "one_minus_square": lambda x, **_: function_of(lambda x: 1 - x * x, x),
    "fmuladd": lambda x, y, z, **_: primitives.elementwise("fma", x, y, z),
    "polynomial": lambda x, *coefficients, **_: function_of(_horner, x, *coefficients),
    **{name: functools.partial(_special, ours) for name, ours in SPECIAL_KERNELS.items()},
    "erf_inv": functools.partial(_special, "erfinv"),
    "convert_element_type": lambda x, **_: primitives.conversion(x),
    "reduce_sum": lambda x, axes, **_: primitives.total(x, tuple(axes)),
    "reduce_max": functools.partial(_extreme, "maximum"),
    "reduce_min": functools.partial(_extreme, "minimum"),
    "reduce_prod": lambda x, axes, **_: long_double.product(x, tuple(axes)),
    "cumprod": _cumprod,
    "cumsum": _cumsum,
    "dot_general": _dot_general,
    "conv_general_dilated": _convolution,
    "scatter-add": _linear("scatter-add", 2, addend=0),
    "reduce_window_sum": _linear("reduce_window_sum", 0),
    "bcoo_dot_general": _linear("bcoo_dot_general", 0, 2),
    "bcsr_dot_general": _linear("bcsr_dot_general", 0, 3),
    # Integers would tie for the maximum.
    "select_and_scatter_add": _linear("select_and_scatter_add", 0, replays=False),
}


def rows_of(name: str, params: dict[str, Any]) -> tuple[int, ...]:
    if name != "dot_general":
        return ()
    (summed, _), (batch, _) = params["dimension_numbers"]
    return () if batch or 0 in summed else (0,)
