"""For each GPU product: its time, the share of its elements repaired, and its peak workspace.

Only the GEMM routes are counted. The last row is the slowest input that we know how to build.
"""

import sys
from functools import partial

import matmul_gpu
import numpy as np
import torch
from timing import Row, seconds

import samebits as sb
from samebits._backends.cuda import CudaBackend

repaired = None  # a list of (repaired, all) for each tile, while counting
plan_finish = CudaBackend.finish_product


def plan_counted_finish(backend, tile):
    job = plan_finish(backend, tile)
    run, device = job.run, backend.modules.device

    def run_and_count(out, inputs, work, stream):
        run(out, inputs, work, stream)
        if repaired is not None:
            counts = np.zeros(3, np.int64)  # WorkCounts: short outputs, pieces, partials
            device.copy(counts.ctypes.data, work, counts.nbytes, stream)
            repaired.append((counts[0] + counts[1], tile.reduction.outputs))

    job.run = run_and_count
    return job


def worst_rows(n=4096):
    a, b = (matmul_gpu.normal((n, n), "float64") for _ in range(2))
    infinite = a.float().index_fill(1, torch.tensor([0], device="cuda"), torch.inf)
    for name, operands in {
        "float64, normal": (a, b),
        "float64 A times its inverse": (a, torch.linalg.inv(a)),
        "float32 with an infinity in every row": (infinite, b.float()),
    }.items():
        yield Row(f"{name}, n = {n}", partial(sb.matmul, *operands), None, None)


def main():
    global repaired
    CudaBackend.finish_product = plan_counted_finish
    print("| Work | ms | Repaired | Workspace, MiB |\n|---|--:|--:|--:|")
    for rows in (matmul_gpu.rows(), worst_rows()):
        for row in rows:
            if sys.argv[1:] and not any(word in row.name for word in sys.argv[1:]):
                continue
            row.ours()
            repaired = tiles = []
            torch.cuda.reset_peak_memory_stats()
            result = row.ours()
            workspace = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
            repaired = None
            del result
            share = f"{sum(n for n, _ in tiles) / sum(n for _, n in tiles):.0e}" if tiles else ""
            time = 1e3 * seconds(row.ours, torch.cuda.synchronize, 2)
            print(f"| {row.name} | {time:.3g} | {share} | {workspace / 2**20:.0f} |", flush=True)


if __name__ == "__main__":
    torch.manual_seed(0)
    main()
