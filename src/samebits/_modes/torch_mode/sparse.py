"""Sparse tensors, whose duplicates stock operators add up in any order."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._frameworks.torch.tensors import coo_indices, coo_values
from samebits._modes.torch_mode.pointwise import wide
from samebits._modes.torch_mode.tables import DENSE, SPARSE, STOCK, replaces

CONVERSIONS = ("_to_sparse", "_to_sparse_csr", "_to_sparse_csc")

replaces(*CONVERSIONS, table=DENSE)(lambda *_, **__: STOCK)


def _entries(a: Tensor) -> tuple[Any, Any]:
    """Each entry's position among the sparse axes, in C order, and its value."""
    a = a if a.layout is torch.sparse_coo else a.to_sparse_coo()
    places = torch.zeros_like(coo_indices(a).sum(0))
    for index, extent in zip(coo_indices(a), a.shape, strict=False):
        places = places * extent + index
    return places, coo_values(a)


@replaces("_coalesce", table=SPARSE)
def coalesced(a: Tensor) -> Any:
    places, values = _entries(a)
    distinct, slots = places.unique(return_inverse=True)
    sums = sb.index_add(values.new_zeros(len(distinct), *values.shape[1:]), slots, values)
    indices = coo_indices(a).new_empty(a.sparse_dim(), len(distinct))
    indices[:, slots] = coo_indices(a)
    return _coo(indices, sums, a.shape, True)


def _without_duplicates(a: Tensor) -> Any:
    return coalesced(a) if a.layout is torch.sparse_coo and not a.is_coalesced() else a


@replaces(*CONVERSIONS, table=SPARSE)
def converted(a: Tensor, *args: Any, **_: Any) -> Any:
    return STOCK._replace(arguments=(_without_duplicates(a), *args))


@replaces("sparse_mask", table=SPARSE)
def masked(x: Tensor, mask: Tensor) -> Any:
    if x.layout is torch.strided:
        return STOCK
    if not (x.is_sparse and mask.is_sparse) or x.shape != mask.shape:
        return NotImplemented
    (places, values), (wanted, _) = _entries(_without_duplicates(x)), _entries(mask)
    slots = torch.where(torch.isin(wanted, places), torch.searchsorted(places, wanted), len(places))
    values = torch.cat([values, values.new_zeros(1, *values.shape[1:])])[slots]
    return _coo(coo_indices(mask).clone(), values, x.shape, mask.is_coalesced())


def _coo(indices: Any, values: Any, shape: Any, is_coalesced: bool) -> Any:
    return torch.sparse_coo_tensor(
        indices, values, shape, is_coalesced=is_coalesced, check_invariants=False
    )


@replaces("add", table=SPARSE)
def added(x: Tensor, a: Tensor, alpha: float = 1) -> Any:
    if not getattr(a, "is_sparse", False) or x.shape != a.shape or x.dtype is not a.dtype:
        return NotImplemented
    places, values = _entries(a)
    values = (wide(values) * alpha).to(a.dtype)
    if x.is_sparse:
        both = torch.cat([coo_indices(x), coo_indices(a)], 1), torch.cat([coo_values(x), values])
        return coalesced(_coo(*both, x.shape, False))
    if x.layout is not torch.strided:
        return NotImplemented
    return sb.index_add(
        x.reshape(math.prod(a.shape[: a.sparse_dim()]), *values.shape[1:]), places, values
    ).view(x.shape)


replaces("sum", table=SPARSE)(
    lambda a, *dims, dtype=None: NotImplemented if dims else sb.sum(_entries(a)[1], dtype=dtype)
)


@replaces("_to_dense", table=SPARSE)
def dense(a: Tensor, dtype: Any = None, masked_grad: Any = None) -> Any:
    if dtype is not None or a.ndim != a.sparse_dim() + a.dense_dim():
        return NotImplemented
    places, values = _entries(a)
    bins = values.new_zeros(math.prod(a.shape[: a.sparse_dim()]), *values.shape[1:])
    return sb.index_add(bins, places, values).view(a.shape)


@replaces("mul", table=SPARSE)
def scaled(a: Tensor, factor: Any) -> Any:
    is_number = not isinstance(factor, torch.Tensor) or factor.ndim == 0
    return STOCK if is_number and a.dtype.itemsize > 2 else NotImplemented


@replaces("_sparse_sparse_matmul", table=SPARSE)
def sparse_product(a: Tensor, b: Tensor) -> Any:
    """Each stored result is the exact sum of its products. They are all listed first."""
    if (a.ndim, b.ndim) != (2, 2) or a.shape[1] != b.shape[0] or a.dtype is not b.dtype:
        return STOCK
    if a.dense_dim() or b.dense_dim():
        return NotImplemented
    shape, (left, left_values), (right, right_values) = (len(a), b.shape[1]), *map(_entries, (a, b))
    right, order = right.sort()
    inner = left % max(len(b), 1)
    first, last = (torch.searchsorted(right, (inner + k) * shape[1]) for k in (0, 1))
    of_left = torch.repeat_interleave(last - first)
    terms = torch.arange(len(of_left), device=a.device)
    of_right = terms + (last - (last - first).cumsum(0))[of_left]
    places = left[of_left] // len(b) * shape[1] + right[of_right] % shape[1]
    distinct, slots = places.unique(return_inverse=True)
    factors = _coo(
        torch.stack([slots, order[of_right]]),
        left_values[of_left],
        (len(distinct), len(right)),
        False,
    )
    indices = torch.stack([distinct // shape[1], distinct % shape[1]])
    product = _coo(indices, sb.matmul(factors, right_values), shape, True)
    return product if a.is_sparse else product.to_sparse_csr()


@replaces("sparse_sampled_addmm", table=SPARSE)
def sampled_product(pattern: Any, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    if pattern.layout is not torch.sparse_csr or pattern.ndim != 2:
        return NotImplemented
    pointers, columns = pattern.crow_indices(), pattern.col_indices()
    rows = torch.repeat_interleave(pointers.diff())
    products = sb.vecdot(wide(a)[rows], wide(b).t()[columns])
    values = sb.fma(products, alpha, wide(pattern.values()) * beta if beta else 0).to(a.dtype)
    return torch.sparse_csr_tensor(
        pointers.clone(), columns.clone(), values, pattern.shape, check_invariants=False
    )
