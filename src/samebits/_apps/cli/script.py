"""Runs a user's script as Python would."""

import builtins
import importlib.util
import os
import runpy
import sys
import traceback
import types
from collections.abc import Callable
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
    source, main = script.read_bytes(), types.ModuleType("__main__")
    vars(main).update(__file__=str(script.absolute()), __builtins__=builtins)
    sys.modules["__main__"] = main  # for good, as its threads and exit handlers may need it
    return _succeeds(lambda: exec(compile(source, str(script), "exec"), vars(main)))


def run_module(name: str, arguments: list[str] | None) -> bool:
    """As `run_script`, for what `python -m` would run."""
    sys.argv = [name, *(arguments or ())]
    sys.path.insert(0, os.getcwd())
    if not importlib.util.find_spec(name.lstrip(".").partition(".")[0]):
        raise ValueError(f"there is no module named {name!r}. Install it, or run from its folder.")
    return _succeeds(lambda: runpy.run_module(name, run_name="__main__", alter_sys=True))


def _succeeds(run: Callable[[], object]) -> bool:
    try:
        run()
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        return False
    return True
