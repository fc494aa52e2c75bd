"""Which column of one run goes with which of the other, and which pairs are judged."""

import re
from collections.abc import Iterable

from samebits._core.printable import printable
from samebits.montecarlo._columns import Columns, Series, is_bookkeeping
from samebits.montecarlo._result import listed

Pairs = dict[str, tuple[Series, Series]]
Runs = tuple[Columns, Columns]


def partners(runs: Runs, labels: tuple[str, str]) -> dict[str, str]:
    """For each shared column, from the first run's name to the second's."""
    a, b = runs
    if any(list(run) == ["column1"] for run in runs):  # a bare series pairs with any other
        xs, ys = ([n for n in r if len(r) == 1 or not is_bookkeeping(n, r[n])] for r in runs)
        if len(xs) == len(ys) == 1:
            return {xs[0]: ys[0]}
    if len(a) != len(b) and all("column1" in run for run in runs):
        raise ValueError(
            f"the columns have no names, and {labels[0]} has {len(a)} but {labels[1]} has "
            f"{len(b)}, so their places may not match. Name them."
        )
    found: dict[str, str] = {}
    for key in (str.casefold, lambda name: re.sub(r"[\s_]", "", name.casefold())):
        taken = set(found.values())
        free = {key(name): name for name in b if name not in taken}
        found |= {n: free.pop(key(n)) for n in a if n not in found and key(n) in free}
    if not found:
        have = (f"{label} has {listed(list(run))}" for label, run in zip(labels, runs, strict=True))
        raise ValueError(f"the runs share no column: {'; '.join(have)}. Give them the same names.")
    return {name: found[name] for name in a if name in found}


def paired(runs: Runs, names: dict[str, str]) -> Pairs:
    return {ours: (runs[0].series(ours), runs[1].series(theirs)) for ours, theirs in names.items()}


def spelled(wanted: Iterable[str], runs: Runs, names: dict[str, str]) -> list[str]:
    """As the first run spells them, if it has them."""
    found, ours = [], {theirs: name for name, theirs in names.items()}
    for name in [wanted] if isinstance(wanted, str) else wanted:
        theirs = runs[1].spelling(name) or ""
        empty = next(
            (n for r in runs for n in r.left_out if n.casefold() == str(name).casefold()), ""
        )
        if not (spelling := runs[0].spelling(name) or ours.get(theirs, theirs) or empty):
            raise ValueError(f"there is no column {name!r}. Choose from: {runs[0].choices}.")
        found.append(spelling)
    return found


def to_judge(pairs: Pairs, chosen: list[str] | None, ignored: list[str]) -> list[str]:
    if chosen is None:
        chosen = [name for name, pair in pairs.items() if not is_bookkeeping(name, *pair)]
    shared = printable(", ".join(pairs))
    if missing := [name for name in chosen if name not in pairs]:
        raise ValueError(
            f"only one run has {listed(missing)}, or it holds no numbers. Choose from: {shared}."
        )
    judged = [name for name in pairs if name in chosen and name not in ignored]
    if not judged:
        raise ValueError(
            f"nothing is left to judge: the shared columns, {shared}, are bookkeeping "
            "or ignored. Name the ones to judge with columns= or --column."
        )
    return judged


def on_unpaired(
    runs: Runs, labels: tuple[str, str], names: dict[str, str], ignored: list[str]
) -> list[str]:
    notes = []
    for run, label, shared in zip(runs, labels, (names, names.values()), strict=True):
        known = {*shared, *ignored}
        if alone := [n for n in run if n not in known and not is_bookkeeping(n, run[n])]:
            notes.append(f"Not compared, being only in {label}: {listed(alone)}.")
    return notes
