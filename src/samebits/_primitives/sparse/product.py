"""A CSR matrix times a dense vector or matrix."""

from typing import Any, NamedTuple

from samebits._arrays import View, gather
from samebits._core.dtypes import DType, promote, resolve, result_type
from samebits._core.layout import Layout, Shape
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Terms
from samebits._plans.work.reduction import Reduction
from samebits._primitives.operands import PYTHON_NUMBERS, addend_array
from samebits._primitives.rows import row_sums
from samebits._primitives.shapes import check_broadcasts_to


class Csr(NamedTuple):
    """Contiguous arrays, with pointers and indices both int32 or both int64."""

    shape: Shape
    values: View
    pointers: View
    indices: View


def multiply(matrix: Csr, dense: Any, add: Any, dtype: Any, *, checked: bool) -> Any:
    """Unless the structure is `checked`, this waits for the kernel and may raise BadStructure.

    The kernels check it while they read `dense`, so an unchecked matrix must have a column.
    """
    is_number = type(add) in PYTHON_NUMBERS
    addend = matrix.values if add is None or is_number else add  # the slot needs some array
    lead, views = gather("matmul", (matrix.values, dense, addend, matrix.indices, matrix.pointers))
    values, y = views[0].layout, views[1].layout
    if is_number:
        views[2] = addend_array(add, views[:2], lead)
    job = _plan(
        lead.backend,
        matrix.shape,
        values,
        views[3].layout[2],
        y,
        None if add is None else views[2].layout,
        None if dtype is None else resolve(dtype),
        lead.library.x64,
        checked,
    )
    return lead.library.run(job, lead, views)


@cached_plan
def _plan(backend: Backend, *description: Any) -> Job:
    return backend.multiply_rows(rows_work(*description))


def rows_work(
    shape: Shape,
    values: Layout,
    index_type: DType,
    dense: Layout,
    addend: Layout | None,
    dtype: DType | None,
    x64: bool,
    checked: bool,
) -> Reduction:
    dense_shape = dense[0]
    axis = max(len(dense_shape) - 2, 0)
    if not dense_shape or dense_shape[axis] != shape[1]:
        raise ValueError(
            f"matmul() cannot multiply a {shape[0]} x {shape[1]} matrix by shape {dense_shape}. "
            f"It needs a vector of length {shape[1]}, or a matrix with that many rows."
        )
    result = (*dense_shape[:axis], shape[0], *dense_shape[axis + 1 :])
    types = [values[2], dense[2]]
    if addend:
        check_broadcasts_to("matmul", "add=", addend[0], result)
        types.append(addend[2])
    return row_sums(
        result,
        result_type("matmul", promote(*types), dtype, x64),
        axis,
        dense,
        addend,
        index_type,
        terms=Terms.PRODUCTS,
        x_type=values[2],
        entries=values[0][0],
        validates=not checked,
    )
