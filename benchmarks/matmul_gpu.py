"""Dense products beside PyTorch, with TF32 off. Arguments keep only rows that contain them."""

import sys
from functools import partial

import matmul_workloads as workloads
import torch
from timing import report


def cast(x, dtype):
    return x.to(getattr(torch, dtype))


def normal(shape, dtype):
    return torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")


def put(x):
    return torch.tensor(x, device="cuda")


LIBRARY = workloads.Library(torch, normal, cast, widens_halves=False)


def layers():
    """Weight gradients, and the forward products of a graph network and of ViT-B/16."""
    row = partial(workloads.beside_stock, LIBRARY, dtype="float32", target=1.5)
    for m, k, n in ((256, 170_000, 256), (768, 6304, 768)):
        yield row(
            f"{m} x {k:,} x {n}, TN", a_shape=(k, m), b_shape=(k, n), transposed=(True, False)
        )
    for m, k, n in ((64, 802_816, 147), (170_000, 256, 256), (6304, 768, 768)):
        name = f"{m:,} x {k:,} x {n}, NT"
        yield row(name, a_shape=(m, k), b_shape=(n, k), transposed=(False, True))


def rows():
    for n in (4096, 8192):
        yield from workloads.transpositions(LIBRARY, n, 0.65)
    for n in (1024, 2048):
        yield workloads.square(LIBRARY, "float32", n, 1.5)
    for dtype, target in (("float64", 1.8), ("bfloat16", 6), ("float16", 7)):
        yield workloads.square(LIBRARY, dtype, 8192, target)
    yield from workloads.other_shapes(LIBRARY, batch_target=1.5, tall_target=1.0, rows_target=1.5)
    yield from layers()
    for n in (4096, 1024):
        yield from workloads.cliffs(LIBRARY, n)
    for n in (512, 1024):
        yield from workloads.hard_kinds(LIBRARY, put, "float32", n)
    yield from workloads.gpt2(LIBRARY, put, copies=8)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    print(torch.cuda.get_device_name())
    report(rows(), sys.argv[1:], wait=torch.cuda.synchronize, rounds=5)
