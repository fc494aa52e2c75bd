"""Derivatives of products. Each element of a gradient is exact and rounded once."""

import math
from typing import Any

from samebits import _matmul, _ops
from samebits._arrays.moves import moves_of
from samebits._core.layout import Shape
from samebits._derivatives.attach import Gradients, differentiable
from samebits._derivatives.fitting import product_to
from samebits.sparse import prepare
from samebits.sparse._formats import is_sparse


def _vecdot_rule(g: Any, x: Any, y: Any, axis: int, dtypes: Any) -> Gradients:
    xp = moves_of(g).xp

    def of(own: Any, other: Any, dtype: Any) -> Any:
        own, other = (moves_of(z).xp.moveaxis(z, axis, -1) for z in (own, other))
        spread = xp.broadcast_to(g[..., None], (*g.shape, own.shape[-1]))
        return xp.moveaxis(product_to(spread, other, tuple(own.shape), dtype), -1, axis)

    return {"x": lambda: of(x, y, dtypes["x"]), "y": lambda: of(y, x, dtypes["y"])}


def contract(left: Any, right: Any, shape: Shape, dtype: Any) -> Any:
    """left @ right, also summed over the batch axes that `shape` lacks."""
    moves, rank = moves_of(left), max(left.ndim, right.ndim)
    left, right = (z.reshape((1,) * (rank - z.ndim) + tuple(z.shape)) for z in (left, right))
    batch = [m if n == 1 else n for m, n in zip(left.shape[:-2], right.shape[:-2], strict=True)]
    target = (1,) * (rank - len(shape)) + shape
    summed = [k for k, extent in enumerate(batch) if extent != 1 and target[k] == 1]
    if summed:
        kept = [k for k in range(rank - 2) if k not in summed]
        terms = math.prod(batch[k] for k in summed) * left.shape[-1]

        def terms_last(z: Any) -> Any:
            whole = moves.xp.broadcast_to(z, (*batch, *z.shape[-2:]))
            moved = moves.permute(whole, (*kept, rank - 2, *summed, rank - 1))
            return moved.reshape((*moved.shape[: len(kept) + 1], terms))

        left, right = terms_last(left), terms_last(right.mT).mT
    return matmul(left, right, dtype=dtype).reshape(shape)


def matmul_rule(g: Any, a: Any, b: Any, dtypes: Any) -> Gradients:
    if is_sparse(a):
        return {"b": lambda: matmul(prepare(a).T, g, dtype=dtypes["b"]), "add": lambda: g}
    rows, columns, whole = a, b, g
    if b.ndim == 1:
        columns, whole = b[:, None], whole[..., None]
    if a.ndim == 1:
        rows, whole = a[None], whole[..., None, :]
    return {
        "a": lambda: contract(whole, columns.mT, tuple(rows.shape), dtypes["a"]).reshape(a.shape),
        "b": lambda: contract(rows.mT, whole, tuple(columns.shape), dtypes["b"]).reshape(b.shape),
        "add": lambda: g,
    }


vecdot = differentiable(_vecdot_rule)(_ops.vecdot)
dot = differentiable(lambda g, x, y, dtypes: _vecdot_rule(g, x, y, 0, dtypes))(_ops.dot)
matmul = differentiable(matmul_rule)(_matmul.matmul)
