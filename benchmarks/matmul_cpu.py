"""Dense products beside NumPy on two threads. Arguments keep only rows that contain them."""

import os
import sys

os.environ["SAMEBITS_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "2"
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"  # or its idle threads would spin through our turn

import matmul_workloads as workloads
import ml_dtypes
import numpy as np
from timing import report

GENERATOR = np.random.default_rng(0)


def cast(x, dtype):
    return x.astype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype, copy=False)


def normal(shape, dtype):
    return cast(GENERATOR.standard_normal(shape, "f8" if dtype == "float64" else "f4"), dtype)


LIBRARY = workloads.Library(np, normal, cast, widens_halves=True)


def rows():
    yield from workloads.transpositions(LIBRARY, 2048, 2.6)
    yield workloads.square(LIBRARY, "float32", 1024, 3)
    yield workloads.square(LIBRARY, "float64", 1024, 5)
    for dtype in ("bfloat16", "float16"):
        yield workloads.square(LIBRARY, dtype, 2048, 2.6)
    yield from workloads.other_shapes(LIBRARY, batch_target=3, tall_target=2, rows_target=3)
    yield from workloads.model_shapes(LIBRARY)
    yield from workloads.cliffs(LIBRARY, 1024)
    for dtype, n in (("float32", 512), ("float32", 1024), ("float64", 512), ("bfloat16", 512)):
        yield from workloads.hard_kinds(LIBRARY, np.asarray, dtype, n)
    yield from workloads.hard_kinds(LIBRARY, np.asarray, "float32", 128, batch=32)
    yield from workloads.gpt2(LIBRARY, np.asarray, copies=1)


if __name__ == "__main__":
    report(rows(), sys.argv[1:], rounds=5, pause=0.002)
