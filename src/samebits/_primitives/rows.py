"""The layout of a job that sums rows of a dense operand into the rows of a result."""

from collections.abc import Sequence
from typing import Any

from samebits._core.dtypes import DType
from samebits._core.layout import (
    Axis,
    Layout,
    Shape,
    broadcast_strides,
    coalesce,
    contiguous_strides,
)
from samebits._plans.work.reduction import Reduction


def row_axes(
    shape: Shape, dtype: DType, axis: int, dense: Sequence[int], addend: Layout | None
) -> tuple[tuple[Axis, ...], Axis]:
    """The result's columns (all its other axes) and its rows. `dense` holds strides."""
    steps = zip(
        shape,
        dense,
        broadcast_strides(addend, shape),
        contiguous_strides(shape, dtype.size),
        strict=True,
    )
    axes = [Axis(extent, 0, y, z, out) for extent, y, z, out in steps]
    rows = axes.pop(axis)._replace(y=0)
    return tuple(column for column in coalesce(reversed(axes)) if column.extent != 1), rows


def row_sums(
    shape: Shape,
    dtype: DType,
    axis: int,
    dense: Layout,
    addend: Layout | None,
    index_type: DType,
    **fields: Any,
) -> Reduction:
    """`dense` has the result's shape except along `axis`, where the stored indices pick from it."""
    dense_shape, strides, dense_type = dense
    columns, rows = row_axes(shape, dtype, axis, strides, addend)
    return Reduction(
        shape,
        dtype,
        kept=(*columns, rows._replace(x=index_type.size)),
        summed=(Axis(dense_shape[axis], y=strides[axis]),),
        y_type=dense_type,
        addend_type=addend[2] if addend else None,
        index_type=index_type,
        **fields,
    )
