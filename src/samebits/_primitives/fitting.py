"""Brings a gradient to its operand's shape and type, and the sums that this takes."""

from typing import Any

from samebits._arrays.moves import TorchMoves, moves_of
from samebits._arrays.parts import is_complex, split
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT32, complex_for, resolve, resolve_any
from samebits._core.layout import Shape
from samebits._primitives.registry import Gradients, ops
from samebits._primitives.shapes import as_axes, broadcast_shape, check_axes


def unreduced(g: Array, shape: Shape, axis: Any) -> Any:
    """The gradient of a reduction of `shape`, with the summed axes back at size 1."""
    axes = check_axes("sum", as_axes("sum", axis), len(shape))
    return g.reshape([1 if k in axes else extent for k, extent in enumerate(shape)])


def products_derivative(g: Array, x: Any, y: Any, shapes: Any, dtypes: Any) -> Gradients:
    whole = broadcast_shape("vecdot", *(tuple(getattr(z, "shape", ())) for z in (x, y)))
    spread = moves_of(g).xp.broadcast_to(g, whole)
    return {
        "x": lambda: product_to(spread, y, shapes["x"], dtypes["x"]),
        "y": lambda: product_to(spread, x, shapes["y"], dtypes["y"]),
    }


def convert(x: Any, dtype: Any) -> Any:
    """x rounded once to a float or complex type; x itself if it has that type."""
    own, wanted = resolve_any(x.dtype), resolve_any(dtype)
    if own is wanted:
        return x
    if own.is_complex or wanted.is_complex:
        return ops.astype(x, wanted)
    # PyTorch's conversions are quicker, and round twice only from float64 to 16 bits. On the CPU,
    # all but those between 16 and 32 bits follow its threads' rounding and flush-to-zero modes.
    if isinstance(moves := moves_of(x), TorchMoves):
        sizes = own.size + wanted.size
        if (own.is_float and sizes == 6) if x.is_cpu else sizes != 10:
            return x.to(getattr(moves.xp, wanted.name))
    return ops.astype(x, wanted)


def widened(x: Any) -> Any:
    """x in the working type of a formula. Numbers and integers stay as they are."""
    is_narrow = hasattr(x, "dtype") and x.dtype.itemsize == 2 and resolve(x.dtype).is_float
    return convert(x, FLOAT32) if is_narrow else x


def negated(x: Any) -> Any:
    """PyTorch's own negation of a complex zero keeps its sign in some places of an array."""
    return ops.multiply(x, -1) if is_complex(x) else -x


def conjugated(x: Any) -> Any:
    return ops.conjugate(x) if is_complex(x) else x


def signs_of(x: Any) -> Any:
    """-1, 0 or 1, with no derivative."""
    moves = moves_of(x)
    fixed = moves.constant(x)
    ordered, where = moves.comparable(fixed), moves.xp.where
    return where(ordered > 0, 1, where(ordered < 0, -1, moves.zeros(fixed.shape, fixed)))


def spread_axes(shape: Shape, target: Shape) -> tuple[int, ...]:
    padded = (1,) * (len(shape) - len(target)) + target
    return tuple(k for k, extent in enumerate(shape) if extent != 1 and padded[k] == 1)


def gradient_type(dtype: Any, *factors: Any) -> Any:
    """The type in which to round an operand's gradient, of which `fitted` keeps the real part."""
    return complex_for(resolve_any(dtype)) if any(map(is_complex, factors)) else dtype


def product_to(x: Any, y: Any, shape: Shape, dtype: Any) -> Any:
    """x y, summed over the axes that broadcast `shape` to x's, and rounded once."""
    dtype = gradient_type(dtype, x, y)
    if not (axes := spread_axes(tuple(x.shape), shape)):
        return ops.multiply(x, y, dtype=dtype).reshape(shape)
    if not hasattr(y, "shape"):
        return fitted(ops.multiply(x, y), shape, dtype)
    return ops.sum_products(x, y, axes, dtype=dtype).reshape(shape)


def fitted(gradient: Any, shape: Shape, dtype: Any) -> Any:
    if is_complex(gradient) and not resolve_any(dtype).is_complex:
        gradient = split(gradient)[0]
    if axes := spread_axes(tuple(gradient.shape), shape):
        gradient = ops.sum(gradient, axes, dtype=dtype, keepdims=True)
    gradient = convert(gradient, dtype)
    if tuple(gradient.shape) == shape:
        return gradient
    trimmed = gradient.reshape(gradient.shape[max(gradient.ndim - len(shape), 0) :])
    return moves_of(gradient).xp.broadcast_to(trimmed, shape)
