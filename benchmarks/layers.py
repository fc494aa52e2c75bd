"""sb.nn's layers on a GPU, beside torch.nn.functional with TF32 off.

Arguments keep only rows that contain them.
"""

import functools
import sys

import torch
from timing import Row, report

import samebits as sb


def rows():
    for dtype in (torch.float32, torch.bfloat16):
        x = torch.randn(16384, 4096, device="cuda", dtype=dtype)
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
                for module in (sb.nn, torch.nn.functional)
            )
            yield Row(f"{str(dtype)[6:]}, {name}", ours, stock, None)


if __name__ == "__main__":
    torch.set_float32_matmul_precision("highest")
    report(rows(), sys.argv[1:], torch.cuda.synchronize)
