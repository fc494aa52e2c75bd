"""Conjugate gradients changes between runs, because the sparse product adds in no fixed order."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._apps.demo.inputs import Inputs
from samebits._apps.demo.report import Comparison, Measurement, Report, measure_all, percentage
from samebits._apps.demo.stock import Stock
from samebits._arrays import place, to_numpy
from samebits._arrays.fingerprint import fingerprint
from samebits._primitives import plain
from samebits._primitives.sparse.prepared import prepare_on
from samebits.linalg import cg

_SIZE = 5000
_DENSITY = 0.1
_SHIFT = 25.0
_RTOL = 1e-13
_MAX_ITERATIONS = 500
_SEED = 724
_EQUAL_ROWS = 5
_ROW_LENGTH = 10_000
_MIN_RUNS, _MAX_RUNS = 3, 10
_SECONDS_FOR_REPEATS = 2.0  # for each library and device

_Vector = NDArray[np.float64]


@dataclass(frozen=True)
class _System:
    a: Any  # SciPy CSC
    b: _Vector


def run(devices: list[str], libraries: list[Stock]) -> Report:
    return Report(
        title="one system, many solutions",
        story="Reported in JuliaSmoothOptimizers/Krylov.jl#724: on a GPU, Jacobi-preconditioned "
        "conjugate gradients gives another solution at each run, and equal rows of a sparse "
        "matrix give unequal sums.",
        comparisons=[_compare_solutions(devices, libraries), _compare_sums(devices, libraries)],
        failure="gave different answers between runs or between equal rows",
    )


def _compare_solutions(devices: list[str], libraries: list[Stock]) -> Comparison:
    inputs = Inputs(_SEED)
    system = _reported_system(inputs)
    order = inputs.permutation(_SIZE)
    renumbered = _System(system.a[:, order].tocsr()[order].tocsc(), system.b[order])

    def measure(solver_for: Callable[[_System], Callable[[], _Vector]], ours: bool) -> Measurement:
        solutions = _repeat(solver_for(system))
        distinct = len({fingerprint(x) for x in solutions})
        moved = int(np.count_nonzero(solver_for(renumbered)() != solutions[0][order]))
        digest = fingerprint(solutions[0])
        cells = f"{distinct} in {len(solutions)} runs", percentage(moved, _SIZE), digest[:8]
        # Renumbering is no part of the report, and only samebits promises that it changes nothing.
        return Measurement(cells, distinct > 1 or (ours and moved > 0), digest)

    def stock(library: Stock) -> Measurement:
        with library.float64():
            return measure(lambda problem: _stock_solver(library, problem), ours=False)

    def ours(device: str) -> Measurement:
        return measure(lambda problem: _our_solver(device, problem), ours=True)

    return Comparison(
        caption=f"Solving for {_SIZE:,} unknowns, with {system.a.nnz:,} entries, to rtol {_RTOL}:",
        columns=("solutions", "changed by renumbering", "fingerprint"),
        rows=measure_all(libraries, stock, devices, ours),
    )


def _reported_system(inputs: Inputs) -> _System:
    """A = (R + R^T) / 2 + 25 I. Each step is one IEEE operation, so any SciPy gives these bits."""
    from scipy import sparse

    positions = inputs.chosen(_SIZE * _SIZE, _DENSITY).astype(np.int32)
    values = inputs.uniform(len(positions))
    r = sparse.csr_array((values, np.divmod(positions, np.int32(_SIZE))), shape=(_SIZE, _SIZE))
    a = (r + r.T) * 0.5 + _SHIFT * sparse.eye_array(_SIZE, format="csr")
    return _System(a.tocsc(), inputs.uniform(_SIZE))


def _stock_solver(library: Stock, system: _System) -> Callable[[], _Vector]:
    a = library.put_sparse(system.a)
    diagonal, b = library.put(system.a.diagonal()), library.put(system.b)
    return lambda: library.get(library.jacobi_cg(a, diagonal, b, _RTOL, _MAX_ITERATIONS))


def _our_solver(device: str, system: _System) -> Callable[[], _Vector]:
    a, b = prepare_on(system.a, device), place(system.b, device)
    return lambda: to_numpy(cg(a, b, rtol=_RTOL, maxiter=_MAX_ITERATIONS, M="jacobi").x)


def _compare_sums(devices: list[str], libraries: list[Stock]) -> Comparison:
    from scipy import sparse

    a = sparse.csc_array(np.tile(1 / np.arange(1.0, _ROW_LENGTH + 1), (_EQUAL_ROWS, 1)))
    ones = np.ones(_ROW_LENGTH)

    def measure(product: Callable[[], _Vector]) -> Measurement:
        runs = _repeat(product)
        sums = np.concatenate(runs)
        distinct = len(np.unique(sums))
        cells = f"{distinct} in {len(sums)}", repr(float(sums[0]))
        return Measurement(cells, distinct > 1, fingerprint(runs[0]))

    def stock(library: Stock) -> Measurement:
        with library.float64():
            matrix, vector = library.put_sparse(a), library.put(ones)
            return measure(lambda: library.get(matrix @ vector))

    def ours(device: str) -> Measurement:
        matrix, vector = prepare_on(a, device), place(ones, device)
        return measure(lambda: to_numpy(plain.matmul(matrix, vector)))

    return Comparison(
        caption=f"{_EQUAL_ROWS} equal rows (1, 1/2, ..., 1/{_ROW_LENGTH}) times ones, repeatedly:",
        columns=("distinct sums", "first sum"),
        rows=measure_all(libraries, stock, devices, ours),
    )


def _repeat(compute: Callable[[], _Vector]) -> list[_Vector]:
    results = [compute()]
    deadline = time.perf_counter() + _SECONDS_FOR_REPEATS  # the first run may have had to compile
    while len(results) < (_MAX_RUNS if time.perf_counter() < deadline else _MIN_RUNS):
        results.append(compute())
    return results
