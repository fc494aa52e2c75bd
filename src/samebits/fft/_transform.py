"""The one operation beneath all the transforms, with its derivative and its batching rule."""

from typing import Any

from samebits._arrays import describe_any
from samebits._arrays.moves import moves_of
from samebits._arrays.parts import as_pairs, from_pairs
from samebits._core.array import Array
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.fourier import Along, Form, Fourier
from samebits._primitives.batching import Lanes, Operation
from samebits._primitives.record import differentiable
from samebits._primitives.registry import Gradients, ops

Steps = tuple[Along, ...]


def in_order(named: list[Along]) -> Steps:
    """The axes go from the last named to the first, but real results come last."""
    *others, last = named
    return (*others[::-1], last) if last.form is Form.TO_REAL else (last, *others[::-1])


def _resized(x: Array, axis: int, extent: int) -> Any:
    """x, cut or padded with zeros along an axis."""
    moves, missing = moves_of(x), extent - x.shape[axis]
    if missing <= 0:
        return moves.narrow(x, axis, 0, extent) if missing else x
    return moves.pad(x, [(0, missing), *[(0, 0)] * (x.ndim - axis - 1)])


def _transposed(g: Array, along: Along) -> Any:
    """The matrix of a complex transform is symmetric. A real one is a part of that."""
    if along.form is not Form.TO_REAL:
        return transform(g, (along._replace(form=Form.COMPLEX),))
    # All but the first element, and the last of an even length, stand for two of the spectrum.
    pairs, axis = as_pairs(transform(g, (along._replace(form=Form.FROM_REAL),))), along.axis
    moves, twice = moves_of(pairs), (along.length - 1) // 2
    pieces = (
        moves.narrow(pairs, axis, 0, 1),
        ops.multiply(moves.narrow(pairs, axis, 1, twice), 2),
        moves.narrow(pairs, axis, 1 + twice, along.takes - 1 - twice),
    )
    return from_pairs(moves.xp.concatenate(pieces, axis))


def _derivative(g: Array, shapes: Any, steps: Steps) -> Gradients:
    def gradient() -> Array:
        before = [shapes["x"]]
        for along in steps[:-1]:
            before.append(along.shape_after(before[-1]))
        result = g
        for along, shape in zip(steps[::-1], before[::-1], strict=True):
            result = _resized(_transposed(result, along), along.axis, shape[along.axis])
        return result

    return {"x": gradient}


def _batched(operation: Operation, x: Lanes, steps: Steps) -> Any:
    return operation(x=x.array, steps=tuple(one._replace(axis=one.axis + 1) for one in steps))


@differentiable(_derivative, _batched, __name__)
def transform(x: Array, steps: Steps) -> Any:
    """Takes the steps in order. x has float32 or float64 parts, and the steps fit its shape."""
    view = describe_any(x)
    return view.library.run(_plan(view.backend, view.layout, steps), view, (view,))


@cached_plan
def _plan(backend: Backend, x: Layout, steps: Steps) -> Job:
    return backend.transform(Fourier(x, steps))
