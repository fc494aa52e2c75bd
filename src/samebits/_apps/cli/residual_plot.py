"""The picture that ``samebits solve --plot`` draws."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from samebits.linalg import SolveResult

_MAX_MARKED_RESTARTS = 50  # more would hide the curve


def draw_residuals(result: SolveResult, b_norm: float, title: str) -> Figure:
    unit = b_norm if 0 < b_norm < np.inf else 1.0
    relative = np.array([residual / unit for residual in result.residuals])
    restarts = result.restarts if len(result.restarts) <= _MAX_MARKED_RESTARTS else ()
    checked = [0, *restarts, result.iterations]

    figure = Figure(figsize=(7.5, 4.5), dpi=150, layout="constrained")
    axes = figure.subplots()
    axes.plot(relative, linewidth=1, label="recurrence")
    axes.plot(checked, relative[checked], "o", markersize=4, label="true residual")
    if 0 < result.tolerance < np.inf:
        axes.axhline(result.tolerance / unit, color="0.4", linestyle="--", label="tolerance")
    if (np.isfinite(relative) & (relative > 0)).any():
        axes.set_yscale("log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_xlabel("iteration")
    axes.set_ylabel("norm(b - A x) / norm(b)")
    axes.set_title(title, parse_math=False, fontsize="medium")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
