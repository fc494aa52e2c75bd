"""Where a command's outputs go. Every path is tested before the work, so that none is lost."""

import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TextIO, cast

from samebits._checker.reporting.reproducer import reproducer_files
from samebits._core.outputs import FilePath, descriptor_of, is_stream, try_writing
from samebits._core.printable import printable, printable_lines

_STANDARD_OUTPUT = 1


def check_destinations(
    outputs: Mapping[str, Path | None],
    inputs: Iterable[FilePath | None],
    as_json: bool,
    reproducer: Path | None = None,
) -> None:
    """Refuse an output that is an input or another output, or that cannot be written.

    `outputs` has each option's file. `reproducer` is a folder, which need not exist yet.
    """
    files = [(option, path) for option, path in outputs.items() if path]
    sources = [source for source in inputs if source and os.path.isfile(source)]
    for (option, path), source in itertools.product(files, sources):
        if _is_same(path, source):
            raise _refusal(option, path, f"would overwrite the input {source}. Name another file.")

    saved = [*reproducer_files(reproducer), reproducer] if reproducer else []
    claimed = files + [("--reproducer", path) for path in saved]
    for (option, path), (rival, other) in itertools.combinations(claimed, 2):
        if _is_same(path, other) and not _is_same(path, os.devnull):
            raise _refusal(option, path, f"is also where {rival} writes. Give each its own name.")

    for option, path in files:
        if is_standard_output(path) and as_json:
            raise _refusal(option, path, "is also where --json writes. Name a file.")
        if not is_stream(path) and _is_same(path, f"/dev/fd/{_STANDARD_OUTPUT}"):
            raise _refusal(option, path, "is also where standard output goes. Name another file.")
        _check_writable(option, path, path)
    if reproducer:
        missing = itertools.takewhile(lambda path: not os.path.lexists(path), saved[0].parents)
        _check_writable("--reproducer", reproducer, [saved[0], *missing][-1])


def is_standard_output(path: Path | None) -> bool:
    return path is not None and descriptor_of(path) == _STANDARD_OUTPUT


@contextmanager
def printing_beside(outputs: Iterable[Path | None]) -> Iterator[None]:
    """For a command's report: it holds no control codes, and keeps out of an output's way."""
    stream = sys.stderr if any(map(is_standard_output, outputs)) else sys.stdout
    with redirect_stdout(_escaping(stream)), redirect_stderr(_escaping(sys.stderr)):
        yield


def _escaping(stream: TextIO) -> TextIO:
    class Escaping(io.TextIOBase):
        def write(self, text: str) -> int:
            stream.write(printable_lines(text))
            stream.flush()
            return len(text)

    return cast(TextIO, Escaping())


def _is_same(a: FilePath, b: FilePath) -> bool:
    try:
        return os.path.samefile(a, b)
    except OSError:
        return os.path.realpath(a) == os.path.realpath(b)


def _check_writable(option: str, named: Path, first_made: Path) -> None:
    try:
        try_writing(first_made)
    except OSError as error:
        folder = first_made.parent
        reason = (
            f"there is no folder {folder}. Create it first."
            if not os.path.lexists(folder)
            else f"{error.strerror}. Name a path that you may write, in a folder that you may too."
        )
        raise _refusal(option, named, f"cannot be written: {reason}") from None


def _refusal(option: str, path: Path, problem: str) -> ValueError:
    return ValueError(printable(f"{option} {path} {problem}"))
