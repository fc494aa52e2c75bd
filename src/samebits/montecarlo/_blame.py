"""From the columns that differ to the terms that carry the difference."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from samebits.montecarlo._estimate import summarize
from samebits.montecarlo._result import ColumnComparison, Verdict, listed
from samebits.montecarlo._significance import is_constant, welch
from samebits.montecarlo._totals import (
    Run,
    adds_up,
    find_totals,
    likeliest_terms,
    presumed_terms,
    squared_column,
)

_UNMOVED_LEVEL = 0.05


class Blame:
    """`runs` and `columns` hold the judged columns, without their warm-up.

    `runs` lacks those that have only some rows, which can be neither totals nor their terms.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        labels: Sequence[str],
        columns: Mapping[str, ColumnComparison],
        alpha: float,
    ) -> None:
        self._runs, self._labels, self._columns, self._alpha = runs, labels, columns, alpha
        self._differing = {name for name, c in columns.items() if c.verdict is Verdict.DIFFER}
        self._constants = {n for n, c in columns.items() if is_constant(c.a) and is_constant(c.b)}
        finite = [name for name in runs[0] if math.isfinite(columns[name].error)]
        usable = [{name: run[name] for name in finite} for run in runs]
        self.totals = find_totals(usable, self._constants)
        self.notes: list[str] = []
        self.suspects: list[str] = []
        self.unexplained: list[str] = []  # totals whose terms add up to different values

        self._found = {name for name in self._differing if not self._contains_others(name)}
        for total in sorted(self.totals, key=lambda name: -len(self.totals[name])):
            self._trace(total)
        self.culprits = [name for name in columns if name in self._found]

    def _contains_others(self, name: str) -> bool:
        if base := squared_column(name, self._columns):
            return base in self._differing or self._columns[base].p_value < _UNMOVED_LEVEL
        presumed = presumed_terms(name, self._columns)
        return name in self.totals or not self._differing.isdisjoint(presumed)

    def _trace(self, total: str) -> None:
        terms, moved = self.totals[total], total in self._differing
        for run, label in zip(self._runs, self._labels, strict=True):
            if not adds_up(run, total, terms):
                self.notes.append(f"In {label}, {total} is not the sum of {listed(terms)}.")
                moved = self._sum_differs(terms)
        if not (self._found | self._differing).isdisjoint(terms):
            return
        if not moved:
            if total in self._differing:  # it has parted from its terms
                self._found.add(total)
            return
        if any(set(terms) <= set(self.totals[above]) for above in self.unexplained):
            return

        noisy = [term for term in terms if term not in self._constants]
        columns = {term: self._columns[term] for term in noisy}
        sigmas = {term: c.difference / c.error for term, c in columns.items() if c.error}
        changed = [term for term in sigmas if columns[term].verdict is not Verdict.IDENTICAL]
        likeliest = changed if len(changed) == 1 else likeliest_terms(self._runs, sigmas, changed)
        if len(likeliest) == 1:
            self._found.update(likeliest)
            self.notes.append(
                f"{likeliest[0]} is too noisy to be flagged alone, but it is the one term of "
                f"{total} whose shift fits the data."
            )
        else:
            self.suspects += likeliest
            self.unexplained.append(total)

    def _sum_differs(self, terms: list[str]) -> bool:
        sums = (np.sum([run[term] for term in terms], axis=0) for run in self._runs)
        test = welch(*(summarize(values, 0) for values in sums))
        return test is not None and test.p_value < self._alpha / len(self._columns)
