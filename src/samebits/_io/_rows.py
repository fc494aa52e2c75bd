"""The rows of a table of text. A native loop takes the plain ones, and leaves the rest to this."""

import math

import numpy as np
from numpy.typing import NDArray

from samebits._io._dialect import (
    Cell,
    Dialect,
    Faults,
    fitted,
    has_cells,
    is_gap,
    kind_of,
    not_a_number,
    split,
    undressed,
    without_comment,
)
from samebits._io._files import Malformed
from samebits._io._text import quoted
from samebits._native import text_rows

_TO_PYTHON = str.maketrans("d,\u2212", "e.-")


def parse_rows(
    chunk: str, first_line: int, dialect: Dialect, faults: Faults
) -> NDArray[np.float64]:
    """A row for each line of the table, and a column for each of its cells that is a number."""
    letters = "".join(kind.name[0] for kind in dialect.cells)
    width, mark = dialect.cells.count(Cell.NUMBER), "," if dialect.decimal_comma else "."
    data, declined = text_rows(
        chunk.replace("\u2212", "-"), dialect.delimiter or " ", mark, letters
    )
    numbers = np.frombuffer(data).reshape(-1, width)
    lines = chunk.split("\n") if declined else []
    places, rows = [], []
    for offset, ahead in declined:
        line, number = lines[offset], first_line + offset
        if not has_cells(line):
            _repeats_header(line, number, dialect)  # which refuses a header that has changed
            continue
        try:
            rows.append(parse_row(line, number, dialect, faults))
            places.append(ahead // width)
        except Malformed:
            if not _repeats_header(line, number, dialect):
                raise
    return np.insert(numbers, places, rows, axis=0) if rows else numbers


def parse_row(line: str, number: int, dialect: Dialect, faults: Faults) -> list[float]:
    """A gap gives NaN and joins `faults`, since it matters only if its column does.

    Any other text in a number's place is refused, as the line may be no row at all.
    """
    cells = split(without_comment(line), dialect.delimiter)
    if len(fitted(cells, len(dialect.cells))) > len(dialect.cells) or dialect.lacks_numbers(cells):
        raise _misplaced(line, number, dialect)
    row, problems = [], {}
    for cell, kind, name in zip(cells, dialect.cells, dialect.names, strict=False):
        if kind is Cell.NUMBER:
            plain = undressed(cell, name)
            if kind_of(plain) is kind and ("." if dialect.decimal_comma else ",") not in plain:
                row.append(float(plain.lower().partition("(")[0].translate(_TO_PYTHON)))
            elif is_gap(cell):
                row.append(math.nan)
                problems[name] = not_a_number(cell, name)
            else:
                raise Malformed(not_a_number(cell, name), number)
        elif kind is Cell.EMPTY and cell:
            raise _misplaced(line, number, dialect)
        elif kind_of(cell) is Cell.NUMBER and "n" not in cell.lower():  # not nan or inf
            problems[name] = (
                f"column {name!r} has the number {quoted(cell)} here, but none in its first rows. "
                "Fill those in, or delete them or the column."
            )
    for name in problems.keys() - faults.keys():
        faults[name] = Malformed(problems[name], number)
    return row


def _repeats_header(line: str, number: int, dialect: Dialect) -> bool:
    """A restarted job writes its header again, and may have other columns by then."""
    names = dialect.names_in(line)
    if not names:
        return False
    old, new = ([name.casefold() for name in header] for header in (dialect.names, names))
    if old != new and 2 * len(set(old) & set(new) - {""}) >= len(old):
        change = "order" if sorted(old) == sorted(new) else "names"
        raise Malformed(f"the columns change their {change} here. Split the file.", number)
    return old == new


def _misplaced(line: str, number: int, dialect: Dialect) -> Malformed:
    return Malformed(
        f"expected {dialect.cells.count(Cell.NUMBER)} numbers, placed as on line "
        f"{dialect.first_row}, but found {quoted(line)}. Correct the line, or start it with # if "
        "it is a comment.",
        number,
    )
