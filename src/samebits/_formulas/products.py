"""Products of many factors, in fixed orders that the modes share. Each step rounds."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from samebits import _primitives as d
from samebits._arrays import describe_any
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import DType, sum_type
from samebits._formulas.operands import as_arrays, chosen_type
from samebits._formulas.trees import by_doubling, doubling_along, in_pairs, terms_first
from samebits._primitives.registry import Gradients, ops
from samebits._primitives.shapes import as_axes, as_axis, check_axes, check_axis

Multiply = Callable[[Array, Array], Array]


def pairwise_product(multiply: Multiply, x: Array, axes: Sequence[int]) -> Any:
    """Needs at least one factor. The product of one may be a view of x."""
    return in_pairs(lambda a, b: [multiply(a, b)], [terms_first(x, axes)])[0]


def _typed(name: str, x: ArrayLike, dtype: Any) -> tuple[Any, DType]:
    """The factors in the type of the steps, and the result's type."""
    (array,) = as_arrays(name, x)
    view = describe_any(moves_of(array).constant(array))
    result = chosen_type(name, sum_type(view.dtype), dtype, view.library.x64)
    return d.widened(array if view.dtype is result else ops.astype(array, result)), result


def _ones(shape: Sequence[int], like: Array) -> Any:
    return d.add(moves_of(like).zeros(tuple(shape), like), 1)


def _times_the_others(g: Array, factors: Any) -> Any:
    """Back down the tree: each factor gets its parent's share times its neighbour."""
    if (count := len(factors)) < 2:
        return g[None][:count]
    xp, half = moves_of(g).xp, count // 2
    left, right = factors[:-1:2], factors[1::2]
    above = _times_the_others(g, xp.concatenate([d.multiply(left, right), factors[2 * half :]]))
    pairs = xp.stack([d.multiply(above[:half], right), d.multiply(above[:half], left)], 1)
    return xp.concatenate([pairs.reshape(2 * half, *g.shape), above[half:]])


def _prod_derivative(g: Array, x: Array, axis: Any, dtype: Any) -> Gradients:
    axes = sorted(check_axes("prod", as_axes("prod", axis), x.ndim))
    order = [*axes, *(k for k in range(x.ndim) if k not in axes)]
    factors = terms_first(_typed("prod", x, dtype)[0], axes)
    shares = _times_the_others(d.widened(g).reshape(factors.shape[1:]), factors)
    shares = shares.reshape([x.shape[k] for k in order])
    return {"x": lambda: moves_of(g).permute(shares, [order.index(k) for k in range(x.ndim)])}


@d.differentiable(_prod_derivative, module="samebits")
def prod(x: ArrayLike, axis: Any = None, *, dtype: Any = None, keepdims: bool = False) -> Any:
    """The product of the elements: neighbours in C order are multiplied, level by level.

    Each step rounds, in float32 for the 16-bit types. The factors are first converted to `dtype`,
    as in NumPy. Integer products wrap.

    >>> float(prod([[1.5, 2.0], [3.0, 4.0]]))
    36.0
    """
    factors, result = _typed("prod", x, dtype)
    axes = check_axes("prod", as_axes("prod", axis), factors.ndim)
    shape = [
        1 if k in axes else n for k, n in enumerate(factors.shape) if keepdims or k not in axes
    ]
    if 0 in factors.shape:
        return ops.astype(_ones(shape, factors), result)
    return ops.astype(pairwise_product(d.multiply, factors, axes).reshape(shape), result)


def _along(x: Array, axis: Any) -> tuple[Any, int]:
    if axis is None or not x.ndim:
        x = x.reshape(math.prod(x.shape))
    return x, 0 if axis is None else check_axis("cumprod", as_axis("cumprod", axis), x.ndim)


def _cumprod_derivative(g: Array, x: Array, axis: Any, dtype: Any) -> Gradients:
    """Factor i gets the product before it times s[i] = g[i] + x[i + 1] s[i + 1]."""
    g, x = as_arrays("cumprod", g, x)
    xp, (factors, axis) = moves_of(g).xp, _along(_typed("cumprod", x, dtype)[0], axis)
    factors, sums = (xp.moveaxis(z, axis, 0) for z in (factors, d.widened(g)))
    links, reach = factors[1:], 1  # link i is the product from i + 1 to i + reach
    while reach < len(sums):
        sums = xp.concatenate([d.fma(links, sums[reach:], sums[:-reach]), sums[-reach:]])
        links, reach = d.multiply(links[:-reach], links[reach:]), 2 * reach
    later = d.multiply(by_doubling(d.multiply, factors[:-1]), sums[1:])
    return {"x": lambda: xp.moveaxis(xp.concatenate([sums[:1], later]), 0, axis).reshape(x.shape)}


@d.differentiable(_cumprod_derivative, module="samebits")
def cumprod(x: ArrayLike, axis: int | None = None, *, dtype: Any = None) -> Any:
    """Every prefix product along an axis (of the flattened array by default).

    For d = 1, 2, 4, ..., element i becomes x[i - d] x[i], so no prefix depends on what follows it.
    Types are as for `prod`, whose last bits may differ from the last prefix's.
    """
    factors, result = _typed("cumprod", x, dtype)
    return ops.astype(doubling_along(d.multiply, *_along(factors, axis)), result)
