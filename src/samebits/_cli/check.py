"""``samebits check``: a script as it is, with each operation judged."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TextIO

import typer

from samebits._checker.check import named_devices, report_of
from samebits._checker.origins import account_for_script
from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict, allowed_precisions
from samebits._checker.watching import watching
from samebits._checker.watching.observer import Observer
from samebits._cli.destinations import check_destinations, is_standard_output, printing_beside
from samebits._cli.findings import Allow, Html, ReproducerFolder, give_out
from samebits._cli.output import JsonFlag
from samebits._cli.script import Arguments, Script, run_script
from samebits._outputs import is_stream
from samebits._printable import printable

_PAGE_START = b"<!doctype html"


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
    # Any argument of the script, or the value in its --name=value, may be a file that it reads.
    named = [part for text in arguments or () for part in (text, text.partition("=")[2])]
    check_destinations({"--html": html}, [script, *named], as_json, reproducer)
    _check_page_is_no_input(html)
    # The script may change its working directory.
    html, reproducer = (path and path.absolute() for path in (html, reproducer))
    observer = Observer(
        allowed_precisions(allow or ()),
        named_devices(device or None),
        batches=True,
        follows="script",
    )
    given = sys.stdout
    with _output_to_standard_error() as output:
        with watching(observer):
            ending = _run(script, arguments)
        account_for_script(observer)
        unfinished = []
        if ending:
            text, advice = f"It {ending}.", "mend that, since only what ran before was judged"
            unfinished = [
                Finding(Verdict.UNCHECKED, "the script", text, advice, gist=f"it {ending}")
            ]
            observer.note(f"The script {ending}. These are the findings up to then.")
        with contextlib.redirect_stdout(output), printing_beside([html]):
            if is_standard_output(html) and output is not given:
                html = Path(f"/dev/fd/{output.fileno()}")  # descriptor 1 has been diverted
            status = give_out(report_of(observer, unfinished), as_json, html, reproducer)
    raise typer.Exit(status)


def _check_page_is_no_input(page: Path | None) -> None:
    """The script may import or open any file, so only a page is replaced by a page."""
    if not page or page.suffix.lower() in (".html", ".htm") or is_stream(page):
        return
    if page.is_file():
        with page.open("rb") as earlier:
            start = earlier.read(len(_PAGE_START)).lower()
        if start not in (b"", _PAGE_START):
            raise ValueError(
                f"{printable(page)} exists and is no HTML page, so the script may need it. Give "
                "--html another name."
            )


def _run(script: Path, arguments: list[str] | None) -> str | None:
    """How it ended, unless that was well."""
    try:
        return None if run_script(script, arguments) else "raised an exception"
    except SystemExit as leaving:
        return f"exited with {leaving.code!r}" if leaving.code else None
    except KeyboardInterrupt:
        return "was interrupted"


@contextlib.contextmanager
def _output_to_standard_error() -> Iterator[TextIO]:
    """That of native code and child processes too. Gives the stream for the report.

    The process's own output stays diverted, for the script's threads and exit handlers.
    """
    given = sys.stdout
    given.flush()
    with open(os.dup(1), "w", encoding=given.encoding, errors="backslashreplace") as kept:
        os.dup2(2, 1)
        try:
            with contextlib.redirect_stdout(sys.stderr):
                yield kept if given is sys.__stdout__ else given
        finally:
            if given is not sys.__stdout__:
                os.dup2(kept.fileno(), 1)
