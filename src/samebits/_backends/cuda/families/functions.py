"""The kernels of elementary functions."""

from samebits._backends.cuda.families.base import Family

FAMILIES: tuple[Family, ...] = ()
