"""sb.fft beside SciPy on the CPU, or beside PyTorch on a GPU if there is one.

Arguments keep only rows that contain them.
"""

import functools
import sys

import numpy as np
import scipy.fft
import torch
from timing import Row, report

import samebits as sb

ON_GPU = torch.cuda.is_available()
SMOOTH, OTHER = (1.5, 2.5) if ON_GPU else (1.0, 1.5)
LINES = 4096 if ON_GPU else 512
CASES = (
    ("fft", (LINES, 4096), SMOOTH),
    ("fft", (1 << 24,), SMOOTH),
    ("fftn", (256, 256, 256), SMOOTH),
    ("fft", (4 * LINES, 1000), OTHER),
    ("fft", (4 * LINES, 1009), OTHER),
    ("rfft", (LINES, 4096), None),
    ("rfft", (1 << 24,), None),
    ("fft", (4096,), None),
    ("fft", (100_003,), None),
)


def rows():
    rng, peer = np.random.default_rng(0), torch.fft if ON_GPU else scipy.fft
    for part, whole in ((np.float32, np.complex64), (np.float64, np.complex128)):
        for name, shape, target in CASES:
            x = rng.standard_normal((*shape, 2), part)
            x = x[..., 0].copy() if name == "rfft" else x.view(whole)[..., 0]
            label = f"{name} of {' x '.join(map(str, shape))}, {x.dtype}"
            x = torch.from_numpy(x).cuda() if ON_GPU else x
            calls = (functools.partial(getattr(module, name), x) for module in (sb.fft, peer))
            yield Row(label, *calls, target)


if __name__ == "__main__":
    report(rows(), sys.argv[1:], torch.cuda.synchronize if ON_GPU else lambda: None, rounds=5)
