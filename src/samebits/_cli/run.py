"""``samebits run``: a script as it is, under `reproducible`."""

import sys
from typing import Annotated

import typer

from samebits._cli.script import Arguments, Script, run_script
from samebits._modes import run_log
from samebits._modes.policy import Policy
from samebits._modes.switch import Block


def run(
    script: Script,
    arguments: Arguments = None,
    strict: Annotated[
        bool, typer.Option(help="Stop at an operator with no reproducible version, or only warn.")
    ] = True,
) -> None:
    """Run a PyTorch or JAX script so that it gives the same bits on every device."""
    script.open("rb").close()
    # Never closed: the script's threads and exit handlers may still be computing.
    block = Block(Policy(strict), scoped=True)
    try:
        if not run_script(script, arguments):
            raise typer.Exit(1)
    except SystemExit as leaving:
        if not leaving.code:
            _warn_if_idle(block)
        raise
    _warn_if_idle(block)


def _warn_if_idle(block: Block) -> None:
    if () not in run_log._noted:
        print(
            "warning: samebits replaced no operator. It reaches PyTorch and JAX; NumPy and CuPy "
            "code must call samebits itself.",
            file=sys.stderr,
        )
