"""Matrix products, dense and sparse, as real ones.

A complex row is a real row of twice the length. Where both factors are complex, each row z of the
right one is followed by the row i z, so the real product has twice the depth.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from samebits._arrays import View, describe, gather_any, reshape, to_numpy
from samebits._arrays.parts import from_pairs, join, split
from samebits._core.dtypes import COMPLEX64, INT64, DType, promote
from samebits._core.layout import Layout, Shape, broadcast_strides
from samebits._core.settings import cached_plan
from samebits._primitives.complex_forms.arithmetic import with_turn
from samebits._primitives.complex_forms.views import (
    NUMBERS,
    beside,
    complex_result,
    number_beside,
    real_twin,
    requested,
    type_of_number,
)
from samebits._primitives.matrix_products import dense_product, product_work
from samebits._primitives.registry import complex_form, plain
from samebits._primitives.shapes import with_axis
from samebits._primitives.sparse.formats import is_sparse
from samebits._primitives.sparse.prepared import csr_of, prepare, real_form_of
from samebits._primitives.sparse.product import Csr, multiply, rows_work


@complex_form("matmul")
def _matmul(a: Any, b: Any, *, add: Any = None, dtype: Any = None) -> Any:
    return complex_product(_real_product, a, b, add, dtype)


def complex_product(real_product: Callable[..., Any], a: Any, b: Any, add: Any, dtype: Any) -> Any:
    """Calls `real_product` once or twice, as the operands' types decide."""
    matrix = prepare(a) if is_sparse(a) else None
    csr = csr_of(matrix) if matrix else None
    is_number = type(add) in NUMBERS
    operands = [csr.values if csr else a, b] + [add] * (add is not None and not is_number)
    lead, views = gather_any("matmul", operands)
    x64 = lead.library.x64
    if is_number:
        own = type_of_number(add, promote(views[0].dtype, views[1].dtype), x64)
        views.append(number_beside(add, promote(own, COMPLEX64), lead))
    rounded = complex_result("matmul", [view.dtype for view in views], requested(dtype), x64)
    shape = _checked_shape(csr and csr.shape, *(real_twin(view.layout) for view in views))
    left: View | Csr = csr or views[0]
    right, addend = views[1], None if add is None else views[2]
    times = functools.partial(real_product, dtype=rounded.part)

    if not right.dtype.is_complex:
        addends = _parts(addend, lead)
        if views[0].dtype.is_complex:
            return _joined(lead, *map(times, _parts_of_matrix(left, lead), (right, right), addends))
        real = times(left, right, addends[0])
        zero = number_beside(0, rounded.part, lead)  # adding it makes a zero positive, as sums do
        return _joined(lead, real, plain.add(addends[1] or zero, zero, dtype=rounded.part))
    if views[0].dtype.is_complex:
        left = real_form_of(matrix) if matrix else _widened(views[0], lead)
        terms = max(len(right.shape) - 2, 0)
        deeper = (*right.shape[:terms], 2 * right.shape[terms], *right.shape[terms + 1 :])
        right = beside(with_turn(right, terms + 1, shape=deeper), lead)
    if addend and not addend.dtype.is_complex:
        return _joined(lead, *map(times, (left, left), _parts(right, lead), (addend, None)))

    if len(right.shape) == 1:  # a column
        right = right.relaid(with_axis(right.layout, 1))
        addend = addend and addend.relaid(with_axis(addend.layout, len(addend.shape)))
    if addend:
        spread = (*addend.shape[:-1], right.shape[-1])
        layout = spread, broadcast_strides(addend.layout, spread), addend.dtype
        addend = _widened(addend.relaid(layout), lead)
    return from_pairs(reshape(times(left, _widened(right, lead), addend), (*shape, 2)))


@cached_plan
def _checked_shape(sparse: Shape | None, a: Layout, b: Layout, add: Layout | None = None) -> Shape:
    if sparse:
        return rows_work(sparse, a, INT64, b, add, None, True, True).shape
    return product_work(None, True, a, b, add)[0].shape


def _real_product(left: View | Csr, right: View, addend: View | None, dtype: DType) -> Any:
    if isinstance(left, Csr):
        return multiply(left, right, addend, dtype, checked=True)
    return dense_product(left, right, addend, dtype=dtype)


def _widened(z: View, lead: View) -> View:
    """As a real array whose last axis is twice as long. It is copied unless that axis is dense."""
    if z.shape[-1] > 1 and z.layout[1][-1] != z.dtype.size:
        z = beside(plain.astype(z, z.dtype), lead)
    (*extents, last), (*steps, _), part = real_twin(z.layout)
    return z.relaid(((*extents, 2 * last), (*steps, part.size), part))


def _joined(lead: View, *parts: Any) -> Any:
    """A part that only another library's operands made is in that library."""
    ours = lead.library

    def moved(part: Any) -> Any:
        return (
            part if describe(part).library.name == ours.name else ours.upload(to_numpy(part), lead)
        )

    return join(*map(moved, parts))


def _parts(z: View | None, lead: View) -> Sequence[Any]:
    """A real array has no imaginary part."""
    if z is None or not z.dtype.is_complex:
        return z, None
    return [beside(part, lead) for part in split(z.array)]


def _parts_of_matrix(z: View | Csr, lead: View) -> Sequence[Any]:
    if isinstance(z, View):
        return _parts(z, lead)
    copies = (plain.astype(part, part.dtype) for part in split(z.values.array))
    return [z._replace(values=describe(values)) for values in copies]
