"""Grace's .xvg, as GROMACS writes it: directives that start with @ hold the columns' names."""

import re
from collections.abc import Iterator

from samebits._io._dialect import (
    Line,
    check_distinct,
    has_cells,
    numbers_named,
    without_comment,
)
from samebits._io._files import Malformed, Warn

_KNOWN = re.compile(r"\s*@\s*(type|title|[xy]axis|legend|view|with|target|s\d+)\s", re.I)
_LEGEND = re.compile(r'\s*@\s*(?:s(\d{1,6})\s+legend|legend\s+string\s+(\d{1,6}))\s+"(.*)"', re.I)
_AXIS = re.compile(r'\s*@\s*([xy])axis\s+label\s+"(.*)"', re.I)
_TYPE = re.compile(r"\s*@\s*type\s+(\w+)", re.I)
# What follows each set's own column.
_ERROR_BARS = {"xy": [], "nxy": [], "xydy": ["dy"], "xydx": ["dx"], "xydxdy": ["dx", "dy"]}


def is_directive(line: str) -> bool:
    return line.lstrip().startswith("@")


def is_xvg(head: list[Line]) -> bool:
    return any(_KNOWN.match(line.text) for line in head)


class Xvg:
    def __init__(self, head: list[Line], warn: Warn) -> None:
        rows = (line for line in head if has_cells(line.text) and not is_directive(line.text))
        if (first := next(rows, None)) is None:
            raise Malformed("no row of numbers was found. Wait for the job's first frame.")
        above = [line.text for line in head if line.number < first.number]
        self._legends = dict(filter(None, map(_legend_in, above)))
        names = self._names(above, len(without_comment(first.text).split()), first.number, warn)
        check_distinct(names, None)
        self.dialect = numbers_named(names, first.number)

    def _names(self, above: list[str], count: int, line: int, warn: Warn) -> list[str]:
        axes = {found[1].lower(): found[2].strip() for found in map(_AXIS.match, above) if found}
        kind = next((found[1].lower() for found in map(_TYPE.match, above) if found), "xy")
        if kind not in _ERROR_BARS:
            raise Malformed(f"the sets have the type {kind}. Save them as xy.")
        sets, spare = divmod(count - 1, 1 + len(_ERROR_BARS[kind]))
        if spare or sets <= max(self._legends, default=0):
            raise Malformed(
                f"the legends and the type, {kind}, do not fit the {count} numbers of this row. "
                "Save one legend for each column, with the sets side by side.",
                line,
            )
        legends = self._legends or ({0: axes.get("y", "")} if sets == 1 else {})
        names = [axes.get("x", "")]
        for legend in (legends.get(k, "") for k in range(sets)):
            names += [legend, *(legend and f"{legend} {bar}" for bar in _ERROR_BARS[kind])]
        if not all(names):
            warn("some columns have no legend or label, so they are numbered.", line)
        return [name or f"column{k}" for k, name in enumerate(names, 1)]

    def without_directives(self, chunks: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """Files that were joined repeat their directives. A line with & ends a set."""
        has_ended = False
        for first_line, chunk in chunks:
            if has_ended or "@" in chunk or "&" in chunk:
                lines = chunk.split("\n")
                for k, line in enumerate(lines):
                    if (legend := _legend_in(line)) and legend not in self._legends.items():
                        problem = "the columns change their names here. Split the file."
                        raise Malformed(problem, first_line + k)
                    if is_directive(line) or line.strip() == "&":
                        lines[k], has_ended = "", has_ended or line.strip() == "&"
                    elif has_ended and has_cells(line):
                        problem = "another set starts here. Split the file at each &."
                        raise Malformed(problem, first_line + k)
                chunk = "\n".join(lines)
            yield first_line, chunk


def _legend_in(line: str) -> tuple[int, str] | None:
    found = _LEGEND.match(line)
    return (int(found[1] or found[2]), found[3].strip()) if found else None
