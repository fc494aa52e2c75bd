"""The ``samebits`` command. Each subcommand has a file, and imports what is heavy when it runs."""

from typing import Annotated

import typer

from samebits import __version__
from samebits._apps.cli.check import check
from samebits._apps.cli.compare import compare
from samebits._apps.cli.demo import demo
from samebits._apps.cli.exits import reporting_bad_input
from samebits._apps.cli.judge import judge
from samebits._apps.cli.run import run
from samebits._apps.cli.script import SETTINGS
from samebits._apps.cli.selftest import selftest
from samebits._apps.cli.solve import solve

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(reporting_bad_input(demo))
app.command()(reporting_bad_input(solve))
app.command(context_settings=SETTINGS)(reporting_bad_input(run))
app.command(context_settings=SETTINGS)(reporting_bad_input(check))
app.command()(reporting_bad_input(judge))
app.command()(reporting_bad_input(compare))
app.command()(reporting_bad_input(selftest))


def _print_version(requested: bool) -> None:
    if requested:
        print(f"samebits {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    show_version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Correctly rounded array operations: the same bits on every CPU and GPU."""


def main() -> None:
    app(prog_name="samebits")
