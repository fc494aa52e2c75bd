"""Convolutions, their gradients and that of max pooling as single jobs, which read in place.

The functions return None where the device has no job for their operands. `channels_last` lays out
the result. They have no derivatives of their own.
"""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from samebits._arrays import gather_any
from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT64, DType, resolve_any
from samebits._core.layout import Layout, Shape, contiguous_strides
from samebits._core.settings import cached_plan
from samebits._formulas.windows import Window, spread_extents
from samebits._plans import CPU, Backend, Job
from samebits._plans.work.convolution import Convolution, Run, Slide
from samebits._plans.work.pooling import MaxPoolGradient

NARROW = FLOAT32, FLOAT16, BFLOAT16


class Role(enum.Enum):
    """What the second operand is."""

    KERNEL = enum.auto()  # (outputs, channels of a group, ...)
    FLIPPED = enum.auto()  # (channels, outputs of a group, ...), read backwards
    GRADIENT = enum.auto()  # of the result, which makes the job give the kernel's


def in_place(
    role: Role,
    operands: Sequence[Array | None],
    window: Window,
    groups: int,
    dtype: Any = None,
    spread: Sequence[int] = (),
    channels_last: bool = False,
) -> Any:
    """A convolution of x, the second operand and perhaps a bias."""
    arrays = [x for x in operands if x is not None]
    asked = None if dtype is None else resolve_any(dtype)
    return _run(_plan, arrays, channels_last, role, window, groups, asked, tuple(spread))


def max_pool_gradient(
    g: Array, indices: Array, window: Window, extents: Sequence[int], *, channels_last: bool = False
) -> Any:
    """For an input with these last extents. `indices` count the elements of one of its planes."""
    return _run(_plan_pool, (g, indices), channels_last, window, tuple(extents))


def _run(plan: Callable[..., Job | None], arrays: Sequence[Array], last: bool, *more: Any) -> Any:
    lead, views = gather_any("convolution", arrays)
    if lead.backend is CPU:
        return None
    if (job := plan(lead.backend, last, *more, *[view.layout for view in views])) is None:
        return None
    out = lead.library.run(job, lead, views)
    return moves_of(out).xp.moveaxis(out, -1, 1) if last else out


def _in_elements(layout: Layout) -> tuple[Shape, list[int]]:
    shape, strides, dtype = layout
    return shape, [stride // dtype.size for stride in strides]


def _stored(shape: Shape, channels_last: bool) -> tuple[Shape, list[int]]:
    """The shape of the job's output, and the strides of the result that views it."""
    if not channels_last:
        return shape, list(contiguous_strides(shape, 1))
    stored = shape[0], *shape[2:], shape[1]
    first, *others, last = contiguous_strides(stored, 1)
    return stored, [first, last, *others]


def _result_shape(
    role: Role, window: Window, groups: int, spread: Shape, x: Shape, y: Shape
) -> Shape | None:
    """None if the operands do not fit each other."""
    if len(x) != len(y) or x[1] % groups:
        return None
    if role is Role.GRADIENT:
        return (y[1], x[1] // groups, *window.size) if x[0] == y[0] and not y[1] % groups else None
    channels, outputs = (y[1] * groups, y[0]) if role is Role.KERNEL else (y[0], y[1] * groups)
    places = window.places(spread_extents(x[2:], spread))
    fits = channels == x[1] and not outputs % groups and min(places) > 0
    return (x[0], outputs, *places) if fits else None


@cached_plan
def _plan(
    backend: Backend,
    channels_last: bool,
    role: Role,
    window: Window,
    groups: int,
    asked: DType | None,
    spread: Shape,
    *layouts: Layout,
) -> Job | None:
    dtype = layouts[0][2]
    if dtype not in NARROW or asked not in (None, dtype) or not window.size:
        return None
    if any(own is not dtype or 0 in shape for shape, _, own in layouts):
        return None
    (x_shape, x), (y_shape, y), *bias = map(_in_elements, layouts)
    # NumPy's integers get here through JAX and conv2d, and the planners need Python's.
    steps, gaps, pads, spread = (
        tuple(map(int, numbers))
        for numbers in (
            *(window.stride, window.dilation),
            (before for before, _ in window.padding),
            spread or (1,) * len(window.size),
        )
    )
    shape = _result_shape(role, window, groups, spread, x_shape, y_shape)
    if shape is None or (bias and bias[0][0] != shape[1:2]):
        return None
    shape, groups = tuple(map(int, shape)), int(groups)
    stored, out = _stored(shape, channels_last)
    channels, total = x_shape[1] // groups, shape[0 if role is Role.GRADIENT else 1]
    kernels, of_bias, start = total // groups, bias[0][1][0] if bias else 0, Run(1)
    if role is Role.GRADIENT:  # the batch and the channels change places
        batch, summed = Run(channels, x[1], out=out[1]), Run(x_shape[0], x[0], y[0])
        own, of_group = Run(kernels, 0, y[1], 0, out[0]), kernels * y[1]
        steps, gaps = gaps, steps
    else:
        is_flipped = role is Role.FLIPPED
        batch, summed = Run(x_shape[0], x[0], out=out[0]), Run(channels, x[1], y[not is_flipped])
        own = Run(kernels, 0, y[is_flipped], of_bias, out[1])
        of_group = (channels if is_flipped else kernels) * y[0]
        if is_flipped:
            start = Run(1, kernel=sum((n - 1) * y[k] for k, n in enumerate(y_shape) if k > 1))
            y = [-stride for stride in y]
    slides = tuple(
        Slide(Run(x_shape[k], x[k]), Run(y_shape[k], 0, y[k]), Run(shape[k], out=out[k]), *rest)
        for k, *rest in zip(range(2, len(shape)), steps, pads, gaps, spread, strict=True)
    )
    grouped = Run(groups, channels * x[1], of_group, kernels * own.bias, kernels * own.out)
    work = Convolution(stored, dtype, batch, grouped, own, summed, slides, bool(bias), start)
    return backend.convolve(work)


@cached_plan
def _plan_pool(
    backend: Backend, channels_last: bool, window: Window, extents: Shape, *layouts: Layout
) -> Job | None:
    (shape, g), (same, index) = map(_in_elements, layouts)
    lead, dtype = len(shape) - len(extents), layouts[0][2]
    if dtype not in NARROW or layouts[1][2] is not INT64 or shape != same or 0 in shape + extents:
        return None
    stored, out = _stored(shape[:lead] + extents, channels_last)
    slides = []
    for k, (n, size, stride, (pad, _), gap) in enumerate(zip(extents, *window, strict=True), lead):
        if gap != 1 or pad < 0 or min(size, stride) < 1 or (shape[k] - 1) * stride >= n + pad:
            return None
        runs = Run(n, out=out[k]), Run(size), Run(shape[k], g[k], index[k])
        slides.append(Slide(*runs, stride, pad, gap))
    planes = tuple(Run(shape[k], g[k], index[k], out=out[k]) for k in range(lead))
    return backend.unpool(MaxPoolGradient(stored, dtype, planes, tuple(slides)))
