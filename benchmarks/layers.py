"""Layers beside torch.nn.functional with TF32 off: sb.nn's on a GPU, and the mode's anywhere.

Arguments keep only rows that contain them.
"""

import functools
import itertools
import sys

import torch
from timing import Row, report
from torch.nn import functional

import samebits as sb

ON_GPU = torch.cuda.is_available()
randn = functools.partial(torch.randn, device="cuda" if ON_GPU else "cpu")


def rows_of_nn():
    for dtype in (torch.float32, torch.bfloat16):
        x = randn(16384, 4096, dtype=dtype)
        weight, heads = x[0], x[:768].view(8, 12, 512, 64)
        calls = {
            "gelu": ((x,), {}),
            "silu": ((x,), {}),
            "softmax": ((x, -1), {}),
            "log_softmax": ((x, -1), {}),
            "layer_norm": ((x, (4096,), weight, weight), {}),
            "rms_norm": ((x, (4096,), weight), {}),
            "scaled_dot_product_attention": ((heads, heads, heads), {"is_causal": True}),
        }
        for name, (args, options) in calls.items():
            ours, stock = (
                functools.partial(getattr(module, name), *args, **options)
                for module in (sb.nn, functional)
            )
            yield Row(f"{str(dtype)[6:]}, {name}", ours, stock, None)


def layers(n):
    """By name: the layer, the shapes of its operands for a batch of n, and the CPU's target."""
    f, given = functional, functools.partial
    image, tokens, heads = (n, 64, 32, 32), (n * 64, 768), [(n // 8, 12, 512, 64)] * 3
    attention = given(f.scaled_dot_product_attention, is_causal=True)
    classes = torch.arange(n * 16, device=randn(()).device)
    return {
        "causal attention": (attention, heads, 3),
        "causal attention with dropout": (given(attention, dropout_p=0.1), heads, 3),
        "causal attention, 2,048 tokens": (attention, [(n // 16, 4, 2048, 64)] * 3, 4),
        "3 x 3 convolution": (given(f.conv2d, padding=1), [image, (64, 64, 3, 3)], 4),
        "strided convolution": (given(f.conv2d, stride=2), [image, (128, 64, 3, 3)], 4),
        "1 x 1 convolution": (f.conv2d, [image, (256, 64, 1, 1)], 4),
        "depthwise convolution": (given(f.conv2d, groups=64), [image, (64, 1, 3, 3)], 5),
        "transposed convolution": (given(f.conv_transpose2d, stride=2), [image, (64, 32, 4, 4)], 4),
        "3-d convolution": (f.conv3d, [(n // 16, 16, 32, 32, 32), (16, 16, 3, 3, 3)], 5),
        "average pool": (given(f.avg_pool2d, kernel_size=2), [image], 5),
        "overlapping average pool": (given(f.avg_pool2d, kernel_size=3, stride=2), [image], 5),
        "adaptive pool": (given(f.adaptive_avg_pool2d, output_size=7), [image], 5),
        "max pool": (given(f.max_pool2d, kernel_size=3, stride=2), [image], 5),
        "softmax": (given(f.softmax, dim=-1), [tokens], 5),
        "cross entropy": (lambda x: f.cross_entropy(x, classes), [(n * 16, 50257)], 3),
        "layer norm": (lambda x, *p: f.layer_norm(x, (768,), *p), [tokens, (768,), (768,)], 5),
        "RMS norm": (lambda x, w: f.rms_norm(x, (768,), w), [tokens, (768,)], 3),
        "group norm": (lambda x, *p: f.group_norm(x, 8, *p), [image, (64,), (64,)], 5),
        "batch norm": (
            lambda x, *p: f.batch_norm(x, None, None, *p, True),
            [image, (64,), (64,)],
            5,
        ),
    }


def there_and_back(layer, operands, g):
    torch.autograd.grad(layer(*operands), operands, g)


def rows_of_the_mode():
    for name, (layer, shapes, target) in layers(128 if ON_GPU else 16).items():
        operands = [randn(shape, requires_grad=True) for shape in shapes]
        call = functools.partial(there_and_back, layer, operands, randn(layer(*operands).shape))
        target = None if ON_GPU else target
        yield Row(f"{name}, forward and backward", call, call, target, setting=sb.reproducible)


if __name__ == "__main__":
    torch.set_float32_matmul_precision("highest")
    rows = [rows_of_nn()] * ON_GPU + [rows_of_the_mode()]
    wait = torch.cuda.synchronize if ON_GPU else lambda: None
    report(itertools.chain(*rows), sys.argv[1:], wait, rounds=7 if ON_GPU else 3)
