"""One tile of a dense product through INT8 GEMM: the Python side of _kernels/jobs/residues.h."""

import dataclasses
import functools
import math
from collections.abc import Iterator

from samebits._core.dtypes import FLOAT64
from samebits._core.layout import Axis, Workspace, ceil_div, round_up
from samebits._core.locks import made_once
from samebits._core.schema import Fields, Struct, constants
from samebits._plans.work.codes import Finish, Terms
from samebits._plans.work.product import FACTS, Gemm, Regions, Tile
from samebits._plans.work.reduction import Reduction

MAX_MODULI, MODULUS_SLOTS = constants("jobs/residues.h", "kMaxModuli", "kModulusSlots")
CHOICES, SAMPLES = constants("jobs/moduli_survey.h", "kChoices", "kSamples")
LIMBS, LIMB_BITS, LINE_NORM = constants("jobs/residues.h", "kLimbs", "kLimbBits", "kLineNorm")
GROUPS, SHARE = 16, 128  # threads that share a stretch of a line, and entries for each

# cuBLAS runs GEMMs of this many multiplications a quarter faster one by one than as a batch.
LEAST_ALONE = 1 << 35
FEWEST_ALONE = 1 << 21  # elements, which keep a GPU busy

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


@functools.cache
def _weights(count: int) -> list[Fields]:
    product, weights = math.prod(MODULI[:count]), []
    for m in MODULI[:count]:
        multiple = product // m * pow(product // m, -1, m)
        short, long = (((multiple << n) + product // 2) // product for n in (2 * LIMB_BITS, 92))
        modulus = {
            "value": m,
            "reciprocal": math.ldexp(((1 << 60) + m // 2) // m, -60),  # whatever the rounding mode
            "multiple": _limbs(multiple, LIMBS),
            "fraction": _limbs(short, 2),
            "long_fraction": [*_signed_parts(long, (28, 32, 32))],
        }
        weights.append(modulus | dict.fromkeys(("high_weight", "high_weight_bits"), 2**40 % m))
    return weights + [{}] * (MODULUS_SLOTS - count)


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
        if rows * columns * depth < LEAST_ALONE or rows * columns < FEWEST_ALONE:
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

    def pack(self, product: Fields) -> bytes:
        count, (rows, columns) = self.moduli, self.padded
        whole = math.prod(MODULI[:count])
        dropped = max(whole.bit_length() - 53, 0)
        unit = math.ldexp(whole >> dropped, dropped - 64)
        # Reading the last plane again is the cheapest way to read nothing.
        planes = (4 * rows * columns * min(k, count - 1) for k in range(MODULUS_SLOTS))
        return Struct("jobs/residues.h", "Residues")(moduli=count, product=product).pack(
            padded_rows=rows,
            padded_columns=columns,
            groups=GROUPS,
            stretch=GROUPS * SHARE,
            stretches=self.stretches,
            partials_at=self.regions.facts_at + 8 * FACTS * self.lines,
            fraction_unit=unit,
            # Each |c| <= 2^14 K meets a weight that is off by 2^-93, and one shift loses 2^-64.
            fraction_error=unit * (2 + (count * self.depth >> 15)),
            norm_limit=[norm_limit(count + k, self.depth) for k in range(CHOICES)],
            product_limbs=_limbs(whole, LIMBS),
            modulus=[weights | {"plane_at": next(planes)} for weights in _weights(count)],
        )
