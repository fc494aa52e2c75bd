"""The thermodynamic output in a LAMMPS log. Each run or minimisation is a stage of one table."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from samebits._io._dialect import Faults, Line, check_distinct, not_a_number, numbers_named
from samebits._io._files import Malformed, Warn
from samebits._io._rows import parse_rows
from samebits._io._text import TextReader, quoted

_BANNER = re.compile(r"LAMMPS \(")
_BEFORE_HEADER = ("Per MPI rank memory allocation", "Memory usage per processor")
_AFTER_ROWS = "Loop time of"
_NUMBER = re.compile(r"[-+]?((\d++\.?\d*+|\.\d++)(e[-+]?\d++)?|nan(\(ind\))?|inf)", re.I | re.ASCII)
_NUMBERS = re.compile(rf"([ \t]*+(?:{_NUMBER.pattern})(?!\S))++[ \t]*\n", re.I | re.ASCII)
_NAMES = re.compile(r"(\s*+[A-Za-z]\S*+)++\s*")
_OTHER_STYLE = re.compile(r"-{4,} Step +\d+ -|keywords: \[")
_SHAKE = re.compile(r"(?:SHAKE|RATTLE) stats.* step (\d{1,19})")
_BATCH_ROWS = 4096


class _Stage:
    def __init__(self, header: Line) -> None:
        self.names = header.text.split()
        self.rows = 0
        self._dialect = numbers_named(self.names, header.number + 1)
        self._lines: list[str] = []
        self._batches: list[NDArray[np.float64]] = []

    def fits(self, text: str) -> bool:
        return len(text.split()) == len(self.names) and bool(_NUMBERS.fullmatch(text))

    def check_not_spoilt(self, line: Line) -> None:
        """A line that is mostly like a row must not pass for a message."""
        cells = line.text.split()
        words = [k for k, cell in enumerate(cells) if not _NUMBER.fullmatch(cell)]
        if len(cells) == len(self.names) and words and words[0] and 2 * len(words) < len(cells):
            raise Malformed(not_a_number(cells[words[0]], self.names[words[0]]), line.number)

    def is_before(self, text: str, step: int) -> bool:
        return "Step" in self.names and float(text.split()[self.names.index("Step")]) < step

    def add(self, text: str) -> None:
        self._lines.append(text)
        self.rows += 1
        if len(self._lines) == _BATCH_ROWS:
            self._parse()

    def numbers(self) -> NDArray[np.float64]:
        self._parse()
        return np.concatenate(self._batches)

    def _parse(self) -> None:
        self._batches.append(parse_rows("".join(self._lines), 0, self._dialect, Faults()))
        self._lines = []


def is_lammps_log(head: list[Line]) -> bool:
    texts = [line.text.lstrip() for line in head]
    if any(text.startswith((*_BEFORE_HEADER, _AFTER_ROWS)) for text in texts):
        return True
    # A table that was cut out of a log may have the banner for its title.
    is_table = any(re.fullmatch(r"[-+\d.,;e\s]+", text, re.I) for text in texts[:3])
    return any(map(_BANNER.match, texts)) and not is_table


def read_lammps_log(
    head: list[Line], text: TextReader, warn: Warn
) -> tuple[dict[str, NDArray[np.float64]], dict[str, NDArray[np.bool_]]]:
    """Every stage's columns, and for those that some stage lacks, the rows that have them."""
    rest = (Line(text.line_number, line) for line in iter(text.next_line, None))
    stages = [stage for stage in _stages(itertools.chain(head, rest), warn) if stage.rows]
    if not stages:
        raise Malformed("this LAMMPS log has no thermodynamic output yet. Wait for its first run.")
    count = sum(stage.rows for stage in stages)
    names = list(dict.fromkeys(name for stage in stages for name in stage.names))
    check_distinct(names, None)
    columns = {name: np.full(count, np.nan) for name in names}
    printed = {name: np.zeros(count, bool) for name in names}
    start = 0
    for stage in stages:
        check_distinct(stage.names, None)
        rows, start = slice(start, start + stage.rows), start + stage.rows
        for name, values in zip(stage.names, stage.numbers().T, strict=True):
            columns[name][rows], printed[name][rows] = values, True
    return columns, {name: rows for name, rows in printed.items() if not rows.all()}


def _stages(lines: Iterator[Line], warn: Warn) -> list[_Stage]:
    stages: list[_Stage] = []
    stage, is_header_due = None, False
    shake_step = None  # of statistics whose own lines of numbers are under way
    has_warned = False
    for line in lines:
        text = line.text.lstrip()
        if stage and stage.rows and not text.endswith("\n") and not text.startswith(_AFTER_ROWS):
            warn(f"dropped the last line, which was cut off: {quoted(text)}.", line.number)
        elif stage and stage.fits(text):
            if shake_step is None or not stage.is_before(text, shake_step):
                stage.add(text)
                shake_step = None
        elif _OTHER_STYLE.match(text):
            raise Malformed(
                "this run prints in the multi or yaml style. Give it `thermo_modify line one`.",
                line.number,
            )
        elif text.startswith((*_BEFORE_HEADER, _AFTER_ROWS)) or _BANNER.match(text):
            stage, shake_step, is_header_due = None, None, text.startswith(_BEFORE_HEADER)
        elif found := _SHAKE.match(text):
            shake_step = int(found[1])
        elif text.startswith("WARNING"):
            continue
        elif not (stage and stage.rows) and _is_header(text, is_header_due, stages):
            stages.append(stage := _Stage(line))
            is_header_due, shake_step = False, None
        elif stage and (shake_step is None or text.startswith("ERROR")):
            stage.check_not_spoilt(line)
            if stage.rows and not has_warned:
                warn(f"passed over {quoted(text)}, and any later lines of text.", line.number)
                has_warned = True
    return stages


def _is_header(text: str, is_due: bool, earlier: list[_Stage]) -> bool:
    """`run N pre no` prints a header with nothing to announce it."""
    if not _NAMES.fullmatch(text):
        return False
    words = text.split()
    last = next((stage.names for stage in reversed(earlier) if stage.rows), None)
    return is_due or "Step" in words or words == last
