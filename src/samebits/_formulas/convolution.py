"""Convolutions in which every element of the result and of the gradients rounds once.

Where no job reads the windows in place, they are copied out and multiplied as matrices.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from samebits import _primitives as d
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import JaxMoves, moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import resolve
from samebits._core.layout import Shape, ceil_div
from samebits._formulas.blocks import (
    Block,
    Reshaper,
    assembled,
    block_size,
    blocked_gradients,
    cut,
    is_on_cpu,
)
from samebits._formulas.operands import as_arrays, float_type
from samebits._formulas.window_jobs import Role, in_place
from samebits._formulas.windows import Window, spread_extents
from samebits._plans.work.convolution import phases_of
from samebits._primitives.record import is_recorded
from samebits._primitives.registry import Gradients

ENOUGH_WINDOWS = 1024  # in a block, to repay the product's preparation of the kernels
SMALL_SHARE = 8  # of a block; below it, further products would cost more than the zeros they skip

Product = Callable[..., Any]  # as matmul(a, b, add=)


def _grouped(x: Array, axis: int, groups: int) -> Any:
    return x.reshape((*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _correlated(
    padded: Array, kernels: Array, bias: Any, window: Window, places: Shape, product: Product
) -> Any:
    """(batch, groups, inputs, ...) under (groups, outputs, inputs, ...), for a block of windows at
    a time. The result is (batch, groups, outputs, ...).
    """
    moves, rank = moves_of(padded), len(places)
    groups, outputs, terms = *kernels.shape[:2], math.prod(kernels.shape[2:])
    rows = kernels.reshape((groups, outputs, terms))
    bias = None if bias is None else bias.reshape((groups, outputs, 1))
    of_terms, of_places = (2, *range(3, 3 + 2 * rank, 2)), (0, *range(4, 4 + 2 * rank, 2))
    reshaped = Reshaper(reuses=math.prod(window.size) > 1 and math.prod(places) > 1)

    def compute(block: Block) -> list[Any]:
        spans, own = [block[axis] for axis in range(3, 3 + rank)], {0: block[1]}
        windows = window.over(cut(padded, {0: block[0], 1: block[1]}), spans)
        batch, count, *sizes = (span.size for span in (block[0], block[1], *spans))
        lines = batch * math.prod(sizes)
        # The copy is quickest with its longest runs innermost.
        if window.size[-1:] > places[-1:]:
            columns = moves.permute(windows, (1, *of_places, *of_terms))
            columns = reshaped(columns, (count, lines, terms)).mT
        else:
            columns = moves.permute(windows, (1, *of_terms, *of_places))
            columns = reshaped(columns, (count, terms, lines))
        out = product(cut(rows, own), columns, add=cut(bias, own))
        return [moves.xp.moveaxis(out.reshape((count, outputs, batch, *sizes)), 2, 0)]

    # A weight's gradient has so many terms that a block may have to be as large as the operands.
    operands = math.prod(padded.shape) + math.prod(kernels.shape)
    most = max(block_size(padded), min(terms * ENOUGH_WINDOWS, operands))
    extents = {1: groups, 0: len(padded), **dict(enumerate(places, start=3))}
    return assembled(compute, extents, max(terms, outputs), most, padded)[0]


def _by_either(job: Callable[..., Any], products: Callable[..., Any], *operands: Any) -> Any:
    """The job's result, if there is one. Under jax.vmap the job would take one lane at a time, so
    the products serve there.
    """
    if is_on_cpu(operands[0]):
        return products(*operands)

    def either(*arrays: Any) -> Any:
        return products(*arrays) if (out := job(arrays)) is None else out

    if not any(map(is_recorded, operands)):
        return either(*operands)
    if not isinstance(moves_of(operands[0]), JaxMoves):
        return products(*operands)
    import jax

    def batched(_count: int, varies: Any, *arrays: Any) -> tuple[Any, bool]:
        return jax.vmap(products, tuple(0 if own else None for own in varies))(*arrays), True

    one_lane = jax.custom_batching.custom_vmap(either)
    one_lane.def_vmap(batched)
    return one_lane(*operands)


def convolve(
    x: Array,
    weight: Any,
    bias: Any,
    window: Window,
    groups: int,
    dtype: Any = None,
    *,
    channels_last: bool = False,
) -> Any:
    """`channels_last` is a wish for the result's layout, which a GPU's jobs meet at no cost."""
    return _by_either(
        lambda arrays: in_place(Role.KERNEL, arrays, window, groups, dtype, (), channels_last),
        lambda x, w, bias: by_products(x, w, bias, window, groups, _rounding_to(dtype)),
        *(x, weight, bias),
    )


def by_products(
    x: Array,
    weight: Any,
    bias: Any,
    window: Window,
    groups: int,
    product: Product,
    spread: Sequence[int] = (),
) -> Any:
    """With `spread`, as if that many less one zeros lay between neighbours in x."""
    moves = moves_of(x)
    if any(gap > 1 for gap in spread):
        places = window.places(spread_extents(x.shape[2:], spread))
        unfolded = math.prod((*x.shape[:2], *window.size, *places))
        if unfolded * SMALL_SHARE > block_size(x):
            return _in_phases(x, weight, bias, window, groups, product, spread)
        x = _spread_out(x, spread)
        window = window.fitted(x.shape[2:], places)
    places, padded = window.places(x.shape[2:]), moves.contiguous(window.padded(x))
    kernels = _grouped(weight, 0, groups)
    out = _correlated(_grouped(padded, 1, groups), kernels, bias, window, places, product)
    return moves.contiguous(out).reshape((len(x), len(weight), *places))


def _spread_out(x: Array, spread: Sequence[int]) -> Any:
    """With zeros after each element, the last included."""
    moves = moves_of(x)
    for axis, gap in enumerate(spread, start=2):
        if gap > 1:
            spaced = moves.xp.stack([x] + [moves.zeros(x.shape, x)] * (gap - 1), axis + 1)
            x = spaced.reshape((*x.shape[:axis], x.shape[axis] * gap, *x.shape[axis + 1 :]))
    return x


def _in_phases(
    x: Array,
    weight: Any,
    bias: Any,
    window: Window,
    groups: int,
    product: Product,
    spread: Sequence[int],
) -> Any:
    """One plain convolution for each phase, which leaves out the products with zeros.

    Those change no exact sum, unless the weight is not finite. A bias of NaN then stands for them.
    """
    moves, xp, lead = moves_of(x), moves_of(x).xp, (len(x), len(weight))
    places = window.places(spread_extents(x.shape[2:], spread))
    axes = list(map(phases_of, *window, spread, places))
    counts = [ceil_div(n, len(phases)) for n, phases in zip(places, axes, strict=True)]
    zero = moves.zeros((len(weight),), weight)
    faults = (~xp.isfinite(weight)).any(1) if resolve(weight.dtype).is_float else None
    out = None
    for phases in itertools.product(*axes):
        numbers, offsets, *geometry = zip(*phases, strict=True)
        kernels, addend = weight[(..., *offsets)], bias
        if faults is not None:
            every, own = (z.sum(tuple(range(1, z.ndim))) for z in (faults, faults[(..., *offsets)]))
            addend = xp.where(every > own, math.nan, zero if bias is None else bias)
        if 0 in kernels.shape[2:]:
            nothing = moves.zeros((1,), x)
            part = product(zero[:, None], nothing, add=addend)
            part = xp.broadcast_to(part.reshape((-1, *[1] * len(axes))), (*lead, *counts))
        else:
            narrower = Window(tuple(kernels.shape[2:]), *geometry).fitted(x.shape[2:], counts)
            part = by_products(x, kernels, addend, narrower, groups, product)
        if out is None:
            pairs = zip(counts, map(len, axes), strict=True)
            out = moves.empty((*lead, *itertools.chain(*pairs)), part.dtype, x)
        part = part.reshape((*lead, *(n for count in counts for n in (count, 1))))
        out = moves.put(out, part, {3 + 2 * k: number for k, number in enumerate(numbers)})
    assert out is not None
    out = out.reshape((*lead, *(n * len(phases) for n, phases in zip(counts, axes, strict=True))))
    return moves.contiguous(out[(..., *map(slice, places))])


def weight_gradient(
    g: Array, x: Array, window: Window, groups: int, dtype: Any, *, channels_last: bool = False
) -> Any:
    """A convolution with g for its kernel, in which the batch and the channels change places."""
    return _by_either(
        lambda arrays: in_place(Role.GRADIENT, arrays, window, groups, dtype, (), channels_last),
        lambda x, g: _weight_products(g, x, window, groups, _rounding_to(dtype)),
        *(x, g),
    )


def _weight_products(g: Array, x: Array, window: Window, groups: int, product: Product) -> Any:
    moves, places = moves_of(x), tuple(g.shape[2:])
    padded = moves.contiguous(window.fitted(x.shape[2:], places).padded(x))
    sliding = Window(places, window.dilation, ((0, 0),) * len(places), window.stride)
    kernels = moves.xp.moveaxis(_grouped(g, 1, groups), 0, 2)
    images = _grouped(padded, 1, groups).swapaxes(0, 2)
    out = moves.xp.moveaxis(_correlated(images, kernels, None, sliding, window.size, product), 0, 2)
    return moves.contiguous(out).reshape((g.shape[1], x.shape[1] // groups, *window.size))


def _flipped(weight: Any, groups: int) -> Any:
    """The kernel that leads back from the outputs to the inputs."""
    flipped = _grouped(moves_of(weight).xp.flip(weight, tuple(range(2, weight.ndim))), 0, groups)
    shape = (groups * weight.shape[1], len(weight) // groups, *weight.shape[2:])
    return flipped.swapaxes(1, 2).reshape(shape)


def transposed(
    g: Array,
    weight: Any,
    bias: Any,
    window: Window,
    groups: int,
    extents: Sequence[int],
    dtype: Any = None,
    *,
    channels_last: bool = False,
) -> Any:
    """The gradient for an input of these extents: g spread by zeros, under the flipped kernel."""
    back, spread = window.transposed(g.shape[2:], extents), window.stride
    product = _rounding_to(dtype)
    return _by_either(
        lambda arrays: in_place(Role.FLIPPED, arrays, back, groups, dtype, spread, channels_last),
        lambda g, w, bias: by_products(g, _flipped(w, groups), bias, back, groups, product, spread),
        *(g, weight, bias),
    )


def _rounding_to(dtype: Any) -> Product:
    return functools.partial(d.matmul, dtype=dtype)


def _columns(x: Array, window: Window, groups: int) -> Any:
    """All windows as (groups, terms, places), from slices, whose derivatives add up in order."""
    places, padded = window.places(x.shape[2:]), window.padded(x)
    choices = [
        [slice(k, k + (count - 1) * step + 1, step) for k in range(0, span, gap)]
        for count, step, span, gap in zip(
            places, window.stride, window.spans, window.dilation, strict=True
        )
    ]
    padded = _grouped(padded.swapaxes(0, 1), 0, groups)
    slices = [padded[(..., *at)] for at in itertools.product(*choices)]
    shape = (groups, padded.shape[1] * len(slices), len(x) * math.prod(places))
    return moves_of(x).xp.stack(slices, 2).reshape(shape)


def _gradients(
    window: Window, groups: int, g: Array, x: Array, weight: Any, *, whole: bool
) -> Gradients:
    if not whole:
        return {
            "input": lambda: transposed(g, weight, None, window, groups, x.shape[2:], x.dtype),
            "weight": lambda: weight_gradient(g, x, window, groups, weight.dtype),
        }
    of_x, of_weight = _rounding_to(x.dtype), _rounding_to(weight.dtype)

    def as_rows(z: Array) -> Any:
        return z.reshape((groups, len(z) // groups, math.prod(z.shape[1:])))

    def of_input() -> Any:
        spread = _spread_out(g, window.stride)
        back = window.transposed(g.shape[2:], x.shape[2:]).fitted(spread.shape[2:], x.shape[2:])
        out = of_x(as_rows(_flipped(weight, groups)), _columns(spread, back, groups))
        out = out.reshape((x.shape[1], len(x), *x.shape[2:]))
        return moves_of(out).contiguous(out.swapaxes(0, 1))

    def of_kernels() -> Any:
        out = of_weight(as_rows(g.swapaxes(0, 1)), _columns(x, window, groups).mT)
        return out.reshape(weight.shape)

    return {"input": of_input, "weight": of_kernels}


def _pair(name: str, value: Any, least: int) -> Shape:
    values = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(values) not in (1, 2) or not all(hasattr(n, "__index__") and n >= least for n in values):
        raise ValueError(
            f"conv2d() needs one or two integers from {least} up for {name}, not {value!r}."
        )
    return tuple(map(operator.index, (values * 2)[:2]))


def _window(weight: Any, stride: Any, padding: Any, dilation: Any) -> Window:
    window = Window(
        tuple(weight.shape[2:]), _pair("stride", stride, 1), (), _pair("dilation", dilation, 1)
    )
    if padding != "same":
        widths = _pair("padding", 0 if padding == "valid" else padding, 0)
        return window._replace(padding=tuple((n, n) for n in widths))
    if window.stride != (1, 1):
        raise ValueError("conv2d() takes padding='same' only with stride 1. Give it in numbers.")
    return window._replace(padding=tuple(((span - 1) // 2, span // 2) for span in window.spans))


def _rule(
    g: Array, input: Any, weight: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Gradients:
    window = _window(weight, stride, padding, dilation)
    x, g = (input[None], g[None]) if input.ndim == 3 else (input, g)
    products = blocked_gradients(functools.partial(_gradients, window, groups), g, x, weight)
    return {**products, "bias": lambda: g.swapaxes(1, 3)}


@d.differentiable(_rule)
def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Cross-correlation of (batch, channels, height, width), with each element rounded once.

    The bias is one more term. So is each product with the padding, which is NaN for a weight
    that is not finite.
    """
    channels = "in" if groups == 1 else "in a group"
    keys = ["batch", "in", "rows", "columns"], ["out", channels, "dy", "dx"], ["out"]
    check_labels("conv2d", (input, weight, bias), lambda rank, *_: (keys[0][-rank:], *keys[1:]))
    x, weight, bias = as_arrays("conv2d", input, weight, bias)
    float_type("conv2d", x, weight)
    fits = x.ndim in (3, 4) and weight.ndim == 4 and groups > 0 and 0 not in weight.shape[2:]
    if not fits or x.shape[-3] != groups * weight.shape[1] or weight.shape[0] % groups:
        raise ValueError(
            f"conv2d() cannot apply weights {tuple(weight.shape)} to {tuple(x.shape)} in {groups} "
            "groups. It takes (outputs, channels / groups, height, width) and ([batch,] channels, "
            "height, width), with outputs a multiple of groups."
        )
    if bias is not None and tuple(bias.shape) != weight.shape[:1]:
        raise ValueError(
            f"conv2d() needs a bias of shape ({weight.shape[0]},), not {tuple(bias.shape)}."
        )
    window = _window(weight, stride, padding, dilation)
    if min(window.places(x.shape[-2:])) < 1:
        raise ValueError(
            f"conv2d()'s kernel spans {window.spans}, more than the padded input of "
            f"{tuple(x.shape[-2:])}. Add padding, or use a smaller kernel."
        )
    out = convolve(x[None] if x.ndim == 3 else x, weight, bias, window, groups)
    return out[0] if x.ndim == 3 else out
