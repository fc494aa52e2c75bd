"""A generator's saved state; docs/formats.md describes it."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

FORMAT, VERSION = "samebits.random.Generator", 1
_ADVICE = "Pass what Generator.state returned, unchanged."


def write_state(seed: int, step: int) -> dict[str, Any]:
    # Many JSON tools would round a 64-bit number.
    return {"format": FORMAT, "version": VERSION, "seed": str(seed), "step": str(step)}


def read_state(state: Any) -> tuple[int, int]:
    """The seed and the step."""
    if not isinstance(state, Mapping):
        advice = "Parse it with json.loads first." if isinstance(state, str | bytes) else _ADVICE
        raise TypeError(f"from_state() needs a dict, not {type(state).__name__}. {advice}")
    if state.get("format") != FORMAT:
        raise ValueError(f"This is not the state of a samebits generator. {_ADVICE}")
    version = state.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"This state has version {version}, and this samebits reads up to {VERSION}. "
            "Upgrade samebits."
        )
    if type(version) is not int or version != VERSION:
        raise ValueError(
            f"This state is damaged: its version is {reprlib.repr(version)}. {_ADVICE}"
        )
    if unknown := [reprlib.repr(key) for key in state if key not in write_state(0, 0)]:
        raise ValueError(f"This state is damaged: it has the unknown key {unknown[0]}. {_ADVICE}")
    return _word(state, "seed"), _word(state, "step")


def _word(state: Mapping[str, Any], key: str) -> int:
    text = state.get(key)
    if isinstance(text, str) and re.fullmatch(r"0|[1-9][0-9]{0,19}", text) and int(text) < 2**64:
        return int(text)
    found = reprlib.repr(text) if key in state else "missing"
    raise ValueError(
        f"This state is damaged: its {key} is {found}, and should be a string of decimal digits "
        f"below 2**64. {_ADVICE}"
    )
