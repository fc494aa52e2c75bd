"""Helium and H2. Their ground states have no node, so DMC finds their exact energies.

The trial function is phi(r1) phi(r2) exp(u(r12)). The orbital phi is the sum over the nuclei of
exp(-zeta r), and u(r) = r / (2 + 2 b r). Both meet Kato's cusp conditions, which keeps the local
energy finite when two particles meet.
"""

from typing import Any, NamedTuple

import numpy as np

import samebits as sb

from .system import Array, Terms


class Trial(NamedTuple):
    amplitude: Array
    velocity: Array  # the gradient of its logarithm, (walkers, 2, 3)
    terms: Terms


class TwoElectrons:
    """Two electrons of opposite spin around equal nuclei."""

    step_size = 0.5

    def __init__(
        self, xp: Any, nuclei: list[list[float]], charge: float, zeta: float, b: float
    ) -> None:
        self.xp = xp
        self.homes = xp.asarray([nuclei[0], nuclei[-1]])
        self.parameters = {"nuclei": nuclei, "charge": charge, "zeta": zeta, "b": b}
        self._nuclei, self._charge, self._zeta, self._b = xp.asarray(nuclei), charge, zeta, b
        self._sides = xp.asarray([[1.0], [-1.0]])  # r12 grows along +r1 and -r2
        first, second = (np.array(nuclei)[k] for k in np.triu_indices(len(nuclei), 1))
        self._ion_ion = float(sb.sum(charge * charge / sb.norm(first - second, axis=-1)))

    def amplitude(self, positions: Array) -> Array:
        return self.evaluate(positions).amplitude

    def energies(self, positions: Array) -> Terms:
        return self.evaluate(positions).terms

    def evaluate(self, positions: Array) -> Trial:
        zeta, b = self._zeta, self._b

        from_nuclei = positions[:, :, None] - self._nuclei  # (walkers, electron, nucleus, 3)
        r = sb.norm(from_nuclei, axis=-1)
        lobes = sb.exp(-zeta * r)
        phi = sb.sum(lobes, axis=-1)
        slopes = -zeta * lobes / (r * phi[..., None])
        orbital_gradient = sb.sum(slopes[..., None] * from_nuclei, axis=2)  # over phi
        orbital_laplacian = sb.sum(slopes * (2 - zeta * r), axis=(1, 2))  # over phi

        apart = positions[:, 0] - positions[:, 1]
        r12 = sb.norm(apart, axis=-1)
        damping = 1 / (1 + b * r12)
        u, du = 0.5 * r12 * damping, 0.5 * damping * damping
        jastrow_gradient = self._sides * ((du / r12)[:, None] * apart)[:, None]
        jastrow_laplacian = 2 * du * (du + 2 / r12 - 2 * b * damping)  # over exp(u)

        cross = sb.sum(orbital_gradient * jastrow_gradient, axis=(1, 2))
        terms = {
            "Kinetic": -0.5 * (orbital_laplacian + jastrow_laplacian) - cross,
            "ElecElec": 1 / r12,
            "ElecIon": -self._charge * sb.sum(1 / r, axis=(1, 2)),
            "IonIon": self.xp.full(len(positions), self._ion_ion),
        }
        return Trial(phi[:, 0] * phi[:, 1] * sb.exp(u), orbital_gradient + jastrow_gradient, terms)


def helium(xp: Any = np) -> TwoElectrons:
    return TwoElectrons(xp, [[0.0, 0.0, 0.0]], charge=2.0, zeta=2.0, b=0.15)


def hydrogen_molecule(xp: Any = np, bond: float = 1.4) -> TwoElectrons:
    zeta = 1.0
    for _ in range(50):  # the cusp condition, by iteration
        zeta = 1 + float(sb.exp(-zeta * bond))
    nuclei = [[0.0, 0.0, -bond / 2], [0.0, 0.0, bond / 2]]
    return TwoElectrons(xp, nuclei, charge=1.0, zeta=zeta, b=0.55)
