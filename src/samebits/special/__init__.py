"""Special functions, with the arguments and conventions of scipy.special, for every array library.

Each is one fixed formula, so its bits are the same everywhere. They are not correctly rounded, but
nearly: docs/special.md gives each formula and its error.
"""

from samebits.special._bessel import i0, i0e, i1, i1e
from samebits.special._gamma import digamma, gamma, gammaln, polygamma, zeta
from samebits.special._incomplete import betainc, gammainc, gammaincc
from samebits.special._normal import erfcx, erfinv, log_ndtr, ndtr, ndtri

__all__ = [
    "betainc",
    "digamma",
    "erfcx",
    "erfinv",
    "gamma",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "log_ndtr",
    "ndtr",
    "ndtri",
    "polygamma",
    "zeta",
]
