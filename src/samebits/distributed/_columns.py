"""Elementwise work over ranks. Each rank finishes one part of the elements, and hands it to all."""

import math
from collections.abc import Callable
from typing import Any

from samebits._arrays import describe
from samebits._core.array import Array
from samebits._core.dtypes import DType
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Finish, Terms
from samebits._primitives import plain
from samebits._primitives.shapes import dense_reduction
from samebits.distributed._link import Link

PART = 1 << 19  # elements that a rank finishes at once: few enough to stay in its cache
BATCH = 1 << 24  # and all ranks together, which bounds the buffers and MPI's 32-bit counts


def combine(link: Link, rows: Array, finish: Callable[[Any], Any], dtype: DType) -> Any:
    """One result for each row of a buffer. `finish` gets some rows of every rank, stacked."""
    out, row_shape = link.empty((len(rows),), dtype), tuple(rows.shape[1:])
    row_type = describe(rows).dtype
    step = min(PART * link.size, BATCH)
    for first in range(0, len(rows), step):
        batch = slice(first, first + step)
        even, extra = divmod(len(rows[batch]), link.size)
        counts = [even + (rank < extra) for rank in range(link.size)]
        own = counts[link.rank]
        arrived = link.empty((link.size * own, *row_shape), row_type)
        link.all_to_all(rows[batch], counts, arrived, [own] * link.size)
        link.all_gather(finish(arrived.reshape(link.size, own, *row_shape)), out[batch], counts)
    return out


def reduce_values(link: Link, values: Array, terms: Terms, finish: Finish, dtype: DType) -> Any:
    """Each element's sum, mean or largest over the ranks, from the values themselves."""

    def reduce(stacked: Array) -> Any:
        view = describe(stacked)
        is_sum = terms is Terms.VALUES and finish is Finish.SUM
        if is_sum and link.size == 2 and dtype is view.dtype and dtype.is_float:
            # IEEE addition rounds once too, and is quicker. In one type it cannot underflow, so
            # its -0 is an exact zero, which a sum gives as +0.
            return plain.add(plain.add(stacked[0], stacked[1]), 0.0)
        return view.library.run(
            _plan(view.backend, view.layout, terms, finish, dtype), view, [view]
        )

    return combine(link, values.reshape(math.prod(values.shape)), reduce, dtype)


@cached_plan
def _plan(backend: Backend, stacked: Layout, terms: Terms, finish: Finish, dtype: DType) -> Job:
    shape = stacked[0]
    work = dense_reduction(
        terms, shape, [0], dtype, stacked, finish=finish, divisor=float(shape[0])
    )
    return backend.reduce(work)
