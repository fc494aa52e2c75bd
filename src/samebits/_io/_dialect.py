"""How a table of text is laid out: its delimiter, decimal mark, names and first row.

The first rows of numbers decide, and the header must then fit them.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from samebits._io._files import Malformed, Warn
from samebits._io._text import quoted

Faults = dict[str, Malformed]  # by column, its first cell that gave no number

_DELIMITERS = (";", "\t", ",", "|", None)  # None is any white space
_NUMBER = re.compile(
    r"[-+\u2212]?((\d+([.,]\d*)?|[.,]\d+)([ed][-+\u2212]?\d+)?|nan(\(\w*\))?|inf(inity)?)",
    re.I | re.ASCII,
)
_LIKE_A_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,' \u00a0\u202f]*([ed][-+]?\d*)?|\*+", re.I)
# With a unit, brackets or the like, but no date.
_DRESSED_NUMBER = re.compile(
    r"(?!\d\d?\.\d\d?\.\d)\W*\d[\d.,'\s]*+([ed]?[-+]\d{3}|[ed][-+]?\d+|\(\d+\))?\D*", re.I
)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# A spreadsheet's failed cells start with # too, and such a row must not pass for a comment.
_FAILED_CELL = r"#(N/?A|NV\b|[A-Z/0]+[!?]|#+[;,\t])"
_COMMENT_MARK = re.compile(rf'[\s\ufeff]*"?(?!{_FAILED_CELL})(#+|%+|!+|//)')
_TRAILING_COMMENT = re.compile(rf"\s(?!{_FAILED_CELL})#.*")
_BLANK = ' \t\r\n,;|"\x1a\ufeff'
_UNIT_OR_RULE = re.compile(
    r"[(\[](?![-+]?[\d.,]++[)\]e]).*[)\]]|[-=_: ]*|hartrees?|a\.?u\.?|bohr|seconds?|k(cal|J)/mol"
    r"|(?-i:m?(Ha|Eh|eV|Ry)|[mnpf]?s|sec)",
    re.I,
)
_STARTS_WITH_A_DECIMAL = re.compile(r"\W{0,2}\d*[.,]\d")
_CAPTION = re.compile(r"\s*((columns|fields)\s*:|(?-i:! *FIELDS)\s)", re.I)  # the last is PLUMED's
_MISSING = ("na", "n/a", "null", "none", "-", "?")
_GAP = re.compile(rf"|n/?a|n\.a\.|<na>|null|none|missing|[-\u2013\u2014?*#]+|{_FAILED_CELL}", re.I)
_DURATION = re.compile(r"\d{1,9}(:\d\d){1,3}", re.ASCII)  # [[days:]hours:]minutes:seconds
_SECONDS = (1, 60, 3600, 86400)
_INDEX = re.compile(r"\W*index\s", re.I)  # as QMCPACK's headers start


class Line(NamedTuple):
    number: int
    text: str


class Cell(Enum):
    NUMBER = auto()
    EMPTY = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None
    decimal_comma: bool
    names: list[str]
    cells: tuple[Cell, ...]  # what each column holds
    first_row: int  # a line number

    def names_in(self, line: str) -> list[str] | None:
        return _names(line, self.delimiter, self.cells)

    def lacks_numbers(self, row: list[str]) -> bool:
        return Cell.NUMBER in self.cells[len(row) :]


def has_cells(line: str) -> bool:
    """Neither blank nor a comment."""
    return bool(line.strip(_BLANK)) and not _COMMENT_MARK.match(line)


def without_comment(line: str) -> str:
    return _TRAILING_COMMENT.sub("", line) if "#" in line else line


def split(line: str, delimiter: str | None) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.rstrip("\n").split(delimiter)]
    line = line.rstrip("\n") if delimiter == "\t" else line.strip().replace("\t", " ")
    try:
        cells = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def fitted(row: list[str], count: int) -> list[str]:
    """With `count` cells, if adding or dropping empty ones at its end can do that."""
    return row if any(row[count:]) else row[:count] + [""] * (count - len(row))


def kind_of(cell: str) -> Cell:
    return Cell.NUMBER if _NUMBER.fullmatch(cell) else Cell.TEXT if cell else Cell.EMPTY


def is_gap(cell: str) -> bool:
    """Empty, or a mark that stands for a missing number."""
    return bool(_GAP.fullmatch(cell))


def undressed(cell: str, name: str) -> str:
    """A plain number for OpenMM's percentages and durations, whose column's name gives the unit."""
    if "%" in name and kind_of(bare := cell.removesuffix("%").rstrip()) is Cell.NUMBER:
        return bare
    if _DURATION.fullmatch(cell) and name.casefold() == "time remaining":
        parts = zip(reversed(cell.split(":")), _SECONDS, strict=False)
        return str(sum(int(count) * seconds for count, seconds in parts))
    return cell


def numbers_named(names: list[str], first_row: int) -> Dialect:
    """For a program's own format, in which spaces part the numbers."""
    return Dialect(None, False, names, (Cell.NUMBER,) * len(names), first_row)


def find_dialect(head: list[Line], warn: Warn, faults: Faults) -> Dialect:
    lines = [Line(n, without_comment(text)) for n, text in head if has_cells(text)]
    shapes = [_shape(line.text) for line in lines]
    votes = Counter[tuple[str | None, tuple[Cell, ...]]]()
    for shape in shapes:
        votes[shape] += shape[1].count(Cell.NUMBER)
    if not votes.total():
        raise Malformed(
            "no row of numbers was found. Separate numbers with spaces, tabs, commas or "
            "semicolons; if the job has only just started, wait for its first block."
        )
    delimiter, cells = votes.most_common(1)[0][0]
    rows = [line for line in lines if _fits(split(line.text, delimiter), cells)]
    above = [line for line in head if line.number < rows[0].number and line.text.strip(_BLANK)]
    first_row = rows[0].number
    if above and _is_pandas_header(split(above[-1].text, delimiter), cells):
        names = ["index", *(f"column{k}" for k in range(1, len(cells)))]
        above[-1] = Line(above[-1].number, (delimiter or " ").join(names))
    while above and _is_spoilt_row(above[-1].text, delimiter, cells):
        first_row = above.pop().number  # its fault is reported like any other row's

    if len(cells) == 1:
        delimiter = None
        if all(re.fullmatch(r"\s*[-+]?\d+,[-+]?\d+\s*", row.text) for row in rows):
            delimiter, cells = _one_column_or_two(above, rows[0])
    header = _header(above, rows, delimiter, cells, warn)
    names = header or _default_names(above, rows, cells, warn)
    if delimiter == "," and _may_be_split_decimals(rows, has_header=bool(header)):
        warn("took each comma for the end of a cell, though some may mark decimals.", first_row)
    _check_no_rows_are_lost(above, warn)
    cells = _with_other_columns(rows, delimiter, cells, names, faults)
    table = [Line(row.number, cell) for row in rows for cell in _numbers(row, delimiter, cells)]
    return Dialect(delimiter, _has_decimal_comma(table, delimiter, warn), names, cells, first_row)


def _shape(line: str) -> tuple[str | None, tuple[Cell, ...]]:
    """The delimiter that makes the greatest share of the line's cells numbers."""

    def score(shape: tuple[str | None, tuple[Cell, ...]]) -> float:
        numbers = shape[1].count(Cell.NUMBER)
        return numbers / (numbers + shape[1].count(Cell.TEXT) or 1)

    shapes = [(mark, tuple(map(kind_of, split(line, mark)))) for mark in _DELIMITERS]
    if re.search(r"\d[\u00a0\u202f]\d", line):  # such spaces mark thousands, and part no cells
        shapes.pop()
    # Whatever its other cells hold, "1,5;x" has no comma for a delimiter.
    return next((s for s in shapes[:1] if len(s[1]) > 1 and score(s)), max(shapes, key=score))


def _fits(row: list[str], cells: tuple[Cell, ...]) -> bool:
    row = fitted(row, len(cells))
    return len(row) == len(cells) and all(
        kind_of(cell) is kind for cell, kind in zip(row, cells, strict=True) if kind is Cell.NUMBER
    )


def _is_pandas_header(row: list[str], cells: tuple[Cell, ...]) -> bool:
    """Of a data frame whose columns have no names."""
    return cells[0] is Cell.NUMBER and row == ["", *map(str, range(len(cells) - 1))]


def _check_no_rows_are_lost(above: list[Line], warn: Warn) -> None:
    for line in (line for line in above if has_cells(line.text)):
        kinds = _shape(line.text)[1]
        if Cell.NUMBER in kinds and Cell.TEXT not in kinds:
            warn("left out the numbers from here to the header of the table below.", line.number)
            return


def _is_spoilt_row(line: str, delimiter: str | None, cells: tuple[Cell, ...]) -> bool:
    kinds = [kind_of(cell) for cell in split(line, delimiter)]
    return has_cells(line) and len(kinds) == len(cells) and Cell.NUMBER in kinds


def _numbers(row: Line, delimiter: str | None, cells: tuple[Cell, ...]) -> list[str]:
    pairs = zip(split(row.text, delimiter), cells, strict=False)
    return [cell for cell, kind in pairs if kind is Cell.NUMBER and not is_gap(cell)]


def _one_column_or_two(above: list[Line], row: Line) -> tuple[str | None, tuple[Cell, ...]]:
    if not above or not has_cells(above[-1].text):
        raise Malformed(
            f"{quoted(row.text)} may be one number with a decimal comma, or two. Put a line of "
            "column names right above it.",
            row.number,
        )
    two = len(split(above[-1].text, ",")) == 2
    return (",", (Cell.NUMBER,) * 2) if two else (None, (Cell.NUMBER,))


def _may_be_split_decimals(rows: list[Line], has_header: bool) -> bool:
    """Whole numbers in pairs. A header that fits settles it, unless one is like the 05 of 1,05."""
    if not all(re.fullmatch(r"([-+]?\d++,\d++,?)++", row.text.strip()) for row in rows):
        return False
    return not has_header or any(re.search(r",0\d", row.text) for row in rows)


def _names(line: str, delimiter: str | None, cells: tuple[Cell, ...]) -> list[str] | None:
    """One name for each cell, if the line can be a header."""
    line = line.lstrip("\ufeff")  # files that were joined keep their byte-order marks
    mark = _COMMENT_MARK.match(line)
    text = line[mark.end() :] if mark else line
    if caption := _CAPTION.match(text):
        text = text[caption.end() :]
    ways = [split(text, delimiter)] if delimiter or len(cells) > 1 else [split(text, ";")]
    if mark and '"' in mark[0] and len(resaved := split(line, delimiter)) > 1:
        # A spreadsheet took the mark for a part of the first name, and put both in quotes.
        ways.insert(0, [_COMMENT_MARK.sub("", resaved[0], count=1).strip(' "'), *resaved[1:]])
    if mark or delimiter in (None, "\t"):  # such headers are often typed in another way
        with_units = re.findall(r"\S+(?: [(\[]\S*[)\]])?", text)
        ways += [re.split(r"\s{2,}|\t", text.strip()), split(text, ","), with_units]
    used = [k for k, kind in enumerate(cells) if kind is not Cell.EMPTY]
    for names in ways:
        if len(names) == len(used) and all(names):
            placed = dict(zip(used, names, strict=True))
            names = [placed.get(k, "") for k in range(len(cells))]
        names = fitted(names, len(cells))
        if len(names) == len(cells) and not _gives_units(names):
            if cells[0] is not Cell.EMPTY and len(used) > 1 and not names[0]:
                names[0] = "index"  # as pandas and R leave it
            if all(_is_name(names[k]) for k in used):
                return None if all(names[k].lower() in _MISSING for k in used) else names
    return None


def _is_name(cell: str) -> bool:
    if _LIKE_A_NUMBER.fullmatch(cell) or _STARTS_WITH_A_DECIMAL.match(cell) or "\x1b" in cell:
        return False
    return kind_of(cell) is Cell.TEXT and not re.match(_FAILED_CELL, cell)


def _gives_units(row: list[str]) -> bool:
    """Or is a rule. One such cell among others may be a name, like that of the Hartree term."""
    units = [bool(_UNIT_OR_RULE.fullmatch(cell)) for cell in row if cell]
    return 2 * sum(units) > len(units) and not any(kind_of(cell) is Cell.NUMBER for cell in row)


def _header(
    above: list[Line], rows: list[Line], delimiter: str | None, cells: tuple[Cell, ...], warn: Warn
) -> list[str] | None:
    plain = [
        line
        for line in above
        if has_cells(line.text) and not _gives_units(split(line.text, delimiter))
    ]
    # The last line that is no comment must be the header or lie above it, or a row would be lost.
    start = plain[-1].number if plain else 0
    below = [line for line in above if line.number > start and not has_cells(line.text)]
    fitting = {line: names for line in above if (names := _names(line.text, delimiter, cells))}
    if candidates := [line for line in plain[-1:] + below[::-1] if line in fitting]:
        line = next((line for line in candidates if _INDEX.match(line.text)), candidates[0])
        names = fitting[line]
        check_distinct(names, line.number)
        rivals = [other for other in candidates + plain[-2:] if fitting.get(other, names) != names]
        if rivals and not _INDEX.match(line.text):
            warn(f"took the names from here, though line {rivals[0].number} fits too.", line.number)
        return names
    if not plain:
        return None
    line, count = plain[-1], len(cells) - cells.count(Cell.EMPTY)
    if _is_numbered(rows, delimiter) and (names := _names(line.text, delimiter, cells[1:])):
        warn("this line is one name short, so the first column is taken as an index.", line.number)
        check_distinct(["index", *names], line.number)
        return ["index", *names]
    raise Malformed(
        f"expected {count} column names or a row like those below, but found "
        f"{quoted(line.text)}. Correct the line, or start it with # if it is a title. "
        "Decimal commas need semicolons or tabs between the numbers.",
        line.number,
    )


def _is_numbered(rows: list[Line], delimiter: str | None) -> bool:
    """As R's write.table and a printed data frame are, with no name above the numbers."""
    cells = [split(row.text, delimiter) for row in rows]
    counts = ([str(k + start) for k in range(len(rows))] for start in (0, 1))
    return len(rows) > 1 and any(cells[0][1:]) and [row[0] for row in cells] in counts


def check_distinct(names: list[str], line: int | None) -> None:
    for name, count in Counter(name.casefold() for name in names if name).items():
        if count > 1:
            otherwise = ", or start the line with # if it gives units" if line else ""
            raise Malformed(
                f"{count} columns are named {name!r}, ignoring case. Rename them{otherwise}.", line
            )


def _default_names(
    above: list[Line], rows: list[Line], cells: tuple[Cell, ...], warn: Warn
) -> list[str]:
    count, row = len(cells) - cells.count(Cell.EMPTY), rows[0]
    if re.split(r"[\s,;|]+", row.text.strip()) == [str(k) for k in range(count)]:
        doubt = f"{quoted(row.text)} may be column numbers or data."
        if count > 2:
            raise Malformed(f"{doubt} Put column names on top.", row.number)
        warn(f"{doubt} It was taken as data.", row.number)
    if above and count > 1:
        if _INDEX.match(above[-1].text):
            raise Malformed(
                f"the header does not name the {count} columns below it. Correct it, with a space "
                "between names.",
                above[-1].number,
            )
        warn(f"no line names the {count} columns, so they are numbered.", above[-1].number)
    numbers = iter(range(1, count + 1))
    return ["" if kind is Cell.EMPTY else f"column{next(numbers)}" for kind in cells]


def _with_other_columns(
    rows: list[Line],
    delimiter: str | None,
    cells: tuple[Cell, ...],
    names: list[str],
    faults: Faults,
) -> tuple[Cell, ...]:
    """The cells, where a named column that mostly lacks plain numbers holds a few, or remarks."""
    others = [k for k, kind in enumerate(cells) if kind is not Cell.NUMBER and names[k]]
    table = [fitted(split(row.text, delimiter), len(cells)) for row in rows] if others else []
    kinds = list(cells)
    for k in others:
        column = [
            Line(row.number, undressed(found[k], names[k]))
            for row, found in zip(rows, table, strict=True)
            if not is_gap(found[k])
        ]
        words = [cell for cell in column if kind_of(cell.text) is not Cell.NUMBER]
        kinds[k] = Cell.NUMBER if column and not words else Cell.TEXT
        if words and any(_DRESSED_NUMBER.fullmatch(cell.text) for cell in column):
            faults[names[k]] = Malformed(not_a_number(words[0].text, names[k]), words[0].number)
    return tuple(kinds)


def not_a_number(cell: str, name: str) -> str:
    if not cell:
        return f"the cell in column {name!r} is empty. Fill it in, or delete the row."
    if is_gap(cell):
        return f"{quoted(cell)} in column {name!r} is not a number. Fill it in, or delete the row."
    return (
        f"{quoted(cell)} in column {name!r} is not a number. Write it without units or thousands "
        "separators and with the file's one decimal mark, or delete the row."
    )


def _has_decimal_comma(numbers: list[Line], delimiter: str | None, warn: Warn) -> bool:
    commas, points = ([cell for cell in numbers if mark in cell.text] for mark in ",.")
    if commas and points:
        raise Malformed(
            f"{quoted(commas[0].text)} has a comma, but {quoted(points[0].text)} on line "
            f"{points[0].number} has a point. Use one decimal mark, and no thousands separators.",
            commas[0].number,
        )
    if commas and delimiter != ";" and all(_THOUSANDS.fullmatch(cell.text) for cell in commas):
        raise Malformed(
            f"the comma in {quoted(commas[0].text)} may mark decimals or thousands. Save the file "
            "with decimal points and no thousands separators, or with semicolons between cells.",
            commas[0].number,
        )
    if points and delimiter == ";" and all(_THOUSANDS.fullmatch(cell.text) for cell in points):
        warn(f"took the point in {quoted(points[0].text)} for a decimal mark.", points[0].number)
    return bool(commas)
