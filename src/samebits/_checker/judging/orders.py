"""What the usual orders of addition give on one result's own terms."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays import HostArray
from samebits._checker import array_ops as ops
from samebits._checker.judging.claim import Orders, roundings
from samebits._checker.judging.measure import Measure
from samebits._core.dtypes import DType
from samebits._primitives import plain

ELEMENTS, MOST_TERMS = 8, 1 << 26
MOST_SORTED = 1 << 22
SHORT_CHAIN = 2048
MARGIN = 8  # over the worst order tried, for the orders that were not
_SORTED, _UNTRIED = "in sorted order", "in an order that was not tried"


class Trial(NamedTuple):
    name: str
    total: float
    is_short: bool  # no accumulator takes many terms


def _down(table: HostArray) -> Any:
    return np.add.accumulate(table, axis=0)[-1]


def _by_pairs(x: HostArray) -> Any:
    while len(x) > 1:
        half = len(x) // 2
        x = np.concatenate([x[: 2 * half : 2] + x[1 : 2 * half : 2], x[2 * half :]])
    return x[0]


def trials(terms: HostArray, dtype: DType) -> Iterator[Trial]:
    x = ops.cast(terms, dtype)
    yield Trial("one after another", float(_down(x)), len(x) <= SHORT_CHAIN)
    yield Trial("in pairs", float(_by_pairs(x)), True)
    widths = [w for w in (*(1 << k for k in range(1, 13)), 1 << 15, 1 << 18) if w < len(x)]
    padded = np.concatenate([x, np.zeros(-len(x) % max(widths, default=1), x.dtype)])
    for width in widths:
        table = padded.reshape(-1, width)
        lanes = _by_pairs(np.add.reduce(table, axis=0))
        yield Trial(f"in {width:,} lanes", float(lanes), len(table) <= SHORT_CHAIN)
        if width.bit_length() % 2 == 0 and width >= 32:
            blocks = _down(table.T)
            name = f"in blocks of {width:,}"
            yield Trial(name, float(_by_pairs(blocks)), width <= SHORT_CHAIN)
            yield Trial(name, float(_down(blocks)), max(table.shape) <= SHORT_CHAIN)
    yield Trial("from the last", float(_down(x[::-1])), False)
    if len(x) > MOST_SORTED:
        yield Trial(_UNTRIED, math.inf, False)
        return
    ordered = np.sort(terms)
    by_size = ordered[np.argsort(abs(ordered), kind="stable")]
    for some in (ordered, ordered[::-1], by_size, by_size[::-1]):
        yield Trial(_SORTED, float(_down(ops.cast(some, dtype))), False)


class Opinion(NamedTuple):
    """On one element: the order that explains it, or else how far out it lies."""

    order: str | None
    beyond: float = 0.0  # over what any order that was tried, or chance, would give
    beyond_trials: float = 0.0
    hint: str = ""
    beyond_unsorted: float = 0.0  # nothing sorts its terms by chance


def _opinion(
    found: float, terms: HostArray, factor: float, dtype: DType, slack: float, truncates: bool
) -> Opinion:
    """`slack` is the result's last rounding."""
    exact, unit = float(plain.sum(terms)), ops.unit_of(dtype)
    found, slack = found / factor, slack / abs(factor) + math.ulp(exact)
    error, worst, near = abs(found - exact), 0.0, slack + 4 * unit * abs(exact)
    hint = _missing_end(found - exact, terms, near) if found and math.isfinite(found) else ""
    unsorted = 0.0
    for trial in trials(terms, dtype):
        own, apart = abs(trial.total - exact), abs(found - trial.total)
        alike = apart <= own / 256 + near or (trial.is_short and error <= 4 * own + 2 * near)
        if apart <= slack or (alike and not hint and math.isfinite(own)):
            return Opinion(trial.name)
        worst = max(worst, own)
        unsorted = unsorted if trial.name in (_SORTED, _UNTRIED) else worst
    chance = float(roundings(len(terms), Orders.USUAL) * unit * abs(terms).sum())
    # An adder that truncates loses a share of each partial sum, always the same way.
    slack += truncates * 2 * unit * float(abs(np.cumsum(terms)).sum())
    tried = MARGIN * worst + slack
    return Opinion(
        None, error / (tried + chance), error / tried, hint, error / (MARGIN * unsorted + slack)
    )


def _missing_end(error: float, terms: HostArray, slack: float) -> str:
    sizes = {n for k in range(21) for n in (1 << k, len(terms) % (1 << k)) if 0 < n < len(terms)}
    for end, ordered in (("last", terms[::-1]), ("first", terms)):
        sums = np.cumsum(ordered[: max(sizes, default=0)])
        misses = [(abs(error + sums[n - 1]), n) for n in sizes]
        if misses and min(misses)[0] <= min(slack + abs(error) / 1000, abs(error) / 8):
            count = min(misses)[1]
            return (
                f" It matches the sum without its {end} "
                f"{f'{count:,} terms' if count > 1 else 'term'}."
            )
    return ""


def opinions(measure: Measure, dtype: DType) -> list[Opinion]:
    """On a few of the worst elements, or none if the terms are not at hand."""
    found: list[Opinion] = []
    budget = MOST_TERMS
    for place in measure.worst_places(ELEMENTS):
        listed = measure.terms_at(place)
        if listed is None or budget <= 0:
            break
        terms, factor = listed
        result = ops.wide(measure.found[place : place + 1])
        if not (len(terms) and factor and np.isfinite(abs(terms).sum())):
            continue
        slack, truncates = float(measure.last_rounding(abs(result))[0]), measure.model.truncates
        slack = slack if slack < np.inf else 0
        found.append(_opinion(float(result[0]), terms, factor, dtype, slack, truncates))
        budget -= 16 * len(terms)
    return found
