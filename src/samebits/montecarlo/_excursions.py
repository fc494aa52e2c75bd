"""Faults in only some rows. They widen their own error bar, so no test of means can see them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samebits._primitives import plain
from samebits.montecarlo._columns import Series
from samebits.montecarlo._estimate import MIN_ROWS, Estimate, warm_up
from samebits.montecarlo._result import Verdict, listed
from samebits.montecarlo._significance import ROUNDING, is_constant

FAR = 10  # times the usual spread of rows
_SIGMAS_PER_MEDIAN_DEVIATION = 1.4826  # of a normal distribution
_LAST_ROWS = 3
_PARTS, _ROWS_IN_A_PART = 8, 4  # of a warm-up
_PART_SIGMAS = 6
_UNFADED = 0.8  # of the first part's distance
_MATCHING_ROWS, _MATCHING_VALUES = 16, 8  # too many to coincide, even in a file of few digits


class Excursion(NamedTuple):
    verdict: Verdict
    description: str
    row: int  # the first, from 0
    side: int = 0  # the run whose row that is


def find_excursion(
    pair: tuple[Series, Series],
    estimates: tuple[Estimate, Estimate],
    labels: tuple[str, str],
    path_start: int | None,
    found_cuts: bool,
) -> Excursion | None:
    """`path_start` is the first row to look at if the runs share one path, and None otherwise.

    With `found_cuts`, the warm-ups were our guess, so a fault may have passed for one.
    """
    return (
        (None if path_start is None else _lapse(*pair, path_start))
        or _outburst(pair[0], estimates[0], estimates[1], labels[0], side=0)
        or _outburst(pair[1], estimates[1], estimates[0], labels[1], side=1)
        or (_false_warm_up(pair, estimates, labels, side=0) if found_cuts else None)
        or (_false_warm_up(pair, estimates, labels, side=1) if found_cuts else None)
    )


def on_excursions(excursions: Mapping[str, Excursion]) -> list[str]:
    notes = []
    for description in dict.fromkeys(found.description for found in excursions.values()):
        rows = {n: found.row for n, found in excursions.items() if found.description == description}
        notes.append(
            f"{description}, first in row {min(rows.values()) + 1:,}: {listed(list(rows))}."
        )
    return notes


def usual_spread(values: Series) -> float:
    """The standard deviation, as the middle half of the values gives it."""
    return _SIGMAS_PER_MEDIAN_DEVIATION * float(np.median(abs(values - np.median(values))))


def _outburst(
    values: Series, run: Estimate, other: Estimate, label: str, side: int
) -> Excursion | None:
    """Rows that make a run far noisier than the other run, and than its own other rows."""
    if (
        min(run.count, other.count) < MIN_ROWS
        or is_constant(other)
        or not run.std > FAR * other.std
    ):
        return None
    kept = values[run.discarded :]
    reach = FAR * max(other.std, usual_spread(kept))
    if run.std <= reach:
        return None
    first = run.discarded + int((abs(kept - np.median(kept)) > reach).argmax())
    if other.reliable and (abs(kept[-_LAST_ROWS:] - other.mean) > reach).all():
        return Excursion(
            Verdict.DIFFER, f"Far outside the usual range at the end of {label}", first, side
        )
    # A spike may be a fault, or the heavy tail that local energies have.
    return Excursion(Verdict.INCONCLUSIVE, f"Spikes make most of the noise in {label}", first, side)


def _false_warm_up(
    pair: tuple[Series, Series],
    estimates: tuple[Estimate, Estimate],
    labels: tuple[str, str],
    side: int,
) -> Excursion | None:
    """A warm-up fades. Leading rows that stay or move away, in one run alone, may be a fault."""
    values, run, other = pair[side], estimates[side], estimates[1 - side]
    if run.discarded < _PARTS * _ROWS_IN_A_PART or not run.reliable:
        return None
    width = warm_up(values) // _PARTS
    if width < _ROWS_IN_A_PART or len(pair[1 - side]) < _PARTS * width:
        return None
    own, theirs = (
        abs(plain.mean(x[: _PARTS * width].reshape(_PARTS, width), axis=1) - rest.mean)
        for x, rest in ((values, run), (pair[1 - side], other))
    )
    late = _PARTS // 2 + int(own[_PARTS // 2 :].argmax())
    noise = run.std * math.sqrt(min(run.autocorrelation_time / width, 1))
    if own[late] <= max(_PART_SIGMAS * noise, _UNFADED * own[0], 2 * theirs[late]):
        return None
    return Excursion(
        Verdict.INCONCLUSIVE,
        f"Left out of {labels[side]} as a warm-up, but does not fade like one",
        width * int((own > own[late] / 2).argmax()),
        side,
    )


def _lapse(x: Series, y: Series, start: int) -> Excursion | None:
    """For runs along one path: a column that matches for a stretch, and elsewhere does not."""
    x, y = x[start:], y[start:]
    stray = abs(y - x) > FAR * ROUNDING * (abs(x) + abs(x).mean())
    if not stray.any():
        return None
    breaks = np.flatnonzero(np.concatenate([[True], x != y, [True]]))
    longest = int(np.diff(breaks).argmax())
    stretch = x[breaks[longest] : breaks[longest + 1] - 1]
    if len(stretch) < _MATCHING_ROWS or len(np.unique(stretch)) < _MATCHING_VALUES:
        return None
    return Excursion(
        Verdict.DIFFER,
        "Bit-identical in some rows, and far apart in others",
        start + int(stray.argmax()),
    )
