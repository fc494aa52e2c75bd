"""Grids for prefix sums."""

from samebits._core.layout import Workspace, ceil_div, clamp, round_up
from samebits._core.schema import Struct, constant
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import (
    BLOCK,
    SMALL_BLOCK,
    TABLE_BYTES,
    WARP,
    Planner,
    element_of,
    slots_for,
)
from samebits._plans.work.reduction import EXACT_SCAN, REDUCTION, Reduction
from samebits._plans.work.window import MAX_DEPOSITS

SCAN_TILE = constant("cuda/scan.cu", "kMaxShare") * WARP
SCAN_WAVES = 2


def _team_or_block(teams: int, items: int) -> int:
    """Lanes for a prefix sum over partial results."""
    return BLOCK if items > 64 and teams < 4096 else 1


class ScanPlanner(Planner):
    def scan(self, work: Reduction) -> Job:
        lines, length = work.outputs, work.length
        if lines * length == 0:
            return self._job(work, [])
        space = Workspace()
        schedule = REDUCTION(unsettled_at=space.take(lines))
        launches = [] if self._forced else self._scan_quickly(work, schedule, space)

        # As many pieces as there are accumulators on the whole device.
        module = Module("exact_scan")
        threads = 6 * self.modules.device.multiprocessors * slots_for(work)
        wanted = min(threads, TABLE_BYTES // work.exact_bytes) // lines
        piece_length = clamp(ceil_div(length, max(wanted, 1)), 256, MAX_DEPOSITS)
        pieces = ceil_div(length, piece_length)
        schedule = EXACT_SCAN(
            **schedule.fields,
            lanes=_team_or_block(lines, pieces),
            piece_length=piece_length,
            piece_words_at=space.take(lines * pieces * work.exact_bytes if pieces > 1 else 0),
        )
        if pieces > 1:
            starts = self.modules.function(module, "start_pieces")
            launches.append(
                self._with_scratch(module, "total_pieces", work, schedule, lines * pieces)
            )
            launches.append(self._teams(starts, work, schedule, lines * work.window.words))
        launches.append(self._with_scratch(module, "scan_pieces", work, schedule, lines * pieces))
        return self._job(work, launches, space.size)

    def _scan_quickly(self, work: Reduction, schedule: Struct, space: Workspace) -> list[Launch]:
        lines, length = work.outputs, work.length
        module = Module("scan", element_of(work.x_type, work.dtype))
        across = work.outputs_lie_closer or length <= 16
        kernel = self.modules.function(module, "scan_across" if across else "scan_along")
        teams = self._resident(kernel, SMALL_BLOCK) * SMALL_BLOCK
        lanes, step, teams = (
            (1, 32, teams) if across else (WARP, SCAN_TILE, teams * SCAN_WAVES // WARP)
        )
        # Splitting reads the input twice, so it must at least fill an idle half of the device.
        wanted = teams // lines if lines * (2 if across else 2 * SCAN_WAVES) <= teams else 1
        split_length = max(round_up(ceil_div(length, wanted), step), 4 * step)
        splits = ceil_div(length, split_length)
        schedule = schedule(
            splits=splits,
            split_length=split_length,
            lanes=lanes,
            partials_at=space.take(lines * splits * work.tally_bytes if splits > 1 else 0),
        )
        launches = []
        if splits > 1:
            totals, starts = (
                self.modules.function(module, f"{k}_splits") for k in ("total", "start")
            )
            starting = schedule(lanes=_team_or_block(lines, splits))
            launches.append(self._teams(totals, work, schedule, lines * splits))
            launches.append(self._teams(starts, work, starting, lines))
        return [*launches, self._teams(kernel, work, schedule, lines * splits, SMALL_BLOCK)]
