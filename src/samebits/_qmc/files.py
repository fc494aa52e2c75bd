"""Block averages in the layout of QMCPACK's scalar.dat, and checkpoints. Neither loses a bit."""

import json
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


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict) or content.get("format") != _FORMAT:
        raise ValueError(f"{path} is not a checkpoint, or is damaged. Start the run afresh.")
    if content["version"] != _VERSION:
        raise ValueError(
            f"{path} is a checkpoint of version {content['version']}, and this release reads "
            f"version {_VERSION}. Upgrade samebits."
        )
    state: dict[str, Any] = content["state"]
    return state


def _replace(path: Path, text: str) -> None:
    """A job that is killed here leaves the old file whole."""
    partial = path.with_name(path.name + ".partial")
    partial.write_text(text)
    partial.replace(path)
