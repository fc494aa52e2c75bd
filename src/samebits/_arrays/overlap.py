"""Whether arrays have bytes in common, from their addresses and layouts, on any device."""

from types import SimpleNamespace

import numpy as np

from samebits._core.layout import Layout

MOST_WORK = 1000  # of NumPy's search for a common byte; past it, one is assumed


def may_share_bytes(*two: tuple[int, Layout]) -> bool:
    """Interleaved arrays, such as the two parts of a complex one, share none."""
    faces = (
        {"version": 3, "data": (at, True), "shape": shape, "strides": by, "typestr": f"V{of.size}"}
        for at, (shape, by, of) in two
    )
    if any(0 in layout[0] for _, layout in two):
        return False
    first, second = (np.asarray(SimpleNamespace(__array_interface__=face)) for face in faces)
    # This reads neither. Its stub lacks the documented positive limits.
    return np.may_share_memory(first, second, MOST_WORK)  # type: ignore[arg-type]


def may_overlap_itself(layout: Layout) -> bool:
    """False if each axis steps past all that the finer ones reach, as in any slice of an array."""
    shape, strides, dtype = layout
    reach = dtype.size
    for step, extent in sorted(zip(map(abs, strides), shape, strict=True)):
        if extent > 1 and step < reach:
            return 0 not in shape
        reach += (extent - 1) * step
    return False
