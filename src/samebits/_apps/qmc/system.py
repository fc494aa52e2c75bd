"""What the samplers need of a molecule, and the averages that they report."""

from typing import Any, Protocol

import samebits as sb

Array = Any  # float64 or int64, of NumPy or CuPy, with walkers on axis 0
Terms = dict[str, Array]  # each walker's parts of the local energy, by name
Block = dict[str, float]  # one line of a scalar.dat file


class System(Protocol):
    xp: Any  # the array library
    homes: Array  # (electrons, 3): where each electron starts, give or take
    step_size: float  # of a VMC move, in bohr

    def amplitude(self, positions: Array) -> Array:
        """The trial wave function, for positions of shape (walkers, electrons, 3)."""

    def energies(self, positions: Array) -> Terms:
        """The kinetic energy, named Kinetic, and each potential term."""


def total(xp: Any, terms: Terms) -> Array:
    return sb.sum(xp.stack(list(terms.values())), axis=0)


def averages(xp: Any, terms: Terms, weights: Array) -> Block:
    """Weighted means of the terms and of their totals, under QMCPACK's names."""
    energy = total(xp, terms)
    potentials = {name: values for name, values in terms.items() if name != "Kinetic"}
    columns = {
        "LocalEnergy": energy,
        "LocalEnergy_sq": energy * energy,
        "LocalPotential": total(xp, potentials),
        **terms,
    }
    weight = float(sb.sum(weights))
    means = {name: float(sb.dot(values, weights)) / weight for name, values in columns.items()}
    return means | {"BlockWeight": weight}
