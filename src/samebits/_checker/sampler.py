"""Whether a sampler draws what its weights say, and afresh in each call."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits._arrays import HostArray
from samebits._checker import array_ops as ops
from samebits._checker.random_state import RandomState
from samebits._checker.reachable import Reachable
from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.report import Report, concluded
from samebits._checker.reporting.verdict import Verdict
from samebits._checker.sites import calling_site
from samebits._core.dtypes import FLOAT32, FLOAT64, DType, working_type
from samebits._primitives import plain

SHORT_CALLS, SHORT_DRAWS, LONG_DRAWS = 100, 10_000, 1_000_000
GAPS = (1, 2, 0)  # between the calls that are compared
FEWEST_EXPECTED = 1000  # in a cell, for the chi-square law to hold far into its tail

_EXACT_SUMS = "draw with sb.random, whose prefix sums are exact"

_Fault = tuple[str, str]  # what is wrong, and what to do


def check_sampler(
    draw: Callable[[int], Any], weights: Any, *, draws: int = 10_000_000, alpha: float = 1e-6
) -> Report:
    """Test `draw(n)`, which gives n indices with replacement, against its weights.

    It looks for forbidden draws, a poor fit, and numbers that come again in another call. A correct
    sampler is called wrong with a probability of at most `alpha`. A poor fit is rounding if prefix
    sums in the weights' type explain it.
    """
    shares = _shares(weights)
    if operator.index(draws) < SHORT_CALLS or not 0 < alpha < 1:
        raise ValueError(
            f"check_sampler() needs at least {SHORT_CALLS} draws and 0 < alpha < 1, not {draws} "
            f"and {alpha}."
        )
    short = min(SHORT_DRAWS, draws // SHORT_CALLS)
    whole, rest = divmod(draws - SHORT_CALLS * short, LONG_DRAWS)
    counts = np.zeros(len(shares) + 1, np.int64)
    calls: list[Any] = []
    with RandomState(Reachable(draw)).kept():
        for size in [short] * SHORT_CALLS + [LONG_DRAWS] * whole + [rest] * (rest > 0):
            indices = _drawn(draw, size, len(shares))
            np.add.at(counts, indices, 1)
            if len(calls) < SHORT_CALLS:
                calls.append(np.minimum(indices, len(shares) - 1))

    short_calls = np.stack(calls)
    reuse = _reuse(short_calls, shares, alpha / 3)
    findings = [_finding(Verdict.WRONG, *f) for f in (_forbidden(counts, shares), reuse) if f]
    if not reuse:  # the test of fit assumes independence
        findings += _judged_fit(counts[:-1], shares, alpha / 3, ops.type_of(ops.host(weights)))
    if not findings and (order := _too_orderly(short_calls, counts[:-1], shares, alpha / 3)):
        findings = [_finding(Verdict.WRONG, order, "draw each index afresh, with replacement")]
    if not findings:
        gist = "no draw is forbidden, the counts fit the weights, and the calls are independent"
        findings = [_finding(Verdict.ROUNDING, "It passes.", "there is nothing to do", gist)]
    note = (
        f"{draws:,} draws were tested. A correct sampler fails with a probability of at most "
        f"{alpha:g}."
    )
    return concluded([], {}, findings, covered=True, notes=[note])


def _finding(verdict: Verdict, text: str, advice: str, gist: str = "") -> Finding:
    gist = gist or text[0].lower() + text[1:-1]
    return Finding(verdict, "the sampler", text, advice, *calling_site(), gist=gist)


def _shares(weights: Any) -> Any:
    values = ops.wide(ops.host(weights))
    if values.ndim != 1 or not (np.isfinite(values) & (values >= 0)).all() or not values.any():
        raise ValueError(
            "check_sampler() needs one row of finite weights, none negative and not all zero."
        )
    scaled = values / values.max()
    return np.where(values > 0, np.maximum(scaled / plain.sum(scaled), math.ulp(0.0)), 0)


def _drawn(draw: Callable[[int], Any], size: int, choices: int) -> Any:
    """An index that is out of range comes back as `choices`."""
    indices = ops.host(draw(size))
    if indices.dtype.kind not in "iu" or indices.size != size:
        raise ValueError(
            f"check_sampler() needs draw({size}) to give {size} integers, and got "
            f"{indices.dtype}{list(indices.shape)}."
        )
    indices = indices.reshape(-1).astype(np.int64)
    return np.where((indices < 0) | (indices >= choices), choices, indices)


def _forbidden(counts: HostArray, shares: HostArray) -> _Fault | None:
    total = f"{counts.sum():,}"
    if counts[-1]:
        text = f"{counts[-1]:,} of {total} draws are not indices of the {len(shares):,} weights."
        return text, _EXACT_SUMS
    if len(drawn := np.flatnonzero(counts[:-1] * (shares == 0))):
        text = f"{counts[drawn].sum():,} of {total} draws have weight zero"
        return f"{text}, such as index {drawn[0]:,}.", _EXACT_SUMS
    return None


def _groupings(shares: HostArray) -> Iterator[tuple[str, Any, Any]]:
    """Ways to pool the indices: the order in which they are taken, and where each pool starts."""
    orders = {"by index": np.arange(len(shares)), "by weight": np.argsort(shares, kind="stable")}
    yield "by index", orders["by index"], orders["by index"]
    for name, order in orders.items():
        before = np.cumsum(shares[order]) - shares[order]
        for pools in (2, 8, 64, 1024):
            if pools < len(shares):
                yield name, order, np.unique(np.floor(before * pools), return_index=True)[1]
    if len(shares) > 8:  # a poor generator's low bits show here
        order = np.argsort(orders["by index"] % 8, kind="stable")
        yield "by index modulo 8", order, np.unique(order % 8, return_index=True)[1]


def _judged_fit(counts: HostArray, shares: HostArray, alpha: float, dtype: DType) -> list[Finding]:
    """A share is the difference of two prefix sums, and rounding moves each by up to a unit."""
    if (misfit := _misfit(counts, shares, alpha, 0.0)) is None:
        return []
    own = working_type(dtype) if dtype.is_float else FLOAT64
    for kind in dict.fromkeys((own, FLOAT32)):
        slack = 2 * ops.unit_of(kind)
        if _misfit(counts, shares, alpha, slack) is None:
            verdict = Verdict.ROUNDING if kind is own else Verdict.REDUCED_PRECISION
            if slack * np.count_nonzero(shares) >= 1:  # any counts at all would pass
                verdict = Verdict.UNCHECKED
            text = f"{misfit[:-1]}, which prefix sums in {kind} can cause."
            finding = _finding(verdict, text, _EXACT_SUMS)
            finding.inaccurate = finding.ok
            finding.precision = None if kind is own else kind.name
            return [finding]
    return [_finding(Verdict.WRONG, misfit, "look for the bias in how it maps numbers to indices")]


def _misfit(counts: HostArray, shares: HostArray, alpha: float, slack: float) -> str | None:
    """Each pool by the binomial law, and the large ones together by Pearson's statistic.

    Each share that is not zero may be off by `slack`.
    """
    from scipy import stats

    total, groupings = int(counts.sum()), list(_groupings(shares))
    level = alpha / (2 * len(groupings))
    for name, order, starts in groupings if total else ():
        seen, given, room = (
            np.add.reduceat(x[order], starts) for x in (counts, shares, slack * (shares > 0))
        )
        chance = np.minimum(np.clip(seen / total, given - room, given + room), 1)
        wanted = total * chance
        odd = np.flatnonzero(
            (abs(seen - wanted) > 3 * np.sqrt(wanted * (1 - chance))) & (chance > 0)
        )
        tails = np.minimum(
            stats.binom.cdf(seen[odd], total, chance[odd]),
            stats.binom.sf(seen[odd] - 1, total, chance[odd]),
        )
        if len(odd) and 2 * tails.min() * len(starts) < level:
            k = odd[tails.argmin()]
            pool = order[starts[k] : (*starts[k + 1 : k + 2], None)[0]]
            which = f"{len(pool):,} indices from {pool[0]:,}, taken {name}, were"
            which = f"Index {pool[0]:,} was" if len(pool) == 1 else which
            expected = total * given[k]
            return f"{which} drawn {seen[k]:,} times, where the weights give {expected:,.6g}."
        large = wanted >= FEWEST_EXPECTED
        statistic = float(((seen - wanted)[large] ** 2 / wanted[large]).sum())
        if large.sum() > 8 and stats.chi2.sf(statistic, large.sum()) < level:
            return (
                f"The counts of {large.sum():,} pools taken {name} have a chi-square of "
                f"{statistic:,.0f}."
            )
    return None


def _too_orderly(
    calls: HostArray, counts: HostArray, shares: HostArray, alpha: float
) -> str | None:
    """Draws that have the right shares, and are not independent."""
    from scipy import stats

    level = alpha / 4
    for end, draws in (("first", calls[:, 0]), ("last", calls[:, -1])):
        indices, times = np.unique(draws, return_counts=True)
        # Each index gets a part of the level in proportion to its share.
        odd = stats.binom.sf(times - 1, len(draws), shares[indices]) < level * shares[indices]
        if odd.any():
            k = (times * odd).argmax()
            return f"The {end} draw is index {indices[k]:,} in {times[k]} of {len(draws)} calls."

    # Freedman's inequality, on how often a draw equals the one before it.
    chances = shares[calls[:, :-1]]
    seen, wanted = int((calls[:, 1:] == calls[:, :-1]).sum()), float(chances.sum())
    miss, variance = abs(seen - wanted), float((chances * (1 - chances)).sum())
    if miss > 1 and 2 * math.exp(-(miss**2) / (2 * (variance + miss / 3))) < level:
        return f"A draw equals the one before it {seen:,} times, where chance gives {wanted:,.0f}."

    expected = counts.sum() * shares
    large = expected >= FEWEST_EXPECTED
    # Whole numbers make a perfect fit likelier than the law says, so it is taken as one off.
    statistic = float(((abs(counts - expected)[large] + 1) ** 2 / expected[large]).sum())
    if large.sum() > 8 and stats.chi2.cdf(statistic, large.sum() - 1) < level:
        return "The counts fit the weights more closely than independent draws can."
    return None


@np.errstate(all="ignore")  # some BLAS libraries raise flags on sound products
def _reuse(calls: HostArray, shares: HostArray, alpha: float) -> _Fault | None:
    """Given the draws before it, each draw of a correct sampler is fresh. So the sums below are
    martingales, and Azuma's and Freedman's inequalities bound their tails.
    """
    advice = "advance or split its random state between calls"
    count, size = calls.shape
    # Signs that split the weight about evenly, and so have the most to say.
    order, signs = np.argsort(-shares, kind="stable"), np.empty(len(shares))
    flips = np.random.default_rng(0).choice([-1.0, 1.0], (len(shares) + 1) // 2)
    signs[order] = np.column_stack([flips, -flips]).ravel()[: len(shares)]
    marks = signs - signs @ shares
    series = marks[calls]
    spectra = np.fft.rfft(series, 2 * size)
    for gap in GAPS:
        sums = np.fft.irfft((spectra[: count - gap].conj() * spectra[gap:]).sum(0), 2 * size)
        lags = np.fft.fftfreq(2 * size, 1 / (2 * size)).round().astype(int)
        terms = np.maximum((count - gap) * (size - abs(lags)), 1)
        # A term is an earlier mark times a fresh one, which has a range of 2.
        scores = abs(sums) / np.sqrt(terms) / abs(marks[shares > 0]).max().clip(1e-9)
        scores *= (lags > 0) | (gap > 0)
        if 2 * math.exp(-(scores.max() ** 2) / 2) * 2 * size * len(GAPS) < alpha / 2:
            lag = int(lags[scores.argmax()])
            source = ("the same call", "the call before", "the last call but one")[gap]
            shift = f", shifted by {abs(lag):,}" if lag else ""
            return f"Draws repeat those of {source}{shift}.", advice

    # The same numbers in another order show in which indices each call favours.
    total = variance = step = 0.0
    for before, after in itertools.pairwise(calls):
        seen, times = np.unique(before, return_counts=True)
        chance = shares[seen]
        favour = np.clip((times - size * chance) / np.sqrt(size * chance + 1), -4, 4)
        mean, place = favour @ chance, np.minimum(np.searchsorted(seen, after), len(seen) - 1)
        total += float((favour[place] * (seen[place] == after)).sum() - size * mean)
        variance += float(size * (favour**2 @ chance - mean**2))
        step = max(step, float(abs(favour).max() + abs(mean)))
    if total > 1e-6 and math.exp(-(total**2) / (2 * (variance + step * total / 3))) < alpha / 2:
        text = "Each call favours the same indices as the call before it, or the fit is poor."
        return text, advice
    return None
