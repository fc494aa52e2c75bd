"""``samebits check``: a script as it is, with each operation judged."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from samebits._apps.cli.destinations import check_destinations, is_standard_output, printing_beside
from samebits._apps.cli.findings import Allow, Html, ReproducerFolder, give_out
from samebits._apps.cli.output import JsonFlag
from samebits._apps.cli.script import Arguments, Script, run_script
from samebits._checker.check import named_devices, report_of
from samebits._checker.origins import account_for_script
from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict, allowed_precisions
from samebits._checker.watching import current, watching
from samebits._checker.watching.observer import Observer
from samebits._core.outputs import is_stream
from samebits._core.printable import printable
from samebits._frameworks.patches import around, patched, together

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

    def conclude(ending: str | None) -> int:
        account_for_script(observer)
        unfinished = []
        if ending:
            text, advice = f"It {ending}.", "mend that, since only what ran before was judged"
            unfinished = [
                Finding(Verdict.UNCHECKED, "the script", text, advice, gist=f"it {ending}")
            ]
            observer.note(f"The script {ending}. These are the findings up to then.")
        with contextlib.redirect_stdout(output), printing_beside([html]):
            is_diverted = is_standard_output(html) and output is not given
            page = Path(f"/dev/fd/{output.fileno()}") if is_diverted else html
            return give_out(report_of(observer, unfinished), as_json, page, reproducer)

    with _output_to_standard_error() as output:
        with watching(observer), _concluding_first(conclude):
            ending = _run(script, arguments)
        status = conclude(ending)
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
def _concluding_first(conclude: Callable[[str], int]) -> Iterator[None]:
    """A script that ends or replaces the process would give its own exit status for a verdict."""
    process, leave = os.getpid(), os._exit

    def end(name: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if os.getpid() != process:  # a forked child
            return original(*args, **kwargs)
        with current.observing(None):
            leave(conclude(f"called os.{name}"))

    with together(
        patched(os, name, around(functools.partial(end, name)))
        for name in ("_exit", "execv", "execve")
    ):
        yield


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
