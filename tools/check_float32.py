"""Check the unary functions on all 2^32 float32 inputs, on one device. Needs PyTorch and gmpy2.

The reference is PyTorch's float64 result, trusted to 2^-45 (256 of its last places). Where that
leaves the rounding open, MPFR decides. A checksum of all results must equal the stored one, so that
devices are also compared with each other. --write stores it, with the inputs nearest to a tie.
"""

import argparse
import sys
import time
from pathlib import Path

import gmpy2
import numpy as np
import torch

import samebits as sb

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path[:0] = [str(TESTS / "oracles"), str(TESTS / "support")]

import function_oracle  # noqa: E402

RECORD = TESTS / "primitives" / "hardest_float32.txt"
HEADER = "# Written by tools/check_float32.py: function, checksum, bits of the hardest inputs.\n"
TRUST = 2.0**-45
NAN = 0x7FC00000
KEPT = 32
# PyTorch lacks these. The rounding of 1 / 3 costs under 2^-48.
REFERENCES = {"exp10": lambda x: 10.0**x, "cbrt": lambda x: (x.abs() ** (1 / 3)).copysign(x)}


def distance_from_tie(name, x):
    """In last places of the float32 result."""
    with gmpy2.context(precision=200):
        value = abs(function_oracle.FUNCTIONS[name](gmpy2.mpfr(float(x))))
        scaled = value * gmpy2.exp2(24 - max(gmpy2.get_exp(value), -125))
        return float(abs(gmpy2.frac(scaled) - 0.5))


def sweep(name, device, judge):
    """Returns the checksum, and the inputs and results that the reference does not confirm."""
    size = 1 << (16 if judge == "cpu" else 22 if device == "cpu" else 26)
    steps = torch.arange(size, dtype=torch.int32, device=judge)
    our_steps = steps.to(device)
    weights = 2 * steps.long() + 1
    checksum, doubtful = 0, [np.zeros((2, 0), np.int32)]
    for start in range(-(1 << 31), 1 << 31, size):
        x = (steps + start).view(torch.float32)
        ours = (
            getattr(sb, name)((our_steps + start).view(torch.float32)).view(torch.int32).to(judge)
        )
        reference = (REFERENCES.get(name) or getattr(torch, name))(x.double())
        low, high = ((reference * (1 + t)).float().view(torch.int32) for t in (-TRUST, TRUST))
        differs = (ours ^ low) | (ours ^ high)
        if differs.count_nonzero():
            at = torch.where(reference.isnan(), ours ^ NAN, differs).nonzero()[:, 0]
            doubtful.append(torch.stack([x.view(torch.int32)[at], ours[at]]).cpu().numpy())
        # The sum of each result's bits times 2 i + 1, with i the input's bits, all as int32.
        wide = ours.long()
        checksum += 2 * start * int(wide.sum()) + int((wide * weights).sum())
    inputs, results = np.concatenate(doubtful, axis=1)
    return f"{checksum % 2**64:016x}", inputs.view(np.float32), results


def read_record():
    lines = RECORD.read_text("ascii").splitlines()[1:] if RECORD.exists() else []
    return {name: rest for name, *rest in map(str.split, lines)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=function_oracle.UNARY)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--judge", help="the device of the reference, if another is faster")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    failed = False
    for name in options.names:
        began = time.perf_counter()
        checksum, inputs, results = sweep(name, options.device, options.judge or options.device)
        wrong = inputs[function_oracle.evaluate(name, inputs).view(np.int32) != results]
        record = read_record()
        if options.write and not len(wrong):
            hardest = np.array(sorted(inputs, key=lambda x: distance_from_tie(name, x))[:KEPT])
            record[name] = [checksum, *(f"{bits:08x}" for bits in hardest.view(np.uint32))]
            lines = (" ".join([key, *record[key]]) + "\n" for key in sorted(record))
            RECORD.write_text(HEADER + "".join(lines), "ascii", newline="\n")
        as_stored = record.get(name, [None])[0] == checksum
        failed |= len(wrong) > 0 or not as_stored
        print(
            f"{name}: {len(wrong)} wrong{''.join(' ' + float(x).hex() for x in wrong[:3])}, "
            f"{len(inputs)} sent to MPFR, checksum {checksum} "
            f"{'as stored' if as_stored else 'NOT as stored'}, {time.perf_counter() - began:.0f} s",
            flush=True,
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
