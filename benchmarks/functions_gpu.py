"""Elementary functions beside PyTorch's. Arguments keep only rows that contain them."""

import sys

import functions_workloads as workloads
import torch
from timing import report

SIZE = 2**26
NAMES = "exp expm1 log log1p log2 sin cos tanh sigmoid erf erfc rsqrt pow"
POWERS = {"exp10": lambda x: 10.0**x, "cbrt": lambda x: x ** (1 / 3)}  # PyTorch lacks these
PEERS = {
    name: POWERS.get(name) or getattr(torch, name) for name in (*NAMES.split(), *workloads.FURTHER)
}
TARGETS = {
    "float32": lambda name: 3 if name == "pow" else 1.5,
    "float64": lambda name: 5 if name in ("pow", "erfc") else 3,
    "bfloat16": lambda _: None,
}


def rows():
    for kind, target_of in TARGETS.items():
        x, y = torch.randn(2, SIZE, dtype=getattr(torch, kind), device="cuda")
        yield from workloads.rows(PEERS, x, y, kind, target_of)
        if kind != "bfloat16":
            yield from workloads.awkward_rows(PEERS, x, kind)
            yield from workloads.permuted_rows(x, kind, torch.permute)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    report(rows(), sys.argv[1:], wait=torch.cuda.synchronize, rounds=3)
