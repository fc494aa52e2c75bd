"""The absolute value."""

from typing import Any

from samebits._arrays import describe
from samebits._arrays.moves import is_zero, moves_of
from samebits._arrays.parts import is_complex
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import Kind, resolve, result_type
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Operation
from samebits._plans.work.elementwise import Absolute
from samebits._primitives import batching
from samebits._primitives.elementwise import walk
from samebits._primitives.fitting import signs_of
from samebits._primitives.record import primitive
from samebits._primitives.registry import Gradients, ops, plain


def abs_derivative(g: Array, x: Array) -> Gradients:
    """It is zero at zero."""
    if not is_complex(x):
        return {"x": lambda: ops.multiply(g, signs_of(x))}
    size = ops.abs(x)
    divisor = moves_of(size).xp.where(is_zero(size), 1, size)
    return {"x": lambda: ops.multiply(g, ops.divide(ops.conjugate(x), divisor))}


@primitive(abs_derivative, batching.elementwise)
def abs(x: ArrayLike, *, dtype: Any = None) -> Any:
    """|x|. For a complex x it is the correctly rounded `hypot` of the parts, and is real.

    >>> float(abs(3e300 + 4e300j))
    5e+300
    """
    view = describe(x)
    library, own = view.library, view.dtype
    rounded = result_type("abs", own, None if dtype is None else resolve(dtype), library.x64)
    sizes = library.run(_plan(view.backend, view.layout), view, (view,))
    if rounded is own:
        return sizes
    view = describe(sizes)
    exact = resolve(f"u{own.size}") if own.kind is Kind.SIGNED else own  # the least one wrapped
    return plain.astype(view.relaid((*view.layout[:2], exact)), rounded)


@cached_plan
def _plan(backend: Backend, x: Layout) -> Job:
    shape, dtype, axes = walk("abs", (x,), x[2], None, True)
    return backend.elementwise(Absolute(shape, dtype, Operation.CONVERT, (dtype,), (False,), axes))
