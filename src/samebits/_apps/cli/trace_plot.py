"""The picture that ``samebits compare --plot`` draws."""

import math
import textwrap

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, ScalarFormatter

from samebits._core.printable import printable
from samebits.montecarlo import ColumnComparison, Comparison, Verdict
from samebits.montecarlo._columns import Series
from samebits.montecarlo._pairs import Pairs
from samebits.montecarlo._significance import is_constant

_MAX_TRACES, _MAX_BARS, _MAX_POINTS = 12, 30, 1000
_PER_ROW = 3
_RUN_COLOURS = "#0072b2", "#e69f00"
_CULPRIT, _TOTAL, _OTHER = "#c1121f", "#e5989b", "0.6"


@rc_context({"text.parse_math": False})  # a name may hold dollar signs
def draw_comparison(result: Comparison, pairs: Pairs, labels: tuple[str, str]) -> Figure:
    judged = [name for name, column in result.columns.items() if column.verdict is not None]
    moving = [name for name in judged if name in result.differing or not _is_flat(result, name)]
    traced, barred = _foremost(result, moving or judged, _MAX_TRACES), _foremost(result, judged)
    across = min(len(traced), _PER_ROW)
    down = math.ceil(len(traced) / across)

    heights = 2.0 * down + 0.6, 0.25 * len(barred) + 1.1
    figure = Figure(figsize=(11, sum(heights) + 0.6), dpi=130, layout="constrained")
    figure.suptitle(textwrap.fill(f"{result.verdict}: {result.explanation}", 120), size="medium")
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    for k, name in enumerate(traced):
        axes = top.add_subplot(down, across, k + 1)
        _draw_traces(axes, result.columns[name], pairs[name], labels)
        colour = _CULPRIT if name in result.culprits else "black"
        axes.set_title(printable(name), size="medium", color=colour)
        if k >= len(traced) - across:
            axes.set_xlabel("row")
    top.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    _draw_sigmas(bottom.subplots(), result, barred)
    return figure


def _is_flat(result: Comparison, name: str) -> bool:
    return is_constant(result.columns[name].a) and is_constant(result.columns[name].b)


def _foremost(result: Comparison, names: list[str], limit: int = _MAX_BARS) -> list[str]:
    def rank(name: str) -> tuple[bool, float]:
        return name not in result.culprits, -np.nan_to_num(result.columns[name].sigma)

    return sorted(sorted(names, key=rank)[:limit], key=names.index)


def _draw_traces(
    axes: Axes, column: ColumnComparison, pair: tuple[Series, Series], labels: tuple[str, str]
) -> None:
    """Each run, faint during its warm-up, over a band of one error bar around its mean."""
    width = math.ceil(max(map(len, pair)) / _MAX_POINTS)
    runs = zip("AB", (column.a, column.b), pair, labels, _RUN_COLOURS, strict=True)
    for side, run, values, label, colour in runs:
        starts = np.arange(0, len(values), width)
        with np.errstate(all="ignore"):
            means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
        cut = math.ceil(run.discarded / width)
        averaged = f" (means of {width:,} rows)" if width > 1 else ""
        axes.plot(starts[: cut + 1], means[: cut + 1], color=colour, linewidth=0.8, alpha=0.3)
        axes.plot(
            starts[cut:],
            means[cut:],
            color=colour,
            linewidth=1.6 if side == "A" and len(starts) < 200 else 0.8,  # B may lie on top of it
            marker="." if len(starts) < 30 else "",
            label=f"{side}: {label if len(label) < 50 else '...' + label[-47:]}{averaged}",
        )
        band = run.mean - run.error, run.mean + run.error
        axes.fill_between([run.discarded, len(values) - 1], *band, color=colour, alpha=0.25, lw=0)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.tick_params(labelsize="small")


def _draw_sigmas(axes: Axes, result: Comparison, names: list[str]) -> None:
    columns = [result.columns[name] for name in names]
    reach = 2 * max([5.0, *(column.sigma for column in columns if column.sigma < math.inf)])
    for k, (name, column) in enumerate(zip(names, columns, strict=True)):
        differs = column.verdict is Verdict.DIFFER
        colour = _CULPRIT if name in result.culprits else _TOTAL if differs else _OTHER
        size = column.sigma if column.sigma < math.inf else reach * differs
        axes.barh(k, math.copysign(size, column.difference), color=colour, height=0.7)
        if column.error and not math.isnan(column.p_value):
            limit = column.threshold / column.error
            axes.vlines([-limit, limit], k - 0.5, k + 0.5, color="black", linewidth=1)
    axes.set_xscale("symlog", linthresh=5, linscale=1.5)
    ticks = [2, 5, *(10**k for k in range(1, 7) if 10**k < reach)]
    axes.set_xticks([0, *ticks, *(-tick for tick in ticks)])
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.set_xlim(-reach, reach)
    axes.set_yticks(range(len(names)), [printable(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    verdicts = ["culprit" if n in result.culprits else result.columns[n].verdict for n in names]
    notes = [f"{c.sigma:.1f}, {verdict}" for c, verdict in zip(columns, verdicts, strict=True)]
    axes.secondary_yaxis("right").set_yticks(range(len(names)), notes)
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.set_xlabel("B - A in sigmas; black marks show what would flag a column on its own")
