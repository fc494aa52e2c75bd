"""A run as named columns, whatever it arrives in, and which of them are only bookkeeping."""

import math
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits import _arrays

Series = NDArray[np.float64]

_MIN_ROWS_TO_COUNT, _MIN_EVEN_SHARE, _STEP_TOLERANCE = 5, 0.9, 1e-3

# Whole names, in lower case and without units or punctuation, so that BlockEnergy is no match.
_COUNTED = "(block|step|iter|iteration|sweep|sample|walk(er)?|config|move|cycle|frame|epoch|row)s?"
_BOOKKEEPING = re.compile(
    rf"((mc|vmc|dmc|n|no|num|numof|number|numberof|total)?{_COUNTED}(id|index|no|num|number|count)?"
    r"|index|idx|id|counts?|population|seed|rank|unnamed\d+"
    r"|(block|step|total|walker|sum|sumof)?(weights?|wt)"
    r"|(block|step|total|run|imaginary)?(cpu|gpu|wall|wallclock|elapsed)?"
    r"(cpu|wall|time|timing|elapsed|clock|duration|secs?|seconds)(s|sec|seconds|ms)?"
    r"|t(block|step|cpu|wall)|timestamp|timestep|date"
    r"|n?(accept|reject)(ed|ance)?(ratio|rate)?|avgsentwalkers|trialenergy|diffeff|livingfraction)"
    rf"(per({_COUNTED}|sec|second))?"
)


class Columns(dict[str, Series]):
    """Series of one length, in the file's order. Looking one up ignores case."""

    def __missing__(self, name: str) -> Series:
        found = self.spelling(name)
        if found is None:
            raise KeyError(f"there is no column {name!r}. Choose from: {', '.join(self)}.")
        return self[found]

    def spelling(self, name: str) -> str | None:
        return next((own for own in self if own.casefold() == str(name).casefold()), None)

    @property
    def rows(self) -> int:
        return len(next(iter(self.values())))


def read(path: str | os.PathLike[str]) -> Columns:
    """The float64 columns of a QMCPACK scalar.dat or dmc.dat, CSV, TSV or .npy file, by name.

    Columns without names are column1, column2 and so on. A last line that was cut off is dropped
    with a warning; any other fault is a ValueError that names the file and the line.
    """
    from samebits._io import read_table

    return Columns(read_table(path))


def as_columns(run: Any, label: str) -> Columns:
    from samebits._io import MAX_UNNAMED_COLUMNS

    if isinstance(run, str | os.PathLike):
        return read(run)
    pairs: Iterable[tuple[Any, Any]]
    if hasattr(run, "keys") and getattr(run, "ndim", 2) == 2:  # a mapping or a data frame
        pairs = run.items()
    elif names := getattr(getattr(run, "dtype", None), "names", None):
        pairs = ((name, run[name]) for name in names)
    else:
        table = _on_host(run, label)
        if table.ndim == 2 and table.shape[1] > max(len(table), MAX_UNNAMED_COLUMNS):
            raise ValueError(
                f"{label} has shape {table.shape}, so its blocks may lie along either axis. Pass "
                "a row for each block, or series by name."
            )
        pairs = ((f"column{k}", x) for k, x in enumerate(table.T if table.ndim > 1 else [table], 1))
    columns = Columns()
    for name, values in pairs:
        if twin := columns.spelling(name):
            raise ValueError(f"{label} has both {twin!r} and {name!r}. Rename one of them.")
        columns[str(name)] = as_series(values, f"column {name!r} of {label}")
    if not columns:
        raise ValueError(f"{label} has no columns. Pass a file's path, or series by name.")
    if len({len(values) for values in columns.values()}) > 1:
        lengths = ", ".join(f"{name} {len(values):,}" for name, values in columns.items())
        raise ValueError(f"the columns of {label} differ in length ({lengths}). Trim them to one.")
    return columns


def as_series(values: Any, label: str) -> Series:
    array = _on_host(values, label)
    if array.ndim != 1 or not len(array):
        raise ValueError(
            f"{label} has shape {array.shape}. Pass one axis of numbers, with one for each block."
        )
    return np.ascontiguousarray(array)


def _on_host(values: Any, label: str) -> NDArray[np.float64]:
    if isinstance(values, np.ma.MaskedArray):
        raise TypeError(f"{label} is a masked array. Pass its .compressed() values.")
    array = _arrays.to_numpy(values) if _arrays.is_array(values) else np.asarray(values)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"{label} has type {array.dtype}. Pass real numbers, or leave it out.")
    return array.astype(np.float64, copy=False)


def plain_name(name: str) -> str:
    """Lower case, without a unit in brackets, spaces or punctuation."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.casefold())


def is_bookkeeping(name: str, *series: Series) -> bool:
    """An index, timing, weight or count, or a setting of the sampler."""
    if _BOOKKEEPING.fullmatch(plain_name(name)):
        return True
    steps = [_even_step(values) for values in series]
    is_shared_axis = len(steps) > 1 and math.isclose(*steps, rel_tol=_STEP_TOLERANCE)
    return is_shared_axis or all(step.is_integer() for step in steps)


@np.errstate(all="ignore")
def _even_step(values: Series) -> float:
    """By how much the values rise from row to row, but for restarts. NaN if that varies."""
    step = float(values[1] - values[0]) if len(values) >= _MIN_ROWS_TO_COUNT else 0
    if not 0 < step < math.inf:
        return math.nan
    is_even = abs(np.diff(values) - step) <= _STEP_TOLERANCE * step
    return step if is_even.mean() >= _MIN_EVEN_SHARE else math.nan
