"""``samebits demo``: failures that users have reported, computed here and now."""

from dataclasses import asdict
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from samebits._apps.cli.exits import FINDING
from samebits._apps.cli.output import JsonFlag, print_json
from samebits._apps.cli.progress import busy
from samebits._apps.demo import CASES
from samebits._apps.demo.report import Comparison, Report
from samebits._apps.demo.stock import find_stock_libraries
from samebits._arrays import available_devices, unusable_devices


def demo(
    name: Annotated[
        str | None, typer.Argument(help=f"One of: {', '.join(CASES)}.", show_default="all")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run reported failures with the installed libraries and with samebits, on every device."""
    if name is not None and name not in CASES:
        raise ValueError(f"there is no demo named {name!r}. Choose from: {', '.join(CASES)}.")
    console = Console(markup=False, highlight=False)
    with busy("Looking for devices and libraries"):
        devices = available_devices()
        libraries, skipped = find_stock_libraries()
        skipped += unusable_devices()
    if not as_json:
        console.print(f"Devices: {', '.join(devices)}")
        console.print("Stock libraries: " + ", ".join(dict.fromkeys(x.release for x in libraries)))
        for reason in skipped:
            console.print(reason)

    reports = {}
    for case in [name] if name else CASES:
        with busy(f"Running {case}"):
            reports[case] = CASES[case](devices, libraries)
        if not as_json:
            _print_report(console, case, reports[case])
    ok = all(report.samebits_holds for report in reports.values())
    if as_json:
        cases = {case: asdict(r) | {"conclusion": r.conclusion} for case, r in reports.items()}
        print_json({"ok": ok, "devices": devices, "skipped": skipped, "cases": cases})
    if not ok:
        raise typer.Exit(FINDING)


def _print_report(console: Console, case: str, report: Report) -> None:
    console.print()
    console.rule(f"{case}: {report.title}", align="left", style="dim")
    console.print(report.story)
    for comparison in report.comparisons:
        console.print()
        console.print(comparison.caption)
        console.print(_table(comparison))
        for row in comparison.rows:
            if row.error:
                console.print(f"{row.library} on {row.device} could not run this: {row.error}")
    console.print()
    console.print(report.conclusion, style="bold")


def _table(comparison: Comparison) -> Table:
    table = Table("library", "device", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in comparison.columns:
        table.add_column(heading, justify="right", overflow="fold")
    for row in comparison.rows:
        if not row.error:
            style = "red" if row.shows_failure else "green" if row.is_ours else None
            table.add_row(row.library, row.device, *row.cells, style=style)
    return table
