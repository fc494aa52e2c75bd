"""What the commands print for programs, and their warnings."""

import json
import math
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from samebits._core.printable import printable

JsonFlag = Annotated[
    bool,
    typer.Option("--json", help="Print one JSON object, and nothing else, on standard output."),
]


@contextmanager
def printing_warnings() -> Iterator[list[str]]:
    """Each of the block's warnings once, on standard error and in the list, when it has ended."""
    remarks: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield remarks
    remarks += dict.fromkeys(str(warning.message) for warning in caught)
    for remark in remarks:
        print(f"warning: {printable(remark)}", file=sys.stderr)


def print_json(report: dict[str, Any]) -> None:
    print(json.dumps(_strict(report), indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
