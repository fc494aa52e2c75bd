"""Compare the GPU's estimated special functions with their formulas, at every float32 argument.

It needs PyTorch and a GPU. A float64 operand takes the formula, whatever the result's type.
"""

import sys

import torch

from samebits.special._evaluation import evaluate

CALLS = [("gammaln",), ("digamma",), ("polygamma", 1), ("ndtr",), ("log_ndtr",)]
CHUNK = 2**26


def differences(name, *orders):
    count = 0
    for start in range(-(2**31), 2**31, CHUNK):
        x = torch.arange(start, start + CHUNK, device="cuda").int().view(torch.float32)
        estimated, formula = (evaluate(name, *orders, y, dtype="float32") for y in (x, x.double()))
        count += int((estimated.view(torch.int32) != formula.view(torch.int32)).sum())
    return count


def main():
    failed = False
    for call in CALLS:
        count = differences(*call)
        print(*call, f"differs at {count} of 2^32 arguments", flush=True)
        failed |= count > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
