"""What the planners of all kernel families share: launches, and the exact route's worklists."""

from typing import Any

from samebits._core import settings
from samebits._core.dtypes import DType
from samebits._core.layout import Workspace, ceil_div, clamp
from samebits._core.schema import Struct, constants
from samebits._native import Runner
from samebits._plans.base import Backend, Job, Work
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.families import EXACT_ELEMENTS
from samebits._plans.cuda.job import Launch, cuda_job
from samebits._plans.cuda.modules import Modules
from samebits._plans.work.reduction import REDUCTION, Reduction
from samebits._plans.work.window import MAX_DEPOSITS

WARP, BLOCK, SMALL_BLOCK = constants("cuda/grid.h", "kWarp", "kBlock", "kSmallBlock")
COUNTS_BYTES = len(Struct("cuda/worklist.h", "WorkCounts").pack())
PIECE_BYTES = len(Struct("cuda/worklist.h", "Piece").pack())

# Tuned on an H100, like the other planners' constants. They move speed, never bits.
WAVES = 2  # times the threads that fit on the device, to even out the last ones to finish
SHORT_EXACT = 256
EXACT_PIECES = 2048
SHARED_BYTES = 40 << 10  # for a block's accumulators; every GPU allows 48 KiB
TABLE_BYTES = 48 << 20


def floor_power_of_two(value: int) -> int:
    return 1 << max(value.bit_length() - 1, 0)


def element_of(*dtypes: DType) -> str:
    """The element of the module for these operands."""
    return dtypes[0].name if dtypes[0].is_float and len(set(dtypes)) == 1 else "any"


def slots_for(work: Reduction) -> int:
    return min(floor_power_of_two(SHARED_BYTES // work.exact_bytes), SMALL_BLOCK)


def _exact_module(work: Reduction) -> Module:
    element = element_of(work.x_type, work.y_type)
    return Module(
        f"exact_{work.terms.name.lower()}", element if element in EXACT_ELEMENTS else "any"
    )


def to_clear(first: Launch) -> int:
    """The bytes of the worklist to zero beforehand; a single block does that itself."""
    return COUNTS_BYTES if first.grid > 1 else 0


class Planner(Backend):
    def __init__(self, modules: Modules, *, on_trial: bool = False) -> None:
        self.name = modules.device.name
        self.modules = modules
        self._on_trial = on_trial

    @property
    def _forced(self) -> bool:
        return settings.current().force_exact and not self._on_trial

    @property
    def runner(self) -> Runner:
        return self.modules.device.runner

    def _worklists(self, work: Reduction, space: Workspace) -> Struct:
        """Room for the exact route to take every output; see _kernels/cuda/worklist.h."""
        space.take(COUNTS_BYTES)
        sparse = work.index_type is not None
        terms = work.length * work.outputs // (work.kept[-1].extent if sparse else 1)
        piece_length = clamp(ceil_div(terms, EXACT_PIECES), 8192, MAX_DEPOSITS)
        # An output of several pieces has fewer than twice as many as its length alone accounts for.
        partials = 2 * terms // piece_length if work.length > piece_length else 0
        long_outputs = min(work.outputs, terms // SHORT_EXACT) if work.length > SHORT_EXACT else 0
        short_outputs = work.outputs if sparse or not long_outputs else 0
        worklist = {
            "short_length": SHORT_EXACT,
            "piece_length": piece_length,
            "piece_capacity": long_outputs + partials,
            "partial_capacity": partials,
            "short_outputs_at": space.take(8 * short_outputs),
            "pieces_at": space.take(PIECE_BYTES * (long_outputs + partials)),
            "tickets_at": space.take(8 * partials),
            "partials_at": space.take(work.exact_bytes * partials),
        }
        return REDUCTION(worklist=worklist)

    def _finish_exactly(self, work: Reduction, schedule: Struct) -> Launch:
        items = max(work.outputs, schedule.fields["worklist"]["piece_capacity"] * slots_for(work))
        return self._with_scratch(_exact_module(work), "finish_exactly", work, schedule, items)

    def _exact_only(self, work: Reduction, schedule: Struct, space: Workspace) -> Job:
        defer = self.modules.function(Module("tables"), "defer_all")
        launches = [
            self._teams(defer, work, schedule, work.outputs),
            self._finish_exactly(work, schedule),
        ]
        return self._job(work, launches, space.size, to_clear(launches[0]))

    def _resident(self, kernel: Any, block: int, shared: int = 0) -> int:
        with self.modules.device.housekeeping():
            return self.modules.device.resident_blocks(kernel, block, shared)

    def _teams(
        self, kernel: Any, work: Reduction, schedule: Struct, teams: int, block: int = BLOCK
    ) -> Launch:
        grid = ceil_div(teams * schedule.fields.get("lanes", 1), block)
        return Launch(kernel, grid, block, work.pack(schedule, self._forced))

    def _with_scratch(
        self, module: Module, name: str, work: Reduction, schedule: Struct, items: int
    ) -> Launch:
        """A kernel whose blocks hold `slots` accumulators each, and loop over the items."""
        kernel, slots = self.modules.function(module, name), slots_for(work)
        shared = slots * work.exact_bytes
        grid = min(ceil_div(items, slots), self._resident(kernel, SMALL_BLOCK, shared))
        return Launch(
            kernel, grid, SMALL_BLOCK, work.pack(schedule(slots=slots), self._forced), shared
        )

    def _job(
        self,
        work: Work,
        launches: list[Launch],
        workspace: int = 0,
        zeroed: int = 0,
    ) -> Job:
        return cuda_job(self, work, launches, workspace, zeroed)
