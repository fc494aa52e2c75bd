"""Claims for PyTorch's operators when an argument or a result is complex."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from samebits._checker.judging import complex_claims as claims
from samebits._checker.watching import fourier_rules
from samebits._checker.watching.torch_rules import _numbered, _operands, axes_of, plain


def _elementwise(name: str, *operands: Any, rounding_mode: str | None = None) -> Any:
    return None if rounding_mode else claims.elementwise(name, *_operands(*operands))


def _sum_of_two(name: str, x: Any, y: Any, alpha: Any = 1) -> Any:
    if alpha == 1:
        return _elementwise(name, x, y)
    return _elementwise("fma", y, alpha if name == "add" else -alpha, x)


def _plus_product(divides: bool, x: Any, a: Any, b: Any, value: Any = 1) -> Any:
    return claims.plus_product(x, a, b, plain(value), divides=divides)


def _converting(rule: Callable[..., Any]) -> Callable[..., Any]:
    """With dtype=, PyTorch converts first."""

    def converted(x: Any, *args: Any, dtype: Any = None) -> Any:
        dtype = dtype or x.dtype
        return rule(x.to(dtype), *args) if dtype.is_complex and x.layout is torch.strided else None

    return converted


def _total(mean: bool, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return claims.total(x, axes_of(x, dim), mean=mean)


def _product(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return claims.product(x, axes_of(x, dim))


def _running_product(x: Any, dim: int) -> Any:
    return claims.products(x, lambda z: z.cumprod(dim), x.shape[dim]) if x.ndim else None


def _spread(root: bool, x: Any, dim: Any = None, *, correction: Any = None, **_: Any) -> Any:
    axes, ddof = axes_of(x, dim), 1 if correction is None else correction
    return [claims.spread(x, axes, float(ddof), root=root), claims.total(x, axes, mean=True)]


def _norm(x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False) -> Any:
    ord = 2 if ord is None else ord
    return claims.norm(x, ord, axes_of(x, dim)) if ord > 0 and x.numel() else None


def _with_addend(add: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    is_plain = alpha == 1 and beta in (0, 1) and add.layout is torch.strided
    return claims.matmul(a, b, add if beta else None) if is_plain else None


def _index_add(x: Any, dim: int, index: Any, values: Any, alpha: Any = 1) -> Any:
    if alpha != 1 or not x.ndim or values.ndim != x.ndim:
        return None
    return claims.index_add(x, index.reshape(-1), values, dim)


def _scatter_add(x: Any, dim: int, index: Any, values: Any) -> Any:
    if not index.numel():
        return None
    corner = values[tuple(map(slice, index.shape))] if values.ndim else values
    return claims.added_at(x, _numbered(x).gather(dim, index), corner.reshape(index.shape))


def _index_put(x: Any, indices: Any, values: Any, *_: Any) -> Any:
    places = torch.ops.aten.index.Tensor(_numbered(x), indices)
    values = values.to(x.device).reshape(values.shape[max(values.ndim - places.ndim, 0) :])
    return claims.added_at(x, places, values)


RULES: dict[str, Callable[..., Any]] = {
    **fourier_rules.TORCH_RULES,
    **{name: functools.partial(_elementwise, name) for name in claims.ELEMENTWISE},
    "add": functools.partial(_sum_of_two, "add"),
    "sub": functools.partial(_sum_of_two, "subtract"),
    "rsub": lambda x, y, alpha=1: _sum_of_two("subtract", y, x, alpha),
    "mul": functools.partial(_elementwise, "multiply"),
    "div": functools.partial(_elementwise, "divide"),
    "reciprocal": lambda z: claims.elementwise("divide", 1, z),
    "addcmul": functools.partial(_plus_product, False),
    "addcdiv": functools.partial(_plus_product, True),
    "tanh_backward": functools.partial(claims.times_conjugate_slope, "tanh"),
    "sigmoid_backward": functools.partial(claims.times_conjugate_slope, "sigmoid"),
    "sgn": claims.direction,
    "angle": claims.angle,
    "polar": claims.polar,
    "_to_copy": lambda x, dtype, **_: claims.conversion(x, to_complex=dtype.is_complex),
    "sum": _converting(functools.partial(_total, False)),
    "mean": _converting(functools.partial(_total, True)),
    "trace": lambda x: claims.total(x.diagonal()),
    "cumsum": _converting(claims.cumsum),
    "prod": _converting(_product),
    "cumprod": _converting(_running_product),
    **dict.fromkeys(("var", "var_mean"), functools.partial(_spread, False)),
    **dict.fromkeys(("std", "std_mean"), functools.partial(_spread, True)),
    **dict.fromkeys(("linalg_vector_norm", "norm"), _converting(_norm)),
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), claims.matmul),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), _with_addend),
    "addr": lambda add, x, y, **factors: _with_addend(add, x[:, None], y[None], **factors),
    "vdot": claims.vecdot,
    "index_add": _index_add,
    "scatter_add": _scatter_add,
    **dict.fromkeys(("index_put", "_index_put_impl", "_unsafe_index_put"), _index_put),
}
