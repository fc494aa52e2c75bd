"""A wave packet tunnels through a barrier, by the split-step Fourier method.

    python examples/schrodinger.py --library torch

The last line is the same for every library, device and value of SAMEBITS_SIMD.
The equation is i psi_t = -psi_xx / 2 + V psi, and each step is Strang's splitting.
"""

import argparse

import numpy as np
from array_libraries import LIBRARIES, mover

import samebits as sb

POINTS, WIDTH, TIME_STEP = 1000, 200.0, 0.02
MOMENTUM, BARRIER = 2.0, 2.2  # the packet's mean energy is 2


def _phase(angle):
    return sb.cos(angle) + 1j * sb.sin(angle)


def evolve(place, steps):
    """The wave function after that many steps. `place` moves a NumPy array to its library."""
    x = (np.arange(POINTS) - POINTS // 2) * (WIDTH / POINTS)
    k = 2 * np.pi * sb.fft.fftfreq(POINTS, WIDTH / POINTS)
    half_kick = place(_phase(-0.5 * TIME_STEP * BARRIER * sb.exp(-x * x)))
    drift = place(_phase(-0.5 * TIME_STEP * k * k))
    envelope = sb.exp(-(x + 30) * (x + 30) / 64)
    psi = sb.multiply(place(_phase(MOMENTUM * x)), place(envelope / sb.norm(envelope)))
    for _ in range(steps):
        spectrum = sb.fft.fft(sb.multiply(psi, half_kick))
        psi = sb.multiply(sb.fft.ifft(sb.multiply(spectrum, drift)), half_kick)
    return psi


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--library", choices=LIBRARIES, default="numpy")
    parser.add_argument("--steps", type=int, default=1500)
    options = parser.parse_args()
    psi = evolve(mover(options.library), options.steps)
    print(f"probability, in all: {float(sb.norm(psi)) ** 2:.12f}")
    print(f"past the barrier: {float(sb.norm(psi[POINTS // 2 :])) ** 2:.6f}")
    print(sb.fingerprint(psi))
