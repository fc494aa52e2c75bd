"""``samebits run``: a script as it is, under `reproducible`."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from samebits._modes.switch import Block

# Whatever follows the script's name is the script's own.
SETTINGS = {"allow_interspersed_args": False}


def run(
    script: Annotated[Path, typer.Argument(help="A Python script that uses PyTorch or JAX.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="The script's arguments.")] = None,
    strict: Annotated[
        bool, typer.Option(help="Stop at an operator with no reproducible version, or only warn.")
    ] = True,
) -> None:
    """Run a PyTorch or JAX script so that it gives the same bits on every device."""
    script.open("rb").close()
    sys.argv = [str(script), *(arguments or ())]
    sys.path.insert(0, str(script.resolve().parent))
    # Never closed: the script's threads and exit handlers may still be computing.
    block = Block(strict=strict)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != str(script):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        raise typer.Exit(1) from None
    except SystemExit as leaving:
        if not leaving.code:
            _warn_if_idle(block)
        raise
    _warn_if_idle(block)


def _warn_if_idle(block: Block) -> None:
    if not block.replaced_any:
        print(
            "warning: samebits replaced no operator. It reaches PyTorch and JAX; NumPy and CuPy "
            "code must call samebits itself.",
            file=sys.stderr,
        )
