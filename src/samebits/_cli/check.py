"""``samebits check``: a script as it is, with each operation judged."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from samebits._checker.check import named_devices, report_of
from samebits._checker.reporting.verdict import allowed_precisions
from samebits._checker.watching import watching
from samebits._checker.watching.observer import Observer
from samebits._cli.exits import COULD_NOT_JUDGE
from samebits._cli.findings import Allow, Html, ReproducerFolder, check_writable, give_out
from samebits._cli.output import JsonFlag
from samebits._cli.script import Arguments, Script, run_script


def check(
    script: Script,
    arguments: Arguments = None,
    allow: Allow = None,
    device: Annotated[
        list[str] | None,
        typer.Option(help="Rerun every operation on this device too, and judge it: cpu or cuda."),
    ] = None,
    html: Html = None,
    reproducer: ReproducerFolder = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a PyTorch or JAX script, and say whether each operation's error is rounding or a bug."""
    script.open("rb").close()
    check_writable(html)
    # The script may change its working directory.
    html, reproducer = (path and path.absolute() for path in (html, reproducer))
    observer = Observer(
        allowed_precisions(allow or ()), named_devices(device or None), batches=True
    )
    with _output_to_standard_error(), watching(observer):
        try:
            ending = None if run_script(script, arguments) else "raised an exception"
        except SystemExit as leaving:
            ending = f"exited with {leaving.code!r}" if leaving.code else None
        except KeyboardInterrupt:
            ending = "was interrupted"
    if ending:
        observer.note(f"The script {ending}. These are the findings up to then.")
    status = give_out(report_of(observer), as_json, html, reproducer)
    raise typer.Exit(status or (COULD_NOT_JUDGE if ending else 0))


@contextlib.contextmanager
def _output_to_standard_error() -> Iterator[None]:
    """That of native code and child processes too."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
