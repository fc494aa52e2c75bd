"""The parameters of distributions: reading them, and saying what is wrong with bad ones.

The kernels test the same conditions on arrays. Numbers are tested here, which saves a wait.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._arrays import describe, is_array, to_numpy
from samebits._arrays.labels import is_labelled
from samebits._core.dtypes import BOOL, FLOAT32, FLOAT64, DType, scalar_bits
from samebits._plans import default_float_mode
from samebits._plans.work.codes import Method
from samebits.random._address import Number, integer_number

NAMES = {
    Method.UNIFORM: ("low", "high"),
    Method.NORMAL: ("loc", "scale"),
    Method.INTEGERS: ("low", "high"),
    Method.BERNOULLI: ("p", ""),
    Method.EXPONENTIAL: ("scale", ""),
    Method.GAMMA: ("shape", "scale"),
    Method.BETA: ("a", "b"),
    Method.DIRICHLET: ("alpha", ""),
    Method.POISSON: ("lam", ""),
    Method.BINOMIAL: ("n", "p"),
}

Rule = tuple[Any, str]  # where it is broken, and the advice


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python number that it is, and anything else as it came."""
    if isinstance(value, np.generic) or (type(value) is np.ndarray and value.ndim == 0):
        with default_float_mode():
            return to_numpy(value).item()
    return value


def _is_integer(method: Method, what: str) -> bool:
    """Such a parameter is not rounded to float64."""
    return method.formula is Method.INTEGERS or what == "n"


def read(method: Method, what: str, value: Any) -> Any:
    """A Number, or an array or list."""
    name = method.call
    if isinstance(value, (int, float)):
        if not _is_integer(method, what) or (what == "n" and isinstance(value, float)):
            return Number(scalar_bits(value, FLOAT64), FLOAT64)
        if isinstance(value, int):
            return integer_number(name, what, value)
    elif is_labelled(value):
        raise TypeError(f"{name}() takes no {type(value).__name__}. Pass {what}.to_numpy().")
    elif not is_array(value) and not isinstance(value, list | tuple | range):
        raise TypeError(f"{name}() needs a real number or an array for {what}, not {value!r}.")
    if method is Method.INTEGERS and (dtype := describe(value).dtype).is_float:
        raise TypeError(f"{name}() needs integers for {what}, not {dtype}. Convert it first.")
    return value


def _rounded(x: Any, dtype: DType) -> Any:
    distinct, places = np.unique(x, return_inverse=True)
    bits = np.array([scalar_bits(one, dtype) for one in distinct.tolist()], f"u{dtype.size}")
    return bits.view(dtype.numpy)[places].reshape(x.shape)


def _uniform_rules(low: Any, high: Any, dtype: DType, _: bool) -> list[Rule]:
    working = (FLOAT64 if dtype is FLOAT64 else FLOAT32).numpy
    least, bound = (_rounded(x, dtype).astype(working) for x in (low, high))
    return [
        (~np.isfinite(low) | ~np.isfinite(high), "Both must be finite."),
        (low > high, "low must not exceed high."),
        (~np.isfinite(bound - least), f"That range overflows {dtype}. Narrow it, or widen dtype."),
        ((least == bound) & (low != high), f"They are one number in {dtype}. Use a wider dtype."),
    ]


def _integer_rules(low: Any, high: Any, dtype: DType, endpoint: bool) -> list[Rule]:
    limits = (0, 1) if dtype is BOOL else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)
    most = high - (not endpoint)
    return [
        (
            low > most,
            "That range is empty: " + f"low must {'not exceed' if endpoint else 'be below'} high.",
        ),
        (
            (low < limits[0]) | (most > limits[1]),
            f"That range does not fit {dtype}. Narrow it, or use a wider dtype.",
        ),
    ]


def _sizes(x: Any, what: str) -> Rule:
    return ~(np.isfinite(x) & (x >= 0)), f"{what} must be finite, and not negative."


def _probabilities(p: Any) -> Rule:
    return ~((p >= 0) & (p <= 1)), "p must be from 0 to 1."


def _beta_rules(a: Any, b: Any, *_: Any) -> list[Rule]:
    valid = np.isfinite(a) & np.isfinite(b) & (a > 0) & (b > 0)
    return [(~valid, "Both must be positive and finite.")]


def _greatest_count(dtype: DType) -> int:
    return min(int(np.iinfo(dtype.numpy).max), 2**63 - 1)


def _advice_on_counts(dtype: DType) -> str:
    if dtype.size < 8:
        return "Use a wider dtype; JAX has 64-bit ones with jax_enable_x64."
    return "So large a count is normal to many digits: draw it with normal()."


def _poisson_rules(lam: Any, _: Any, dtype: DType, __: bool) -> list[Rule]:
    most = float(_greatest_count(dtype))
    limit = most - 10 * math.sqrt(most)
    advice = f"Counts fit {dtype} up to lam = {limit}. {_advice_on_counts(dtype)}"
    return [_sizes(lam, "lam"), (lam > limit, advice)]


def _binomial_rules(n: Any, p: Any, dtype: DType, _: bool) -> list[Rule]:
    real, most = n.astype(np.float64), _greatest_count(dtype)
    is_count = np.isfinite(real) & (real >= 0) & (real == np.floor(real))
    return [
        (~is_count, "n must be a whole number, and not negative."),
        (n > most, f"Counts fit {dtype} up to n = {most}. {_advice_on_counts(dtype)}"),
        _probabilities(p),
    ]


_RULES: dict[Method, Callable[[Any, Any, DType, bool], list[Rule]]] = {
    Method.UNIFORM: _uniform_rules,
    Method.NORMAL: lambda _, scale, *__: [(scale < 0, "scale must not be negative.")],
    Method.INTEGERS: _integer_rules,
    Method.BERNOULLI: lambda p, *_: [_probabilities(p)],
    Method.EXPONENTIAL: lambda scale, *_: [_sizes(scale, "scale")],
    Method.GAMMA: lambda shape, scale, *_: [_sizes(shape, "shape"), _sizes(scale, "scale")],
    Method.BETA: _beta_rules,
    Method.DIRICHLET: lambda alpha, *_: [_sizes(alpha, "alpha")],
    Method.POISSON: _poisson_rules,
    Method.BINOMIAL: _binomial_rules,
}


def check(method: Method, first: Any, second: Any, dtype: DType, endpoint: bool) -> None:
    """Raise ValueError for the first element whose parameters, which are on the host, are bad."""
    names = NAMES[method.formula]
    with default_float_mode(), np.errstate(all="ignore"):
        shape = np.broadcast_shapes(first.shape, second.shape)
        values = [
            np.broadcast_to(x, shape).ravel().astype(object if _is_integer(method, what) else float)
            for what, x in zip(names, (first, second), strict=True)
        ]
        rules = _RULES[method.formula](values[0], values[1], dtype, endpoint)
        if method is Method.DIRICHLET:
            empty = np.broadcast_to((first == 0).all(-1, keepdims=True), shape).ravel()
            rules.append((empty, "Each line of alpha needs a positive entry."))
    broken = [(int(np.argmax(where)), k) for k, (where, _) in enumerate(rules) if where.any()]
    if not broken:
        return
    flat, rule = min(broken)
    got = " and ".join(f"{what} = {x[flat]}" for what, x in zip(names, values, strict=True) if what)
    index = ", ".join(map(str, np.unravel_index(flat, shape)))
    where = f" at [{index}]" if math.prod(shape) > 1 else ""
    raise ValueError(f"{method.call}() got {got}{where}. {rules[rule][1]}")
