"""``samebits run``: a program as it is, under `reproducible`, with all its Python processes."""

import atexit
import errno
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from samebits._apps.cli.script import run_module, run_script
from samebits._core.printable import printable
from samebits._modes import run_log
from samebits._modes.policy import Policy
from samebits._modes.switch import Block

_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def run(
    program: Annotated[
        str, typer.Argument(help="A Python script, or a command such as torchrun or pytest.")
    ],
    arguments: Annotated[list[str] | None, typer.Argument(help="The program's arguments.")] = None,
    is_module: Annotated[
        bool, typer.Option("-m", help="The program is a module, as after python -m.")
    ] = False,
    strict: Annotated[
        bool, typer.Option(help="Stop at an operator with no reproducible version, or only warn.")
    ] = True,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="OP", help="Let this operator run as it is. It may be repeated."),
    ] = None,
) -> None:
    """Run a PyTorch or JAX program so that it gives the same bits on every device."""
    command = None if is_module else _command(program)
    handle, log = tempfile.mkstemp(prefix="samebits-run-")
    os.close(handle)
    run_log.begin(Path(log))
    # The program's threads and exit handlers may compute to the very end. So the block is never
    # closed, and this handler, which is registered first, runs last.
    ending = _Ending(Path(log))
    atexit.register(ending.report)
    Block(Policy.of(strict, allow or ()))
    try:
        if command:
            status = _run_command([command, *(arguments or ())])
        elif is_module:
            status = int(not run_module(program, arguments))
        else:
            status = int(not run_script(Path(program), arguments))
    except SystemExit as leaving:
        ending.succeeded = not leaving.code
        raise
    ending.succeeded = not status
    raise typer.Exit(status)


def _command(program: str) -> str | None:
    """The executable that this names, or None for a Python script."""
    path = Path(program)
    if not path.is_file() and (found := shutil.which(program)):
        return found
    if not path.exists() and not path.suffix and os.sep not in program:
        raise FileNotFoundError(errno.ENOENT, "No such file, and no such command on PATH", program)
    with path.open("rb") as file:
        is_executable = file.read(4).startswith((b"#!", b"\x7fELF")) and os.access(path, os.X_OK)
    return str(path.absolute()) if is_executable and path.suffix != ".py" else None


def _run_command(command: list[str]) -> int:
    """Its exit status, as a shell gives it."""
    child = subprocess.Popen(command, close_fds=False)

    def forward(number: int, _: object) -> None:
        if number != signal.SIGINT or not _is_foreground():
            child.send_signal(number)

    for number in _FORWARDED:
        signal.signal(number, forward)
    status = child.wait()
    return status if status >= 0 else 128 - status


def _is_foreground() -> bool:
    """A terminal sends its Ctrl-C to the child as well."""
    try:
        with open(os.ctermid(), "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


class _Ending:
    def __init__(self, log: Path) -> None:
        self._log, self._process, self.succeeded = log, os.getpid(), False

    def report(self) -> None:
        if os.getpid() != self._process:  # a forked child
            return
        summary = run_log.summary(self._log)
        self._log.unlink()
        if summary.uncovered:
            print(
                "warning: these have no reproducible version, and ran as they are:", file=sys.stderr
            )
            for name, place in summary.uncovered:
                print(printable(f"  {name}, called {place}"), file=sys.stderr)
        elif self.succeeded and not summary.replaced_any:
            print(
                "warning: samebits replaced no operator. It reaches PyTorch and JAX; NumPy and "
                "CuPy code must call samebits itself.",
                file=sys.stderr,
            )
