"""Check the unary functions on all 2^32 float32 inputs, on one device. Needs PyTorch and gmpy2.

The reference is PyTorch's float64 result, trusted to 2^-45 (256 of its last places). Where that
leaves the rounding open, MPFR decides. A checksum of all results must equal the stored one, so that
devices are also compared with each other. --write stores it, with the inputs nearest to a tie.

Most inputs lie where a function has reached a limit, left its domain, or rounds to its argument.
All of them are evaluated, but a run of such results needs the reference only at its two ends.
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
PERIODIC = ("sin", "cos", "tan")
# PyTorch lacks these. The rounding of 1 / 3 costs under 2^-48.
REFERENCES = {"exp10": lambda x: 10.0**x, "cbrt": lambda x: (x.abs() ** (1 / 3)).copysign(x)}


def distance_from_tie(name, x):
    """In last places of the float32 result."""
    with gmpy2.context(precision=200):
        value = abs(function_oracle.FUNCTIONS[name](gmpy2.mpfr(float(x))))
        scaled = value * gmpy2.exp2(24 - max(gmpy2.get_exp(value), -125))
        return float(abs(gmpy2.frac(scaled) - 0.5))


def slope_of_run(name, start, ours, bits):
    """0 if the results are all alike, 1 if they are their arguments, and otherwise None.

    Such a run is right if its ends are. It lies in one binade, where f(x) is monotonic, as is
    f(x) - x near zero.
    """
    size = abs(np.int32(start).view(np.float32))
    first, last = int(ours[0]), int(ours[-1])
    if size < 2**-10 and first == start and ours.equal(bits):
        return 1
    is_monotonic = size < 1 or name not in PERIODIC
    return 0 if is_monotonic and first == last and ours.min() == ours.max() else None


def sweep(name, device, judge):
    """Returns the checksum, and the inputs and results that the reference does not confirm."""
    size = 1 << (17 if judge == "cpu" else 22 if device == "cpu" else 23)
    steps = torch.arange(size, dtype=torch.int32, device=judge)
    our_steps = steps.to(device)
    weights = 2 * steps.long() + 1
    sums_of_steps = int(steps.sum()), sum(k * (2 * k + 1) for k in range(size))
    function, exact = getattr(sb, name), REFERENCES.get(name) or getattr(torch, name)
    checksum, doubtful, ends = 0, [], []

    def compare(bits, ours):
        reference = exact(bits.view(torch.float32).double())
        low, high = ((reference * (1 + t)).float().view(torch.int32) for t in (-TRUST, TRUST))
        if not (ours.equal(low) and ours.equal(high)):
            differs = torch.where(reference.isnan(), ours ^ NAN, (ours ^ low) | (ours ^ high))
            at = differs.nonzero()[:, 0]
            doubtful.extend(zip(bits[at].tolist(), ours[at].tolist(), strict=True))

    for start in range(-(1 << 31), 1 << 31, size):
        bits = our_steps + start
        ours, bits = function(bits.view(torch.float32)).view(torch.int32).to(judge), bits.to(judge)
        # The checksum adds each result's bits times 2 i + 1, with i the input's bits, all as int32.
        if (slope := slope_of_run(name, start, ours, bits)) is None:
            compare(bits, ours)
            wide = ours.long()
            total, weighted = int(wide.sum()), int(wide.mul_(weights).sum())
        else:
            first = int(ours[0])
            ends += [(start, first), (start + size - 1, int(ours[-1]))]
            total = first * size + slope * sums_of_steps[0]
            weighted = first * size**2 + slope * sums_of_steps[1]
        checksum += 2 * start * total + weighted
    compare(*torch.tensor(ends, dtype=torch.int32, device=judge).reshape(-1, 2).T.contiguous())
    inputs, results = np.array(doubtful, np.int32).reshape(-1, 2).T.copy()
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
