"""The mean of a correlated series, with its error bar and the end of its warm-up.

Only samebits' primitives and single IEEE operations decide a figure, so the bits are portable.
"""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from samebits._primitives import plain
from samebits.montecarlo._columns import Series, as_series

MIN_ROWS = 16
_FEW_SAMPLES, _ENOUGH_SAMPLES = 4, 12

# Past this much work the series is averaged in blocks instead, which keeps the time linear.
_LAG_BUDGET, _MIN_LAGS, _MAX_LAGS = 1 << 24, 16, 1024
_BLOCK = 4
_MIN_ROWS_TO_CUT = 8
_WARM_UP_BATCHES = 128
_WARM_UP_SIGMAS = 4.0
_WARM_UP_DOUBT = 24  # a rest of this many samples doubles the sigmas, its own spread being unsure


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float  # one standard error of the mean
    autocorrelation_time: float  # rows for each independent sample; 1 without correlation
    discarded: int  # leading rows
    count: int  # rows that were kept
    std: float  # of one row

    @property
    def independent_rows(self) -> float:
        return self.count / self.autocorrelation_time

    @property
    def reliable(self) -> bool:
        """Whether the series is long enough for its error bar to be trusted."""
        # The longer the time that a short series shows, the likelier it is that it hides more.
        needed = min(_FEW_SAMPLES + self.autocorrelation_time, _ENOUGH_SAMPLES)
        return self.count >= MIN_ROWS and self.independent_rows >= needed


def estimate(series: Any, *, equilibration: int | None = None) -> Estimate:
    """The mean of a Monte Carlo series, with an error bar that allows for autocorrelation.

    The first `equilibration` rows are left out; by default, those that look like a warm-up.

    >>> result = estimate([9.0, 5.0] + [1.0, 2.0, 2.0, 1.0] * 5)
    >>> result.mean, round(result.error, 3), result.discarded
    (1.5, 0.115, 2)
    """
    values = as_series(series, "estimate()'s series")
    discarded = checked_equilibration(equilibration, len(values), "the series")
    bad = np.flatnonzero(~np.isfinite(values[discarded:]))
    if len(bad):
        row = discarded + int(bad[0])
        raise ValueError(
            f"estimate() needs finite numbers, but element {row} is {values[row]}. "
            "Pass the part of the series before it, or leave it out with equilibration=."
        )
    return summarize(values, warm_up(values) if equilibration is None else discarded)


def checked_equilibration(equilibration: int | None, rows: int, name: str) -> int:
    if equilibration is None:
        return 0
    if isinstance(equilibration, bool) or not hasattr(equilibration, "__index__"):
        raise TypeError(
            f"equilibration is a number of rows, not {equilibration!r}. "
            "Pass an integer, or None to have it found."
        )
    if not 0 <= equilibration < rows:
        raise ValueError(
            f"an equilibration of {equilibration:,} does not fit the {rows:,} rows of {name}. "
            f"Choose from 0 to {rows - 1:,}, or leave it out to have it found."
        )
    return operator.index(equilibration)


def summarize(values: Series, discarded: int) -> Estimate:
    kept = values[discarded:]
    count, mean, std = len(kept), float(plain.mean(kept)), float(plain.std(kept))
    if count == 1 or not math.isfinite(std):
        return Estimate(mean, math.nan, math.nan, discarded, count, math.nan)
    time = min(_autocorrelation_time((kept - mean) / std), count / 2) if std else 1.0
    # Measured from its own mean, a series loses one independent sample's worth of variance.
    return Estimate(mean, std * math.sqrt(time / (count - time)), time, discarded, count, std)


def _autocorrelation_time(z: Series) -> float:
    """1 + 2 (rho_1 + rho_2 + ...), up to the first that is not positive. z has variance 1."""
    count, rows_in_block = len(z), 1
    while True:
        covariances = [float(plain.dot(z, z)) / count]
        for lag in range(1, min(max(_LAG_BUDGET // count, _MIN_LAGS), _MAX_LAGS) + 1):
            covariance = float(plain.dot(z[lag:], z[:-lag])) / (count - lag) if lag < count else 0
            if covariance <= 0:
                return max(rows_in_block * math.fsum(covariances), 1.0)
            covariances.append(2 * covariance)
        # Blocks have the same variance of the mean, and reach further with as many lags.
        count, rows_in_block = count // _BLOCK, rows_in_block * _BLOCK
        z = plain.mean(z[: count * _BLOCK].reshape(count, _BLOCK), axis=1)


@np.errstate(over="ignore")
def warm_up(values: Series) -> int:
    """How many leading rows to leave out: at most half, and none unless they stand out."""
    if len(values) < _MIN_ROWS_TO_CUT or not np.isfinite(values).all():
        return 0
    cut = _evident_cut(values)
    width = (len(values) - cut) // _WARM_UP_BATCHES
    if width > 1:  # a slow drift that single rows hide shows in the means of many
        batches = values[cut : cut + width * _WARM_UP_BATCHES].reshape(-1, width)
        cut += width * _evident_cut(plain.mean(batches, axis=1))
    return min(cut, len(values) // 2)


def _evident_cut(values: Series) -> int:
    cut = _least_error_cut(values)
    if cut == 0:
        return 0
    # Cutting whenever it lowers the error bar would bias the bars of steady series.
    rest = summarize(values, cut)
    sigmas = _WARM_UP_SIGMAS * (1 + _WARM_UP_DOUBT / rest.independent_rows)
    lengths = np.arange(1, cut + 1)
    offsets = abs(plain.cumsum(values[:cut] - rest.mean)) / lengths
    noise = rest.std * np.sqrt(np.minimum(rest.autocorrelation_time / lengths, 1))
    return cut if (offsets > sigmas * noise).any() else 0


def _least_error_cut(values: Series) -> int:
    """White's marginal standard error rule: the cut that leaves the least variance / count."""
    half = len(values) // 2
    deviations = values[::-1] - plain.mean(values[half:])
    unit = float(plain.std(values[half:])) or float(plain.norm(deviations, ord=math.inf)) or 1.0
    # Unclipped, one spike would take all the good rows before it along.
    deviations = np.clip(deviations / unit, -_WARM_UP_SIGMAS, _WARM_UP_SIGMAS)
    counts = np.arange(len(values), len(values) - half - 1, -1, dtype=np.float64)
    sums, squares = (
        plain.cumsum(x)[::-1][: half + 1] for x in (deviations, deviations * deviations)
    )
    return int(np.argmin((squares - sums * sums / counts) / (counts * counts)))
