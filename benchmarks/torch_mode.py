"""transformers' GPT-2 small under `reproducible`, beside stock eager PyTorch with TF32 off.

It runs on a GPU if there is one. Arguments keep only rows that contain them.
"""

import functools
import os
import sys

os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # the deterministic mode needs it

import torch
import transformers
from timing import Row, record, report

import samebits as sb

ON_GPU = torch.cuda.is_available()


def workloads(dtype, tokens):
    """By name, each call and its target."""
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).to(tokens.device, dtype)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-5)

    @torch.no_grad()
    def forward():
        model.eval()(tokens, use_cache=False)

    def step():
        model.train()(tokens, labels=tokens).loss.backward()
        optimiser.step()
        optimiser.zero_grad()

    with torch.no_grad():
        cache = model.eval()(tokens[:1], use_cache=True).past_key_values

    @torch.no_grad()
    def decode():
        model.eval()(tokens[:1, :1], past_key_values=cache)
        cache.crop(-1)

    yield "forward", forward, 2 if ON_GPU else 2.5
    yield "one token after 512", decode, None
    yield "training step", step, 1.3 if ON_GPU else 3


def peak_mib(call):
    torch.cuda.reset_peak_memory_stats()
    call()
    return torch.cuda.max_memory_allocated() / 2**20


def deterministically(call):
    torch.use_deterministic_algorithms(True)
    try:
        call()
    finally:
        torch.use_deterministic_algorithms(False)


def rows(only):
    in_the_mode = functools.partial(Row, setting=sb.reproducible)
    tokens = torch.randint(50257, (8 if ON_GPU else 2, 512), device="cuda" if ON_GPU else "cpu")
    for dtype in (torch.float32, torch.bfloat16)[: 1 + ON_GPU]:
        for what, stock, target in workloads(dtype, tokens):
            name, ours = f"{str(dtype)[6:]}, {what}", sb.reproducible()(stock)
            target = target if dtype is torch.float32 else None
            if only and not any(word in name for word in only):
                continue
            yield in_the_mode(name, stock, stock, target)
            if ON_GPU:
                record(f"{name}: peak memory", *map(peak_mib, (ours, stock)), target and 1.5, "MiB")
            if ON_GPU and "training" in name:
                peer = functools.partial(deterministically, stock)
                yield in_the_mode(f"{name}, over PyTorch's deterministic mode", stock, peer, None)
    x = torch.rand(8, 8, device=tokens.device)
    yield in_the_mode("a view of 64 elements", x.t, x.t, 1.1)
    yield in_the_mode("exp of 64 elements", x.exp, None, None if ON_GPU else 8e-6)
    yield in_the_mode("x * x, 64 elements", *[lambda: x * x] * 2, None)
    yield Row("opening and closing the outermost block", sb.reproducible()(int), None, None)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    wait = torch.cuda.synchronize if ON_GPU else lambda: None
    report(rows(sys.argv[1:]), sys.argv[1:], wait, rounds=3)
