"""The parameters of distributions: reading them, and saying what is wrong with bad ones.

The kernels test the same conditions on arrays. Numbers are tested here, which saves a wait.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._arrays import describe, is_array, to_numpy
from samebits._core.dtypes import BOOL, FLOAT32, FLOAT64, DType, scalar_bits
from samebits._plans import default_float_mode
from samebits._plans.work.codes import Method
from samebits.random._address import Number, integer_number

NAMES = {
    Method.RANDOM: ("low", "high"),
    Method.UNIFORM: ("low", "high"),
    Method.NORMAL: ("loc", "scale"),
    Method.INTEGERS: ("low", "high"),
    Method.BERNOULLI: ("p", ""),
}

Rule = tuple[Any, str]  # where it is broken, and the advice


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python number that it is, and anything else as it came."""
    if isinstance(value, np.generic) or (type(value) is np.ndarray and value.ndim == 0):
        with default_float_mode():
            return to_numpy(value).item()
    return value


def read(method: Method, what: str, value: Any) -> Any:
    """A Number, or an array or list."""
    name = method.call
    if isinstance(value, (int, float)):
        if method is not Method.INTEGERS:
            return Number(scalar_bits(value, FLOAT64), FLOAT64)
        if isinstance(value, int):
            return integer_number(name, what, value)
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


_RULES: dict[Method, Callable[[Any, Any, DType, bool], list[Rule]]] = {
    Method.RANDOM: lambda *_: [],
    Method.UNIFORM: _uniform_rules,
    Method.NORMAL: lambda _, scale, *__: [(scale < 0, "scale must not be negative.")],
    Method.INTEGERS: _integer_rules,
    Method.BERNOULLI: lambda p, *_: [(~((p >= 0) & (p <= 1)), "p must be from 0 to 1.")],
}


def check(method: Method, first: Any, second: Any, dtype: DType, endpoint: bool) -> None:
    """Raise ValueError for the first element whose parameters, which are on the host, are bad."""
    kind = object if method is Method.INTEGERS else np.float64
    with default_float_mode(), np.errstate(all="ignore"):
        shape = np.broadcast_shapes(first.shape, second.shape)
        values = [np.broadcast_to(x, shape).ravel().astype(kind) for x in (first, second)]
        rules = _RULES[method](values[0], values[1], dtype, endpoint)
    broken = [(int(np.argmax(where)), k) for k, (where, _) in enumerate(rules) if where.any()]
    if not broken:
        return
    flat, rule = min(broken)
    got = " and ".join(
        f"{what} = {x[flat]}" for what, x in zip(NAMES[method], values, strict=True) if what
    )
    index = ", ".join(map(str, np.unravel_index(flat, shape)))
    where = f" at [{index}]" if math.prod(shape) > 1 else ""
    raise ValueError(f"{method.call}() got {got}{where}. {rules[rule][1]}")
