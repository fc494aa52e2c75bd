"""`sb.check` on transformers' GPT-2 small, beside the plain forward pass with TF32 off.

It runs on a GPU if there is one. Arguments keep only rows that contain them.
"""

import functools
import os
import sys

os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")

import torch
import transformers
from timing import Row, report

import samebits as sb

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def rows():
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).to(DEVICE).eval()

    @torch.no_grad()
    def forward(tokens):
        return model(tokens, use_cache=False).logits

    for shape, target in (((8 if DEVICE == "cuda" else 2, 512), 20), ((1, 64), None)):
        tokens = torch.randint(50257, shape, device=DEVICE)
        plain, checked = (
            functools.partial(forward, tokens),
            functools.partial(sb.check, forward, tokens),
        )
        yield Row("{} x {} tokens".format(*shape), checked, plain, target)


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("highest")
    report(
        rows(), sys.argv[1:], torch.cuda.synchronize if DEVICE == "cuda" else lambda: None, rounds=3
    )
