"""Computes a layer's result block by block, so that its temporaries fit a workspace.

A block never splits a sum, so no bit depends on the blocks.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from samebits._arrays import describe_any
from samebits._arrays.moves import JaxMoves, moves_of
from samebits._core import settings
from samebits._core.array import Array
from samebits._core.layout import ceil_div, round_up
from samebits._frameworks.transformations import is_staged_by_jax
from samebits._plans import CPU
from samebits._primitives.record import is_recorded
from samebits._primitives.registry import Gradients

ELEMENT_BYTES = 64  # for each element of a block, in all the arrays that are alive at once
THREAD_BYTES = 32 << 20  # on the CPU, so that a block's arrays stay in the cache


class Span(NamedTuple):
    start: Any  # an integer, which JAX may be tracing
    size: int


Block = Mapping[int, Span]  # by axis


def is_on_cpu(x: Array) -> bool:
    return describe_any(moves_of(x).constant(x) if is_recorded(x) else x).backend is CPU


def block_size(like: Array) -> int:
    """The most elements in a block."""
    chosen = settings.current()
    cached = THREAD_BYTES * chosen.threads if is_on_cpu(like) else chosen.workspace
    return ceil_div(min(chosen.workspace, cached), ELEMENT_BYTES)


def cut(x: Any, block: Block) -> Any:
    """The part of x in a block. x may be None, or broadcast along negative axes."""
    for axis, (start, size) in block.items() if x is not None else ():
        extent = x.shape[axis] if -axis <= x.ndim else size
        if extent != size and (extent != 1 or not size):
            x = moves_of(x).narrow(x, axis, start, size)
    return x


def numbers(span: Span, like: Array) -> Any:
    if isinstance(span.start, int):
        return moves_of(like).arange(span.start, span.start + span.size, like)
    return moves_of(like).arange(0, span.size, like) + span.start


class Reshaper:
    """Reshapes one block after another, the largest first.

    If it `reuses`, all are copied to the same memory: fresh pages cost more than the copy does.
    """

    def __init__(self, *, reuses: bool) -> None:
        self._reuses = reuses
        self._memory: Any = None

    def __call__(self, x: Array, shape: Sequence[int]) -> Any:
        moves, size = moves_of(x), math.prod(shape)
        if not (self._reuses and moves.has_views):
            return x.reshape(shape)
        if self._memory is None:
            self._memory = moves.empty((size,), x.dtype, x)
        return moves.put(self._memory[:size].reshape(x.shape), x, {}).reshape(shape)


def assembled(
    compute: Callable[[Block], Sequence[Array]],
    extents: Mapping[int, int],
    cost: int,
    most: float,
    like: Array,
    multiple: int = 1,
) -> Sequence[Any]:
    """What compute(block) would give for all of `extents`, from blocks of `most` elements.

    Each place counts as `cost` elements. The first axes are split first, and the last only at
    multiples of `multiple`.
    """
    whole = {axis: Span(0, extent) for axis, extent in extents.items()}
    if cost * math.prod(extents.values()) <= most:
        return compute(whole)
    steps = _steps(extents, int(most // cost), multiple)
    if not steps:
        return compute(whole)
    moves = moves_of(like)

    def allocated(parts: Sequence[Any]) -> list[Any]:
        shapes = [list(part.shape) for part in parts]
        for shape, axis in itertools.product(shapes, steps):
            shape[axis] = extents[axis]
        return [moves.empty(shape, x.dtype, like) for shape, x in zip(shapes, parts, strict=True)]

    def filled(results: list[Any], spans: Sequence[Span]) -> list[Any]:
        parts = compute(whole | dict(zip(steps, spans, strict=True)))
        starts = {axis: span.start for axis, span in zip(steps, spans, strict=True)}
        pairs = zip(results or allocated(parts), parts, strict=True)
        return [moves.put(result, part, starts) for result, part in pairs]

    if isinstance(moves, JaxMoves) and is_staged_by_jax():
        import jax

        first = whole | {axis: Span(0, step) for axis, step in steps.items()}
        results = allocated(jax.eval_shape(lambda: compute(first)))
        return _in_jax_loops(filled, results, [(extents[k], step) for k, step in steps.items()])
    choices = [
        [Span(start, min(step, extents[axis] - start)) for start in range(0, extents[axis], step)]
        for axis, step in steps.items()
    ]
    return functools.reduce(filled, itertools.product(*choices), [])


def _steps(extents: Mapping[int, int], room: int, multiple: int) -> dict[int, int]:
    """The length of a block along each axis that is split. All but the last are 1."""
    steps = {}
    for axis, extent in reversed(list(extents.items())):
        longest = max(room // multiple, 1) * multiple
        if extent > max(longest, room):
            steps[axis] = round_up(ceil_div(extent, ceil_div(extent, longest)), multiple)
        room, multiple = room // extent, 1
    return dict(reversed(steps.items()))


def _in_jax_loops(
    filled: Callable[[list[Any], Sequence[Span]], list[Any]],
    results: list[Any],
    axes: Sequence[tuple[int, int]],
) -> list[Any]:
    """Unrolled blocks would compile slowly, and XLA may keep all their temporaries at once."""
    import jax

    *outer, (extent, step) = axes
    count, rest = divmod(extent, step)

    def loop(results: list[Any], first: int, size: int, count: int) -> list[Any]:
        def body(index: Any, results: list[Any]) -> list[Any]:
            index, own = divmod(index, count)
            spans = [Span(first + own * size, size)]
            for length, _ in reversed(outer):
                index, own = divmod(index, length)
                spans.insert(0, Span(own, 1))
            return filled(results, spans)

        rounds = count * math.prod(length for length, _ in outer)
        return list(jax.lax.fori_loop(0, rounds, body, results))

    results = loop(results, 0, step, count)
    return loop(results, count * step, rest, 1) if rest else results


def blocked_gradients(rule: Callable[..., Gradients], *arrays: Any) -> Gradients:
    """rule(*arrays, whole=False), but whole=True wherever the gradients are differentiated in turn.

    A framework adds up the blocks' shares of a second derivative with a rounding for each, so there
    the blocks would show in the bits. It would also keep every block's temporaries anyway.
    """
    recorded = [x for x in arrays if is_recorded(x)]
    if not recorded or not isinstance(moves_of(recorded[0]), JaxMoves):
        return rule(*arrays, whole=bool(recorded))

    # JAX may decide to differentiate a traced program later. It drops the unused gradients.
    import jax

    def in_blocks(*values: Any) -> dict[str, Any]:
        return {name: formula() for name, formula in rule(*values, whole=False).items()}

    def forward(*primals: Any) -> tuple[Any, Any]:
        values = [x and x.value for x in primals]
        return gradients(*values), (values, [() if x and x.perturbed else None for x in primals])

    def backward(residuals: Any, pulls: dict[str, Any]) -> tuple[Any, ...]:
        values, marks = residuals
        zero = jax.custom_derivatives.SymbolicZero
        used = {name: pull for name, pull in pulls.items() if not isinstance(pull, zero)}

        def wholly(varied: dict[int, Any]) -> dict[str, Any]:
            formulas = rule(*(varied.get(k, x) for k, x in enumerate(values)), whole=True)
            return {name: formula() for name, formula in formulas.items() if name in used}

        varied = {k: values[k] for k, mark in enumerate(marks) if mark is not None}
        return tuple(map(jax.vjp(wholly, varied)[1](used)[0].get, range(len(values))))

    gradients = jax.custom_vjp(in_blocks)
    gradients.defvjp(forward, backward, symbolic_zeros=True)
    return {name: functools.partial(lambda x: x, x) for name, x in gradients(*arrays).items()}
