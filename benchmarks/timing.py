"""Times two callables in turn, in one process, and prints their ratio."""

import contextlib
import json
import os
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

ROWS_FILE = "SAMEBITS_BENCHMARK_ROWS"  # the variable by which run.py collects the figures


class Row(NamedTuple):
    """Our time over the peer's must stay under `target`; with no peer, it is a time in seconds."""

    name: str
    ours: Callable[[], object]
    peer: Callable[[], object] | None
    target: float | None
    per: int = 1  # iterations in one call
    setting: Callable = contextlib.nullcontext  # surrounds our calls, and is not timed


def seconds(call, wait, repeats):
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def measure(row, wait, rounds, pause):
    """Median times. Rounds alternate between the two, so that both meet the same machine."""
    sides = [(row.ours, row.setting), *[(row.peer, contextlib.nullcontext)] * bool(row.peer)]
    repeats, times = [], [[] for _ in sides]
    for call, setting in sides:
        with setting():
            call()
            repeats.append(max(1, min(int(0.02 / seconds(call, wait, 1)), 500)))
    for _ in range(rounds):
        for (call, setting), count, series in zip(sides, repeats, times, strict=True):
            with setting():
                time.sleep(pause)
                series.append(seconds(call, wait, count) / row.per)
    return [statistics.median(series) for series in times]


def report(rows, only, wait=lambda: None, rounds=7, pause=0.0, measure=measure):
    print("| Work | samebits | Peer | Ratio | Target |\n|---|--:|--:|--:|--:|")
    for row in rows:
        if only and not any(word in row.name for word in only):
            continue
        ours, *peer = measure(row, wait, rounds, pause)
        record(row.name, ours, peer[0] if peer else None, row.target)


def record(name, ours, peer, target=None, unit="s"):
    def spelled(value):
        return time_in_words(value) if unit == "s" else f"{value:,.0f} {unit}"

    figure = ours / peer if peer else ours
    cells = [spelled(peer), f"{figure:.2f}"] if peer else ["", ""]
    limit = "" if target is None else f"{target:g}" if peer else spelled(target)
    missed = " **missed**" if target is not None and figure > target else ""
    print(f"| {name} | {spelled(ours)} | {' | '.join(cells)} | {limit}{missed} |", flush=True)
    if path := os.environ.get(ROWS_FILE):
        with open(path, "a") as rows:
            short = [x and float(f"{x:.4g}") for x in (ours, peer)]
            print(json.dumps([name, *short, target, unit]), file=rows)


def time_in_words(value):
    scale, unit = next((s, u) for s, u in ((1e6, "µs"), (1e3, "ms"), (1, "s")) if value * s < 999.5)
    return f"{value * scale:.3g} {unit}"
