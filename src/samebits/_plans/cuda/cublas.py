"""float64 and INT8 GEMM from cuBLAS, on a handle of our own that no caller's setting can reach."""

import ctypes
import functools
from ctypes import c_int, c_int64, c_size_t, c_void_p
from typing import Any

from samebits._core.errors import DeviceError
from samebits._core.locks import ProcessLock
from samebits._plans.cuda.compiler import INSTALL_ADVICE
from samebits._plans.work.product import Gemm

WORKSPACE_BYTES = 3 << 20

_PLAIN, _TRANSPOSED = 0, 1
_DEFAULT_ALGORITHM = -1

# The codes of the operands' type, the result's and the arithmetic's, and then one and zero.
# 71 is pedantic float64: it rules out emulation, which the environment could switch on.
_FLOAT64 = (1, 1, 71, ctypes.pointer(ctypes.c_double(1)), ctypes.pointer(ctypes.c_double(0)))
_INT8 = (3, 10, 72, ctypes.pointer(c_int(1)), ctypes.pointer(c_int(0)))


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
    except (ImportError, RuntimeError, OSError) as error:
        raise DeviceError(f"cuBLAS did not load: {error}. {INSTALL_ADVICE}") from None
    matrix = [c_void_p, c_int, c_int, c_int64]
    library.cublasSetStream_v2.argtypes = [c_void_p, c_void_p]
    library.cublasSetWorkspace_v2.argtypes = [c_void_p, c_void_p, c_size_t]
    gemm: list[Any] = [c_void_p, *[c_int] * 5, c_void_p, *matrix, *matrix, c_void_p, *matrix]
    library.cublasGemmStridedBatchedEx.argtypes = gemm + [c_int] * 3
    return library


def _check(status: int) -> None:
    if status:
        raise DeviceError(f"cuBLAS failed with status {status}. The GPU may be out of memory.")


class Cublas:
    """Needs its device's context to be current."""

    def __init__(self) -> None:
        self._library, self._handle, self._lock = _library(), c_void_p(), ProcessLock()
        _check(self._library.cublasCreate_v2(ctypes.byref(self._handle)))

    def multiply(self, gemms: list[Gemm], base: int, workspace: int, stream: int) -> None:
        library, handle = self._library, self._handle
        with self._lock():
            _check(library.cublasSetStream_v2(handle, stream))
            _check(library.cublasSetWorkspace_v2(handle, workspace, WORKSPACE_BYTES))
            for g in gemms:
                operand, result, arithmetic, one, zero = _INT8 if g.integer else _FLOAT64
                # cuBLAS is column-major, so it is asked for the transpose, b @ a.T.
                status = library.cublasGemmStridedBatchedEx(
                    *(handle, _TRANSPOSED, _PLAIN, g.columns, g.rows, g.depth, one),
                    *(base + g.b_at, operand, g.b_step, g.columns * g.b_step),
                    *(base + g.a_at, operand, g.a_step, g.rows * g.a_step),
                    *(zero, base + g.c_at, result, g.columns, g.rows * g.columns),
                    *(g.batch, arithmetic, _DEFAULT_ALGORITHM),
                )
                _check(status)
