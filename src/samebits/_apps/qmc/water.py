"""A water molecule's eight valence electrons in a periodic cube of 8 Å.

The pseudopotential and the orbitals are simple models, so the energy is not that of real water.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

import samebits as sb

from .ewald import Ewald
from .system import Array, Terms

SIDE = 8 / 0.529177210903
IONS = np.array([[0.0, 0.0, 0.0], [1.4304, 0.0, 1.1072], [-1.4304, 0.0, 1.1072]])  # O, H, H
VALENCES = (6.0, 1.0, 1.0)
CORE_RADII = np.array([0.7, 0.3, 0.3])

# Gaussian orbitals on the two bonds and the two lone pairs, each with one electron of each spin.
_CENTRES = np.array([[0.8, 0.0, 0.6], [-0.8, 0.0, 0.6], [0.0, 0.2, -0.15], [0.0, -0.2, -0.15]])
_EXPONENTS = np.array([0.4, 0.4, 0.5, 0.5])

Kernel = Callable[[Array], Terms]


class WaterKernel:
    """Each walker's potential energies, from positions of shape (walkers, 8, 3).

    `put` moves a NumPy array to the device, and `ops` is samebits or a stand-in for it.
    """

    def __init__(self, put: Callable[[Any], Array] = np.asarray, ops: Any = sb) -> None:
        self._ops = ops
        self._ewald = Ewald(SIDE, put=put, ops=ops)
        self._electrons = self._ewald.charges([-1.0] * 8)
        self._ions = self._ewald.place(self._ewald.charges(VALENCES), put(IONS))
        self._core_radii = put(CORE_RADII)

    def __call__(self, positions: Array) -> Terms:
        electrons = self._ewald.place(self._electrons, positions)
        return {
            "ElecElec": self._ewald.within(electrons),
            "ElecIon": self._ewald.between(electrons, self._ions),
            "LocalECP": self._local_pseudopotential(positions),
        }

    def _local_pseudopotential(self, positions: Array) -> Array:
        """What smearing each ion into a Gaussian adds: -Z/r becomes -Z erf(r / radius)/r."""
        separations = self._ewald.nearest_image(positions[:, :, None] - self._ions.positions)
        r = self._ops.norm(separations, axis=-1)
        correction = self._ions.charges.values * self._ops.erfc(r / self._core_radii) / r
        return self._ops.sum(correction, axis=(1, 2))


def with_fault(kernel: Kernel, above: int, shift: float = 0.3) -> Kernel:
    """The kernel as a bad compiler might build it: one term is off with over `above` walkers."""

    def faulty(positions: Array) -> Terms:
        terms = kernel(positions)
        if len(positions) > above:
            terms["LocalECP"] = terms["LocalECP"] + shift
        return terms

    return faulty


class Water:
    """One Slater determinant for each spin. The orbitals vanish long before the cube's faces."""

    step_size = 0.25

    def __init__(self, xp: Any = np, kernel: Kernel | None = None) -> None:
        self.xp = xp
        self.homes = xp.asarray(np.tile(_CENTRES, (2, 1)))
        self._kernel = kernel or WaterKernel(xp.asarray)
        self._centres, self._exponents = xp.asarray(_CENTRES), xp.asarray(_EXPONENTS)
        ewald = Ewald(SIDE)
        self._ion_ion = float(ewald.within(ewald.place(ewald.charges(VALENCES), IONS)))

        orders = list(itertools.permutations(range(4)))
        swaps = [sum(i > j for i, j in itertools.combinations(order, 2)) for order in orders]
        self._orders = xp.asarray(orders)
        self._signs = xp.asarray([-1.0 if count % 2 else 1.0 for count in swaps])

    def amplitude(self, positions: Array) -> Array:
        determinants = sb.sum(self._leibniz_terms(self._decays(positions)), axis=-1)
        return determinants[:, 0] * determinants[:, 1]

    def energies(self, positions: Array) -> Terms:
        decays = self._decays(positions)
        terms = self._leibniz_terms(decays)
        # The Laplacian of exp(-a r^2) is itself times a (4 a r^2 - 6).
        curvatures = sb.sum(self._assigned(self._exponents * (4 * decays - 6)), axis=-1)
        laplacians = sb.vecdot(terms, curvatures) / sb.sum(terms, axis=-1)
        return {
            "Kinetic": -0.5 * sb.sum(laplacians, axis=-1),
            **self._kernel(positions),
            "IonIon": self.xp.full(len(positions), self._ion_ion),
        }

    def _decays(self, positions: Array) -> Array:
        """a r^2, of shape (walkers, spin, electron, orbital)."""
        separations = positions.reshape(-1, 2, 4, 1, 3) - self._centres
        return self._exponents * sb.vecdot(separations, separations)

    def _assigned(self, matrices: Array) -> Array:
        """Each electron's entry, for each of the 24 ways to give it an orbital of its own."""
        return matrices[:, :, self.xp.arange(4), self._orders]

    def _leibniz_terms(self, decays: Array) -> Array:
        """The 24 signed products that add up to each determinant."""
        return self._signs * sb.exp(-sb.sum(self._assigned(decays), axis=-1))
