"""A run as named columns, whatever it arrives in, and which of them are only bookkeeping."""

import math
import os
import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits import _arrays
from samebits._arrays.labels import check_labels
from samebits._arrays.numpy_arrays import check_depth
from samebits._core.printable import printable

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
    r"|(cpu|time|timeout)(left|remain|remaining)|remainingtime|elaplong|dt|nbuild|ndanger"
    r"|(mean|avg)?n?(accept|reject)(ed|ance)?(ratio|rate|stat|prob)?|chain(id)?|draw"
    r"|stepsize|treedepth|nleapfrog|diverg(ent|ing)"
    r"|avgsentwalkers|trialenergy|diffeff|livingfraction)"
    rf"(per({_COUNTED}|sec|second))?"
)
# These need their punctuation: a speed may be physics, but not one in ns/day. Stan keeps the ending
# __ for its sampler's own columns, of which only lp__ belongs to the model.
_MARKED_BOOKKEEPING = re.compile(
    r"(?!lp__$).*[^_]__|[st]/cpu|(progress|done|completed?)\W*%\W*"
    r"|((speed|performance|throughput)\W*)?"
    r"(([munpf]s|tau)\W?(/|per)\W?(day|d|h|hour)|(hours?|h)/ns"
    r"|((time)?steps?|it|iter|iterations|samples|sweeps)/(s|sec|second))\W*"
)


class Columns(dict[str, Series]):
    """Series of one length, in the file's order. Looking one up ignores case."""

    def __init__(self, *series: Any) -> None:
        super().__init__(*series)
        self.faults: dict[str, Exception] = {}  # of columns that have NaN for what is no number
        self.printed: dict[str, NDArray[np.bool_]] = {}  # the rows of those that only some have
        self.left_out: list[str] = []  # the file's columns that hold no numbers

    def __missing__(self, name: str) -> Series:
        found = self.spelling(name)
        if found is None:
            raise KeyError(f"there is no column {name!r}. Choose from: {self.choices}.")
        return self[found]

    def spelling(self, name: str) -> str | None:
        return next((own for own in self if own.casefold() == str(name).casefold()), None)

    @property
    def rows(self) -> int:
        return len(next(iter(self.values())))

    @property
    def choices(self) -> str:
        return printable(", ".join(self))

    def series(self, name: str) -> Series:
        """Without the rows of a stage that did not print this column."""
        return self[name][self.printed[name]] if name in self.printed else self[name]

    def row_of(self, name: str, place: int) -> int:
        """Where an element of `series(name)` is. One past its end is one past the last row."""
        if name not in self.printed:
            return place
        return int(np.append(np.flatnonzero(self.printed[name]), self.rows)[place])

    def require(self, names: Collection[str]) -> None:
        """Refuse the first of these columns that lacks a number."""
        for name, fault in self.faults.items():
            if name in names:
                raise fault


def read(path: str | os.PathLike[str]) -> Columns:
    """The float64 columns of a table of text, a .npy or .xvg file or a LAMMPS log, by name.

    Columns without names are column1, column2 and so on. A last line that was cut off is dropped
    with a warning, and a gap in a bookkeeping column is NaN. Any other fault is a ValueError that
    names the file and the line.
    """
    columns = _read_with_gaps(path)
    columns.require([name for name in columns.faults if not is_bookkeeping(name, columns[name])])
    return columns


def _read_with_gaps(path: str | os.PathLike[str]) -> Columns:
    from samebits._io import read_table

    table = read_table(path)
    columns = Columns(table.columns)
    columns.faults, columns.printed = dict(table.faults), table.printed
    columns.left_out = table.left_out
    return columns


def as_columns(run: Any, label: str) -> Columns:
    """A column that holds other things than numbers is refused later, if it is judged."""
    from samebits._io import MAX_UNNAMED_COLUMNS

    if isinstance(run, str | os.PathLike):
        return _read_with_gaps(run)
    pairs: Iterable[tuple[Any, Any]]
    if hasattr(run, "keys") and getattr(run, "ndim", 2) == 2:  # a mapping or a data frame
        pairs = run.items()
        check_labels("compare", [values for _, values in run.items()])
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
        try:
            columns[str(name)] = as_series(values, f"column {name!r} of {label}")
        except TypeError as fault:
            if np.ndim(values) != 1:
                raise
            columns[str(name)], columns.faults[str(name)] = np.full(len(values), np.nan), fault
    if not columns:
        raise ValueError(f"{label} has no columns. Pass a file's path, or series by name.")
    if len({len(values) for values in columns.values()}) > 1:
        lengths = printable(", ".join(f"{name} {len(x):,}" for name, x in columns.items()))
        raise ValueError(f"the columns of {label} differ in length ({lengths}). Trim them to one.")
    if isinstance(run, Columns):  # from `read`, and perhaps cut or changed since
        columns.left_out = run.left_out
        columns.printed = {
            name: rows
            for name, rows in run.printed.items()
            if name in run and len(rows) == columns.rows and np.isnan(run[name][~rows]).all()
        }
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
    check_depth(values)
    array = _arrays.to_numpy(values) if _arrays.is_array(values) else np.asarray(values)
    if not np.can_cast(array.dtype, np.float64, "same_kind"):
        raise TypeError(f"{label} has type {array.dtype}. Pass real numbers, or leave it out.")
    return array.astype(np.float64, copy=False)


def plain_name(name: str) -> str:
    """Lower case, without a unit in brackets, spaces or punctuation."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.casefold())


def is_bookkeeping(name: str, *series: Series) -> bool:
    """An index, timing, speed, weight or count, or a setting or diagnostic of the sampler."""
    if _BOOKKEEPING.fullmatch(plain_name(name)) or _MARKED_BOOKKEEPING.fullmatch(name.casefold()):
        return True
    steps = [_even_step(values) for values in series]
    is_shared_axis = len(steps) > 1 and math.isclose(*steps, rel_tol=_STEP_TOLERANCE)
    return is_shared_axis or all(step.is_integer() for step in steps)


@np.errstate(all="ignore")
def _even_step(values: Series) -> float:
    """By how much the values rise from row to row, but for restarts and gaps. NaN if it varies."""
    steps = np.diff(values)
    steps = steps[~np.isnan(steps)]
    if len(steps) < max(_MIN_ROWS_TO_COUNT - 1, len(values) // 2) or not 0 < steps[0] < math.inf:
        return math.nan
    is_even = abs(steps - steps[0]) <= _STEP_TOLERANCE * steps[0]
    return float(steps[0]) if is_even.mean() >= _MIN_EVEN_SHARE else math.nan
