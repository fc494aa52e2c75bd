"""Grids for formulas along rows; see _kernels/cuda/row_formula.cu."""

import math
from fractions import Fraction

from samebits._core import settings
from samebits._core.layout import Workspace, ceil_div, clamp, round_up
from samebits._core.schema import Fields, Struct, constant
from samebits._plans.base import Job
from samebits._plans.cuda import row_source
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, WARP, Planner, floor_power_of_two
from samebits._plans.work.fusion import Line
from samebits._plans.work.row_formula import RowFormula, RowProgram

ROW_FORMULA = Struct("cuda/row_team.h", "RowFormula")
ENCLOSURE_BYTES = len(Struct("cuda/enclosure.h", "Enclosure").pack())
MAX_KEPT_AXES = constant("cuda/row_team.h", "kMaxKeptAxes")
LIMIT = 2**30  # of the rows, their length and their strides, which the kernel holds in 32 bits

LANE_ELEMENTS = 24  # the least that repay a lane's part in merging, while there are rows enough
SPLIT_ELEMENTS = 32  # for each lane, the least that repay further launches
SPLIT_ELEMENTS_ON_TRIAL = 2
MOST_HELD = 40  # floats for each thread, as every GPU allows a block 48 KiB
# One block takes a statistic that is left open, so a few long rows could leave the device idle.
LONG_ROW, ENOUGH_LONG_ROWS = 1 << 18, 32

# For a module's trial: its program, and whether a row is several runs.
PROGRAMS: dict[str, tuple[RowProgram, bool]] = {}


class RowFormulaPlanner(Planner):
    def fuse_rows(self, work: RowFormula) -> Job | None:
        if not _fits(work):
            return None
        program, is_nested = work.program, len(work.along) > 1
        source = row_source.source_of(program, is_nested)
        PROGRAMS[source.text] = program, is_nested
        kernel = self.modules.function(Module("row_formula", formula=source.text), "row_formula")
        lanes, splits = self._lanes_and_splits(work, self._resident(kernel, BLOCK) * BLOCK)
        split_length = round_up(ceil_div(work.length, splits), row_source.SHARE * lanes)
        splits = ceil_div(work.length, split_length)
        parameters = ROW_FORMULA(**_fields(work), forced=self._forced)
        parameters = parameters(splits=splits, split_length=split_length)

        def launch(teams: int, lanes: int, held: int = 0, **fields: int) -> Launch:
            block = lanes if lanes > WARP else BLOCK
            packed = parameters.pack(lanes=lanes, holds=held > 0, **fields)
            return Launch(kernel, ceil_div(teams * lanes, block), block, packed, 4 * held * block)

        if splits == 1:
            each = split_length // lanes
            held = each if source.held and each <= MOST_HELD else 0
            return self._job(work, [launch(work.rows, lanes, held)])
        space, launches = Workspace(), []
        parameters = parameters(
            partials_at=space.take(work.rows * splits * source.most_totals * ENCLOSURE_BYTES),
            values_at=space.take(work.rows * source.values * 4),
        )
        # The team that merges also takes the whole row if a statistic is left open.
        merging = max(lanes, min(floor_power_of_two(splits // 2), BLOCK))
        for index in range(program.last_pass + program.writes_elements):
            launches.append(launch(work.rows * splits, lanes, first_pass=index))
            if index < program.last_pass:
                launches.append(launch(work.rows, merging, first_pass=index, merges=True))
        return self._job(work, launches, space.size)

    def _lanes_and_splits(self, work: RowFormula, threads: int) -> tuple[int, int]:
        least = SPLIT_ELEMENTS_ON_TRIAL if self._on_trial else SPLIT_ELEMENTS
        if _rows_lie_closer(work, _arrays_of_elements(work)[0]):
            return 1, clamp(threads // work.rows, 1, work.length // (2 * least))
        most = min(floor_power_of_two(2 * ceil_div(work.length, row_source.SHARE) - 1), BLOCK)
        enough = max(WARP, work.length // LANE_ELEMENTS, threads // work.rows)
        lanes = min(floor_power_of_two(enough), most)
        return lanes, clamp(threads // (work.rows * lanes), 1, work.length // (lanes * least))


def _arrays_of_elements(work: RowFormula) -> list[int]:
    """Those that change both along the rows and from one to the next, or else the first."""
    along, across = work.along[0].strides, work.across[0].strides
    return [k for k, stride in enumerate(along) if stride and across[k]] or [0]


def _rows_lie_closer(work: RowFormula, array: int) -> bool:
    across = work.across[0]
    return across.extent >= 8 and 0 < abs(across.strides[array]) < abs(work.along[0].strides[array])


def _fits(work: RowFormula) -> bool:
    """Arrays that lie across each other are left to the separate steps, which transpose them."""
    strides = [stride for line in work.along for stride in line.strides]
    return (
        len(work.along) <= 2
        and len(work.across) <= MAX_KEPT_AXES
        and min(strides) >= 0
        and (work.length <= LONG_ROW or work.rows >= ENOUGH_LONG_ROWS)
        and max(work.rows, work.length, *strides) < LIMIT
        and len({_rows_lie_closer(work, k) for k in _arrays_of_elements(work)}) == 1
    )


def _fields(work: RowFormula) -> Fields:
    inner, outer = (*work.along, Line(1, ()))[:2]
    # Granlund and Montgomery's division, for positions below 2^31.
    bits = (inner.extent - 1).bit_length()
    inverse, exact = 1 / work.length, Fraction(1, work.length)
    return {
        "rows": work.rows,
        "length": work.length,
        "kept_rank": len(work.across),
        "column_strides": inner.strides,
        "run_strides": outer.strides,
        "run_length": inner.extent,
        "kept": [line._asdict() for line in work.across],
        "run_factor": ceil_div(1 << 31 + bits, inner.extent),
        "run_shift": bits - 1,
        "inverse": {
            "lower": inverse if inverse <= exact else math.nextafter(inverse, 0),
            "upper": inverse if inverse >= exact else math.nextafter(inverse, 1),
        },
        "numbers": work.numbers,
        "repair_counter": settings.current().repair_counter,
    }
