"""Einstein summation, as exact sums and matrix products of two operands at a time."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits import _primitives as d
from samebits._arrays import describe_any
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import moves_of
from samebits._core.dtypes import (
    BOOL,
    INT64,
    DType,
    default_type,
    promote,
)
from samebits._formulas import subscripts
from samebits._formulas.operands import as_arrays, chosen_type
from samebits._formulas.subscripts import Labels
from samebits._primitives.registry import ops


class _Term(NamedTuple):
    array: Any
    labels: Labels

    def grouped(self, *groups: Labels) -> Any:
        """With each group of labels as one axis."""
        axes = [[self.labels.index(label) for label in group] for group in groups]
        moved = moves_of(self.array).permute(self.array, [k for group in axes for k in group])
        return moved.reshape([math.prod(self.array.shape[k] for k in group) for group in axes])

    def summed(self, needed: Labels, dtype: DType) -> "_Term":
        if not (axes := tuple(k for k, label in enumerate(self.labels) if label not in needed)):
            return self
        kept = [label for label in self.labels if label in needed]
        return _Term(d.sum(self.array, axes, dtype=dtype), kept)


def _sizes(arrays: Sequence[Any], inputs: Sequence[Labels]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for position, (x, labels) in enumerate(zip(arrays, inputs, strict=True)):
        for label, size in zip(labels, x.shape, strict=True):
            own, known = x.shape[labels.index(label)], sizes.get(label, 1)
            if size != own or (known != size and 1 not in (known, size)):
                name = repr(label) if label.isalpha() else f"axis {label} of '...'"
                raise ValueError(
                    f"einsum() got size {size} for {name} in operand {position}, of shape "
                    f"{tuple(x.shape)}, and {known if size == own else own} before. Sizes must be "
                    "equal, or 1 in different operands."
                )
            sizes[label] = size if known == 1 else known
    return sizes


def _simplified(x: Any, labels: Labels, sizes: dict[str, int]) -> _Term:
    """With diagonals taken, and without the axes that only broadcast."""
    while twice := next((label for label in labels if labels.count(label) > 1), None):
        first = labels.index(twice)
        second = labels.index(twice, first + 1)
        x = _diagonal(x, first, second)
        labels = [*(label for k, label in enumerate(labels) if k not in (first, second)), twice]
    kept = [label for label, size in zip(labels, x.shape, strict=True) if size == sizes[label]]
    return _Term(x if kept == labels else x.reshape([sizes[label] for label in kept]), kept)


def _diagonal(x: Any, first: int, second: int) -> Any:
    if (moves := moves_of(x)).has_views:
        return moves.xp.diagonal(x, 0, first, second)
    # The derivative of JAX's own is a scatter, whose additions would flush subnormals.
    x, size = moves.xp.moveaxis(x, (first, second), (-2, -1)), x.shape[first]
    return x.reshape(*x.shape[:-2], size * size)[..., :: size + 1]


def _contracted(a: _Term, b: _Term, needed: Labels, sizes: dict[str, int], dtype: DType) -> _Term:
    a, b = a.summed(needed + b.labels, dtype), b.summed(needed + a.labels, dtype)
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    left, right = a.grouped(batch, rows, inner), b.grouped(batch, inner, columns)
    product = (d.matmul if inner else d.multiply)(left, right, dtype=dtype)
    labels = batch + rows + columns
    return _Term(product.reshape([sizes[label] for label in labels]), labels)


def _path(optimize: Any, count: int) -> list[list[int]]:
    """Each step takes the terms at its positions, and puts their contraction last."""
    if optimize in (None, False, True, "greedy", "optimal"):
        return [list(range(count))]
    if isinstance(optimize, list | tuple) and list(optimize[:1]) == ["einsum_path"]:
        steps = [sorted(step) for step in optimize[1:]]
        for step in steps:
            if not step or len({*step} & {*range(count)}) < len(step):
                break
            count -= len(step) - 1
        else:
            if count == 1:
                return steps
    raise ValueError(
        "einsum() takes for optimize a boolean, 'greedy', 'optimal', or a path from "
        f"numpy.einsum_path that joins all the operands, not {optimize!r}."
    )


def einsum(*operands: Any, dtype: Any = None, optimize: Any = False) -> Any:
    """Einstein summation, with NumPy's subscripts. It contracts from the left, whatever the shapes.

    An axis that only one operand has is summed first. Each sum, and each product of two operands,
    is exact and then rounded to `dtype`. So put first the operands that shrink the result, or give
    `optimize` a path from `numpy.einsum_path`; its other values change nothing.

    >>> float(einsum("i,i", [2.0**53, 1.0, -(2.0**53)], [1.0, 1.0, 1.0]))
    1.0
    """
    text, given = subscripts.with_text(operands)
    if any(x is None for x in given):
        raise TypeError("einsum() takes arrays, lists and numbers as operands, and got None.")
    arrays = as_arrays("einsum", *given)
    inputs, output = subscripts.parsed(text, [x.ndim for x in arrays])
    check_labels("einsum", given, lambda *_: inputs)
    sizes, views = _sizes(arrays, inputs), [describe_any(moves_of(x).constant(x)) for x in arrays]
    natural, x64 = promote(*(view.dtype for view in views)), views[0].library.x64
    result = chosen_type("einsum", natural, dtype, x64)
    working = default_type(INT64, x64) if result is BOOL else result

    terms = [_simplified(x, labels, sizes) for x, labels in zip(arrays, inputs, strict=True)]
    for step in _path(optimize, len(terms)):
        total, *waiting = (terms[k] for k in step)
        terms = [term for k, term in enumerate(terms) if k not in step]
        while waiting:
            other = waiting.pop(0)
            needed = output + [label for term in terms + waiting for label in term.labels]
            total = _contracted(total, other, needed, sizes, working)
        terms.append(total)
    out = terms[0].summed(output, working).grouped(*([label] for label in output))
    if result is BOOL:
        return out != 0
    is_new = len(arrays) > 1 and output  # never a view of an operand, and for NumPy a scalar
    return out if is_new else ops.astype(out, result)
