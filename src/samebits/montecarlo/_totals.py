"""Which columns are sums of others, and which term explains a difference in a sum.

The numbers decide, so any program's names will do. Names count only where a term is missing.
"""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from samebits.montecarlo._columns import Series, plain_name
from samebits.montecarlo._estimate import MIN_ROWS
from samebits.montecarlo._excursions import FAR, usual_spread

Run = Mapping[str, Series]

_SAMPLE_ROWS = 256
_MAX_COLUMNS = 64
_MAX_CONSTANTS = 8
_MISMATCH = 0.05  # of the total's own spread; files of few digits come near it
_CLEAR_LEAD = 9.0  # in chi-squared, over the runner-up: three sigmas
_MISFIT_LEVEL = 1e-3
_USUAL_TOTALS = ("localenergy", "total", "totalenergy", "etotal", "etot")
_NO_TERMS = ("variance", "mpc", "kecorr")  # the last two are QMCPACK's finite-size corrections
_NO_ENERGY = re.compile(
    r"temp(erature)?|pres(s|sure)?|density|vol(ume)?|box(volume|[xyz]{1,2})|(p|pres|vir)[xyz]{2}"
)


def squared_column(name: str, names: Collection[str]) -> str | None:
    """X, for the mean square that QMCPACK calls X_sq."""
    return next((base for base in names if f"{base}_sq".casefold() == name.casefold()), None)


def presumed_terms(name: str, names: Collection[str]) -> list[str]:
    """What a column contains by its name alone."""
    outside = {*_USUAL_TOTALS, *_NO_TERMS}
    if plain_name(name) == "localpotential":
        outside |= {"localpotential", "kinetic"}
    elif plain_name(name) not in _USUAL_TOTALS:
        return []
    energies = [n for n in names if not _NO_ENERGY.fullmatch(plain_name(n))]
    return [n for n in energies if plain_name(n) not in outside and not squared_column(n, names)]


def find_totals(runs: Sequence[Run], constants: Collection[str]) -> dict[str, list[str]]:
    """Each column that is a sum of others in either run, with those that are no sums themselves."""
    samples = [_sample(run) for run in runs]
    names = [name for name in runs[0] if not squared_column(name, runs[0])]
    varying = [name for name in names if name not in constants]
    fixed = [name for name in names if name in constants][:_MAX_CONSTANTS]
    totals: dict[str, list[str]] = {}
    for name in varying:  # first by name, which needs no more rows than there are terms
        terms = [n for n in presumed_terms(name, names) if plain_name(n) != "localpotential"]
        if len(terms) > 1 and any(adds_up(sample, name, terms) for sample in samples):
            totals[name] = terms
    found = len(varying) <= _MAX_COLUMNS
    while found:  # a subtotal and its own terms can hide the total above them, until it is known
        found = False
        for name in (name for name in varying if name not in totals):
            others = [other for other in varying if other != name and other not in totals]
            for chosen in (samples, *([sample] for sample in samples)):
                if others and (terms := _terms_of(name, others, fixed, chosen)):
                    for above in (above for above in totals.values() if name in above):
                        above.remove(name)
                        above += [term for term in terms if term not in above]
                    totals[name], found = terms, True
                    break
    return {name: sorted(terms, key=names.index) for name, terms in totals.items()}


def adds_up(run: Run, total: str, terms: Sequence[str]) -> bool:
    mismatch = abs(run[total] - sum(run[term] for term in terms)).mean()
    return bool(mismatch <= _MISMATCH * run[total].std())


def _terms_of(name: str, others: list[str], fixed: list[str], runs: Sequence[Run]) -> list[str]:
    from scipy.optimize import nnls

    table = _fluctuations(runs, [name, *others])
    try:
        shares = nnls(table[:, 1:], table[:, 0])[0]
    except (RuntimeError, ValueError):  # no convergence, or numbers too large to square
        return []
    varying = [other for other, share in zip(others, shares, strict=True) if 0.5 < share < 1.5]
    for count in range(len(fixed), -1, -1) if varying else ():
        for added in itertools.combinations(fixed, count):
            terms = [*varying, *added]
            if len(terms) > 1 and any(adds_up(run, name, terms) for run in runs):
                return terms
    return []


def likeliest_terms(
    runs: Sequence[Run], sigmas: Mapping[str, float], candidates: Collection[str]
) -> list[str]:
    """The candidates whose shift alone could explain the signed sigmas of a total's terms.

    Terms are often far noisier than their total, because they cancel. But then the other terms
    predict each one well, so the one that moved stands out when all are judged together.
    """
    from scipy.special import fdtrc

    names = list(sigmas)
    if len(names) == 1:
        return [name for name in names if name in candidates]
    table = _fluctuations([_sample(run) for run in runs], names)
    free = len(table) - len(runs) - len(names) + 2  # of Hotelling's test on all terms but one
    if free < 2 or not table.any(axis=0).all():
        return list(candidates)
    correlations = np.corrcoef(table / abs(table).max(axis=0), rowvar=False)
    z = np.array(list(sigmas.values()))
    misfits = {}
    for name in candidates:
        rest = np.array(names) != name
        misfit = z[rest] @ np.linalg.pinv(correlations[np.ix_(rest, rest)]) @ z[rest]
        misfits[name] = float(misfit) * free / (len(table) - len(runs))
    best = min(misfits.values(), default=0.0)
    if fdtrc(len(names) - 1, free, best / (len(names) - 1)) < _MISFIT_LEVEL:
        return []  # several terms have moved
    # If even the best fits poorly, the error bars are too small, and every lead looks too large.
    lead = _CLEAR_LEAD * max(best / (len(names) - 1), 1)
    return sorted((n for n in misfits if misfits[n] < best + lead), key=misfits.__getitem__)


def _sample(run: Run) -> Run:
    """Evenly spaced rows, less those so far out that they would drown the others."""
    sample = {name: values[:: -(-len(values) // _SAMPLE_ROWS)] for name, values in run.items()}
    near = [abs(x - np.median(x)) <= FAR * (usual_spread(x) or np.inf) for x in sample.values()]
    usual = np.all(near, axis=0)
    if np.sum(usual) < max(np.size(usual) / 2, MIN_ROWS):
        return sample
    return {name: values[usual] for name, values in sample.items()}


def _fluctuations(runs: Sequence[Run], names: list[str]) -> Series:
    tables = [np.column_stack([run[name] for name in names]) for run in runs]
    return np.concatenate([table - table.mean(axis=0) for table in tables])
