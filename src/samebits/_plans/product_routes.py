"""The routes of a dense product, and the choice among them by shape, type and device."""

import dataclasses
import math
from collections.abc import Callable

from samebits._core import settings
from samebits._core.dtypes import FLOAT32, FLOAT64, DType, holds
from samebits._core.layout import Axis
from samebits._plans.base import Backend, Job
from samebits._plans.cpu import CPU
from samebits._plans.cpu.plans import FEW
from samebits._plans.tiled_product import SURVEY_LINES, Precision, tile_extents, tiled_product
from samebits._plans.work.codes import Finish
from samebits._plans.work.product import MAX_CUTS, MAX_DEPTH, Slices
from samebits._plans.work.reduction import Reduction
from samebits._plans.work.residues import CHOICES, MAX_INTEGER_DEPTH, MAX_MODULI, Residues

CUTS = [Precision(Slices, cuts) for cuts in range(MAX_CUTS + 1)]

# Multiplications below which a route's several steps cost more than they save.
LEAST_FOR_GEMM, LEAST_FOR_SURVEY = 1 << 20, 1 << 24
GPU_LEAST_FOR_GEMM, GPU_LEAST_FOR_SURVEY = 1 << 24, 1 << 32

MAX_PLAIN_DEPTH = 1 << 16  # the bound grows with the depth

MOST_FEW = 32  # lines of a GPU's tile


def _moduli(dtype: DType) -> list[Precision]:
    fewest = {FLOAT64: MAX_MODULI + 1 - CHOICES, FLOAT32: 8}.get(dtype, 4)
    return [*(Precision(Residues, fewest + k) for k in range(CHOICES)), CUTS[-1]]


FUSED_ROUTES: dict[str, Callable[[Backend, Reduction], Job]] = {
    "fused": lambda backend, work: backend.multiply_fused(work),
    "streamed": lambda backend, work: backend.multiply_streamed(work),
    "staged": lambda backend, work: backend.multiply_staged(work),
    "staged_in_3": lambda backend, work: backend.multiply_staged(work, 3),
}

# For each route, its choices of precision for a result's type. Only tests fix the number of moduli.
ROUTES: dict[str, Callable[[DType], list[Precision]]] = {
    "direct": lambda _: [],
    "blocked": lambda _: [],
    "fused": lambda _: [],
    "uncut": lambda _: CUTS[:1],
    "one_cut": lambda _: CUTS[1:2],
    "two_cuts": lambda _: CUTS[2:],
    "surveyed": lambda _: CUTS,
    "integer": _moduli,
    "integer_5": lambda _: [Precision(Residues, 5)],
    "integer_12": lambda _: [Precision(Residues, 12)],
    "integer_20": lambda _: [Precision(Residues, 20)],
    "deep": lambda _: [CUTS[-1], Precision(Residues, MAX_MODULI)],
    **dict.fromkeys(FUSED_ROUTES, lambda _: []),
}


def _is_long(dtype: DType | None) -> bool:
    """Whether it has integers that float64 does not hold."""
    return dtype is not None and not holds(FLOAT64, dtype)


def _is_narrow(backend: Backend, work: Reduction) -> bool:
    """Whether the device has kernels that add these products, exact in float64, as they stand."""
    alike = work.x_type is work.y_type and work.x_type.is_float
    narrow = holds(FLOAT32, work.x_type) and holds(FLOAT32, work.y_type)
    return narrow and (alike or backend is CPU)


def _sums_plainly(backend: Backend, work: Reduction) -> bool:
    """Whether plain float64 sums of exact products will settle nearly every element."""
    narrow_result = work.dtype.is_float and work.dtype is not FLOAT64
    return _is_narrow(backend, work) and narrow_result


def _sums_shallowly(backend: Backend, work: Reduction) -> bool:
    """The same, even if each element is a single chain."""
    return _sums_plainly(backend, work) and work.length <= MAX_PLAIN_DEPTH


def _fuses(backend: Backend, work: Reduction) -> bool:
    if work.finish is not Finish.SUM:
        return False
    if backend is CPU:
        return not _is_long(work.addend_type)
    usual_types = work.dtype in (work.x_type, FLOAT32) and work.addend_type in (None, work.dtype)
    return usual_types and _sums_plainly(backend, work)


def _fills_squares(work: Reduction) -> bool:
    """Whether the CPU's fused kernel uses each entry often enough to pay for packing it."""
    few, many = sorted(axis.extent for axis in work.kept[:2])
    if many >= 16 and _sums_shallowly(CPU, work):
        return few > FEW
    return few >= 3 and few * many >= 32 and (work.length >= 4 or _is_narrow(CPU, work))


def _with_many_first(work: Reduction, most_few: float) -> Reduction:
    """Columns lead unless they are few, as they lie side by side in the result."""
    columns, rows, *batch = work.kept
    turns = columns.extent <= most_few and rows.extent > columns.extent
    return dataclasses.replace(work, kept=(rows, columns, *batch)) if turns else work


def _fits_integers(work: Reduction, cap: int) -> bool:
    columns, rows, _ = tile_extents(work, _moduli(work.dtype)[2], cap) or (0, 0, 0)
    return min(rows, columns, work.length) >= 512 and work.length <= MAX_INTEGER_DEPTH


def _integers_pay(work: Reduction, fuses: bool) -> bool:
    columns, rows, depth = work.kept[0].extent, work.kept[1].extent, work.length
    if not fuses:
        return rows * columns * depth >= (2**31 if work.dtype is FLOAT64 else 2**33)
    # Microseconds on an H200: the launches, and for each modulus its residues, GEMM and plane.
    moduli = 11 if work.dtype is FLOAT32 else 7
    each = 5e-7 * (rows + columns) * depth + (1.35e-9 * depth + 2.2e-6) * rows * columns
    return 110 + moduli * each < 4.4e-8 * rows * columns * depth


def _choose_route(backend: Backend, work: Reduction, cap: int) -> str:
    """GEMM pays once each line is used often enough to be worth copying and cutting."""
    wide = work.dtype is FLOAT64
    columns, rows, _ = tile_extents(work, CUTS[-1], cap) or (0, 0, 0)
    lines, terms = min(rows, columns), work.outputs * work.length
    gemm_pays = lines >= (32 if wide else 16) and work.length >= 16
    if backend is CPU and _fuses(backend, work) and _fills_squares(work):
        # BLAS knows processors that we have no wide vector loops for, and it multiplies wide
        # operands only once for a narrow result.
        by_blas = settings.current().simd == "portable" or not (wide or _is_narrow(CPU, work))
        if not (by_blas and gemm_pays and terms >= LEAST_FOR_GEMM and work.dtype.is_float):
            return "fused"
    if backend is not CPU:
        turned = _with_many_first(work, MOST_FEW)
        tiles = backend.choose_tiles(turned) if _fuses(backend, work) else None
        if _fits_integers(work, cap) and _integers_pay(work, tiles is not None):
            return "integer"
        if tiles:
            return tiles
    if not gemm_pays or terms < (LEAST_FOR_GEMM if backend is CPU else GPU_LEAST_FOR_GEMM):
        few, many = sorted(axis.extent for axis in work.kept[:2])
        return "blocked" if (few > 1 or backend is CPU) and many >= 16 else "direct"
    least = LEAST_FOR_SURVEY if backend is CPU else GPU_LEAST_FOR_SURVEY
    surveys = terms >= least and lines >= SURVEY_LINES
    if wide and work.x_type.is_float and work.y_type.is_float:
        return "deep" if surveys and work.length <= MAX_INTEGER_DEPTH else "two_cuts"
    return "surveyed" if surveys else "two_cuts" if wide else "uncut"


def plan_vector_product(backend: Backend, work: Reduction) -> Job:
    """A product with a vector. The plain reduction is slow on a mix of types."""
    mixed = work.x_type is not work.y_type and _sums_shallowly(backend, work)
    if mixed and len(work.kept) == 1 and work.outputs >= 16 and work.length > 0:
        work = dataclasses.replace(work, kept=(*work.kept, Axis(1), Axis(1)), blocked=True)
    return backend.reduce(work)


def plan_product(backend: Backend, work: Reduction, route: str | None) -> Job | None:
    """The job of the named or the best route, or None if that is the plain reduction.

    The kept axes are the columns, the rows and the batch.
    """
    if not 0 < work.length <= MAX_DEPTH:
        return None
    cap = settings.current().workspace
    route = route or _choose_route(backend, work, cap)
    if route == "blocked" or route in FUSED_ROUTES:
        if not (_sums_shallowly if route == "blocked" else _fuses)(backend, work):
            return None
        if route == "blocked":
            turned = _with_many_first(work, math.inf)
            return backend.reduce(dataclasses.replace(turned, blocked=True))
        turned = work if backend is CPU else _with_many_first(work, MOST_FEW)
        return FUSED_ROUTES[route](backend, turned)
    choices = ROUTES[route](work.dtype) if work.dtype.is_float else []
    by_residues = any(choice.method is Residues for choice in choices)
    # Only the CPU's slices notice an integer that float64 does not hold.
    if (_is_long(work.x_type) or _is_long(work.y_type)) and (by_residues or backend is not CPU):
        return None
    too_deep = by_residues and work.length > MAX_INTEGER_DEPTH
    if choices and not too_deep and all(tile_extents(work, choice, cap) for choice in choices):
        return tiled_product(backend, work, choices, cap)
    return None
