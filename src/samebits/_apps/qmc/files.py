"""Block averages in the layout of QMCPACK's scalar.dat, and checkpoints. Neither loses a bit."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .system import Block

_FORMAT, _VERSION = "samebits.qmc.checkpoint", 1


def write_scalars(path: Path, blocks: list[Block]) -> None:
    header = "#   index" + "".join(f"{name:>25}" for name in blocks[0])
    lines = [
        f"{index:9}" + "".join(f"{value:25.16e}" for value in block.values())
        for index, block in enumerate(blocks)
    ]
    _replace(path, "\n".join([header, *lines, ""]))


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    _replace(path, json.dumps({"format": _FORMAT, "version": _VERSION, "state": state}))


def load_checkpoint(path: Path) -> Any:
    """The state, as it was stored."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise damaged(path, "it is not JSON, or is cut short") from None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise damaged(path, "it does not name the format")
    version = content.get("version")
    if type(version) is not int or version < _VERSION:
        raise damaged(path, "it has no version")
    if version > _VERSION:
        raise ValueError(
            f"{path} is a checkpoint of version {version}, and this release reads "
            f"version {_VERSION}. Upgrade samebits."
        )
    return content.get("state")


def damaged(path: Path, reason: str) -> ValueError:
    return ValueError(
        f"{path} is not a checkpoint, or is damaged: {reason}. Restore a copy, or start afresh."
    )


def check_writable(*paths: Path) -> None:
    """Before a run, so that none of its work is lost."""
    targets = [Path(os.path.realpath(path)) for path in paths]
    for path, target in zip(paths, targets, strict=True):
        if targets.count(target) > 1:
            raise ValueError(f"{path} and another of the run's files are one. Remove the link.")
        if target.exists() and (target.is_dir() or not os.access(target, os.W_OK)):
            raise ValueError(f"{path} is a folder or is read-only. Choose another name.")
        if not _is_device(path):
            with _draft_for(path):
                pass


def _replace(path: Path, text: str) -> None:
    """A job that is killed here, or whose disk is full, leaves the old file whole."""
    target = Path(os.path.realpath(path))  # a link stays a link
    if _is_device(path):
        path.write_text(text)
        return
    with _draft_for(path) as draft:
        if target.exists():
            shutil.copymode(target, draft)
        with draft.open("w") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)


@contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    draft = Path(os.path.realpath(path)).with_name(f".qmc-{secrets.token_hex(8)}.partial")
    try:
        draft.touch(exist_ok=False)
        yield draft
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _is_device(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()
