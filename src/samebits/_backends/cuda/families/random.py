"""The kernels of random draws."""

from samebits._backends.cuda.families.base import Family

FAMILIES: tuple[Family, ...] = ()
