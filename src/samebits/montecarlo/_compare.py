"""Two Monte Carlo runs, column by column."""

import dataclasses
import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from samebits._arrays.labels import check_labels
from samebits._core.printable import printable
from samebits.montecarlo._blame import Blame
from samebits.montecarlo._columns import Columns, Series, as_columns
from samebits.montecarlo._estimate import Estimate, checked_equilibration, summarize, warm_up
from samebits.montecarlo._excursions import find_excursion, on_excursions
from samebits.montecarlo._pairs import on_unpaired, paired, partners, spelled, to_judge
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
    if not any(hasattr(run, "keys") for run in (a, b)):  # whose columns are matched by name
        check_labels(
            "compare", (a, b), lambda *_: [["a's rows", "columns"], ["b's rows", "columns"]]
        )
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
    runs[0].require(judged)
    runs[1].require([names[name] for name in judged])

    whole = [n for n in judged if n not in runs[0].printed and names[n] not in runs[1].printed]
    cuts = [
        _cuts(run, label, own, whole, equilibration)
        for run, label, own in zip(runs, labels, ({n: n for n in names}, names), strict=True)
    ]
    estimates = {
        n: (summarize(x, cuts[0][n]), summarize(y, cuts[1][n])) for n, (x, y) in pairs.items()
    }
    equal_rows = {name: _equal_rows(*pairs[name]) for name in judged}
    aligned = [name for name in judged if len(pairs[name][0]) == len(pairs[name][1])]
    same = [name for name in aligned if equal_rows[name] == len(pairs[name][0])]
    witnesses = [name for name in same if _is_noisy(estimates[name][0])]  # of a shared path
    on_path = set(aligned if witnesses else ())
    tests = {n: test for n in judged if (test := _test(pairs[n], *estimates[n], n in on_path))}
    levels = holm_levels(tests, alpha)
    results = {name: ColumnComparison(*estimates[name], None) for name in pairs}
    kept = [{name: pairs[name][side][cuts[side][name] :] for name in whole} for side in (0, 1)]
    noisy = [[kept[side][n] for n in whole if _is_noisy(estimates[n][side])] for side in (0, 1)]
    for name in judged:
        test, level = tests.get(name), levels.get(name, 0)
        results[name] = _judge(*estimates[name], test, level, name in same, noisy)

    # Along one path the warm-up is shared too, so only the caller's cut counts.
    starts = {name: 0 if equilibration is None else cuts[0][name] for name in on_path}
    guessed = equilibration is None
    undecided = [n for n in judged if results[n].verdict in (Verdict.AGREE, Verdict.INCONCLUSIVE)]
    excursions = {
        name: found._replace(
            row=runs[found.side].row_of((name, names[name])[found.side], found.row)
        )
        for name in undecided
        if (
            found := find_excursion(pairs[name], estimates[name], labels, starts.get(name), guessed)
        )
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
    notes = on_excursions(excursions) + blame.notes
    if len(same) < len(judged):
        notes += _on_shared_path(min(runs[0].row_of(*one) for one in equal_rows.items()), witnesses)
    for run, label, own in zip(runs, labels, (judged, [names[n] for n in judged]), strict=True):
        notes += _on_missing_numbers(run, label, own)
    return Comparison(
        verdict=next(verdict for verdict in worst_first if verdict in verdicts),
        differing=[name for name in judged if results[name].verdict is Verdict.DIFFER],
        culprits=blame.culprits,
        suspects=blame.suspects,
        columns=results,
        alpha=alpha,
        notes=[printable(note) for note in notes + unpaired],
    )


def _label(run: Any, otherwise: str) -> str:
    return printable(run) if isinstance(run, str | os.PathLike) else otherwise


def _cuts(
    run: Columns, label: str, names: dict[str, str], whole: list[str], equilibration: int | None
) -> dict[str, int]:
    """Each column's warm-up. It is the same for all that have every row, so totals stay sums."""
    if equilibration is None:
        cut = max((warm_up(run[names[name]]) for name in whole), default=0)
    else:
        cut = checked_equilibration(equilibration, run.rows, label)

    def of_stage(name: str) -> int:
        values = run.series(name)
        if equilibration is None:
            return warm_up(values)
        return min(int(run.printed[name][:cut].sum()), len(values) - 1)

    return {name: of_stage(own) if own in run.printed else cut for name, own in names.items()}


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


def _on_shared_path(equal_rows: int, witnesses: list[str]) -> list[str]:
    notes = []
    if equal_rows:
        notes.append(f"The runs are bit-identical through row {equal_rows:,}, counting from 1.")
    if witnesses:
        notes.append(
            f"The runs took the same path, with the same bits in {listed(witnesses)}, so they "
            "were compared row by row."
        )
    return notes


def _on_missing_numbers(run: Columns, label: str, judged: list[str]) -> list[str]:
    notes = []
    finite = {name: np.isfinite(run.series(name)) for name in judged}
    if bad := {
        n: run.row_of(n, int(rows.argmin())) for n, rows in finite.items() if not rows.all()
    }:
        first = min(bad.values()) + 1
        notes.append(f"NaN or infinity in {listed(list(bad))} of {label}, from row {first:,}.")
    if partial := [name for name in judged if name in run.printed]:
        notes.append(f"Judged only on the stages of {label} that print it: {listed(partial)}.")
    return notes
