"""Claims for NumPy's and CuPy's functions when an argument or a result is complex."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._checker.judging import complex_claims as claims
from samebits._checker.judging.primitives import axes_of
from samebits._checker.watching import fourier_rules, numpy_rules
from samebits._checker.watching.numpy_rules import OUR_NAMES, as_operand, norm_by, tensordot_by
from samebits._primitives.sparse.formats import is_sparse

_OUR_NAMES = {name: ours for name, ours in OUR_NAMES.items() if ours in claims.ELEMENTWISE}
_OUR_NAMES |= {"absolute": "abs", "__abs__": "abs"}


def _elementwise(name: str, *operands: Any) -> Any:
    return claims.elementwise(name, *map(as_operand, operands))


def _converting(rule: Callable[..., Any]) -> Callable[..., Any]:
    """With dtype=, NumPy converts first."""

    def converted(
        a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = False
    ) -> Any:
        a = np.asarray(a, dtype)
        return rule(a, axis) if a.dtype.kind == "c" else None

    return converted


_total, _cumsum = _converting(claims.total), _converting(claims.cumsum)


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


def _dot(a: Any, b: Any, out: None = None) -> Any:
    a, b = as_operand(a), as_operand(b)
    if is_sparse(a) or is_sparse(b):
        return None
    if not (np.ndim(a) and np.ndim(b)):
        return claims.elementwise("multiply", a, b)
    return claims.contraction(a, b, ([a.ndim - 1], [max(b.ndim - 2, 0)]))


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
    "prod": _converting(lambda a, axis: claims.product(a, axes_of(a, axis))),
    "cumprod": _converting(_running_product),
    "var": functools.partial(_spread, False),
    "std": functools.partial(_spread, True),
    "linalg.norm": functools.partial(norm_by, claims.norm),
    "linalg.vector_norm": lambda x, axis=None, keepdims=False, ord=2: (
        claims.norm(x, ord, axis) if ord > 0 else None
    ),
    "trace": lambda a, offset=0, axis1=0, axis2=1: claims.total(
        np.diagonal(a, offset, axis1, axis2), -1
    ),
    "matmul": lambda a, b: claims.matmul(as_operand(a), as_operand(b)),
    "dot": _dot,
    "vdot": lambda a, b: claims.vecdot(np.ravel(a), np.ravel(b)),
    "vecdot": lambda a, b, axis=-1: claims.vecdot(a, b, axis),
    "inner": lambda a, b: tensordot_by(claims.contraction, a, b, (-1, -1)),
    "outer": lambda a, b: claims.elementwise("multiply", np.ravel(a)[:, None], np.ravel(b)),
    "tensordot": functools.partial(tensordot_by, claims.contraction),
    "einsum": functools.partial(_einsum, numpy_rules.RULES["einsum"]),
    "add.at": _add_at,
}
