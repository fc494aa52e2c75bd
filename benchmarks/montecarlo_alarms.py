"""How often `compare` says that equal series differ, in 1,000 simulated pairs for each case."""

import math

import numpy as np
from scipy.signal import lfilter

import samebits as sb

PAIRS = 1000
CASES = (  # columns, rows, autocorrelation time
    (1, 1000, 1),
    (1, 1000, 19),
    (8, 1000, 9),
    (1, 100, 3),
    (1, 100, 19),
    (1, 10, 3),
    (1, 10, 19),
)


def run(rng, columns, rows, time):
    """First-order autoregressive series, each starting in equilibrium."""
    phi = (time - 1) / (time + 1)
    noise = rng.normal(size=(rows, columns))
    noise[1:] *= math.sqrt(1 - phi * phi)
    return lfilter([1], [1, -phi], noise, axis=0)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    print("| Columns | Rows | Autocorrelation time | differ | inconclusive |\n" + "|--:" * 5 + "|")
    for case in CASES:
        found = [sb.montecarlo.compare(run(rng, *case), run(rng, *case)) for _ in range(PAIRS)]
        counts = [sum(one.verdict == v for one in found) for v in ("differ", "inconclusive")]
        print("| " + " | ".join(f"{number:,}" for number in (*case, *counts)) + " |", flush=True)
