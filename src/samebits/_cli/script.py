"""Runs a user's script as Python would."""

import runpy
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

# Whatever follows the script's name is the script's own.
SETTINGS = {"allow_interspersed_args": False}

Script = Annotated[Path, typer.Argument(help="A Python script that uses PyTorch or JAX.")]
Arguments = Annotated[list[str] | None, typer.Argument(help="The script's arguments.")]


def run_script(script: Path, arguments: list[str] | None) -> bool:
    """False if it raised, after showing its traceback. Its SystemExit passes through."""
    sys.argv = [str(script), *(arguments or ())]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_code.co_filename != str(script):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        return False
    return True
