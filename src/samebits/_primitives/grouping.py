"""Checks index arrays and sorts entries into rows, on the device that holds them."""

from typing import Any

from samebits._arrays import View, describe, gather
from samebits._core.dtypes import INT32, INT64, DType
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.grouping import Grouping
from samebits._primitives.registry import plain


def index_type(like: View, *extents: int) -> DType:
    """The narrowest type for indices up to these extents."""
    if max(extents) < 2**31 - 1:
        return INT32
    if not like.library.x64:
        raise ValueError(
            "This needs 64-bit indices. Call jax.config.update('jax_enable_x64', True) first."
        )
    return INT64


@cached_plan
def _plan(backend: Backend, work: Grouping) -> Job:
    return backend.group(work)


def _job(kernel: str, first: View, size: int, index: DType, **fields: Any) -> Job:
    """A step over the first input, for `size` results."""
    fields = {"dtype": index, "count": first.shape[0], "in_stride": first.layout[1][0], **fields}
    work = Grouping(kernel, (size,), in_type=first.dtype, index_type=index, **fields)
    return _plan(first.backend, work)


def _step(kernel: str, inputs: tuple[View, ...], size: int, index: DType, **fields: Any) -> View:
    lead, views = gather(kernel, inputs)
    return describe(lead.library.run(_job(kernel, views[0], size, index, **fields), lead, views))


def sort_by_key(
    keys: View, extent: int, index: DType, *, checked: bool = False, wraps: bool = False
) -> tuple[View, View]:
    """Row pointers, and the positions of the entries row by row. Raises BadStructure."""
    bounds = {"extent": extent, "wraps": wraps}
    counts = _step(
        "count_keys",
        (keys,),
        extent + 1,
        index,
        counts_in_output=True,
        validates=not checked,
        **bounds,
    )
    pointers = describe(plain.cumsum(counts.array, dtype=index))
    return pointers, _step(
        "place_keys", (keys, pointers), keys.shape[0], index, cursors=extent, **bounds
    )


def take(values: View, indices: View, order: View) -> list[View]:
    """values[order], bit for bit, and indices[order], for checked indices of the order's type."""
    lead, views = gather("take_entries", (values, order, indices))
    (size,), index = order.shape, order.dtype
    fields = {"dtype": values.dtype, "further": (((size,), index),)}
    job = _job("take_entries", views[0], size, index, **fields)
    return [describe(array) for array in lead.library.run_all(job, lead, views)]


def checked_indices(indices: View, extent: int, index: DType) -> View:
    """A contiguous copy. Raises BadStructure unless all lie in [0, extent)."""
    return _step("copy_indices", (indices,), indices.shape[0], index, extent=extent, validates=True)


def checked_pointers(pointers: View, entries: int, index: DType) -> View:
    """A contiguous copy. Raises BadStructure unless they rise from 0 to `entries`."""
    return _step(
        "copy_pointers", (pointers,), pointers.shape[0], index, extent=entries, validates=True
    )


def rows_of_entries(pointers: View, entries: int) -> View:
    """Needs checked pointers."""
    rows = pointers.shape[0] - 1
    return _step("find_rows", (pointers,), entries, pointers.dtype, count=entries, extent=rows)


def diagonal_keys(rows: View, columns: View, elsewhere: int) -> View:
    """The row of each entry on the diagonal, and `elsewhere` for the others."""
    return _step("diagonal_keys", (rows, columns), rows.shape[0], rows.dtype, extent=elsewhere)
