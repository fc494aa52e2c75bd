"""A convolution or one of its gradients as a single job, which reads the windows in place."""

import enum
from collections.abc import Sequence
from typing import Any

from samebits._arrays import gather_any
from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.dtypes import BFLOAT16, FLOAT16, FLOAT32, resolve_any
from samebits._core.layout import Layout, Shape, contiguous_strides
from samebits._core.settings import cached_plan
from samebits._formulas.windows import Window, spread_extents
from samebits._plans import CPU, Backend, Job
from samebits._plans.work.convolution import Convolution, Run, Slide
from samebits._primitives.record import is_recorded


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
    *,
    channels_last: bool = False,
) -> Any:
    """Of x, the second operand and perhaps a bias. None if the device has no job for them."""
    arrays = [x for x in operands if x is not None]
    if any(map(is_recorded, arrays)):
        return None
    lead, views = gather_any("convolution", arrays)
    if lead.backend is CPU or (dtype is not None and resolve_any(dtype) is not lead.dtype):
        return None
    layouts = [view.layout for view in views]
    job = _plan(lead.backend, role, window, groups, tuple(spread), channels_last, *layouts)
    if job is None:
        return None
    out = lead.library.run(job, lead, views)
    return moves_of(out).xp.moveaxis(out, -1, 1) if channels_last else out


@cached_plan
def _plan(
    backend: Backend,
    role: Role,
    window: Window,
    groups: int,
    spread: Shape,
    channels_last: bool,
    *layouts: Layout,
) -> Job | None:
    dtype = layouts[0][2]
    if dtype not in (FLOAT32, FLOAT16, BFLOAT16) or not window.size:
        return None
    if any(own is not dtype or 0 in shape for shape, _, own in layouts):
        return None
    (x_shape, x), (y_shape, y), *bias = (
        (shape, [stride // dtype.size for stride in strides]) for shape, strides, _ in layouts
    )
    spread = spread or (1,) * len(window.size)
    channels = x_shape[1] // groups
    if role is Role.GRADIENT:
        shape = (y_shape[1], channels, *window.size)
    else:
        outputs = y_shape[0] if role is Role.KERNEL else y_shape[1] * groups
        shape = (x_shape[0], outputs, *window.places(spread_extents(x_shape[2:], spread)))
    fits = {
        Role.KERNEL: (y_shape[1] * groups, len(y_shape)) == (x_shape[1], len(x_shape)),
        Role.FLIPPED: y_shape[0] == x_shape[1],
        Role.GRADIENT: y_shape[0] == x_shape[0],
    }[role]
    total = shape[0 if role is Role.GRADIENT else 1]
    if not fits or x_shape[1] % groups or total % groups or min(shape) < 1:
        return None
    if bias and bias[0][0] != (total,):
        return None
    stored = (shape[0], *shape[2:], shape[1]) if channels_last else shape
    out = list(contiguous_strides(stored, 1))
    if channels_last:
        out.insert(1, out.pop())

    kernels, of_bias, start = total // groups, bias[0][1][0] if bias else 0, Run(1)
    steps, gaps = window.stride, window.dilation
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
        for k, *rest in zip(
            range(2, len(shape)), steps, [n for n, _ in window.padding], gaps, spread, strict=True
        )
    )
    grouped = Run(groups, channels * x[1], of_group, kernels * own.bias, kernels * own.out)
    work = Convolution(stored, dtype, batch, grouped, own, summed, slides, bool(bias), start)
    return backend.convolve(work)
