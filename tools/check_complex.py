"""Measure the errors of the complex elementary functions against MPC."""

import argparse
import sys
from pathlib import Path

import numpy as np

import samebits as sb

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path[:0] = [str(TESTS / "oracles"), str(TESTS / "support")]

import complex_function_oracle as oracle  # noqa: E402
import complex_function_samples as samples  # noqa: E402


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, all but pow")
    parser.add_argument("--count", type=int, default=1000, help="arguments of each of 14 kinds")
    options = parser.parse_args()

    print("The largest errors in ulps: of each part, and by the ulp of the larger part.")
    failed = False
    for name in options.names or sorted(oracle.FUNCTIONS.keys() - {"pow"}):
        line = f"{name:8}"
        for dtype in ("complex64", "complex128"):
            z = samples.arguments(name, dtype, options.count, np.random.default_rng(1))
            each, whole = oracle.errors(getattr(sb, name)(z), oracle.exact(name, z))
            line += f"  {dtype} {each.max():9.4g} {whole.max():6.4g}"
            held = whole if name in samples.WHOLE_ONLY else each
            if not held.max() <= samples.BOUNDS[dtype]:
                failed, line = True, f"{line} (too much, at {z[held.argmax()]})"
        print(line, flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
