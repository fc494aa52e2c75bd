"""For each product: its time, the share of its elements repaired, and its peak workspace.

The first argument is cpu or gpu; any others keep only rows that contain them.
"""

import importlib
import math
import sys

device = importlib.import_module(f"matmul_{sys.argv[1]}")  # first, as it sets the threads

import matmul_workloads as workloads  # noqa: E402
from timing import seconds  # noqa: E402

from samebits._arrays import describe  # noqa: E402
from samebits._core import settings  # noqa: E402
from samebits._native import take_largest_workspace  # noqa: E402

xp = device.LIBRARY.xp
on_gpu = sys.argv[1] == "gpu"


def repaired_share(call):
    counter = xp.zeros(1, dtype=xp.int64, device="cuda" if on_gpu else "cpu")
    with settings.override(repair_counter=describe(counter).address):
        elements = math.prod(call().shape)
    return int(counter[0]) / elements


def workspace_bytes(call):
    if on_gpu:
        xp.cuda.reset_peak_memory_stats()
        _result = call()
        return xp.cuda.max_memory_allocated() - xp.cuda.memory_allocated()
    take_largest_workspace()
    call()
    return take_largest_workspace()


def main():
    wait = xp.cuda.synchronize if on_gpu else lambda: None
    print("| Work | ms | Repaired | Workspace, MiB |\n|---|--:|--:|--:|")
    for rows in (device.rows(), workloads.worst(device.LIBRARY, 4096 if on_gpu else 1024)):
        for row in rows:
            if sys.argv[2:] and not any(word in row.name for word in sys.argv[2:]):
                continue
            row.ours()
            time, size = seconds(row.ours, wait, 1), workspace_bytes(row.ours)
            figures = f"{1e3 * time:.3g} | {repaired_share(row.ours):.0e} | {size / 2**20:.0f}"
            print(f"| {row.name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
