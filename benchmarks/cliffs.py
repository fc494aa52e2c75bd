"""Operators under `reproducible` whose cost could stray far from stock PyTorch's.

It runs on a GPU if there is one. Arguments keep only rows that contain them.
"""

import functools
import os
import sys

os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

import torch
from timing import Row, report

import samebits as sb

ON_GPU = torch.cuda.is_available()
FEW_WRITES = 5e-4  # seconds, whatever the size of the destination


def beside_stock(name, call, target):
    return Row(name, call, call, target, setting=sb.reproducible)


def writes():
    x, index, two = torch.zeros(50_000_000), torch.tensor([7, 40_000_000]), torch.ones(2)
    halves, columns = x.view(torch.bfloat16), x.view(-1, 1000)[:, ::2].T
    rows, cache = torch.ones(2, 50_000), x[: 8 * 32 * 1024 * 128].view(8, 32, 1024, 128)
    column, position = torch.ones(8, 32, 1, 128), torch.tensor([5])
    calls = {
        "x[i] = v": lambda: x.__setitem__(index, two),
        "x[i] += v": lambda: x.__setitem__(index, x[index].add_(two)),
        "index_put_, accumulating": lambda: x.index_put_((index,), two, accumulate=True),
        "index_copy_": lambda: x.index_copy_(0, index, two),
        "index_add_": lambda: x.index_add_(0, index, two),
        "scatter_": lambda: x.scatter_(0, index, two),
        "scatter_, bfloat16": lambda: halves.scatter_(0, index, two.bfloat16()),
        "scatter_add_": lambda: x.scatter_add_(0, index, two),
        "scatter_reduce_, mean": lambda: x.scatter_reduce_(0, index, two, "mean"),
        "put_": lambda: x.put_(index, two),
        "put_, accumulating": lambda: x.put_(index, two, accumulate=True),
    }
    for name, call in calls.items():
        yield Row(f"2 of 50 million: {name}", call, None, FEW_WRITES, setting=sb.reproducible)
    yield beside_stock(
        "one column of a KV cache",
        lambda: cache.__setitem__((slice(None), slice(None), position), column),
        5,
    )
    yield beside_stock(
        "index_add_ of 2 strided rows", lambda: columns.index_add_(0, index % 500, rows), 5
    )
    many, values = torch.randint(len(x), (1_000_000,)), torch.randn(1_000_000)
    yield beside_stock("a million of 50 million: x[i] = v", lambda: x.__setitem__(many, values), 10)
    yield beside_stock(
        "a million of 50 million: index_add_", lambda: x.index_add_(0, many, values), 10
    )
    tokens, g = torch.randint(50257, (1024,)), torch.randn(1024, 768)
    gradient = functools.partial(torch.ops.aten.embedding_dense_backward, g, tokens, 50257, -1)
    yield beside_stock("gradient of GPT-2's embedding", lambda: gradient(False), 1.5)


def selections():
    logits = torch.randn(64, 50257)
    kinds = {
        "": logits,
        ", bfloat16": logits.bfloat16(),
        ", mostly -inf": logits.masked_fill(logits < 3.5, -torch.inf),
        ", many ties": logits.round(),
    }
    for kind, x in kinds.items():
        yield beside_stock(f"topk(50) of 64 x 50,257{kind}", functools.partial(x.topk, 50), 3)
    calls = {
        "topk(1)": lambda: logits.topk(1),
        "topk(10,000)": lambda: logits.topk(10_000),
        "topk(50), smallest": lambda: logits.topk(50, largest=False),
        "topk(5) along the first axis": lambda: logits.topk(5, 0),
        "topk(50) of one row": lambda: logits[0].topk(50),
        "topk(2) in rows of 8": lambda: logits.view(-1, 8).topk(2),
        "kthvalue": lambda: logits.kthvalue(1000),
        "median": lambda: logits.median(1),
        "median, many ties": lambda: kinds[", many ties"].median(1),
        "nanmedian of all": logits.nanmedian,
        "sort": logits.sort,
        "multinomial": functools.partial(logits.softmax(1).multinomial, 1),
    }
    for name, call in calls.items():
        yield beside_stock(f"64 x 50,257: {name}", call, 3)


def optimisers():
    """Stock PyTorch's default is `foreach` on a GPU alone."""
    shapes = {
        "a 4 x 256 MLP": ([(256, 256), (256,)] * 4, 1.8),
        "two layers of GPT-2": (
            [(768, 3072), (768,), (3072, 768), (768, 768), (2304, 768)] * 2,
            1.5,
        ),
    }
    kinds = {
        "AdamW": torch.optim.AdamW,
        "AdamW, one tensor at a time": functools.partial(torch.optim.AdamW, foreach=False),
        "SGD with momentum": functools.partial(torch.optim.SGD, momentum=0.9, weight_decay=0.1),
    }
    for model, (sizes, target) in shapes.items():
        weights, halves = (with_gradients(sizes, x) for x in (torch.float32, torch.bfloat16))
        for name, kind in kinds.items():
            yield beside_stock(f"step of {name}, {model}", kind(weights, 1e-5).step, target)
        fused, narrow = torch.optim.AdamW(weights, fused=True), torch.optim.AdamW(halves)
        yield beside_stock(f"step of fused AdamW, {model}", fused.step, 3)
        yield beside_stock(f"step of AdamW in bfloat16, {model}", narrow.step, 3)
        clip = functools.partial(torch.nn.utils.clip_grad_norm_, weights, 1.0)
        yield beside_stock(f"clip_grad_norm_, {model}", clip, 3)


def with_gradients(shapes, dtype):
    weights = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    for x in weights:
        x.grad = torch.randn_like(x)
    return weights


def scatters():
    x, values, index = *torch.randn(2, 1000, 1000), torch.randint(1000, (1000, 1000))
    nodes, messages = torch.zeros(20_000, 64), torch.randn(200_000, 64)
    targets = torch.randint(len(nodes), (len(messages),))
    spread, images = targets[:, None].expand_as(messages), torch.randn(8, 32, 64, 64)

    def doubled(mode):
        x = images.detach().requires_grad_()
        torch.nn.functional.interpolate(x, scale_factor=2, mode=mode).sum().backward()

    calls = {
        "scatter_add along rows, 1000 x 1000": lambda: x.scatter_add(1, index, values),
        "scatter_add along columns, 1000 x 1000": lambda: x.scatter_add(0, index, values),
        "weighted bincount of a million": lambda: index.view(-1).bincount(values.view(-1)),
        "sum of 200,000 messages": lambda: nodes.index_add(0, targets, messages),
        "mean of 200,000 messages": lambda: nodes.scatter_reduce(0, spread, messages, "mean"),
        "nearest upsampling, forward and backward": lambda: doubled("nearest"),
        "bilinear upsampling, forward and backward": lambda: doubled("bilinear"),
    }
    for name, call in calls.items():
        yield beside_stock(name, call, 10)


def rows():
    for group in (writes, selections, optimisers, scatters):
        yield from group()


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_default_device("cuda") if ON_GPU else None
    report(rows(), sys.argv[1:], torch.cuda.synchronize if ON_GPU else lambda: None, rounds=3)
