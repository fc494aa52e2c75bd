"""Reductions of vectors read straight to the host as float64, whatever the array library."""

from typing import Any

from samebits._arrays import describe, gather
from samebits._core.dtypes import FLOAT64
from samebits._primitives.products import plan_vecdot
from samebits._primitives.reductions import plan_reduction


def dot(x: Any, y: Any) -> float:
    """Needs two 1-D arrays."""
    lead, views = gather("dot", (x, y))
    job = plan_vecdot(lead.backend, "dot", views[0].layout, views[1].layout, 0, FLOAT64, True)
    if job.shape:
        raise ValueError(f"dot() takes two 1-D arrays, not {views[0].shape} and {views[1].shape}.")
    return lead.library.read(job, lead, views)


def norm(x: Any) -> float:
    view = describe(x)
    job = plan_reduction(view.backend, "norm 2", view.layout, None, FLOAT64, True)
    return view.library.read(job, view, (view,))
