"""Sums into bins: scatter-add, weighted histograms and segment sums."""

import contextlib
from typing import Any

import numpy as np

from samebits._arrays import View, describe, gather, to_numpy
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.dtypes import INT32, DType, default_type, promote, result_type
from samebits._core.layout import (
    Axis,
    Layout,
    broadcast_strides,
    coalesce,
    contiguous_strides,
    size_of,
)
from samebits._core.settings import cached_plan
from samebits._plans import CPU, Backend, BadStructure, Job
from samebits._plans.cpu.plan_bins import BinnedLines, add_to_bins
from samebits._plans.work.codes import Terms
from samebits._plans.work.reduction import Reduction
from samebits._primitives import grouping
from samebits._primitives.operands import PYTHON_NUMBERS, addend_array
from samebits._primitives.record import primitive
from samebits._primitives.registry import Gradients
from samebits._primitives.rows import row_axes, row_sums
from samebits._primitives.shapes import as_axis, check_axis, check_broadcasts_to

TABLE_BYTES = 48 << 20
FEW_BINS, MANY_TERMS = 1024, 1 << 20  # then all threads can fill exact tables of their own
VECTOR_COLUMNS = 8


def _derivative(g: Array, index: Any, axis: int) -> Gradients:
    return {"x": lambda: g, "values": lambda: moves_of(g).take(g, index, axis)}


@primitive(_derivative)
def index_add(x: Any, index: Any, values: Any, *, axis: int = 0) -> Any:
    """A copy of x with values[k] added to x[index[k]] along an axis, each bin rounded once.

    x[i] is one more term of bin i, and a bin that gets no value is copied as it is. As in NumPy,
    negative indices count from the end, and values broadcast.

    >>> index_add([0.0, 5.0], [0, 0, 0], [1e100, 1.0, -1e100]).tolist()
    [1.0, 5.0]
    """
    given = x, index, values
    if isinstance(index, list | tuple | range) and not index:
        index = describe(np.zeros(0, INT32.numpy))
        index = describe(x).library.adopt(index, describe(x))
    if type(values) in PYTHON_NUMBERS:
        lead, (bins, keys) = gather("index_add", (x, index))
        terms = addend_array(values, [bins], lead)
    else:
        lead, (bins, keys, terms) = gather("index_add", (x, index, values))
    library, axis = lead.library, as_axis("index_add", axis)
    job = _plan(lead.backend, bins.layout, keys.layout, terms.layout, axis, library.x64)
    check_labels("index_add", given, lambda *ranks: scatter_pairing(axis, *ranks))
    if lead.backend is CPU and library.writes_in_place:  # JAX's calls cannot be tried again
        quick = _plan_estimates(bins.layout, keys.layout, terms.layout, axis % len(bins.shape))
        if quick:
            with contextlib.suppress(BadStructure):
                return library.run(quick, lead, (keys, terms, bins))
    try:
        if isinstance(job, Job):
            return library.run(job, lead, (terms, terms, bins, keys))
        pointers, order = grouping.sort_by_key(
            keys,
            bins.shape[axis],
            grouping.index_type(lead, bins.shape[axis], *keys.shape),
            wraps=True,
        )
        rows = _plan_rows(
            lead.backend, bins.layout, job, axis % len(bins.shape), order.dtype, library.x64
        )
        return library.run(
            rows, lead, gather("index_add", (terms, terms, bins, order, pointers))[1]
        )
    except BadStructure:
        raise _out_of_range(keys, bins.shape[axis], axis) from None


def try_adding_along(x: Array, index: Array, values: Array, axis: int) -> Any:
    """As `index_add`, with an index of its own for each line along the axis, and none negative.

    The index and the values have one shape, which is x's but along the axis. The result is None on
    a GPU, for a bad index, and if estimates do not settle every bin.
    """
    lead, (bins, keys, terms) = gather("scatter_add", (x, index, values))
    if lead.backend is CPU and (job := _plan_lines(bins.layout, keys.layout, terms.layout, axis)):
        with contextlib.suppress(BadStructure):
            return lead.library.run(job, lead, (keys, terms, bins))
    return None


@cached_plan
def _plan_lines(
    x: Layout, index: Layout, values: Layout, axis: int, wraps: bool = False
) -> Job | None:
    shape, _, dtype = x
    if not (dtype.is_float and values[2] is dtype and index[2].is_integer):
        return None
    steps = zip(
        shape, index[1], values[1], x[1], contiguous_strides(shape, dtype.size), strict=True
    )
    axes = [Axis(*step) for step in steps]
    bins = axes.pop(axis)
    terms = bins._replace(extent=index[0][axis])
    return add_to_bins(
        BinnedLines(shape, dtype, index[2], wraps, terms, bins, coalesce(reversed(axes)))
    )


@cached_plan
def _plan_estimates(x: Layout, index: Layout, values: Layout, axis: int) -> Job | None:
    """For the CPU, where neither vectors across the columns nor a small exact table would serve."""
    shape, (count,) = x[0], index[0]
    spread = (*shape[:axis], count, *shape[axis + 1 :])
    strides = broadcast_strides(values, spread)
    across = (n for k, n in enumerate(shape) if k != axis and abs(strides[k]) <= values[2].size)
    suits_tables = shape[axis] <= FEW_BINS and count > MANY_TERMS
    if max(across, default=1) >= VECTOR_COLUMNS or suits_tables:
        return None
    steps = tuple(index[1][0] if k == axis else 0 for k in range(len(shape)))
    return _plan_lines(x, (spread, steps, index[2]), (spread, strides, values[2]), axis, True)


def scatter_pairing(axis: int, x: int, index: int, values: int) -> list[list[int | str]]:
    """Along the axis, values go with the index and not with the bins."""
    spread: list[int | str] = ["terms" if k == axis % x else k for k in range(x)]
    return [list(range(x)), ["terms"], spread[x - values :]]


def _result_type(x: Layout, values: Layout, x64: bool) -> DType:
    if default_type(x[2], x64) is not x[2]:
        raise TypeError(
            f"index_add() cannot return x's {x[2]} bins as a JAX array while 64-bit types are off. "
            "Call jax.config.update('jax_enable_x64', True), or pass NumPy arrays only."
        )
    return result_type("index_add", promote(x[2], values[2]), None, x64)


@cached_plan
def _plan(
    backend: Backend, x: Layout, index: Layout, values: Layout, axis: int, x64: bool
) -> Job | Layout:
    """The job of the table route, or the broadcast values if sorting them into bins is better."""
    shape = x[0]
    axis = check_axis("index_add", axis, len(shape))
    if not index[2].is_integer:
        raise TypeError(f"index_add() needs an integer index, not {index[2]}. Convert it first.")
    if len(index[0]) != 1:
        raise ValueError(
            f"index_add() needs a 1-D index, not shape {index[0]}. Flatten it and the values first."
        )
    (count,), bins = index[0], shape[axis]
    spread = (*shape[:axis], count, *shape[axis + 1 :])
    check_broadcasts_to("index_add", "values", values[0], spread)
    strides = broadcast_strides(values, spread)
    dtype = _result_type(x, values, x64)
    columns, rows = row_axes(shape, dtype, axis, strides, x)
    work = Reduction(
        shape,
        dtype,
        kept=(*columns, rows),
        summed=(Axis(count, index[1][0], strides[axis]),),
        terms=Terms.VALUES,
        x_type=values[2],
        y_type=values[2],
        addend_type=x[2],
        index_type=index[2],
        entries=count * size_of(columns),
        validates=True,
    )
    # A table costs for every word of every bin, and sorting for every index, shared by its columns.
    table = work.outputs * work.exact_bytes
    worth_it = table <= max(64 * work.length, 1 << 14) and (
        size_of(columns) < 8 or count > 1024 * bins
    )
    if table > 0 and worth_it and table <= max(TABLE_BYTES, 4 * count):
        return backend.scatter(work)
    return spread, strides, values[2]


@cached_plan
def _plan_rows(
    backend: Backend, x: Layout, values: Layout, axis: int, index_type: DType, x64: bool
) -> Job:
    work = row_sums(
        x[0],
        _result_type(x, values, x64),
        axis,
        values,
        x,
        index_type,
        terms=Terms.VALUES,
        x_type=values[2],
        entries=values[0][axis],
        keeps_empty=True,
    )
    return backend.multiply_rows(work)


def _out_of_range(index: View, bins: int, axis: int) -> IndexError:
    keys = to_numpy(index.array)
    position = int(np.argmax((keys >= bins) | (keys < -bins)))
    return IndexError(
        f"index_add() got index[{position}] = {keys[position]}, but axis {axis} of x has "
        f"size {bins}. Indices must be at least {-bins} and below {bins}."
    )
