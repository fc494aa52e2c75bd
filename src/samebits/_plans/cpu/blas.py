"""GEMM from NumPy's own BLAS, so that its threads and settings serve both of us."""

import contextlib
import ctypes
import functools
import sys

from samebits._native import Blas, multiply
from samebits._plans.base import Step
from samebits._plans.symbols import lookup_in
from samebits._plans.work.product import Gemm

# As in NumPy's wheels, in other 64-bit builds, in Apple's Accelerate, and everywhere else.
SPELLINGS = ("scipy_{}_64_", "scipy_{}_", "{}_64_", "{}$NEWLAPACK$ILP64", "{}$NEWLAPACK", "{}_")


def _from_scipy(name: str) -> int:
    from scipy.linalg import cython_blas

    capsule = ctypes.py_object(vars(cython_blas)["__pyx_capi__"][name])
    get_name = ctypes.pythonapi["PyCapsule_GetName"]
    get_pointer = ctypes.pythonapi["PyCapsule_GetPointer"]
    get_name.restype, get_pointer.restype = ctypes.c_char_p, ctypes.c_void_p
    return int(get_pointer(capsule, get_name(capsule)))


@functools.cache
def _library() -> Blas:
    """A lookup in NumPy's module also searches what it links to. SciPy always exports a BLAS."""
    for spelling in SPELLINGS:
        with contextlib.suppress(KeyError, AttributeError, OSError):
            find = lookup_in(ctypes.CDLL(sys.modules["numpy._core._multiarray_umath"].__file__))
            return Blas(find(spelling.format("dgemm")), find(spelling.format("sgemm")))
    return Blas(_from_scipy("dgemm"), _from_scipy("sgemm"))


def gemms(gemms: list[Gemm]) -> Step:
    return Step(multiply(_library(), gemms, 1, 0))
