"""Every family of CUDA kernels, by name."""

from samebits._plans.cuda.families import core, functions, random

FAMILIES = {family.name: family for group in (core, functions, random) for family in group.FAMILIES}
