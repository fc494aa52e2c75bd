"""One tile of a dense product through INT8 GEMM: the Python side of _kernels/jobs/residues.h."""

import dataclasses
import math
import struct
from collections.abc import Iterator

from samebits._core.dtypes import FLOAT64
from samebits._core.layout import Axis, Workspace, ceil_div, pack_words, round_up
from samebits._core.locks import made_once
from samebits._plans.work.codes import Finish, Terms
from samebits._plans.work.product import FACTS, Gemm, Regions, Tile
from samebits._plans.work.reduction import Reduction

MAX_MODULI, MODULUS_SLOTS, LIMBS, LIMB_BITS = 20, 24, 6, 26
CHOICES, SAMPLES = 8, 128
GROUPS, SHARE = 16, 128  # threads that share a stretch of a line, and entries for each
LINE_NORM = 2  # the fact that holds each line's norm

# cuBLAS runs GEMMs of this many multiplications a quarter faster one by one than as a batch.
LEAST_ALONE = 1 << 35

MAX_INTEGER_DEPTH = 2**17 - 128  # K 128^2 must stay under 2^31


def _coprime_moduli() -> list[int]:
    moduli: list[int] = []
    for candidate in range(256, 1, -1):
        if math.gcd(candidate, math.prod(moduli)) == 1:
            moduli.append(candidate)
    return moduli


MODULI = _coprime_moduli()


def norm_limit(count: int, depth: int) -> float:
    """Lines of at most this norm round to integers whose inner products are under 0.49 P."""
    integer_limit = math.isqrt(49 * math.prod(MODULI[:count]) // 100)
    # Rounding moves a line by at most sqrt(K) / 2, and its computed norm is off by 2^-53.
    limit = integer_limit - math.isqrt(depth) - 1 - (integer_limit >> 40)
    dropped = max(limit.bit_length() - 53, 0)
    return float(limit >> dropped << dropped)


def _limbs(value: int, count: int) -> list[int]:
    return [value >> LIMB_BITS * k & (1 << LIMB_BITS) - 1 for k in range(count)]


def _signed_parts(value: int, widths: tuple[int, ...]) -> Iterator[int]:
    """Lowest first. What is left above them is dropped."""
    for width in widths:
        value, part = divmod(value + (1 << width - 1), 1 << width)
        yield part - (1 << width - 1)


def _pack_fraction(count: int, depth: int) -> bytes:
    """Each |c| <= 2^14 K meets a weight that is off by 2^-93, and one shift loses 2^-64."""
    product = math.prod(MODULI[:count])
    dropped = max(product.bit_length() - 53, 0)
    unit = math.ldexp(product >> dropped, dropped - 64)
    return struct.pack("=2d", unit, unit * (2 + (count * depth >> 15)))


def _pack_moduli(count: int, plane_bytes: int) -> bytes:
    product = math.prod(MODULI[:count])
    entry = struct.Struct(f"=2dq{8 + LIMBS}i")
    packed = pack_words(*_limbs(product, LIMBS))
    for k, m in enumerate(MODULI[:count]):
        multiple = product // m * pow(product // m, -1, m)
        fraction = ((multiple << 2 * LIMB_BITS) + product // 2) // product
        weight = 2**40 % m
        reciprocal = math.ldexp(((1 << 60) + m // 2) // m, -60)  # whatever the rounding mode
        packed += entry.pack(
            reciprocal,
            weight,
            k * plane_bytes,
            m,
            weight,
            *_limbs(multiple, LIMBS),
            *_limbs(fraction, 2),
            *_signed_parts(((multiple << 92) + product // 2) // product, (28, 32, 32)),
            0,
        )
    # Reading the last plane again is the cheapest way to read nothing.
    absent = struct.pack("=2dq", 0, 0, (count - 1) * plane_bytes).ljust(entry.size, b"\0")
    return packed + absent * (MODULUS_SLOTS - count)


@dataclasses.dataclass(frozen=True)
class Residues(Tile):
    """Needs a batch of one."""

    moduli: int

    @property
    def depth(self) -> int:
        return round_up(self.reduction.length, 128)

    @property
    def padded(self) -> tuple[int, int]:
        """Rows and columns as INT8 GEMM wants them. What lies in the padding is never used."""
        _, rows, columns = self.extents
        return round_up(rows, 16), round_up(columns, 16)

    @property
    def stretches(self) -> int:
        return ceil_div(self.depth, GROUPS * SHARE)

    @property
    def items(self) -> int:
        return self.fresh_lines * self.stretches * GROUPS

    @property
    def residue_kernel(self) -> str:
        return (
            "wide_residues" if norm_limit(self.moduli, self.depth) >= 2**50 else "narrow_residues"
        )

    @property
    def finish_kernel(self) -> str:
        work = self.reduction
        in_fours = work.dtype is not FLOAT64 and work.addend_type in (None, work.dtype)
        return "finish_fours" if in_fours and work.finish is Finish.SUM else "finish_residues"

    @made_once
    def regions(self) -> Regions:
        rows, columns = self.padded
        space = Workspace()
        space.take(self.moduli * rows * self.depth)
        return Regions(
            space.take(self.moduli * columns * self.depth),
            space.take(8 * self.lines * (FACTS + 2 * GROUPS * self.stretches)),
            space.take(self.lines * self.depth // 8),
            space.take(4 * self.moduli * rows * columns),
            space.size,
        )

    def first_steps(self) -> list[tuple[Reduction, int]]:
        """For a and then b: the norms of its lines, and where they go."""
        work = self.reduction
        columns, rows, _ = work.kept
        at = self.regions.facts_at + 8 * LINE_NORM * self.lines
        operands = (
            (work.x_type, Axis(rows.extent, rows.x, out=8), work.run.x, at),
            (work.y_type, Axis(columns.extent, columns.y, out=8), work.run.y, at + 8 * rows.extent),
        )
        return [
            (
                Reduction(
                    (),
                    FLOAT64,
                    (lines,),
                    (Axis(work.length, step),),
                    Terms.SQUARES,
                    dtype,
                    dtype,
                    Finish.ROOT,
                ),
                start,
            )
            for dtype, lines, step, start in operands
        ]

    def gemms(self) -> list[Gemm]:
        (rows, columns), depth, (b_at, _, _, c_at, _) = self.padded, self.depth, self.regions
        whole = Gemm(self.moduli, rows, columns, depth, 0, depth, b_at, depth, c_at, integer=True)
        if rows * columns * depth < LEAST_ALONE:
            return [whole]
        return [
            whole._replace(
                batch=1,
                a_at=k * rows * depth,
                b_at=b_at + k * columns * depth,
                c_at=c_at + 4 * k * rows * columns,
            )
            for k in range(self.moduli)
        ]

    def pack(self, reduction: bytes, tile: int, *, masks_by_word: bool) -> bytes:
        partials_at = self.regions.facts_at + 8 * FACTS * self.lines
        limits = [norm_limit(self.moduli + k, self.depth) for k in range(CHOICES)]
        return b"".join(
            (
                pack_words(
                    self.moduli, *self.padded, GROUPS, GROUPS * SHARE, self.stretches, partials_at
                ),
                _pack_fraction(self.moduli, self.depth),
                struct.pack(f"={CHOICES}d", *limits),
                _pack_moduli(self.moduli, 4 * math.prod(self.padded)),
                super().pack(reduction, tile, masks_by_word=masks_by_word),
            )
        )
