"""Coulomb energies of point charges in a periodic cube, by Ewald's method (1921).

1/r splits into erfc(alpha r)/r, which is summed over nearby images, and a smooth rest, which is
summed over wave vectors. Each set of charges sits in a uniform background that makes it neutral.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import samebits as sb

from .system import Array


class Charges(NamedTuple):
    """A set of charges, and what follows from it wherever they are."""

    values: Array  # (n,)
    net: float
    first: Array  # the members of each pair
    second: Array
    own_energy: float  # of each charge with its own screening cloud, and with the background


class Placed(NamedTuple):
    charges: Charges
    positions: Array  # (..., n, 3)
    cosines: Array  # the Fourier components of the density, (..., wave vectors)
    sines: Array


class Ewald:
    """`put` moves a NumPy array to the device, and `ops` is samebits or a stand-in for it.

    Both sums stop where their terms have fallen by `tolerance`.
    """

    def __init__(
        self,
        side: float,
        tolerance: float = 1e-6,
        put: Callable[[Any], Array] = np.asarray,
        ops: Any = sb,
    ) -> None:
        self.side, self.put, self.ops = side, put, ops
        decay = -float(sb.log(tolerance))
        self.alpha = math.sqrt(decay) / side  # so the real-space sum ends at one side's length
        volume = side * side * side
        self._background = math.pi / (volume * self.alpha * self.alpha)

        # The images within that length of a point in [0, side / 2]^3 are at the cube's corners.
        self._corners = put(side * np.array(list(itertools.product((0.0, 1.0), repeat=3))))

        reach = decay / math.pi
        box = itertools.product(range(-int(reach), int(reach) + 1), repeat=3)
        # k and -k give equal terms, so half of the sphere will do.
        half = [n for n in box if n > (0, 0, 0) and sum(i * i for i in n) <= reach * reach]
        k = np.array(half) * (2 * math.pi / side)
        k2 = sb.vecdot(k, k)
        self._wave_vectors = put(k.T.copy())
        self._weights = put(4 * math.pi / volume * sb.exp(-k2 / (4 * self.alpha * self.alpha)) / k2)

    def charges(self, values: Sequence[float]) -> Charges:
        q = np.array(values, dtype=np.float64)
        net, squares = float(sb.sum(q)), float(sb.dot(q, q))
        own = -self.alpha / math.sqrt(math.pi) * squares - 0.5 * self._background * net * net
        first, second = np.triu_indices(len(q), 1)
        return Charges(self.put(q), net, self.put(first), self.put(second), own)

    def place(self, charges: Charges, positions: Array) -> Placed:
        phases = self.ops.matmul(positions, self._wave_vectors)
        q = charges.values[:, None]
        cosines = self.ops.sum(q * self.ops.cos(phases), axis=-2)
        sines = self.ops.sum(q * self.ops.sin(phases), axis=-2)
        return Placed(charges, positions, cosines, sines)

    def within(self, a: Placed) -> Array:
        """The energy of one set of charges."""
        q, i, j = a.charges.values, a.charges.first, a.charges.second
        screened = self._screened(a.positions[..., i, :] - a.positions[..., j, :])
        near = self.ops.sum(q[i] * q[j] * screened, axis=-1)
        return near + self._smooth(a, a) + a.charges.own_energy

    def between(self, a: Placed, b: Placed) -> Array:
        """The energy of one set of charges in the field of another."""
        screened = self._screened(a.positions[..., :, None, :] - b.positions[..., None, :, :])
        near = self.ops.sum(a.charges.values[:, None] * b.charges.values * screened, axis=(-2, -1))
        return near + 2 * self._smooth(a, b) - self._background * a.charges.net * b.charges.net

    def nearest_image(self, separations: Array) -> Array:
        return separations - self.side * (separations * (1 / self.side)).round()

    def _screened(self, separations: Array) -> Array:
        images = abs(self.nearest_image(separations))[..., None, :] - self._corners
        r = self.ops.norm(images, axis=-1)
        return self.ops.sum(self.ops.erfc(self.alpha * r) / r, axis=-1)

    def _smooth(self, a: Placed, b: Placed) -> Array:
        return self.ops.sum(self._weights * (a.cosines * b.cosines + a.sines * b.sines), axis=-1)
