"""What the processes of one `samebits run` tell it, as lines that each appends to one file."""

import contextlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from samebits._modes.child_environment import RUN_LOG

_noted: set[tuple[str, ...]] = set()


class Summary(NamedTuple):
    replaced_any: bool
    uncovered: list[tuple[str, ...]]  # each operator's name, and where it was called


def note_replaced() -> None:
    if () not in _noted:
        _note()


def note_uncovered(name: str, place: str) -> None:
    if (name, place) not in _noted:
        _note(name, place)


def _note(*entry: str) -> None:
    _noted.add(entry)
    if path := os.environ.get(RUN_LOG):
        # A process may outlive the run, and its file.
        with (
            contextlib.suppress(OSError),
            open(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as log,
        ):
            log.write(json.dumps(entry) + "\n")


def begin(path: Path) -> None:
    _noted.clear()
    os.environ[RUN_LOG] = str(path)


def summary(path: Path) -> Summary:
    entries = {tuple(json.loads(line)) for line in path.read_text().splitlines()}
    return Summary(() in entries, sorted(entries - {()}))
