"""The reparameterised gradients of gamma and Dirichlet draws; docs/random.md has the formulas."""

from typing import Any

from samebits._arrays import gather
from samebits._core.layout import Axis, Layout, broadcast_strides, coalesce
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.draw import Slopes
from samebits._primitives.shapes import broadcast_shape


def slopes(shape: Any, x: Any, total: Any = None) -> Any:
    """The derivative of a standard gamma variate x by its shape, at a fixed quantile.

    With `total`, it is that of a variate of beta(shape, total - shape), divided by 1 - x.
    """
    name = "_standard_gamma_grad" if total is None else "_dirichlet_grad"
    operands = (shape, x) if total is None else (shape, x, total)
    lead, views = gather(name, operands)
    return lead.library.run(_plan(lead.backend, name, *[v.layout for v in views]), lead, views)


@cached_plan
def _plan(backend: Backend, name: str, *layouts: Layout) -> Job:
    dtypes = [dtype for _, _, dtype in layouts]
    if len(set(dtypes)) > 1 or not dtypes[0].is_float:
        raise TypeError(f"{name}() needs arrays of one float type, and got {dtypes}.")
    shape = broadcast_shape(name, *(layout[0] for layout in layouts))
    steps = zip(shape, *(broadcast_strides(layout, shape) for layout in layouts), strict=True)
    axes = coalesce(reversed([Axis(*step) for step in steps]))
    return backend.draw(Slopes(shape, dtypes[0], len(layouts) == 3, axes))
