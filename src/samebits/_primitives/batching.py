"""Under vmap, one call on the whole batch in place of one for each lane.

No result depends on its neighbours, so the bits are the same. A rule gets the operation and its
arguments, which have been checked for one lane, and returns the results with the lanes first.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays.moves import moves_of

Operation = Callable[..., Any]


class Lanes(NamedTuple):
    """An argument that differs between lanes, which are along its first axis."""

    array: Any


def _rank(x: Any) -> int:
    """In one lane."""
    return int(x.array.ndim - 1 if isinstance(x, Lanes) else np.ndim(x))


def _aligned(x: Any, rank: int) -> Any:
    """The operand, to be broadcast against the lanes of a result of this rank."""
    if not isinstance(x, Lanes):
        return x
    count, *shape = x.array.shape
    return x.array.reshape(count, *(1,) * (rank - len(shape)), *shape)


def _rearranged(x: Any, move: Callable[[Any], Any]) -> Any:
    """`move` must count axes from the end."""
    if isinstance(x, Lanes):
        return Lanes(move(x.array))
    return move(x if hasattr(x, "ndim") else np.asarray(x))


def elementwise(operation: Operation, dtype: Any, **operands: Any) -> Any:
    rank = max(map(_rank, operands.values()))
    return operation(dtype=dtype, **{name: _aligned(x, rank) for name, x in operands.items()})


def reduction(operation: Operation, x: Lanes, axis: Any, **options: Any) -> Any:
    axes = range(_rank(x)) if axis is None else np.ravel(axis).tolist()
    return operation(x=x.array, axis=tuple(k % _rank(x) + 1 for k in axes), **options)


def cumsum(operation: Operation, x: Lanes, axis: int | None, dtype: Any) -> Any:
    count, *shape = x.array.shape
    if axis is None or not shape:
        return operation(x=x.array.reshape(count, math.prod(shape)), axis=1, dtype=dtype)
    return operation(x=x.array, axis=int(axis) % len(shape) + 1, dtype=dtype)


def sum_products(operation: Operation, x: Any, y: Any, axes: tuple[int, ...], dtype: Any) -> Any:
    rank, shifted = max(_rank(x), _rank(y)), tuple(k + 1 for k in axes)
    return operation(x=_aligned(x, rank), y=_aligned(y, rank), axes=shifted, dtype=dtype)


def vecdot(operation: Operation, x: Any, y: Any, axis: int, dtype: Any) -> Any:
    def terms_last(operand: Any) -> Any:
        source = int(axis) % _rank(operand) - _rank(operand)
        moved = _rearranged(operand, lambda z: moves_of(z).xp.moveaxis(z, source, -1))
        return _aligned(moved, max(_rank(x), _rank(y)))

    return operation(x=terms_last(x), y=terms_last(y), axis=-1, dtype=dtype)


def matmul(operation: Operation, a: Any, b: Any, add: Any, dtype: Any) -> Any:
    # Lanes that share one matrix become rows of a single product, which can go through GEMM.
    if isinstance(b, Lanes) and _rank(b) == 1 and not isinstance(a, Lanes) and _rank(a) == 2:
        a, b = b, _rearranged(a, lambda z: z.T)
    if not isinstance(a, Lanes) and not isinstance(b, Lanes):
        xp = moves_of(add.array).xp
        a = Lanes(xp.broadcast_to(xp.asarray(a), (len(add.array), *np.shape(a))))
    if not isinstance(b, Lanes) and _rank(b) <= 2:
        return operation(a=a.array, b=b, add=_aligned(add, _rank(a) + _rank(b) - 2), dtype=dtype)

    # A vector becomes a matrix, so that the lanes are not taken for its rows or terms.
    row, column = _rank(a) == 1, _rank(b) == 1
    if column:
        b, add = (_with_axis(x, -1) for x in (b, add))
    if row:
        a, add = (_with_axis(x, -2) for x in (a, add))
    rank = max(_rank(a), _rank(b))
    out = operation(a=_aligned(a, rank), b=_aligned(b, rank), add=_aligned(add, rank), dtype=dtype)
    return out.squeeze((-2,) * row + (-1,) * column)


def _with_axis(x: Any, axis: int) -> Any:
    """A scalar broadcasts as it is, and a Python number must stay one."""
    if not _rank(x):
        return x
    return _rearranged(x, lambda z: z[..., None] if axis == -1 else z[..., None, :])
