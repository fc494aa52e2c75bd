"""Named columns of numbers, from delimited text or .npy, in linear time and memory."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from samebits._io._dialect import (
    Cell,
    Dialect,
    Faults,
    Line,
    check_distinct,
    find_dialect,
    has_cells,
    is_gap,
    split,
    without_comment,
)
from samebits._io._files import FileFormatError, FilePath, Kind, Malformed, Warn, opened, warning_of
from samebits._io._lammps import is_lammps_log, read_lammps_log
from samebits._io._npy import read_npy
from samebits._io._rows import parse_row, parse_rows
from samebits._io._text import (
    RECENT_ROWS,
    ROWS_FOR_A_FORMAT,
    UNENDED_LINE,
    TextReader,
    has_lost_digits,
    quoted,
)
from samebits._io._xvg import Xvg, is_directive, is_xvg

Columns = dict[str, NDArray[np.float64]]

MAX_UNNAMED_COLUMNS = 32  # in a table of fewer rows
_HEAD_ROWS = 200
_FORMATS = "CSV or .npy"


class Table(NamedTuple):
    columns: Columns  # of one length, with NaN where there is no number
    faults: dict[str, FileFormatError]  # by column, to be raised if that column is needed
    printed: dict[str, NDArray[np.bool_]]  # the rows of each column that only some stages print
    left_out: list[str]  # the columns that hold no numbers


def read_table(path: FilePath) -> Table:
    """Read a table of text, .npy, .xvg or a LAMMPS log. Whatever is left out gets a warning."""
    faults = Faults()
    printed: dict[str, NDArray[np.bool_]] = {}
    left_out: list[str] = []

    with warning_of(path) as warn, opened(path) as (stream, kind):
        if kind is Kind.NPZ:
            raise Malformed(f"this is a zip archive, like .npz or .xlsx. Save it as {_FORMATS}.")
        if kind is Kind.NPY:
            columns = _columns_of(read_npy(stream), warn)
        elif is_lammps_log(head := _head_of(text := TextReader(stream, _FORMATS))):
            columns, printed = read_lammps_log(head, text, warn)
        else:
            columns, left_out = _read_text(head, text, warn, faults)
    in_order = sorted(faults, key=lambda name: faults[name].line or 0)
    return Table(
        columns, {name: faults[name].in_file(path) for name in in_order}, printed, left_out
    )


def _columns_of(array: NDArray[Any], warn: Warn) -> Columns:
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


def _head_of(text: TextReader) -> list[Line]:
    head: list[Line] = []
    rows = 0
    while rows < _HEAD_ROWS and (line := text.next_line()):
        if head and _continues_a_name(head[-1].text, line):
            line = f"{head.pop().text.rstrip()} {line}"
        head.append(Line(text.line_number, line))
        rows += has_cells(line) and not is_directive(line)
    return head


def _read_text(
    head: list[Line], text: TextReader, warn: Warn, faults: Faults
) -> tuple[Columns, list[str]]:
    xvg = Xvg(head, warn) if is_xvg(head) else None
    dialect = xvg.dialect if xvg else find_dialect(head, warn, faults)
    body = dict(line for line in head if line.number >= dialect.first_row)
    start = "".join(body.get(n, "\n") for n in range(dialect.first_row, head[-1].number + 1))
    chunks: Iterator[tuple[int, str]] = itertools.chain([(dialect.first_row, start)], text.chunks())
    if xvg:
        chunks = xvg.without_directives(chunks)

    used = [k for k, kind in enumerate(dialect.cells) if kind is Cell.NUMBER]
    pieces: list[list[NDArray[np.float64]]] = [[] for _ in used]
    for first_line, chunk in _without_cut_line(chunks, dialect, warn):
        rows = parse_rows(chunk, first_line, dialect, faults)
        for column, values in zip(pieces, rows.T, strict=True):
            column.append(values.copy())
    count = sum(map(len, pieces[0]))
    if f"column{len(used)}" in dialect.names and not xvg:
        _check_not_transposed(count, len(used), dialect.first_row, warn)
    # Each column's pieces are freed as it is joined, so the table is never held twice.
    columns = {
        name: np.concatenate(pieces.pop(0)) if kind is Cell.NUMBER else np.full(count, np.nan)
        for name, kind in zip(dialect.names, dialect.cells, strict=True)
        if kind is Cell.NUMBER or name in faults
    }
    left_out = [name for name in dialect.names if name and name not in columns]
    for name in left_out:
        warn(f"left out column {name!r}, which holds no numbers.", dialect.first_row)
    if (first := dialect.names[used[0]]) in faults and np.isnan(columns[first][-1]):
        warn(f"the last row has no {first!r}, so check that it is not a row of totals.", None)
    return columns, left_out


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
    recent = list(filter(has_cells, f"{before}{whole}".split("\n")[-RECENT_ROWS:]))
    if number > dialect.first_row and has_cells(last):
        cells = split(without_comment(last), dialect.delimiter)
        is_cut = dialect.lacks_numbers(cells)
        if not is_cut and not chunk.endswith("\n"):
            shortened = _is_shortened(last, recent, dialect)
            is_cut = bool(shortened) or not _is_row(last, dialect)
            if shortened is None and not is_cut:
                warn(UNENDED_LINE, number)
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
    *cells, cell = (row[final] for row in rows if len(row) > final)
    if is_gap(cell):  # nothing, or a bare sign, is what a cut leaves
        return cell in ("", "-") and not any(map(is_gap, cells))
    return has_lost_digits(cell, [other for other in cells if not is_gap(other)])


def _lacks_its_exponent(last: str, recent: list[str]) -> bool:
    *others, own = (bool(re.search(r"\d[ed][-+]\d\d+$", x, re.I)) for x in (*recent, last))
    return len(others) >= ROWS_FOR_A_FORMAT and all(others) and not own and last[-1].isdigit()


def _is_row(line: str, dialect: Dialect) -> bool:
    try:
        return bool(parse_row(line, 0, dialect, Faults()))
    except Malformed:
        return False
