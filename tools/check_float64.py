"""Check the functions on many random float64 inputs, rounded to float64 and to float32.

The inputs are those of the tests: of every size, ordinary, and on the seams of the reductions.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import samebits as sb
from samebits import _arrays
from samebits._core import settings

sys.path.extend(str(Path(__file__).parents[1] / "tests" / x) for x in ("oracles", "support"))

import function_oracle
from function_samples import arguments


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=function_oracle.FUNCTIONS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--count", type=int, default=10**6, help="about how many inputs a function")
    options = parser.parse_args()
    failed = False
    for name in options.names:
        operands = arguments(name, options.count // 4, seed=1)
        placed = [_arrays.place(x, options.device) for x in operands]
        wrong = 0
        for dtype in (np.float64, np.float32):
            expected = function_oracle.evaluate(name, *operands, dtype=dtype)
            for force_exact in (False, True):
                with settings.override(force_exact=force_exact):
                    wrong += sb.diff(getattr(sb, name)(*placed, dtype=dtype), expected).count
        print(f"{name}: {len(operands[0]):,} inputs by both routes, {wrong} wrong", flush=True)
        failed |= wrong > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
