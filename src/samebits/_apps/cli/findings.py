"""What `check` and `judge` share: their options, and giving out a report."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from samebits._apps.cli.exits import COULD_NOT_JUDGE, FINDING
from samebits._checker.reporting.report import Report
from samebits._checker.reporting.verdict import PRECISIONS, Verdict

Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help=f"Count this reduced precision as rounding: {', '.join(PRECISIONS)}."
    ),
]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write the report as one HTML page.")
]
ReproducerFolder = Annotated[
    Path | None,
    typer.Option(
        "--reproducer",
        metavar="FOLDER",
        help="Save a script there that shows the first wrong result.",
    ),
]


def give_out(report: Report, as_json: bool, page: Path | None, folder: Path | None) -> int:
    """Returns the exit status."""
    print(report.to_json() if as_json else report, flush=True)
    if page:
        report.to_html(page)
    if folder and report.verdict is Verdict.WRONG:
        try:
            print(f"Saved {report.findings[0].save_reproducer(folder)}", file=sys.stderr)
        except (ValueError, OSError) as error:
            print(f"warning: no reproducer was saved. {error}", file=sys.stderr)
    return 0 if report.ok else COULD_NOT_JUDGE if report.verdict is Verdict.UNCHECKED else FINDING
