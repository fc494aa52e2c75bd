"""The claim that each of samebits' operations makes, with that operation's own arguments."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging import layers
from samebits._checker.judging.balls import CURVES, Ball
from samebits._checker.judging.claim import Claim
from samebits._checker.judging.stepwise import Stepwise
from samebits._checker.judging.sums import Sum
from samebits._core.dtypes import DType, promote, working_type
from samebits._formulas import convolution
from samebits._primitives import plain
from samebits._primitives.shapes import as_axes, check_axes
from samebits._primitives.sparse.formats import is_sparse, parts_of
from samebits._primitives.sparse.prepared import Prepared, from_parts


def axes_of(x: Any, axis: Any) -> tuple[int, ...]:
    return tuple(check_axes("judge", as_axes("judge", axis), x.ndim)) if x.ndim else ()


def _listed(*parts: Any) -> Any:
    return np.concatenate([ops.host(ops.wide(x)).ravel() for x in parts if x is not None])


def _at(x: Any, shape: Any, index: Any) -> Any:
    return None if x is None else ops.xp_of(x).broadcast_to(x, tuple(shape))[(*index, ...)]


def total(x: Any, axis: Any = None, *, mean: bool = False) -> Sum:
    axes = axes_of(x, axis)
    count = math.prod(x.shape[k] for k in axes)

    def terms(index: tuple[int, ...], x: Any, _: None) -> tuple[Any, float]:
        kept = iter(index)
        line = x[(*(slice(None) if k in axes else next(kept) for k in range(x.ndim)), ...)]
        return _listed(line), 1 / max(count, 1) if mean else 1

    def compute(x: Any, _: None, dtype: DType) -> Any:
        return (plain.mean if mean else plain.sum)(x, axes, dtype=dtype)

    return Sum(compute, (x,), count, terms_of=terms, is_scaled=mean)


def cumsum(x: Any, axis: int | None = None) -> Sum:
    x, (axis,) = (x.reshape(-1), (0,)) if axis is None or not x.ndim else (x, axes_of(x, axis))
    counts = np.arange(1, x.shape[axis] + 1).reshape(-1, *[1] * (x.ndim - axis - 1))

    def terms(index: tuple[int, ...], x: Any, _: None) -> tuple[Any, float]:
        return _listed(x[(*index[:axis], slice(index[axis] + 1), *index[axis + 1 :])]), 1

    def compute(x: Any, _: None, dtype: DType) -> Any:
        return plain.cumsum(x, axis, dtype=dtype)

    return Sum(compute, (x,), ops.beside(x, counts), terms_of=terms)


def vecdot(x: Any, y: Any, axis: int = -1) -> Sum:
    x, y = (ops.xp_of(z).moveaxis(z, axis, -1) for z in (x, y))
    shape = np.broadcast_shapes(tuple(x.shape), tuple(y.shape))

    def terms(index: tuple[int, ...], x: Any, y: Any, _: None) -> tuple[Any, float]:
        return _listed(_at(x, shape, index)) * _listed(_at(y, shape, index)), 1

    return Sum(
        lambda x, y, _, dtype: plain.vecdot(x, y, dtype=dtype), (x, y), shape[-1], terms_of=terms
    )


def matmul(a: Any, b: Any, add: Any = None) -> Sum:
    if add is not None and not hasattr(add, "dtype"):
        add = ops.beside(b, ops.cast(np.asarray(float(add)), working_type(ops.type_of(b))))
    if is_sparse(a):
        return _sparse_product(a, b, add)
    batch = np.broadcast_shapes(tuple(a.shape[:-2]), tuple(b.shape[:-2]))
    rows, columns = tuple(a.shape[-2:-1]), tuple(b.shape[-1:]) * (b.ndim > 1)

    def terms(index: tuple[int, ...], a: Any, b: Any, add: Any) -> tuple[Any, float]:
        b, count = b.swapaxes(-1, -2) if columns else b, a.shape[-1]
        row = _at(a, (*batch, *rows, count), index[: len(batch + rows)])
        column = _at(b, (*batch, *columns, count), index[: len(batch)] + index[len(batch + rows) :])
        return _listed(_listed(row) * _listed(column), _at(add, batch + rows + columns, index)), 1

    def compute(a: Any, b: Any, add: Any, dtype: DType) -> Any:
        return plain.matmul(a, b, add=add, dtype=dtype)

    def sample(result: Any) -> tuple[Sum, Any]:
        down, across = (slice(None, None, n // 64 | 1) for n in rows + columns)
        whole = batch + rows + columns
        part = None if add is None else _at(add, whole, ())[..., down, across]
        claim = matmul(a[..., down, :], b[..., across], part)
        return claim, result.reshape(whole)[..., down, across]

    count = a.shape[-1] + (add is not None)
    return Sum(compute, (a, b), count, add, terms, sample if rows and columns else None)


def contraction(a: Any, b: Any, summed: Any, batch: Any = ((), ())) -> Sum:
    return matmul(*as_matrices(a, b, summed, batch))


def as_matrices(a: Any, b: Any, summed: Any, batch: Any) -> tuple[Any, Any]:
    """Given the axes of each. Their product has the batch axes, then a's others, then b's."""

    def matrices(x: Any, summed: Any, batch: Any) -> Any:
        groups = batch, [k for k in range(x.ndim) if k not in (*summed, *batch)], summed
        sizes = [math.prod(x.shape[k] for k in group) for group in groups]
        return x.transpose([k for group in groups for k in group]).reshape(sizes)

    left, right = map(matrices, (a, b), summed, batch)
    return left, right.swapaxes(1, 2)


def prepared_beside(like: Any, matrix: Any) -> Prepared:
    if isinstance(matrix, Prepared):
        return matrix
    format, shape, *arrays = parts_of(matrix.detach() if ops.is_tensor(matrix) else matrix)
    return from_parts(format, shape, *(ops.beside(like, x) for x in arrays))


def _sparse_product(a: Any, b: Any, add: Any) -> Sum:
    shape, *views = prepared_beside(b, a)._csr
    values, pointers, indices = (ops.beside(b, view.array) for view in views)
    counts = (pointers[1:] - pointers[:-1] + 1).reshape(-1, *[1] * (b.ndim > 1))

    def compute(values: Any, b: Any, add: Any, dtype: DType) -> Any:
        return plain.matmul(
            from_parts("csr", shape, values, pointers, indices), b, add=add, dtype=dtype
        )

    def terms(index: tuple[int, ...], values: Any, b: Any, add: Any) -> tuple[Any, float]:
        row = slice(int(pointers[index[0]]), int(pointers[index[0] + 1]))
        products = _listed(values[row]) * _listed(b[(indices[row], *index[1:])])
        return _listed(products, _at(add, (shape[0], *b.shape[1:]), index)), 1

    return Sum(compute, (values, b), counts, add, terms if b.ndim <= 2 else None)


def index_add(x: Any, index: Any, values: Any, axis: int = 0) -> Sum:
    (axis,), bins = axes_of(x, axis), x.shape[axis]
    if not hasattr(values, "dtype"):
        values = ops.beside(x, ops.cast(np.asarray(float(values)), ops.type_of(x)))
    spread = (*x.shape[:axis], len(index), *x.shape[axis + 1 :])
    counts = plain.index_add(ops.beside(x, np.ones(bins)), index, 1.0)

    def compute(values: Any, x: Any, dtype: DType) -> Any:
        common = promote(dtype, ops.type_of(x), ops.type_of(values))
        return ops.cast(plain.index_add(ops.cast(x, common), index, values, axis=axis), dtype)

    def terms(at: tuple[int, ...], values: Any, x: Any) -> tuple[Any, float]:
        mine = (index == at[axis]) | (index == at[axis] - bins)
        line = _at(values, spread, (*at[:axis], slice(None), *at[axis + 1 :]))
        return _listed(x[(*at, ...)], line[mine]), 1

    return Sum(compute, (values,), counts.reshape(-1, *[1] * (x.ndim - axis - 1)), x, terms)


def added_at(x: Any, places: Any, values: Any) -> Sum:
    """`places` count x's elements in C order."""
    values = ops.xp_of(x).broadcast_to(values, places.shape)
    return index_add(x.reshape(-1), places.reshape(-1), values.reshape(-1))


def conv2d(
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Sum:
    window = convolution._window(weight, stride, padding, dilation)

    def compute(x: Any, weight: Any, bias: Any, dtype: DType) -> Any:
        return convolution.convolve(x, weight, bias, window, groups, dtype)

    factors = input[None] if input.ndim == 3 else input, weight
    return Sum(compute, factors, math.prod(weight.shape[1:]) + 1, bias, is_normwise=True)


_ARITHMETIC: dict[str, Callable[..., Ball]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "pow": operator.pow,
    "hypot": Ball.hypot,
    "atan2": Ball.atan2,
    "fma": lambda x, y, z: x * y + z,
}
ELEMENTWISE = (*_ARITHMETIC, *(name for name in CURVES if name not in _ARITHMETIC))


def elementwise(name: str, *operands: Any, casts: bool = True) -> Stepwise:
    function = getattr(plain, name)
    steps = _ARITHMETIC.get(name) or (lambda x: x.apply(name))
    return Stepwise(
        steps,
        operands,
        lambda dtype: function(*operands, dtype=dtype),
        is_strict=True,
        is_elementwise=True,
        casts=casts,
        ulps=CURVES[name].stock_ulps if name in CURVES else 0,
    )


def function_of(steps: Callable[..., Ball], *operands: Any) -> Stepwise:
    """An elementwise function that is not one of our primitives."""
    return Stepwise(steps, operands, is_elementwise=True, casts=True)


def conversion(x: Any) -> Stepwise:
    return Stepwise(
        lambda x: Ball(x.model, x.value, rounds=True),
        (x,),
        functools.partial(ops.cast, x),
        is_strict=True,
        is_elementwise=True,
    )


def spread(x: Any, axis: Any = None, ddof: float = 0, *, root: bool = False) -> Stepwise:
    axes = axes_of(x, axis)

    def steps(x: Ball) -> Ball:
        variance = layers.moments(x, axes, ddof)[1]
        return variance.apply("sqrt") if root else variance

    def exact(dtype: DType) -> Any:
        return (plain.std if root else plain.var)(x, axes, ddof=ddof, dtype=dtype)

    return Stepwise(steps, (x,), exact if (4 * float(ddof)).is_integer() else None)


def norm(x: Any, ord: float = 2, axis: Any = None) -> Stepwise:
    axes = axes_of(x, axis)

    def steps(x: Ball) -> Ball:
        if ord == math.inf:
            return Ball(x.model, plain.norm(x.value, ord=ord, axis=axes))
        return layers.norm(x, ord, axes)

    def exact(dtype: DType) -> Any:
        return plain.norm(x, ord=ord, axis=axes, dtype=dtype)

    return Stepwise(steps, (x,), exact if ord in (1, 2, math.inf) else None)


def extreme(name: str, x: Any, axes: tuple[int, ...]) -> Stepwise:
    """The "maximum" or "minimum", by halving, which shares no code with the library's reduction."""

    def value(x: Any) -> Any:
        xp = ops.xp_of(x)
        for axis in axes:
            x = x.swapaxes(0, axis)
            while (half := (len(x) + 1) // 2) < len(x):
                x = getattr(xp, name)(x[:half], x[-half:])
            x = x.swapaxes(0, axis)
        return x

    return Stepwise(
        lambda x: Ball(x.model, value(x.value)),
        (x,),
        lambda dtype: ops.cast(value(x), dtype),
        is_strict=True,
    )


def _along(layer: Callable[..., Ball], default: Any = -1) -> Callable[..., Stepwise]:
    def claim(input: Any, dim: Any = default, keepdim: bool = False) -> Stepwise:
        return Stepwise(lambda x: layer(x, axes_of(input, dim)), (input,))

    return claim


def trailing(x: Any, normalized_shape: Any) -> tuple[int, ...]:
    rank = 1 if hasattr(normalized_shape, "__index__") else len(normalized_shape)
    return tuple(range(x.ndim - rank, x.ndim))


def layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Stepwise:
    axes = trailing(input, normalized_shape)
    return Stepwise(lambda *balls: layers.normalized(*balls, axes, eps)[0], (input, weight, bias))  # type: ignore[call-arg]


def default_epsilon(x: Any) -> float:
    return 2 * ops.unit_of(working_type(ops.type_of(x)))


def rms_norm(
    input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None
) -> Stepwise:
    axes, eps = trailing(input, normalized_shape), default_epsilon(input) if eps is None else eps
    return Stepwise(
        lambda x, weight: layers.rms_normalized(x, weight, axes, eps)[0], (input, weight)
    )


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    gradient: Any = None,
) -> Stepwise | None:
    """With `gradient`, the three gradients. Which weights dropout kept is unknown."""

    def steps(q: Ball, k: Ball, v: Ball, mask: Ball | None, g: Ball | None) -> Any:
        factor = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else scale
        layer = layers.Attention(q, k, v, mask, is_causal, factor, ops.type_of(query))
        return layer.output() if g is None else layer.gradients(g)

    operands = query, key, value, layers.additive(attn_mask), gradient
    return None if dropout_p else Stepwise(steps, operands, has_products=True)


CLAIMS: dict[str, Callable[..., Claim | None]] = {
    **{
        name: functools.partial(
            lambda name, **operands: elementwise(name, *operands.values(), casts=False), name
        )
        for name in ELEMENTWISE
    },
    "sum": total,
    "mean": functools.partial(total, mean=True),
    "var": spread,
    "std": functools.partial(spread, root=True),
    "norm": norm,
    "dot": vecdot,
    "vecdot": vecdot,
    "cumsum": cumsum,
    "index_add": index_add,
    "matmul": matmul,
    "conv2d": conv2d,
    "softmax": _along(layers.softmax),
    "log_softmax": _along(layers.log_softmax),
    "logsumexp": _along(layers.logsumexp, None),
    "layer_norm": layer_norm,
    "rms_norm": rms_norm,
    "gelu": lambda input, approximate="none": Stepwise(
        lambda x: layers.gelu(x, approximate), (input,)
    ),
    "silu": lambda input: Stepwise(layers.silu, (input,)),
    "scaled_dot_product_attention": attention,
}
