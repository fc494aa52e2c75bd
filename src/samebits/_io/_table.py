"""Named columns of numbers, from delimited text or .npy, in linear time and memory."""

import csv
import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._io._aligned import parse_aligned
from samebits._io._dialect import (
    Cell,
    Dialect,
    Line,
    Warn,
    find_dialect,
    has_cells,
    not_a_number,
    split,
    without_comment,
)
from samebits._io._files import FilePath, Kind, Malformed, opened
from samebits._io._npy import read_npy
from samebits._io._text import TextReader, quoted

Table = dict[str, NDArray[np.float64]]

_HEAD_ROWS = 200
_RECENT_ROWS = 50
_ROWS_FOR_A_FORMAT = 8  # fewer may share their count of decimals by chance
_FORMATS = "CSV or .npy"
_TO_MANTISSA = re.compile(r"^[-+]?\d*")


def read_table(path: FilePath) -> Table:
    """Read QMCPACK's .dat files, CSV, TSV or .npy. Whatever is left out gets a warning."""
    remarks = []

    def warn(problem: str, line: int) -> None:
        remarks.append(f"{path}, line {line}: {problem}")

    with opened(path, _FORMATS) as (stream, kind):
        if kind is Kind.NPZ:
            raise Malformed(f"this is a zip archive, like .npz or .xlsx. Save it as {_FORMATS}.")
        if kind is Kind.NPY:
            table = _columns_of(read_npy(stream))
        else:
            with closing(TextReader(stream)) as text:
                table = _read_text(text, warn)
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
    return table


def _columns_of(array: NDArray[Any]) -> Table:
    if array.size == 0 or not 1 <= array.ndim <= (1 if array.dtype.names else 2):
        raise Malformed(f"the array has shape {array.shape}. Save a row for each block.")
    if array.ndim == 2 and array.shape[1] > len(array):
        raise Malformed(
            f"the array has shape {array.shape}, so its blocks may lie along either axis. Save a "
            "row for each block, with names for the columns if they outnumber the rows."
        )
    if array.dtype.names:
        columns = {name: array[name] for name in array.dtype.names}
    else:
        columns = {f"column{k}": x for k, x in enumerate(array.reshape(len(array), -1).T, 1)}
    for name, values in columns.items():
        if values.dtype.kind not in "biuf" or values.ndim != 1:
            raise Malformed(f"{name} has type {values.dtype}. Save one real number for each block.")
    return {name: values.astype(np.float64) for name, values in columns.items()}


def _read_text(text: TextReader, warn: Warn) -> Table:
    head, rows = [], 0
    while rows < _HEAD_ROWS and (line := text.next_line()):
        head.append(Line(text.line_number, line))
        rows += has_cells(line)
    dialect = find_dialect(head, warn)

    body = dict(line for line in head if line.number >= dialect.first_row)
    start = "".join(body.get(n, "\n") for n in range(dialect.first_row, head[-1].number + 1))
    chunks = itertools.chain([(dialect.first_row, start)], text.chunks())
    used = [k for k, kind in enumerate(dialect.cells) if kind is Cell.NUMBER]
    pieces: list[list[NDArray[np.float64]]] = [[] for _ in used]
    for first_line, chunk in _without_cut_line(chunks, dialect, warn):
        numbers = _parse(chunk, first_line, dialect)
        for column, k in zip(pieces, used, strict=True):
            column.append(numbers[:, k].copy())
    # Each column's pieces are freed as it is joined, so the table is never held twice.
    return {dialect.names[k]: np.concatenate(pieces.pop(0)) for k in used}


def _without_cut_line(
    chunks: Iterator[tuple[int, str]], dialect: Dialect, warn: Warn
) -> Iterator[tuple[int, str]]:
    """The chunks, less a last line that a killed job did not finish."""
    first_line, chunk = next(chunks)
    before = ""
    for following in chunks:
        yield first_line, chunk
        before, (first_line, chunk) = chunk, following
    whole, _, last = chunk.rstrip("\n").rpartition("\n")
    number = first_line + chunk.rstrip("\n").count("\n")
    recent = list(filter(has_cells, f"{before}{whole}".split("\n")[-_RECENT_ROWS:]))
    if number > dialect.first_row and has_cells(last):
        cells = split(without_comment(last), dialect.delimiter)
        is_cut = len(cells) < len(dialect.cells)
        if not is_cut and not chunk.endswith("\n"):
            shortened = _is_shortened(last, recent, dialect)
            is_cut = bool(shortened) or _load(without_comment(last), dialect) is None
            if shortened is None and not is_cut:
                warn("the last line has no end, so check that its last number is whole.", number)
        if is_cut:
            warn(f"dropped the last line, which was cut off: {quoted(last)}.", number)
            chunk = whole
    yield first_line, chunk


def _is_shortened(last: str, recent: list[str], dialect: Dialect) -> bool | None:
    """Whether the line's last number has lost digits, or None if their count varies anyway."""
    if dialect.cells[-1] is not Cell.NUMBER or last[-1] in ' "' or last != without_comment(last):
        return False
    *tails, tail = (
        re.sub(r"[-+\d]", "0", _TO_MANTISSA.sub("", split(line, dialect.delimiter)[-1]))
        for line in (*map(without_comment, recent), last)
    )
    is_fixed = len(set(tails)) == 1 and tails[0]
    if is_fixed and (len(tails) >= _ROWS_FOR_A_FORMAT or tails[0].strip(".,0") or tail == tails[0]):
        return len(tail) < len(tails[0])
    return None


def _parse(chunk: str, first_line: int, dialect: Dialect) -> NDArray[np.float64]:
    if "#" not in chunk and (numbers := _load_rows(chunk, dialect)) is not None:
        return numbers
    rows = []
    for number, line in enumerate(chunk.split("\n"), first_line):
        is_row = has_cells(line)
        if not is_row or line.lstrip(' \t,;|"')[0] not in "+-.0123456789":
            names = dialect.names_in(line) if line.strip() else None
            if names and sorted(names) == sorted(dialect.names):
                if names != dialect.names:
                    raise Malformed("the columns change their order here. Split the file.", number)
                continue  # a restarted job has written its header again
        if is_row:
            rows.append(Line(number, without_comment(line)))
    numbers = _load("\n".join(row.text for row in rows), dialect)
    if numbers is None:
        bad = next((row for row in rows if _load(row.text, dialect) is None), rows[0])
        raise Malformed(_complaint(bad.text, dialect), bad.number)
    return numbers


def _load_rows(chunk: str, dialect: Dialect) -> NDArray[np.float64] | None:
    first_row = _load(chunk[: chunk.find("\n") + 1], dialect)
    if first_row is not None and len(first_row) and set(dialect.cells) == {Cell.NUMBER}:
        numbers = parse_aligned(chunk, len(dialect.cells), "," if dialect.decimal_comma else ".")
        # Equal first rows show that both routes see the same fields.
        if numbers is not None and numbers[0].tobytes() == first_row.tobytes():
            return numbers
    return _load(chunk, dialect)


def _load(text: str, dialect: Dialect) -> NDArray[np.float64] | None:
    """The numbers, or None unless every line is empty or a row of the table."""
    delimiter = dialect.delimiter
    if '"' in text:
        lines = text.split("\n")
        text, delimiter = "\n".join("\x1f".join(split(x, delimiter)) for x in lines), "\x1f"
    if dialect.decimal_comma:
        text = text.replace(".", "?").replace(",", ".")  # here a point would mark thousands
    text = text.replace("D", "e").replace("d", "e").replace("\u2212", "-")
    others: Any = {k: _SKIPPERS[kind] for k, kind in enumerate(dialect.cells) if kind in _SKIPPERS}
    if not text.strip():
        return np.empty((0, len(dialect.cells)))
    try:
        numbers = np.loadtxt(
            text.split("\n"), delimiter=delimiter, comments=None, converters=others or None, ndmin=2
        )
    except (ValueError, csv.Error):
        return None
    return numbers if numbers.shape[1] == len(dialect.cells) else None


def _nothing(cell: str) -> float:
    if cell.strip():
        raise ValueError(cell)
    return 0.0


_SKIPPERS = {Cell.EMPTY: _nothing, Cell.TEXT: lambda cell: 0.0}


def _complaint(line: str, dialect: Dialect) -> str:
    cells = split(line, dialect.delimiter)
    if len(cells) == len(dialect.cells):
        single = Dialect(";", dialect.decimal_comma, [""], (Cell.NUMBER,), 0)
        for cell, kind, name in zip(cells, dialect.cells, dialect.names, strict=True):
            if kind is Cell.NUMBER and (not cell or _load(cell, single) is None):
                return not_a_number(cell, name)
    return (
        f"expected {dialect.cells.count(Cell.NUMBER)} numbers, placed as on line "
        f"{dialect.first_row}, but found {quoted(line)}. Correct the line, or start it with # if "
        "it is a comment."
    )
