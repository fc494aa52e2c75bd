"""Named columns of numbers, from delimited text or .npy, in linear time and memory."""

import itertools
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._io._dialect import (
    Cell,
    Dialect,
    Line,
    Warn,
    check_distinct,
    find_dialect,
    has_cells,
    split,
    without_comment,
)
from samebits._io._files import FilePath, Kind, Malformed, opened
from samebits._io._npy import read_npy
from samebits._io._rows import parse_row, parse_rows
from samebits._io._text import TextReader, quoted

Table = dict[str, NDArray[np.float64]]

MAX_UNNAMED_COLUMNS = 32  # in a table of fewer rows
_HEAD_ROWS = 200
_RECENT_ROWS = 50
_ROWS_FOR_A_FORMAT = 8  # fewer may share their count of decimals by chance
_FORMATS = "CSV or .npy"


def read_table(path: FilePath) -> Table:
    """Read QMCPACK's .dat files, CSV, TSV or .npy. Whatever is left out gets a warning."""
    remarks = []

    def warn(problem: str, line: int | None) -> None:
        remarks.append(f"{path}, line {line}: {problem}" if line else f"{path}: {problem}")

    with opened(path, _FORMATS) as (stream, kind):
        if kind is Kind.NPZ:
            raise Malformed(f"this is a zip archive, like .npz or .xlsx. Save it as {_FORMATS}.")
        if kind is Kind.NPY:
            table = _columns_of(read_npy(stream), warn)
        else:
            with closing(TextReader(stream)) as text:
                table = _read_text(text, warn)
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
    return table


def _columns_of(array: NDArray[Any], warn: Warn) -> Table:
    if array.size == 0 or not 1 <= array.ndim <= (1 if array.dtype.names else 2):
        raise Malformed(f"the array has shape {array.shape}. Save a row for each block.")
    if array.ndim == 2:
        _check_not_transposed(len(array), array.shape[1], None, warn)
    if array.dtype.names:
        check_distinct(list(array.dtype.names), None)
        columns = {name: array[name] for name in array.dtype.names}
    else:
        columns = {f"column{k}": x for k, x in enumerate(array.reshape(len(array), -1).T, 1)}
    for name, values in columns.items():
        if values.dtype.kind not in "biuf" or values.ndim != 1:
            raise Malformed(f"{name} has type {values.dtype}. Save one real number for each block.")
    return {name: values.astype(np.float64) for name, values in columns.items()}


def _check_not_transposed(rows: int, columns: int, line: int | None, warn: Warn) -> None:
    """For a table without names. A short run may well have fewer blocks than columns."""
    if columns > rows:
        doubt = f"the shape is ({rows}, {columns}), so the blocks may lie along either axis."
        if columns > MAX_UNNAMED_COLUMNS:
            raise Malformed(f"{doubt} Save a row for each block, and name the columns.", line)
        warn(f"{doubt} Each row was taken as a block.", line)


def _read_text(text: TextReader, warn: Warn) -> Table:
    head: list[Line] = []
    rows = 0
    while rows < _HEAD_ROWS and (line := text.next_line()):
        if head and _continues_a_name(head[-1].text, line):
            line = f"{head.pop().text.rstrip()} {line}"
        head.append(Line(text.line_number, line))
        rows += has_cells(line)
    dialect = find_dialect(head, warn)

    body = dict(line for line in head if line.number >= dialect.first_row)
    start = "".join(body.get(n, "\n") for n in range(dialect.first_row, head[-1].number + 1))
    chunks = itertools.chain([(dialect.first_row, start)], text.chunks())
    used = [k for k, kind in enumerate(dialect.cells) if kind is Cell.NUMBER]
    pieces: list[list[NDArray[np.float64]]] = [[] for _ in used]
    for first_line, chunk in _without_cut_line(chunks, dialect, warn):
        for column, values in zip(pieces, parse_rows(chunk, first_line, dialect).T, strict=True):
            column.append(values.copy())
    if f"column{len(used)}" in dialect.names:
        _check_not_transposed(sum(map(len, pieces[0])), len(used), dialect.first_row, warn)
    # Each column's pieces are freed as it is joined, so the table is never held twice.
    return {dialect.names[k]: np.concatenate(pieces.pop(0)) for k in used}


def _continues_a_name(first: str, second: str) -> bool:
    """A spreadsheet's cell may hold a line break, within quotes."""
    if first.count('"') % 2 == 0 or '"' not in second or not has_cells(first):
        return False
    return first.rpartition('"')[2][:1].isalpha()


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
        is_cut = dialect.lacks_numbers(cells)
        if not is_cut and not chunk.endswith("\n"):
            shortened = _is_shortened(last, recent, dialect)
            is_cut = bool(shortened) or not _is_row(last, dialect)
            if shortened is None and not is_cut:
                warn("the last line has no end, so check that its last number is whole.", number)
        elif not is_cut and _lacks_its_exponent(last, recent):  # an editor adds the line's end
            warn("the last line ends unlike the others, so check that it is whole.", number)
        if is_cut:
            warn(f"dropped the last line, which was cut off: {quoted(last)}.", number)
            chunk = whole
    yield first_line, chunk


def _is_shortened(last: str, recent: list[str], dialect: Dialect) -> bool | None:
    """Whether the line's last number has lost digits, or None if their count varies anyway."""
    final = max(k for k, kind in enumerate(dialect.cells) if kind is Cell.NUMBER)
    rows = [split(without_comment(line), dialect.delimiter) for line in (*recent, last)]
    if len(rows[-1]) > final + 1 or last[-1] in ' \t"' or last != without_comment(last):
        return False
    *cells, cell = (row[final].lstrip("+-") for row in rows if len(row) > final)
    *tails, tail = (re.sub(r"[-+\d]", "0", x.lstrip("0123456789")) for x in (*cells, cell))
    is_fixed = len(set(tails)) == 1 and tails[0]
    if is_fixed and (len(tails) >= _ROWS_FOR_A_FORMAT or tails[0].strip(".,0") or tail == tails[0]):
        return len(tail) < len(tails[0])
    if len(cells) >= _ROWS_FOR_A_FORMAT and len(cell) < min(map(len, cells)):
        return True
    return None


def _lacks_its_exponent(last: str, recent: list[str]) -> bool:
    *others, own = (bool(re.search(r"\d[ed][-+]\d\d+$", x, re.I)) for x in (*recent, last))
    return len(others) >= _ROWS_FOR_A_FORMAT and all(others) and not own and last[-1].isdigit()


def _is_row(line: str, dialect: Dialect) -> bool:
    try:
        return bool(parse_row(line, 0, dialect))
    except Malformed:
        return False
