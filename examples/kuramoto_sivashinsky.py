"""A chaotic solution of the Kuramoto-Sivashinsky equation, by a pseudospectral method.

    python examples/kuramoto_sivashinsky.py --library jax

The last line is the same for every library, device and value of SAMEBITS_SIMD, although one changed
bit (--nudge) gives quite another solution. The equation is u_t = -u u_x - u_xx - u_xxxx, and the
steps are Cox and Matthews's exponential time differencing of second order.
"""

import argparse

import numpy as np
from array_libraries import LIBRARIES, mover

import samebits as sb

POINTS, WIDTH, TIME_STEP = 256, 100.0, 0.125


def evolve(place, steps, nudge=False):
    """The solution after that many steps. `place` moves a NumPy array to its library."""
    angle = np.arange(POINTS) * (2 * np.pi / POINTS)
    u = sb.cos(angle) * (1 + sb.sin(angle)) + 0.1 * sb.cos(15 * angle + 1)
    if nudge:
        u[0] = np.nextafter(u[0], 2)
    k = 2 * np.pi * sb.fft.rfftfreq(POINTS, WIDTH / POINTS)
    growth = TIME_STEP * (k * k) * (1 - k * k)
    z = np.where(growth == 0, 1, growth)  # only at k = 0, where the weights do not matter
    first = sb.expm1(z) / z
    second = (first - 1) / z
    # A third of the modes get no forcing, so that the square does not alias.
    slope = -0.5 * TIME_STEP * k * (np.arange(len(k)) <= POINTS // 3)
    decay, now, before = map(
        place, (sb.exp(growth), 1j * (slope * (first + second)), 1j * (-slope * second))
    )

    u = place(u)
    spectrum, earlier = sb.fft.rfft(u), sb.fft.rfft(sb.multiply(u, u))
    for _ in range(steps):
        square = sb.fft.rfft(sb.multiply(u, u))
        forcing = sb.fma(square, now, sb.multiply(earlier, before))
        spectrum, earlier = sb.fma(spectrum, decay, forcing), square
        u = sb.fft.irfft(spectrum)
    return u


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--library", choices=LIBRARIES, default="numpy")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--nudge", action="store_true", help="move one starting value by one ulp")
    options = parser.parse_args()
    u = evolve(mover(options.library), options.steps, options.nudge)
    print(f"u(0) = {float(u[0]):.6f}, root mean square {float(sb.std(u)):.6f}")
    print(sb.fingerprint(u))
