"""Claims for NumPy's and CuPy's functions when an argument or a result is complex."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._checker.judging import complex_claims as claims
from samebits._checker.judging.primitives import axes_of
from samebits._checker.trees import is_dense
from samebits._checker.watching import fourier_rules, numpy_rules
from samebits._primitives.sparse.formats import is_sparse

_OUR_NAMES = {"true_divide": "divide", "power": "pow", "absolute": "abs", "__abs__": "abs"}
_OUR_NAMES |= {f"arc{name}{h}": f"a{name}{h}" for name in ("sin", "cos", "tan") for h in ("", "h")}


def _array(x: Any) -> Any:
    is_kept = is_dense(x) or is_sparse(x) or type(x) in (bool, int, float, complex)
    return x if is_kept else np.asarray(x)


def _elementwise(name: str, *operands: Any) -> Any:
    return claims.elementwise(name, *map(_array, operands))


def _converting(rule: Callable[..., Any]) -> Callable[..., Any]:
    """With dtype=, NumPy converts first."""

    def converted(
        a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = False
    ) -> Any:
        a = np.asarray(a, dtype)
        return rule(a, axis) if a.dtype.kind == "c" else None

    return converted


_total, _cumsum = _converting(claims.total), _converting(claims.cumsum)


def _product(a: Any, axis: Any) -> Any:
    axes = axes_of(a, axis)
    return claims.products(a, lambda z: z.prod(axes), math.prod(a.shape[k] for k in axes))


def _running_product(a: Any, axis: Any) -> Any:
    return claims.products(a, lambda z: z.cumprod(axis), a.size if axis is None else a.shape[axis])


def _spread(
    root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    return claims.spread(a, axis, ddof, root=root) if dtype is None else None


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_matrix = x.ndim == 2 if axis is None else isinstance(axis, tuple) and len(axis) == 2
    if ord in (None, "fro"):
        return claims.norm(x, 2, axis)
    return None if of_matrix or isinstance(ord, str) or ord <= 0 else claims.norm(x, ord, axis)


def _dot(a: Any, b: Any, out: None = None) -> Any:
    a, b = _array(a), _array(b)
    if is_sparse(a) or is_sparse(b):
        return None
    if not (np.ndim(a) and np.ndim(b)):
        return claims.elementwise("multiply", a, b)
    return claims.contraction(a, b, ([a.ndim - 1], [max(b.ndim - 2, 0)]))


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    is_count = isinstance(axes, int)
    pairs: Any = (range(-axes, 0), range(axes)) if is_count else map(np.atleast_1d, axes)
    summed = [[k % x.ndim for k in own] for x, own in zip((a, b), pairs, strict=True)]
    return claims.contraction(a, b, summed)


def _einsum(real_rule: Any, subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """The real rule, with letters for the parts of the first factor and of the result."""
    inputs, arrow, kept = subscripts.replace(" ", "").partition("->")
    if len(operands) > 2 or "." in inputs:
        return None
    kept = (
        kept if arrow else "".join(k for k in sorted(inputs) if inputs.count(k) == 1 and k != ",")
    )
    first, comma, second = inputs.partition(",")
    pairs = claims.as_real_factor(np.asarray(operands[0]))[..., 0, :]
    if not comma:
        return real_rule(f"{first}1->{kept}1", pairs)
    factor = claims.as_real_factor(np.asarray(operands[1]))
    return real_rule(f"{first}0,{second}01->{kept}1", pairs, factor)


def _astype(x: Any, dtype: Any, *_: Any, **__: Any) -> Any:
    return claims.conversion(x, to_complex=np.dtype(dtype).kind == "c")


def _add_at(a: Any, indices: Any, b: Any) -> Any:
    return claims.added_at(a, np.arange(a.size).reshape(a.shape)[indices], b)


RULES: dict[str, Callable[..., Any]] = {
    **fourier_rules.NUMPY_RULES,
    **{name: functools.partial(_elementwise, name) for name in claims.ELEMENTWISE},
    **{name: functools.partial(_elementwise, ours) for name, ours in _OUR_NAMES.items()},
    "square": lambda z: claims.elementwise("multiply", z, z),
    "reciprocal": lambda z: claims.elementwise("divide", 1, z),
    "sign": claims.direction,
    "angle": claims.angle,
    "astype": _astype,
    "sum": _total,
    "add.reduce": lambda a, axis=0, **options: _total(a, axis, **options),
    "mean": _converting(functools.partial(claims.total, mean=True)),
    "cumsum": _cumsum,
    "add.accumulate": lambda a, axis=0, dtype=None: _cumsum(a, axis, dtype),
    "prod": _converting(_product),
    "cumprod": _converting(_running_product),
    "var": functools.partial(_spread, False),
    "std": functools.partial(_spread, True),
    "linalg.norm": _norm,
    "linalg.vector_norm": lambda x, axis=None, keepdims=False, ord=2: (
        claims.norm(x, ord, axis) if ord > 0 else None
    ),
    "trace": lambda a, offset=0, axis1=0, axis2=1: claims.total(
        np.diagonal(a, offset, axis1, axis2), -1
    ),
    "matmul": lambda a, b: claims.matmul(_array(a), _array(b)),
    "dot": _dot,
    "vdot": lambda a, b: claims.vecdot(np.ravel(a), np.ravel(b)),
    "vecdot": lambda a, b, axis=-1: claims.vecdot(a, b, axis),
    "inner": lambda a, b: _tensordot(a, b, (-1, -1)),
    "outer": lambda a, b: claims.elementwise("multiply", np.ravel(a)[:, None], np.ravel(b)),
    "tensordot": _tensordot,
    "einsum": functools.partial(_einsum, numpy_rules.RULES["einsum"]),
    "add.at": _add_at,
}
