"""``samebits compare``: two Monte Carlo runs, column by column."""

import math
import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from samebits._apps.cli.destinations import check_destinations, printing_beside
from samebits._apps.cli.exits import COULD_NOT_JUDGE, FINDING
from samebits._apps.cli.output import JsonFlag, print_json, printing_warnings
from samebits._apps.cli.plot_files import check_plot_format, save_plot
from samebits._apps.cli.progress import busy
from samebits._core.printable import printable
from samebits.montecarlo import ColumnComparison, Comparison, Estimate, Verdict
from samebits.montecarlo._columns import as_columns
from samebits.montecarlo._compare import compare_columns
from samebits.montecarlo._pairs import paired, partners

_LINE_WIDTH = 100
_STATUSES = {Verdict.DIFFER: FINDING, Verdict.INCONCLUSIVE: COULD_NOT_JUDGE}


def compare(
    a: Annotated[
        Path,
        typer.Argument(
            help="A run: a table such as CSV or scalar.dat, .npy, .xvg or a LAMMPS log."
        ),
    ],
    b: Annotated[Path, typer.Argument(help="The other run.")],
    equilibration: Annotated[
        int | None, typer.Option(min=0, help="Leading rows to leave out.", show_default="automatic")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The chance of a false alarm.")] = 0.01,
    column: Annotated[
        list[str] | None,
        typer.Option(
            help="Judge this column; may be repeated.", show_default="all but bookkeeping"
        ),
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="Do not judge this column; may be repeated.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw traces and sigmas in this .png, .svg or .pdf file.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare two Monte Carlo runs, and name the term that carries any difference.

    The exit status is 0 if they agree, 1 if they differ, 2 for bad input and 3 if too short.
    """
    if plot is not None:
        check_plot_format(plot)
    check_destinations({"--plot": plot}, [a, b], as_json)
    with printing_warnings() as remarks, busy("Comparing"):
        labels = printable(a), printable(b)
        runs = as_columns(a, labels[0]), as_columns(b, labels[1])
        result = compare_columns(runs, labels, equilibration, alpha, column or None, ignore or ())
    if plot is not None:
        from samebits._apps.cli.trace_plot import draw_comparison

        save_plot(draw_comparison(result, paired(runs, partners(runs, labels)), labels), plot)

    compared = result.columns.values()
    files = {"a": _about(a, [c.a for c in compared]), "b": _about(b, [c.b for c in compared])}
    if as_json:
        fields = "verdict", "differing", "culprits", "suspects", "explanation", "notes", "alpha"
        report = {name: getattr(result, name) for name in fields}
        columns = {name: _figures(column) for name, column in result.columns.items()}
        print_json(report | files | {"warnings": remarks, "columns": columns})
    else:
        with printing_beside([plot]):
            _print_report(result, files)
    if result.verdict in _STATUSES:
        raise typer.Exit(_STATUSES[result.verdict])


def _about(path: Path, columns: list[Estimate]) -> dict[str, Any]:
    run = max(columns, key=lambda column: column.discarded + column.count)
    return {"file": str(path), "rows": run.discarded + run.count, "discarded": run.discarded}


def _figures(column: ColumnComparison) -> dict[str, Any]:
    fields = "mean", "error", "autocorrelation_time"
    figures = {f"{field}_{x}": getattr(getattr(column, x), field) for x in "ab" for field in fields}
    rest = "difference", "sigma", "p_value", "threshold", "verdict", "terms"
    return figures | {name: getattr(column, name) for name in rest}


def _print_report(result: Comparison, files: dict[str, dict[str, Any]]) -> None:
    for side, about in files.items():
        line = " {file}: {rows:,} rows, {discarded:,} left out".format(**about)
        print(side.upper(), printable(line))
    rows = [("column", "A", "B", "B - A", "sigmas", "")]
    for name, column in result.columns.items():
        if column.verdict is not None:
            remark = column.verdict.value
            if column.verdict is Verdict.DIFFER:
                remark += ": CULPRIT" if name in result.culprits else ": a total"
            figures = _with_error(column.a), _with_error(column.b), f"{column.difference:+.3g}"
            rows.append((printable(name), *figures, f"{column.sigma:.1f}", remark))
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    print()
    for name, *numbers, remark in rows:
        cells = map(str.rjust, numbers, widths[1:])
        print("  ".join([name.ljust(widths[0]), *cells, remark]).rstrip())
    print()
    lines = str(result).split("\n")
    if skipped := [name for name, column in result.columns.items() if column.verdict is None]:
        lines.append(printable(f"Not judged: {', '.join(skipped)}."))
    for line in lines:
        print(textwrap.fill(line, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False))


def _with_error(run: Estimate) -> str:
    """Two digits of the error bar, and the mean to the same place."""
    if not 1e-13 * abs(run.mean) < run.error < math.inf:
        return f"{run.mean:.11g}"
    decimals = 1 - math.floor(math.log10(run.error))
    if not 0 <= decimals <= 12:
        return f"{run.mean:.8g} +- {run.error:.2g}"
    return f"{run.mean:.{decimals}f} +- {run.error:.{decimals}f}"
