"""Lays work out on grids for the kernels in _kernels/cuda."""

import dataclasses
from typing import Any

from samebits import _settings
from samebits._backends.base import Backend, Job, Step
from samebits._backends.cuda.compiler import EXACT_ELEMENTS, Module
from samebits._backends.cuda.job import CudaJob, Launch
from samebits._backends.cuda.modules import Modules
from samebits._dtypes import DType
from samebits._jobs.codes import Grade, Terms
from samebits._jobs.elementwise import Elementwise
from samebits._jobs.grouping import Grouping
from samebits._jobs.layout import Workspace, ceil_div, clamp, round_up
from samebits._jobs.product import Gemm, Tile
from samebits._jobs.reduction import Reduction, Schedule
from samebits._jobs.residues import SAMPLES, Residues
from samebits._jobs.window import MAX_DEPOSITS

# As in _kernels/cuda.
WARP, BLOCK, SMALL_BLOCK = 32, 256, 128
SCAN_TILE = 15 * WARP
CHUNKS = {"small": 4 * SMALL_BLOCK, "large": 8 * SMALL_BLOCK}
ELEMENTS_PER_BLOCK = 4 * BLOCK
COUNTS_BYTES = PIECE_BYTES = 24

# Tuned on an H100. They move speed, never bits.
WAVES = 2  # times the threads that fit on the device, to even out the last ones to finish
SCAN_WAVES = 2
LANE_TERMS = 64  # the least that makes a further split worth its merge
ROW_LANE_TERMS = 4  # entries of an average sparse row for each of its lanes
LONG_ROW = 4096
PRODUCT_COLUMNS = 256  # for one warp to finish
SHORT_EXACT = 256
EXACT_PIECES = 2048
SHARED_BYTES = 40 << 10  # for a block's accumulators; every GPU allows 48 KiB
TABLE_BYTES = 48 << 20


def _floor_power_of_two(value: int) -> int:
    return 1 << max(value.bit_length() - 1, 0)


def _element(*dtypes: DType) -> str:
    """The element of the module for these operands."""
    return dtypes[0].name if dtypes[0].is_float and len(set(dtypes)) == 1 else "any"


def _slots(work: Reduction) -> int:
    return min(_floor_power_of_two(SHARED_BYTES // work.exact_bytes), SMALL_BLOCK)


def _exact_module(work: Reduction) -> Module:
    element = _element(work.x_type, work.y_type)
    return Module(
        f"exact_{work.terms.name.lower()}", element if element in EXACT_ELEMENTS else "any"
    )


def _to_clear(first: Launch) -> int:
    """The bytes of the worklist to zero beforehand; a single block does that itself."""
    return COUNTS_BYTES if first.grid > 1 else 0


def _lanes_and_threads(work: Reduction, resident: int) -> tuple[int, int]:
    """For a dense reduction: the threads that share a split, and how many to aim for in all."""
    if work.outputs_lie_closer:
        return 1, resident
    enough = max(min(WARP, work.run.extent // 16), 2 * resident * WAVES // work.outputs)
    return _floor_power_of_two(min(enough, work.run.extent // 8, BLOCK)), resident * WAVES


def _team_or_block(teams: int, items: int) -> int:
    """Lanes for a prefix sum over partial results."""
    return BLOCK if items > 64 and teams < 4096 else 1


class CudaBackend(Backend):
    def __init__(self, modules: Modules, *, on_trial: bool = False) -> None:
        self.name = modules.device.name
        self.modules = modules
        self._on_trial = on_trial

    @property
    def _forced(self) -> bool:
        return _settings.current().force_exact and not self._on_trial

    def reduce(self, work: Reduction) -> Job:
        if work.outputs == 0:
            return self._job(work, [])
        space = Workspace()
        if work.skips_fast_pass(self._forced):
            return self._exact_only(work, self._worklists(work, space), space)
        largest = work.terms is Terms.LARGEST
        family = Terms.MAGNITUDES if largest else work.terms
        module = Module(family.name.lower(), _element(work.x_type, work.y_type))
        if work.blocked:
            few = clamp(_floor_power_of_two(2 * work.kept[1].extent - 1), 2, 8)
            tally = self.modules.function(Module("blocked", module.element), f"blocks_of_{few}")
            many, blocks = work.kept[0], work.blocks(few)
            teams, threads = many.extent * blocks, self._resident(tally, BLOCK) * BLOCK
            lanes = (
                1 if work.outputs_lie_closer else min(_floor_power_of_two(work.length // 16), WARP)
            )
        else:
            grade = "largest" if largest else "careful" if work.grade is Grade.CAREFUL else "quick"
            tally = self.modules.function(module, f"tally_{grade}")
            teams, blocks = work.outputs, 1
            lanes, threads = _lanes_and_threads(work, self._resident(tally, BLOCK) * BLOCK)
        wanted = min(threads // (teams * lanes), work.length // (lanes * LANE_TERMS))
        split_length = round_up(ceil_div(max(work.length, 1), max(wanted, 1)), 16 * lanes)
        splits = max(ceil_div(work.length, split_length), 1)
        schedule = dataclasses.replace(
            self._worklists(work, space),
            splits=splits,
            split_length=split_length,
            lanes=lanes,
            tile=blocks,
            partials_at=space.take(work.outputs * splits * work.tally_bytes if splits > 1 else 0),
        )
        launches = [self._teams(tally, work, schedule, teams * splits)]
        if splits > 1:
            merge = self.modules.function(module, "merge_largest" if largest else "merge_splits")
            merging = dataclasses.replace(
                schedule, lanes=min(_floor_power_of_two(splits // 4), BLOCK)
            )
            launches.append(self._teams(merge, work, merging, work.outputs))
        if not largest:
            launches.append(self._finish_exactly(work, schedule))
        return self._job(work, launches, space.size, 0 if splits > 1 else _to_clear(launches[0]))

    def multiply_rows(self, work: Reduction) -> Job:
        if work.outputs == 0:
            return self._job(work, [])
        space = Workspace()
        schedule = self._worklists(work, space)
        if self._forced:
            return self._exact_only(work, schedule, space)
        rows = work.kept[-1].extent
        if work.outputs == rows and work.terms is Terms.PRODUCTS and work.length > 0:
            return self._multiply_vector(work, schedule, space)
        usual = ceil_div(work.length, rows)
        if work.outputs // rows >= 8:
            # Neighbouring threads share a row and read neighbouring columns; keep it so.
            lanes, team_length = 1, max(LONG_ROW, 4 * usual)
        else:
            lanes = min(_floor_power_of_two(usual // ROW_LANE_TERMS), WARP)
            team_length = max(32 * lanes, 2 * usual) if lanes < WARP else LONG_ROW
        # Rows as long as the average stay in the fast pass if there are enough to fill the device.
        crowded = work.outputs * lanes >= 256 * self.modules.device.multiprocessors
        long_length = max(LONG_ROW, 4 * usual) if crowded else LONG_ROW
        schedule = dataclasses.replace(
            schedule, lanes=lanes, tile=min(team_length, long_length), long_length=long_length
        )
        module = Module("rows", _element(work.x_type, work.y_type))
        name = "bins" if work.terms is Terms.VALUES else "rows"
        kernel = self.modules.function(module, name)
        launches = [
            self._teams(kernel, work, schedule, work.outputs, SMALL_BLOCK),
            self._finish_exactly(work, schedule),
        ]
        return self._job(work, launches, space.size, _to_clear(launches[0]))

    def _multiply_vector(self, work: Reduction, schedule: Schedule, space: Workspace) -> Job:
        module = Module("chunks", _element(work.x_type, work.y_type))
        # Small chunks leave more cache for the vector; long rows fill more lanes in large ones.
        size = "large" if work.length > 20 * work.outputs else "small"
        chunks = ceil_div(work.length + work.outputs, CHUNKS[size])
        schedule = dataclasses.replace(
            schedule,
            splits=chunks,
            split_length=CHUNKS[size],
            partials_at=space.take(2 * chunks * work.tally_bytes),
            first_rows_at=space.take(8 * (chunks + 1)),
        )
        find, multiply, join = (
            self.modules.function(module, name)
            for name in ("find_chunks", f"{size}_chunks_{work.index_type}", "join_chunks")
        )
        launches = [
            self._teams(find, work, schedule, chunks + 1, SMALL_BLOCK),
            self._teams(multiply, work, schedule, chunks * SMALL_BLOCK, SMALL_BLOCK),
            self._teams(join, work, schedule, chunks, SMALL_BLOCK),
            self._finish_exactly(work, schedule),
        ]
        return self._job(work, launches, space.size)

    def scan(self, work: Reduction) -> Job:
        lines, length = work.outputs, work.length
        if lines * length == 0:
            return self._job(work, [])
        space = Workspace()
        schedule = Schedule(slots=_slots(work), unsettled_at=space.take(lines))
        launches = [] if self._forced else self._scan_quickly(work, schedule, space)

        # As many pieces as there are accumulators on the whole device.
        module = Module("exact_scan")
        threads = 6 * self.modules.device.multiprocessors * schedule.slots
        wanted = min(threads, TABLE_BYTES // work.exact_bytes) // lines
        piece_length = clamp(ceil_div(length, max(wanted, 1)), 256, MAX_DEPOSITS)
        pieces = ceil_div(length, piece_length)
        schedule = dataclasses.replace(
            schedule,
            lanes=_team_or_block(lines, pieces),
            piece_length=piece_length,
            words_at=space.take(lines * pieces * work.exact_bytes if pieces > 1 else 0),
        )
        if pieces > 1:
            starts = self.modules.function(module, "start_pieces")
            launches.append(
                self._with_scratch(module, "total_pieces", work, schedule, lines * pieces)
            )
            launches.append(self._teams(starts, work, schedule, lines * work.window.words))
        launches.append(self._with_scratch(module, "scan_pieces", work, schedule, lines * pieces))
        return self._job(work, launches, space.size)

    def _scan_quickly(self, work: Reduction, schedule: Schedule, space: Workspace) -> list[Launch]:
        lines, length = work.outputs, work.length
        module = Module("scan", _element(work.x_type, work.dtype))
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
        schedule = dataclasses.replace(
            schedule,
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
            starting = dataclasses.replace(schedule, lanes=_team_or_block(lines, splits))
            launches.append(self._teams(totals, work, schedule, lines * splits))
            launches.append(self._teams(starts, work, starting, lines))
        return [*launches, self._teams(kernel, work, schedule, lines * splits, SMALL_BLOCK)]

    def scatter(self, work: Reduction) -> Job:
        table = work.outputs * work.exact_bytes
        spreading = min(4096 // work.outputs, work.length // (64 * work.outputs), 64)
        copies = max(spreading, ceil_div(work.length, MAX_DEPOSITS), 1)
        space = Workspace()
        schedule = Schedule(
            splits=copies,
            lanes=work.outputs // work.kept[-1].extent,
            tile=work.kept[-1].extent,
            slots=_slots(work),
            unsettled_at=space.take(work.outputs),
            words_at=space.take(copies * table),
        )
        module = Module("tables")
        kernel = self.modules.function(module, "scatter")
        grid = clamp(ceil_div(work.length, BLOCK), 1, WAVES * self._resident(kernel, BLOCK))
        launches = [
            Launch(kernel, round_up(grid, copies), BLOCK, work.pack(schedule, self._forced)),
            self._with_scratch(module, "round_bins", work, schedule, work.outputs),
        ]
        return self._job(work, launches, space.size, zeroed=space.size)

    def each_state(self, kernel: str, work: Reduction) -> Job:
        if work.outputs == 0:
            return self._job(work, [])
        schedule = Schedule(slots=_slots(work))
        return self._job(
            work, [self._with_scratch(Module("tables"), kernel, work, schedule, work.outputs)]
        )

    def elementwise(self, work: Elementwise) -> Job:
        if work.count == 0:
            return self._job(work, [])
        module = Module("elementwise", _element(work.dtype, *work.operand_types))
        kernel = self.modules.function(module, "elementwise")
        return self._job(
            work, [Launch(kernel, ceil_div(work.count, ELEMENTS_PER_BLOCK), BLOCK, work.pack())]
        )

    def group(self, work: Grouping) -> Job:
        kernel = self.modules.function(Module("grouping"), work.kernel)
        launch = Launch(kernel, max(ceil_div(work.count, BLOCK), 1), BLOCK, work.pack())
        return self._job(work, [launch], work.workspace, work.workspace)

    def fill_panels(self, work: Tile) -> Step:
        threads = {"cut_lines": work.fresh_lines * WARP}
        if isinstance(work, Residues):
            threads = {work.residue_kernel: work.items, "residue_facts": work.fresh_lines}
        return self._job(
            work.reduction, [self._on_tile(name, work, count) for name, count in threads.items()]
        )

    def gemms(self, gemms: list[Gemm]) -> Step:
        return self.modules.device.gemms(gemms)

    def finish_product(self, work: Tile) -> Job:
        space = Workspace()
        schedule = self._worklists(work.reduction, space)
        name = "finish_residues" if isinstance(work, Residues) else "finish_product"
        warps = work.a_lines * ceil_div(work.extents[2], PRODUCT_COLUMNS)
        finish = self._on_tile(name, work, warps * WARP, schedule=schedule)
        launches = [finish, self._finish_exactly(work.reduction, schedule)]
        return self._job(work.reduction, launches, space.size, _to_clear(finish))

    def survey_product(self, work: Tile) -> Job:
        blocks = (
            {"survey_elements": SAMPLES, "pick_moduli": 1}
            if isinstance(work, Residues)
            else {"survey_product": 1}
        )
        return self._job(
            work.reduction,
            [self._on_tile(name, work, n * BLOCK, BLOCK) for name, n in blocks.items()],
        )

    def may_wait(self, stream: int) -> bool:
        with self.modules.device.housekeeping():
            return not self.modules.device.is_capturing(stream)

    def _on_tile(
        self,
        name: str,
        work: Tile,
        threads: int,
        block: int = SMALL_BLOCK,
        schedule: Schedule | None = None,
    ) -> Launch:
        kernel = self.modules.function(
            Module("residues" if isinstance(work, Residues) else "product"), name
        )
        reduction = work.reduction.pack(schedule or Schedule(), self._forced)
        return Launch(
            kernel,
            ceil_div(threads, block),
            block,
            work.pack(reduction, PRODUCT_COLUMNS, masks_by_word=True),
        )

    def _worklists(self, work: Reduction, space: Workspace) -> Schedule:
        """Room for the exact route to take every output; see _kernels/cuda/worklist.h."""
        space.take(COUNTS_BYTES)
        sparse = work.index_type is not None
        terms = work.length * work.outputs // (work.kept[-1].extent if sparse else 1)
        piece_length = clamp(ceil_div(terms, EXACT_PIECES), 8192, MAX_DEPOSITS)
        # An output of several pieces has fewer than twice as many as its length alone accounts for.
        partials = 2 * terms // piece_length if work.length > piece_length else 0
        long_outputs = min(work.outputs, terms // SHORT_EXACT) if work.length > SHORT_EXACT else 0
        short_outputs = work.outputs if sparse or not long_outputs else 0
        return Schedule(
            short_length=SHORT_EXACT,
            piece_length=piece_length,
            piece_capacity=long_outputs + partials,
            partial_capacity=partials,
            slots=_slots(work),
            unsettled_at=space.take(8 * short_outputs),
            pieces_at=space.take(PIECE_BYTES * (long_outputs + partials)),
            tickets_at=space.take(8 * partials),
            words_at=space.take(work.exact_bytes * partials),
        )

    def _finish_exactly(self, work: Reduction, schedule: Schedule) -> Launch:
        items = max(work.outputs, schedule.piece_capacity * schedule.slots)
        return self._with_scratch(_exact_module(work), "finish_exactly", work, schedule, items)

    def _exact_only(self, work: Reduction, schedule: Schedule, space: Workspace) -> Job:
        defer = self.modules.function(Module("tables"), "defer_all")
        launches = [
            self._teams(defer, work, schedule, work.outputs),
            self._finish_exactly(work, schedule),
        ]
        return self._job(work, launches, space.size, _to_clear(launches[0]))

    def _resident(self, kernel: Any, block: int, shared: int = 0) -> int:
        with self.modules.device.housekeeping():
            return self.modules.device.resident_blocks(kernel, block, shared)

    def _teams(
        self, kernel: Any, work: Reduction, schedule: Schedule, teams: int, block: int = BLOCK
    ) -> Launch:
        grid = ceil_div(teams * schedule.lanes, block)
        return Launch(kernel, grid, block, work.pack(schedule, self._forced))

    def _with_scratch(
        self, module: Module, name: str, work: Reduction, schedule: Schedule, items: int
    ) -> Launch:
        """A kernel whose blocks hold `slots` accumulators each, and loop over the items."""
        kernel = self.modules.function(module, name)
        shared = schedule.slots * work.exact_bytes
        grid = min(ceil_div(items, schedule.slots), self._resident(kernel, SMALL_BLOCK, shared))
        return Launch(kernel, grid, SMALL_BLOCK, work.pack(schedule, self._forced), shared)

    def _job(
        self,
        work: Reduction | Elementwise | Grouping,
        launches: list[Launch],
        workspace: int = 0,
        zeroed: int = 0,
    ) -> Job:
        return CudaJob(self, self.modules, work, launches, workspace, zeroed)
