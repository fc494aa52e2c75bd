"""A small quantum Monte Carlo program, in Hartree atomic units, for NumPy or CuPy arrays.

It is an example, and uses only the public names of samebits: copy this folder to build on it.
Three habits give it the same bits on every device and at any walker count:

- Sums, products of matrices and elementary functions come from samebits. The array library does
  only what IEEE 754 fixes: one +, -, *, / or rounding at a time, comparisons and indexing.
- A walker's random numbers are addressed by its id and the step, never by its row.
- Constants are computed in the same way, since `math.exp` and `**` vary between machines.
"""

from .dmc import Diffusion
from .ewald import Ewald
from .files import check_writable, write_scalars
from .two_electrons import helium, hydrogen_molecule
from .vmc import Walkers, first_walkers, metropolis, vmc
from .water import Water, WaterKernel, with_fault

__all__ = [
    "Diffusion",
    "Ewald",
    "Walkers",
    "Water",
    "WaterKernel",
    "check_writable",
    "first_walkers",
    "helium",
    "hydrogen_molecule",
    "metropolis",
    "vmc",
    "with_fault",
    "write_scalars",
]
