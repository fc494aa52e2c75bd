"""A matrix product whose inner dimension is cut over the ranks, as in tensor parallelism."""

import dataclasses
import functools
from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, describe_any, gather
from samebits._arrays.labels import check_labels, is_labelled, labels_of
from samebits._arrays.parts import is_complex
from samebits._core.dtypes import DType, resolve, resolve_any
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.product_routes import plan_product
from samebits._plans.work.reduction import Reduction
from samebits._primitives import differentiable, plain
from samebits._primitives.complex_forms.matrix_products import complex_product
from samebits._primitives.matrix_products import matmul_derivative, product_pairing, product_work
from samebits._primitives.operands import PYTHON_NUMBERS, addend_array
from samebits._primitives.sparse.formats import is_sparse
from samebits._primitives.sparse.prepared import Prepared, csr_of
from samebits._primitives.sparse.product import Csr, rows_work
from samebits.distributed._groups import link_of
from samebits.distributed._handshake import failing_together, label_facts
from samebits.distributed._ladder import total
from samebits.distributed._link import Link
from samebits.distributed._product_terms import DenseTerms, SparseTerms, lines_of
from samebits.distributed._share import Picked, Share, plan_first_pass


def matmul(a: Any, b: Any, *, group: Any, add: Any = None, dtype: Any = None) -> Any:
    """a @ b + add, where each rank holds some columns of a and the matching rows of b.

    Every element is exact and rounded once, as by `samebits.matmul`; `a` may be sparse. Every rank
    passes the same `add`, and rank 0's is added, once. Given the same gradient of the result on
    every rank, each gets its part of the one-process gradients, without any message.
    """
    link = link_of(group)
    with failing_together(link, "matmul"):  # recording may refuse an operand
        return _recorded_product(link, a, b, add, dtype)


def _product(link: Link, a: Any, b: Any, add: Any, dtype: Any) -> Any:
    if involves_complex(a, b, add, dtype=dtype):
        _check_operands(a, b, add)
        return complex_total(link, "matmul", a, b, add, dtype)
    return total(link, "matmul", lambda: _share(a, b, add, dtype, adds=link.rank == 0))


def involves_complex(*operands: Any, dtype: Any) -> bool:
    arrays = (np.asarray(x) if is_labelled(x) else x for x in operands)
    return any(map(is_complex, arrays)) or (dtype is not None and resolve_any(dtype).is_complex)


def complex_total(link: Link, name: str, a: Any, b: Any, add: Any, dtype: Any) -> Any:
    """The first real product checks that the ranks' types agree, which decide on a second."""
    types = [x.dtype if is_sparse(x) else describe_any(x).dtype for x in (a, b)]
    facts = {
        "the operands' dtypes": "({}, {})".format(*map(resolve_any, types)),
        "the kind of add's dtype": "complex" if involves_complex(add, dtype=None) else "real",
        **_label_facts(a, b),
    }

    def real_product(left: View | Csr, right: View, addend: View | None, dtype: DType) -> Any:
        def share_of() -> Share:
            # The exact route picks terms from whole arrays, which these views may not be.
            first = Prepared(left) if isinstance(left, Csr) else plain.astype(left, left.dtype)
            second, third = (view and plain.astype(view, view.dtype) for view in (right, addend))
            share = _share(first, second, third, dtype, adds=link.rank == 0)
            return share._replace(facts=share.facts | facts)

        return total(link, name, share_of)

    return complex_product(real_product, a, b, add, dtype)


_recorded_product = differentiable(matmul_derivative)(_product)


def _check_operands(a: Any, b: Any, add: Any) -> None:
    if is_sparse(b):
        raise TypeError("matmul() takes a sparse matrix only on the left. Use matmul(b.T, a.T).T.")
    check_labels("matmul", (a, b, add), product_pairing)


def _label_facts(a: Any, b: Any) -> dict[str, str]:
    left, right = labels_of(a), labels_of(b)
    return label_facts("a", left, cut=[len(left) - 1]) | label_facts(
        "b", right, cut=[max(len(right) - 2, 0)]
    )


def _share(a: Any, b: Any, add: Any, dtype: Any, adds: bool) -> Share:
    _check_operands(a, b, add)
    csr = csr_of(a) if is_sparse(a) else None
    is_number = type(add) in PYTHON_NUMBERS
    operands = [csr.values if csr else a, b, *([] if add is None or is_number else [add])]
    lead, views = gather("matmul", operands)
    if is_number:
        views.append(addend_array(add, views, lead))
    left, right = views[:2]
    addend = None if add is None else views[2]
    types = None if dtype is None else resolve(dtype), lead.library.x64
    layouts = right.layout, addend and addend.layout
    facts = {
        "add's dtype": addend and addend.dtype,
        "add's shape": addend and addend.shape,
        **_label_facts(a, b),
    }
    if csr:
        description = csr.shape, left.layout, csr.indices.dtype, *layouts, *types, True
        work, job = _plan_sparse(lead.backend, adds, *description)
        views = gather("matmul", (left, right, addend or left, csr.indices, csr.pointers))[1]
    else:
        work, job = _plan_dense(lead.backend, adds, *types, left.layout, *layouts)

    picker = SparseTerms(csr, right, lead) if csr else DenseTerms(left, right, lead)

    def terms_at(places: HostArray) -> Picked:
        index = np.unravel_index(places, work.shape) if work.shape else ()
        split = len(index) - (len(right.shape) > 1)
        factors = picker.at(index[:split], index[split:])
        return Picked(factors, 1, lines_of(addend, index, None, lead) if addend and adds else None)

    return Share(work, job, lead, views, facts, picker.length, terms_at)


def _counted_once(work: Reduction, adds: bool) -> Reduction:
    return work if adds else dataclasses.replace(work, addend_type=None)


@cached_plan
def _plan_dense(backend: Backend, adds: bool, *description: Any) -> tuple[Reduction, Job]:
    direct, matrices = product_work(*description)
    route = functools.partial(plan_product, backend, route=None)
    job = matrices and plan_first_pass(route, _counted_once(matrices, adds))
    return direct, job or plan_first_pass(backend.reduce, _counted_once(direct, adds))


@cached_plan
def _plan_sparse(backend: Backend, adds: bool, *description: Any) -> tuple[Reduction, Job]:
    work = rows_work(*description)
    return work, plan_first_pass(backend.multiply_rows, _counted_once(work, adds))
