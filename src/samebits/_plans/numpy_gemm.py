"""GEMM from NumPy's BLAS, which brings its own threads."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._core.locks import delaying_forks
from samebits._native import FloatMode
from samebits._plans.base import Step
from samebits._plans.work.product import Gemm


def _matrices(
    address: int, dtype: type, batch: int, lines: int, length: int, step: int
) -> NDArray[Any]:
    size = np.dtype(dtype).itemsize
    memory = (ctypes.c_char * (size * ((batch * lines - 1) * step + length))).from_address(address)
    return np.ndarray(
        (batch, lines, length),
        dtype,
        memoryview(memory),
        0,
        (size * lines * step, size * step, size),
    )


def _multiply_residues(a: NDArray[Any], b: NDArray[Any], c: NDArray[Any]) -> None:
    """float32 holds every partial sum of 1,024 terms, as each is at most 2^14."""
    c[...] = 0
    for plane, k in itertools.product(range(len(c)), range(0, a.shape[2], 1024)):
        left, right = (x[plane, :, k : k + 1024].astype(np.float32) for x in (a, b))
        c[plane] += np.matmul(left, right.T).astype(np.int32)


class NumpyGemms(Step):
    def __init__(self, gemms: list[Gemm]) -> None:
        self._gemms = gemms

    def run(self, out: int, inputs: Sequence[int], work: int = 0, stream: int = 0) -> None:
        base = inputs[-1]
        # Some BLAS libraries raise floating-point flags on sound products, and OpenBLAS hangs a
        # process that forks while it works.
        with FloatMode(), np.errstate(all="ignore"), delaying_forks():
            for g in self._gemms:
                operand, result = (np.int8, np.int32) if g.integer else (np.float64, np.float64)
                a = _matrices(base + g.a_at, operand, g.batch, g.rows, g.depth, g.a_step)
                b = _matrices(base + g.b_at, operand, g.batch, g.columns, g.depth, g.b_step)
                c = _matrices(base + g.c_at, result, g.batch, g.rows, g.columns, g.columns)
                if g.integer:
                    _multiply_residues(a, b, c)
                else:
                    np.matmul(a, b.mT, out=c)
