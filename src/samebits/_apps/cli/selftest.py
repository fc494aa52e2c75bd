"""``samebits selftest``: known answers on this machine's compiler, driver and hardware."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.progress import track

from samebits import _arrays
from samebits._apps.cli.exits import FINDING
from samebits._apps.cli.output import JsonFlag, print_json
from samebits._selftest import Trial, check_device, known_answers

_FAILURES_SHOWN = 5


def selftest(
    device: Annotated[
        str | None, typer.Option(help="cpu, cuda or cuda:N.", show_default="every device found")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check that this machine reproduces the known answers, bit for bit."""
    trials: list[Trial] = []
    for reason in _arrays.unusable_devices() if device is None else ():
        print(f"warning: {reason}", file=sys.stderr)
    for name in _arrays.available_devices() if device is None else [device]:
        _arrays.place(np.zeros(1), name)  # an unusable device is bad input, not a failed test
        rows = track(
            known_answers(),
            description=name,
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        trials += check_device(name, rows)

    ok = not any(trial.failures for trial in trials)
    if as_json:
        print_json({"ok": ok, "trials": [asdict(trial) for trial in trials]})
    else:
        _print_trials(trials)
        print(
            "Every answer is right."
            if ok
            else "Do not trust samebits on this machine. Please report this output, with the "
            "versions of your compiler and driver."
        )
    if not ok:
        raise typer.Exit(FINDING)


def _print_trials(trials: Sequence[Trial]) -> None:
    titles = [", ".join(filter(None, (t.device, t.simd, f"{t.route} route:"))) for t in trials]
    width = max(map(len, titles))
    for title, trial in zip(titles, trials, strict=True):
        print(f"{title:{width}} {trial.rows - len(trial.failures):,} of {trial.rows:,} right")
        for failure in trial.failures[:_FAILURES_SHOWN]:
            print(f"  {failure.row}\n    expected {failure.expected}, got {failure.computed}")
        if len(trial.failures) > _FAILURES_SHOWN:
            print(f"  ... and {len(trial.failures) - _FAILURES_SHOWN:,} more; --json lists them")
