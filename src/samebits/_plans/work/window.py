"""How many words an exact accumulator needs for given element types (arith/fixed_point.h)."""

from typing import NamedTuple

from samebits._core.dtypes import DType
from samebits._core.layout import ceil_div
from samebits._core.schema import constants

COUNTERS, MAX_TERMS = constants("jobs/reduction.h", "kCounters", "kMaxTerms")
DIGIT_BITS = 32
MAX_DEPOSITS = 1 << 30  # between carries


class Window(NamedTuple):
    base: int
    words: int


NO_WINDOW = Window(0, 0)

# Accumulator's stored state: every product of two float64s, and 128 bits of room to grow.
STATE_WINDOW = Window(-2176, 140)


def window_of(*kinds: tuple[DType, ...]) -> Window:
    """The window for sums of these kinds of term, each one factor or the product of two."""
    base = min(sum(factor.low for factor in kind) for kind in kinds) // DIGIT_BITS * DIGIT_BITS
    digits = 0
    for kind in kinds:
        high = sum(factor.high for factor in kind)
        last_place = high - sum(factor.precision for factor in kind)
        touched = (last_place - base) // DIGIT_BITS + 2 * len(kind) + 1
        digits = max(digits, touched, ceil_div(high + MAX_TERMS.bit_length() - base, DIGIT_BITS))
    return Window(base, COUNTERS + digits)


def squared(window: Window) -> Window:
    """The window that holds the square of any value in `window`, digit for digit."""
    return Window(2 * window.base, COUNTERS + 2 * (window.words - COUNTERS))
