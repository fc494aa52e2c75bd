"""The type rule and the plan that the special functions share, and what their records need."""

from collections.abc import Callable
from typing import Any, NoReturn

from samebits._core.dtypes import DType, promote, quotient_type, resolve
from samebits._core.errors import UnsupportedOperation
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.special import Special
from samebits._primitives import batching, differentiable, multiply, widened
from samebits._primitives.elementwise import walk
from samebits._primitives.operands import gather_with_numbers
from samebits._primitives.registry import Derivative, Function


def evaluate(name: str, *operands: Any, dtype: Any = None, kernel: str | None = None) -> Any:
    """The formula in float64, rounded to the operands' float type or to `dtype`."""
    lead, views = gather_with_numbers(name, operands, wide_integers=True)
    job = _plan(
        lead.backend,
        name,
        kernel or name,
        None if dtype is None else resolve(dtype),
        lead.library.x64,
        *[(view.layout, view.array is None) for view in views],
    )
    return lead.library.run(job, lead, views)


@cached_plan
def _plan(
    backend: Backend,
    name: str,
    kernel: str,
    result: DType | None,
    x64: bool,
    *operands: tuple[Layout, bool],
) -> Job:
    layouts, immediate = zip(*operands, strict=True)
    types = tuple(layout[2] for layout in layouts)
    shape, dtype, axes = walk(name, layouts, quotient_type(promote(*types)), result, x64)
    return backend.special(Special(shape, dtype, kernel, types, immediate, axes))


def special(
    derivative: Derivative, module: str = "samebits.special"
) -> Callable[[Function], Function]:
    return differentiable(derivative, batching.elementwise, module)


def chained(g: Any, slope: Callable[..., Any], *operands: Any) -> Callable[[], Any]:
    """The gradient of one operand, with the slope taken in the working type."""
    return lambda: multiply(widened(g), slope(*map(widened, operands)))


def with_slope(
    slope: Callable[[Any], Any], module: str = "samebits.special"
) -> Callable[[Function], Function]:
    """For a function of x alone."""
    return special(lambda g, x: {"x": chained(g, slope, x)}, module)


def missing(name: str, operand: str) -> Callable[[], NoReturn]:
    def refuse() -> NoReturn:
        raise UnsupportedOperation(
            f"{name} has no derivative with respect to {operand}. Hold {operand} constant, with "
            f"{operand}.detach() or jax.lax.stop_gradient({operand})."
        )

    return refuse
