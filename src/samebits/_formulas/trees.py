"""Fixed orders for reductions and scans that are not exact. Both run along the first axis."""

from collections.abc import Callable, Sequence

from samebits._arrays.moves import moves_of
from samebits._core.array import Array


def in_pairs(combine: Callable[..., Sequence[Array]], terms: Sequence[Array]) -> list[Array]:
    """Combines neighbours, level by level; an odd last one waits."""
    join = moves_of(terms[0]).xp.concatenate
    while (count := len(terms[0])) > 1:
        joined = combine(*(x[:-1:2] for x in terms), *(x[1::2] for x in terms))
        terms = [join([new, x[count // 2 * 2 :]]) for new, x in zip(joined, terms, strict=True)]
    return [x[0] for x in terms]


def by_doubling(combine: Callable[[Array, Array], Array], x: Array) -> Array:
    """Hillis and Steele's scan, in which no prefix depends on the length of the array."""
    join, reach = moves_of(x).xp.concatenate, 1
    while reach < len(x):
        x, reach = join([x[:reach], combine(x[:-reach], x[reach:])]), 2 * reach
    return x
