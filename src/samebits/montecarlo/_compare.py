"""Two Monte Carlo runs, column by column."""

import dataclasses
import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from samebits.montecarlo._blame import Blame
from samebits.montecarlo._columns import Columns, Series, as_columns
from samebits.montecarlo._estimate import Estimate, checked_equilibration, summarize, warm_up
from samebits.montecarlo._excursions import find_excursion, on_excursions
from samebits.montecarlo._pairs import Pairs, on_unpaired, paired, partners, spelled, to_judge
from samebits.montecarlo._result import ColumnComparison, Comparison, Verdict, listed
from samebits.montecarlo._significance import (
    Test,
    holm_levels,
    is_constant,
    rounding_of,
    row_by_row,
    welch,
)


def compare(
    a: Any,
    b: Any,
    *,
    equilibration: int | None = None,
    alpha: float = 0.01,
    columns: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
) -> Comparison:
    """Whether two runs are bit-identical, agree, differ or are too short to tell, and in what.

    A run is a file's path, series by name, or an array with a row for each block. Equal runs are
    said to differ with probability `alpha`, however many columns they have. `columns` are the
    ones to judge; by default, all but indices, timings, weights, counts and those in `ignore`.

    >>> kinetic, potential = np.random.default_rng(1).normal(size=(2, 1000))
    >>> good = {"kinetic": kinetic, "potential": potential, "energy": kinetic + potential}
    >>> bad = good | {"potential": potential + 0.5, "energy": kinetic + potential + 0.5}
    >>> result = compare(good, bad)
    >>> result.verdict.value, result.differing, result.culprits
    ('differ', ['potential', 'energy'], ['potential'])
    """
    labels = _label(a, "run a"), _label(b, "run b")
    runs = as_columns(a, labels[0]), as_columns(b, labels[1])
    return compare_columns(runs, labels, equilibration, alpha, columns, ignore)


@np.errstate(all="ignore")  # a run that blew up gets a verdict and a note instead
def compare_columns(
    runs: tuple[Columns, Columns],
    labels: tuple[str, str],
    equilibration: int | None,
    alpha: float,
    chosen: Iterable[str] | None,
    ignore: Iterable[str],
) -> Comparison:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha is {alpha}, but must lie between 0 and 1. The default is 0.01.")
    names = partners(runs, labels)
    pairs, ignored = paired(runs, names), spelled(ignore, runs, names)
    judged = to_judge(pairs, None if chosen is None else spelled(chosen, runs, names), ignored)
    unpaired = [] if chosen is not None else on_unpaired(runs, labels, names, ignored)

    cuts = [
        max(warm_up(pairs[name][side]) for name in judged)
        if equilibration is None
        else checked_equilibration(equilibration, runs[side].rows, labels[side])
        for side in (0, 1)
    ]
    estimates = {n: (summarize(x, cuts[0]), summarize(y, cuts[1])) for n, (x, y) in pairs.items()}
    equal_rows = {name: _equal_rows(*pairs[name]) for name in judged}
    same = [name for name in judged if equal_rows[name] == runs[0].rows == runs[1].rows]
    witnesses = [name for name in same if _is_noisy(estimates[name][0])]  # of a shared path
    tests = {n: test for n in judged if (test := _test(pairs[n], *estimates[n], bool(witnesses)))}
    levels = holm_levels(tests, alpha)
    results = {name: ColumnComparison(*estimates[name], None) for name in pairs}
    kept = [{name: pairs[name][side][cuts[side] :] for name in judged} for side in (0, 1)]
    noisy = [[kept[side][n] for n in judged if _is_noisy(estimates[n][side])] for side in (0, 1)]
    for name in judged:
        test, level = tests.get(name), levels.get(name, 0)
        results[name] = _judge(*estimates[name], test, level, name in same, noisy)

    # Along one path the warm-up is shared too, so only the caller's cut counts.
    path_start = (0 if equilibration is None else cuts[0]) if witnesses else None
    undecided = [n for n in judged if results[n].verdict in (Verdict.AGREE, Verdict.INCONCLUSIVE)]
    excursions = {
        name: found
        for name in undecided
        if (found := find_excursion(pairs[name], estimates[name], labels, path_start))
    }
    for name, excursion in excursions.items():
        results[name] = dataclasses.replace(results[name], verdict=excursion.verdict)

    blame = Blame(kept, labels, {name: results[name] for name in judged}, alpha)
    for name in blame.culprits + blame.unexplained:
        results[name] = dataclasses.replace(results[name], verdict=Verdict.DIFFER)
    for name, terms in blame.totals.items():
        results[name] = dataclasses.replace(results[name], terms=tuple(terms))

    verdicts = {results[name].verdict for name in judged}
    if unpaired:  # the runs cannot be called identical
        verdicts.add(Verdict.AGREE)
    worst_first = Verdict.DIFFER, Verdict.INCONCLUSIVE, Verdict.AGREE, Verdict.IDENTICAL
    notes = _on_shared_path(equal_rows, same, witnesses) + _on_non_finite(pairs, judged, labels)
    return Comparison(
        verdict=next(verdict for verdict in worst_first if verdict in verdicts),
        differing=[name for name in judged if results[name].verdict is Verdict.DIFFER],
        culprits=blame.culprits,
        suspects=blame.suspects,
        columns=results,
        alpha=alpha,
        notes=on_excursions(excursions) + blame.notes + notes + unpaired,
    )


def _label(run: Any, otherwise: str) -> str:
    return str(run) if isinstance(run, str | os.PathLike) else otherwise


def _equal_rows(x: Series, y: Series) -> int:
    """How many leading rows have the same bits. All NaNs are one value."""
    x, y = x[: len(y)], y[: len(x)]
    equal = (x.view(np.uint64) == y.view(np.uint64)) | (np.isnan(x) & np.isnan(y))
    return len(equal) if equal.all() else int(equal.argmin())


def _test(pair: tuple[Series, Series], a: Estimate, b: Estimate, one_path: bool) -> Test | None:
    apart = welch(a, b)
    if apart is None or not one_path:
        return apart
    differences = summarize(pair[1] - pair[0], max(a.discarded, b.discarded))
    return min(apart, row_by_row(differences, a), key=lambda test: test.scale)


def _judge(
    a: Estimate, b: Estimate, test: Test | None, level: float, same: bool, noisy: list[list[Series]]
) -> ColumnComparison:
    p_value = threshold = math.nan
    if test:
        p_value, threshold = test.p_value, test.least_difference(level)
        differs, sure = p_value < level, a.reliable and b.reliable
    elif is_constant(a) and is_constant(b):
        threshold = rounding_of(a.mean, noisy[0]) + rounding_of(b.mean, noisy[1])
        differs, sure = abs(b.mean - a.mean) > threshold, True
    else:
        differs, sure = math.isfinite(a.mean) != math.isfinite(b.mean), False
    verdict = Verdict.DIFFER if differs else Verdict.AGREE if sure else Verdict.INCONCLUSIVE
    return ColumnComparison(a, b, Verdict.IDENTICAL if same else verdict, p_value, threshold)


def _is_noisy(run: Estimate) -> bool:
    return run.std > 0 and not is_constant(run)


def _on_shared_path(equal_rows: dict[str, int], same: list[str], witnesses: list[str]) -> list[str]:
    if len(same) == len(equal_rows):
        return []
    notes = []
    if rows := min(equal_rows.values()):
        notes.append(f"The runs are bit-identical through row {rows:,}, counting from 1.")
    if witnesses:
        notes.append(
            f"The runs took the same path, with the same bits in {listed(witnesses)}, so they "
            "were compared row by row."
        )
    return notes


def _on_non_finite(pairs: Pairs, judged: list[str], labels: tuple[str, str]) -> list[str]:
    notes = []
    for side, label in enumerate(labels):
        finite = {name: np.isfinite(pairs[name][side]) for name in judged}
        if bad := {name: int(rows.argmin()) for name, rows in finite.items() if not rows.all()}:
            first = min(bad.values()) + 1
            notes.append(f"NaN or infinity in {listed(list(bad))} of {label}, from row {first:,}.")
    return notes
