"""Finds cuBLAS, and plans GEMMs for it; see _kernels/runner/cublas.h."""

import ctypes
import functools

from samebits._core.errors import DeviceError
from samebits._native import Cublas, multiply
from samebits._plans.base import Step
from samebits._plans.cuda.compiler import INSTALL_ADVICE
from samebits._plans.work.product import Gemm

WORKSPACE_BYTES = 3 << 20  # for each stream


@functools.cache
def library() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(f"cuBLAS did not load: {error}. {INSTALL_ADVICE}") from None


def gemms(handle: Cublas, gemms: list[Gemm]) -> Step:
    """On two streams, each GEMM fills the gaps at the other's start and end."""
    streams = 1 if len(gemms) < 4 else 2
    return Step(multiply(handle, gemms, streams, WORKSPACE_BYTES), 2 * WORKSPACE_BYTES)
