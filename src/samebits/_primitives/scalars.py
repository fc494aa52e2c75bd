"""Reductions of vectors read straight to the host as float64, whatever the array library."""

from typing import Any

from samebits._arrays import describe_any, gather_any
from samebits._core.dtypes import FLOAT64
from samebits._primitives.complex_forms.views import pairs
from samebits._primitives.products import plan_sum_products, plan_vecdot
from samebits._primitives.reductions import plan_reduction
from samebits._primitives.registry import plain


def dot(x: Any, y: Any) -> float:
    """Needs two 1-D arrays, both real or both complex. It is the real part of `inner`."""
    lead, views = gather_any("dot", (x, y))
    x, y = views[0].layout, views[1].layout
    if len(x[0]) != 1 or len(y[0]) != 1 or x[2].is_complex != y[2].is_complex:
        raise ValueError(f"dot() takes two 1-D arrays of one kind, not {x[::2]} and {y[::2]}.")
    if x[2].is_complex:
        job = plan_sum_products(lead.backend, pairs(x), pairs(y), (0, 1), FLOAT64, True)
    else:
        job = plan_vecdot(lead.backend, "dot", x, y, 0, FLOAT64, True)
    return lead.library.read(job, lead, views)


def inner(x: Any, y: Any) -> complex:
    """The sum of conj(x) y, with each part rounded once. It is a float for real arrays."""
    if not describe_any(x).dtype.is_complex:
        return dot(x, y)
    return complex(dot(x, y), dot(plain.multiply(x, 1j), y))


def norm(x: Any) -> float:
    view = describe_any(x)
    layout = pairs(view.layout) if view.dtype.is_complex else view.layout
    job = plan_reduction(view.backend, "norm 2", layout, None, FLOAT64, True)
    return view.library.read(job, view, (view,))
