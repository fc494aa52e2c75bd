"""A report as one HTML page. Jinja escapes every value, and the page runs no script."""

import importlib.resources
import math
from typing import Any, NamedTuple

import jinja2

from samebits._checker.reporting import finding as of_finding
from samebits._checker.reporting import wording
from samebits._checker.reporting.finding import Finding, listed, ulps_in_words, words
from samebits._checker.reporting.outcome import BatchTrial, Outcome

WIDTH, HEIGHT = 360, 110  # of a small chart's plot
SWEEP_WIDTH = 760
OPEN, CHARTED = 3, 60  # findings


class Mark(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    kind: str
    title: str
    label: str = ""


def _bars(finding: Finding) -> list[Mark]:
    """Heights are logarithmic, so that a few bad elements show beside many good ones."""
    counts = finding.histogram
    step, top = WIDTH / max(len(counts), 8), math.log1p(max(counts))
    marks = []
    for k, count in enumerate(counts):
        least, height = (1 << k) // 2, HEIGHT * math.log1p(count) / top
        label = (str(least) if k < 11 else f"2^{k - 1}") if k % -(-len(counts) // 8) == 0 else ""
        title = f"{count:,} off by {least:,}{f' to {2 * least - 1:,}' if k > 1 else ''} ulps"
        marks.append(Mark(k * step, HEIGHT - height, step - 1, height, "bar", title, label))
    return marks


def _cells(finding: Finding) -> list[Mark]:
    rows = finding.error_map
    rows = tuple(zip(*rows, strict=True)) if len(rows[0]) == 1 else rows
    width, height = WIDTH / len(rows[0]), HEIGHT / len(rows)
    return [
        Mark(j * width, i * height, width, height, _shade(excess), f"{excess:.3g} of the bound")
        for i, row in enumerate(rows)
        for j, excess in enumerate(row)
    ]


def _shade(excess: float) -> str:
    return "out" if excess > 1 else "near" if excess > 0.25 else "in" if excess > 0 else "none"


def _sweep(trials: list[BatchTrial]) -> dict[str, Any]:
    def height(ulps: float) -> float:
        return math.log2(1 + min(ulps, 2.0**32))

    widest = max(math.log2(max(trial.size for trial in trials)), 1)
    top = max(max(height(trial.max_ulps) for trial in trials), 4)
    points = [
        Mark(
            SWEEP_WIDTH * math.log2(size) / widest,
            HEIGHT * (1 - height(ulps) / top),
            0,
            0,
            verdict,
            f"{size:,}: {words(verdict)}, {ulps_in_words(ulps)}",
        )
        for size, verdict, ulps in trials
    ]
    powers = range(0, int(widest) + 1, -(-int(widest) // 10))
    ticks = [(SWEEP_WIDTH * k / widest, f"{1 << k:,}") for k in powers]
    return {"points": points, "ticks": ticks, "top": f"{2**top - 1:.3g}"}


def page_of(report: Outcome) -> str:
    source = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    notable = wording.notable_in(report)
    return environment.from_string(source).render(
        report=report,
        wording=wording,
        of_finding=of_finding,
        notable=notable,
        exact_places=len(report.findings) - len(notable),
        varies=listed(report.varies_with) if report.varies_with else "",
        sweep=_sweep(report.batch_sweep) if report.batch_sweep else None,
        bars=_bars,
        cells=_cells,
        WIDTH=WIDTH,
        HEIGHT=HEIGHT,
        SWEEP_WIDTH=SWEEP_WIDTH,
        OPEN=OPEN,
        CHARTED=CHARTED,
    )
