"""Checks on a sparse matrix's arrays, and the words for what is wrong with them."""

import numpy as np

from samebits._arrays import View, gather_any, to_numpy
from samebits._core.dtypes import INTEGERS
from samebits._primitives.sparse.formats import Parts


def views_of(parts: Parts) -> list[View]:
    """The values and both index arrays, checked as far as their shapes and types go."""
    views = gather_any("matmul", parts[2:])[1]
    values, first, second = (view.layout for view in views)
    if first[2] not in INTEGERS or second[2] not in INTEGERS:
        raise TypeError(f"Sparse indices must be integers, not {first[2]} and {second[2]}.")
    expected = values[0] if parts.format == "coo" else (parts.shape[parts.format == "csc"] + 1,)
    if len(values[0]) != 1 or second[0] != values[0] or first[0] != expected:
        raise _corrupt(
            parts, f"its values have shape {values[0]}, but its indices {first[0]} and {second[0]}"
        )
    return views


def corruption(parts: Parts) -> ValueError:
    """Names the first bad pointer or index, once a kernel has reported one."""
    return _corrupt(parts, _fault(parts))


def _corrupt(parts: Parts, fault: str) -> ValueError:
    rows, columns = parts.shape
    return ValueError(
        f"This {rows} x {columns} {parts.format.upper()} matrix is corrupt: {fault}. "
        "Build it again from its entries."
    )


def _fault(parts: Parts) -> str:
    first, second = to_numpy(parts.first), to_numpy(parts.second)
    if parts.format == "coo":
        indices = {"row": first, "column": second}
    else:
        major, minor = ("row", "column") if parts.format == "csr" else ("column", "row")
        indices = {minor: second}
        if first[0] != 0 or first[-1] != len(second):
            return (
                f"its {major} pointers (indptr) run from {first[0]} to {first[-1]}, "
                f"but must run from 0 to its {len(second)} entries"
            )
        for k in np.flatnonzero(first[1:] < first[:-1])[:1]:
            return f"its {major} pointers (indptr) fall at {major} {k}, to {first[k + 1]}"
    for name, index in indices.items():
        extent = parts.shape[name == "column"]
        for k in np.flatnonzero((index < 0) | (index >= extent))[:1]:
            return f"entry {k} has the {name} index {index[k]}, which is out of range"
    return "its index arrays changed during the call"
