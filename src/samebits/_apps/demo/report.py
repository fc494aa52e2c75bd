"""What a case found. The conclusion follows from the measurements, whichever way they fall."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from samebits._apps.demo.stock import Stock

_OURS = "samebits"


class Measurement(NamedTuple):
    cells: tuple[str, ...]
    shows_failure: bool
    fingerprint: str


@dataclass(frozen=True)
class Row:
    library: str
    device: str
    cells: tuple[str, ...] = ()
    shows_failure: bool = False
    fingerprint: str = ""
    error: str = ""

    @property
    def is_ours(self) -> bool:
        return self.library == _OURS


@dataclass(frozen=True)
class Comparison:
    caption: str
    columns: tuple[str, ...]
    rows: list[Row]


@dataclass(frozen=True)
class Report:
    title: str
    story: str
    comparisons: list[Comparison]
    failure: str  # what a row that shows the failure has done: "Here, X <failure>."

    @property
    def samebits_holds(self) -> bool:
        """No failure on any device, and the same bits on all."""
        for comparison in self.comparisons:
            ours = [row for row in comparison.rows if row.is_ours]
            if any(row.shows_failure for row in ours) or len({r.fingerprint for r in ours}) != 1:
                return False
        return True

    @property
    def conclusion(self) -> str:
        rows = [row for comparison in self.comparisons for row in comparison.rows]
        stock = [row for row in rows if not row.is_ours and not row.error]
        failing = _listed(f"{row.library} on {row.device}" for row in stock if row.shows_failure)
        sentences = [f"Here, {failing or 'no stock library'} {self.failure}."]
        if all(row.device == "cpu" for row in stock):
            sentences.append("The report concerns a GPU, and no stock library ran on one.")
        if self.samebits_holds:
            devices = _listed(row.device for row in rows if row.is_ours)
            sentences.append(f"samebits gave one answer on {devices}.")
        else:
            sentences.append("samebits FAILED: run 'samebits selftest' and report its output.")
        return " ".join(sentences)


def measure_all(
    libraries: list[Stock],
    measure_stock: Callable[[Stock], Measurement],
    devices: list[str],
    measure_samebits: Callable[[str], Measurement],
) -> list[Row]:
    rows = []
    for library in libraries:
        try:
            rows.append(Row(library.name, library.device, *measure_stock(library)))
        except Exception as error:  # another library's fault should not end the demo
            reason = f"{type(error).__name__}: {error}".splitlines()[0]
            rows.append(Row(library.name, library.device, error=reason))
    return rows + [Row(_OURS, device, *measure_samebits(device)) for device in devices]


def percentage(count: int, total: int) -> str:
    """Never rounds a few down to none."""
    if count == 0:
        return "none"
    return f"{count / total:.0%}" if count >= total / 100 else f"{count:,} of {total:,}"


def _listed(names: Iterable[str]) -> str:
    *others, last = list(dict.fromkeys(names)) or [""]
    return f"{', '.join(others)} and {last}" if others else last
