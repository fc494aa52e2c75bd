"""Compare the error of sb.fft with that of pocketfft, as SciPy has it, on random data.

Errors are root mean squares over many lines, relative, in units of the type's rounding error. The
reference is SciPy's transform in long double. It fails if a ratio passes 1.25.
"""

import argparse
import sys

import numpy as np
import scipy.fft

import samebits as sb

MOST_RATIO = 1.25
FEW = 10  # lengths, whose errors are all printed
TRANSFORMS = ("fft", "ifft", "rfft", "irfft")


def errors(name, length, dtype, points=1 << 14):
    """Ours and pocketfft's."""
    taken = length // 2 + 1 if name == "irfft" else length
    x = np.random.default_rng(length).standard_normal((-(-points // length), taken, 2), dtype)
    x = x[..., 0] if name == "rfft" else x.view(f"c{2 * x.itemsize}")[..., 0]
    true = getattr(scipy.fft, name)(x.astype(np.result_type(x, np.longdouble)), length)
    unit = np.finfo(dtype).epsneg * np.linalg.norm(true)
    found = (getattr(module, name)(x, length) for module in (sb.fft, scipy.fft))
    return [float(np.linalg.norm(y - true) / unit) for y in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("lengths", nargs="*", type=int, help="by default, all from 3 to 1100")
    lengths, is_within = parser.parse_args().lengths or range(3, 1101), True
    for dtype in (np.float32, np.float64):
        for name in TRANSFORMS:
            found = {n: errors(name, n, dtype) for n in lengths}
            if len(found) <= FEW:
                print(*(f"{n}: {a:.2f} beside {b:.2f}" for n, (a, b) in found.items()), sep="; ")
            ratios = {n: ours / theirs if ours else 0 for n, (ours, theirs) in found.items()}
            worst = sorted(ratios, key=ratios.get, reverse=True)[:5]
            is_within &= ratios[worst[0]] <= MOST_RATIO
            print(
                f"{name} {np.dtype(dtype)}: largest error {max(e for e, _ in found.values()):.2f},",
                f"median ratio {np.median(list(ratios.values())):.2f}, largest",
                ", ".join(f"{ratios[n]:.2f} at {n}" for n in worst),
                flush=True,
            )
    sys.exit(0 if is_within else f"A ratio is above {MOST_RATIO}.")


if __name__ == "__main__":
    main()
