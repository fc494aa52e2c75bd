"""Exit statuses, and turning bad input into one message."""

import functools
import sys
from collections.abc import Callable
from typing import ParamSpec

import typer

from samebits._core.errors import DeviceError, UnsupportedOperation
from samebits._core.printable import printable, printable_lines

FINDING = 1
BAD_INPUT = 2
COULD_NOT_JUDGE = 3

_Parameters = ParamSpec("_Parameters")


def reporting_bad_input(command: Callable[_Parameters, None]) -> Callable[_Parameters, None]:
    @functools.wraps(command)
    def run(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> None:
        try:
            return command(*args, **kwargs)
        except BrokenPipeError:
            raise  # the reader has left, and Typer ends quietly
        except OSError as error:
            named = error.filename and f"{printable(error.filename)}: {error.strerror}."
            message = named or str(error)
        except MemoryError:
            message = "there is not enough memory for this problem."
        except (ValueError, DeviceError, UnsupportedOperation) as error:
            message = str(error)
        print(f"error: {printable_lines(message)}", file=sys.stderr)
        raise typer.Exit(BAD_INPUT)

    return run
