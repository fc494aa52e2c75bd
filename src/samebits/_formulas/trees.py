"""Fixed orders for reductions and scans that are not exact."""

import math
from collections.abc import Callable, Sequence

from samebits._arrays.moves import moves_of
from samebits._core.array import Array


def terms_first(x: Array, axes: Sequence[int]) -> Array:
    """Those axes as one, in C order, before the others."""
    others = [k for k in range(x.ndim) if k not in axes]
    moved: Array = moves_of(x).permute(x, [*sorted(axes), *others])
    return moved.reshape(math.prod(x.shape[k] for k in axes), *(x.shape[k] for k in others))


def in_pairs(combine: Callable[..., Sequence[Array]], terms: Sequence[Array]) -> list[Array]:
    """Combines neighbours along the first axis, level by level; an odd last one waits."""
    join = moves_of(terms[0]).xp.concatenate
    while (count := len(terms[0])) > 1:
        joined = combine(*(x[:-1:2] for x in terms), *(x[1::2] for x in terms))
        pairs = zip(joined, terms, strict=True)
        terms = [join([new, x[-1:]]) if count % 2 else new for new, x in pairs]
    return [x[0] for x in terms]


def by_doubling(combine: Callable[[Array, Array], Array], x: Array) -> Array:
    """Hillis and Steele's scan along the first axis. No prefix depends on what follows it."""
    join, reach = moves_of(x).xp.concatenate, 1
    while reach < len(x):
        x, reach = join([x[:reach], combine(x[:-reach], x[reach:])]), 2 * reach
    return x


def doubling_along(combine: Callable[[Array, Array], Array], x: Array, axis: int) -> Array:
    """The same along any axis. It may be a view of x, if that has under two elements."""
    moveaxis: Callable[..., Array] = moves_of(x).xp.moveaxis
    return moveaxis(by_doubling(combine, moveaxis(x, axis, 0)), 0, axis)
