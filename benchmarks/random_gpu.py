"""Random draws beside PyTorch's. Arguments keep only rows that contain them."""

import sys
from functools import partial

import torch
from timing import Row, report

import samebits as sb

DRAWS = 10**7


def weights(shape, dtype):
    """Half of them are zero."""
    return torch.randn(shape, dtype=dtype, device="cuda").relu()


def distribution_rows(rng):
    """PyTorch takes these parameters only as arrays."""
    for dtype in (torch.float32, torch.float64):
        what = f"2^24, {str(dtype).removeprefix('torch.')}"
        full = partial(torch.full, (2**24,), dtype=dtype, device="cuda")
        for shape in (0.3, 2.5):
            a = full(shape)
            ours, peer = partial(rng.gamma, a, dtype=dtype), partial(torch._standard_gamma, a)
            yield Row(f"gamma, shape {shape}, {what}", ours, peer, 3)
        for mean in (4, 100):
            lam = full(mean)
            ours, peer = partial(rng.poisson, lam), partial(torch.poisson, lam)
            yield Row(f"poisson, mean {mean}, {what}", ours, peer, 3)
        n, p, alpha = full(1000), full(0.3), full(0.5).view(-1, 16)
        ours, peer = partial(rng.binomial, n, p), partial(torch.binomial, n, p)
        yield Row(f"binomial(1000, 0.3), {what}", ours, peer, None)
        ours = partial(rng.dirichlet, alpha, dtype=dtype)
        yield Row(f"dirichlet, {what}", ours, partial(torch._sample_dirichlet, alpha), None)
        ours = partial(rng.exponential, size=2**24, dtype=dtype)
        yield Row(f"exponential, {what}", ours, full(0).exponential_, None)


def rows():
    rng = sb.random.Generator(1, like=torch.empty(1, device="cuda"))
    yield from distribution_rows(rng)
    for dtype in (torch.float32, torch.float64, torch.bfloat16):
        kind, options = str(dtype).removeprefix("torch."), {"dtype": dtype, "device": "cuda"}
        for power in (26, 28):
            size, what = 2**power, f"2^{power}, {kind}"
            uniform, normal = (partial(peer, size, **options) for peer in (torch.rand, torch.randn))
            yield Row(
                f"uniform, {what}", partial(rng.uniform, -1, 3, size, dtype=dtype), uniform, 1.2
            )
            yield Row(f"normal, {what}", partial(rng.normal, size=size, dtype=dtype), normal, 3)
        for length in (50, 2**22):
            w = weights(length, dtype)
            ours, peer = partial(rng.sample, w, DRAWS), partial(torch.multinomial, w, DRAWS, True)
            yield Row(f"sample, 10^7 from {length:,}, {kind}", ours, peer, 1.5)
        w = weights((256, 50_257), dtype)
        ours, peer = partial(rng.sample, w, 1), partial(torch.multinomial, w, 1)
        yield Row(f"sample, one from each of 256 x 50,257, {kind}", ours, peer, 1.5)
    size, w, long = 2**26, weights((256, 50_257), torch.float32), weights(2**22, torch.float32)
    walkers, x = rng.at(torch.arange(2**20, device="cuda"), 0), torch.zeros(size, device="cuda")
    randn = partial(torch.randn, device="cuda", dtype=torch.float64)
    for name, ours, peer in (
        (
            "sample without replacement, 5 from each of 256 x 50,257",
            partial(rng.sample, w, 5, replace=False),
            partial(torch.multinomial, w, 5),
        ),
        (
            "sample without replacement, 10^6 from 2^22",
            partial(rng.sample, long, 10**6, replace=False),
            partial(torch.multinomial, long, 10**6),
        ),
        (
            "normal, 2^20 streams x 24",
            partial(walkers.normal, size=(2**20, 24)),
            partial(randn, 2**20, 24),
        ),
        (
            "normal, an array for loc",
            partial(rng.normal, x, dtype=x.dtype),
            partial(torch.normal, x),
        ),
        (
            "integers",
            partial(rng.integers, 0, 1000, size),
            partial(torch.randint, 1000, (size,), device="cuda"),
        ),
        ("bernoulli", partial(rng.bernoulli, 0.1, size), partial(x.bool().bernoulli_, 0.1)),
        (
            "permutation",
            partial(rng.permutation, size),
            partial(torch.randperm, size, device="cuda"),
        ),
        (
            "small call, 100 uniforms",
            partial(rng.random, 100),
            partial(torch.rand, 100, device="cuda"),
        ),
    ):
        yield Row(name, ours, peer, None)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    report(rows(), sys.argv[1:], wait=torch.cuda.synchronize, rounds=5)
