"""Grids for the steps around GEMM in a dense product."""

from samebits._core.layout import Workspace, ceil_div
from samebits._core.schema import Struct
from samebits._plans.base import Job, Step
from samebits._plans.cuda import cublas
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.families import NARROW_ELEMENTS
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.plan_fused import VECTOR_BYTES
from samebits._plans.cuda.plan_staged import StagedPlanner
from samebits._plans.cuda.planner import BLOCK, SHORT_EXACT, SMALL_BLOCK, WARP, element_of, to_clear
from samebits._plans.work.product import Gemm, Tile
from samebits._plans.work.reduction import REDUCTION, Reduction
from samebits._plans.work.residues import SAMPLES, Residues

PRODUCT_COLUMNS, FOURS_ROWS = 256, 4  # for one warp to finish
MOST_FOR_A_WARP = 4096  # terms of an element that it repairs alone


class ProductPlanner(StagedPlanner):
    def bound_norms(self, work: Reduction) -> Job:
        lines, size = work.kept[0], work.x_type.size
        width = VECTOR_BYTES // size
        if work.x_type.name not in NARROW_ELEMENTS:
            return self.reduce(work)
        if work.run.x == size and work.length % width == 0:
            name, threads = "norms_along", lines.extent * WARP
        elif lines.x == size and lines.extent % (2 * width) == 0:
            name, threads = "norms_across", lines.extent // (2 * width) * BLOCK
        else:
            return self.reduce(work)
        kernel = self.modules.function(Module("norms", work.x_type.name), name)
        return self._job(work, [self._teams(kernel, work, REDUCTION, threads)])

    def fill_panels(self, work: Tile) -> Step:
        threads = {"cut_lines": work.fresh_lines * WARP}
        if isinstance(work, Residues):
            threads = {work.residue_kernel: work.items, "residue_facts": work.fresh_lines}
        return self._job(
            work.reduction, [self._on_tile(name, work, count) for name, count in threads.items()]
        )

    def gemms(self, gemms: list[Gemm]) -> Step:
        return cublas.gemms(self.modules.device.cublas, gemms)

    def finish_product(self, work: Tile) -> Job:
        space = Workspace()
        schedule = self._worklists(work.reduction, space)
        name = work.finish_kernel if isinstance(work, Residues) else "finish_product"
        rows, columns = (FOURS_ROWS, 4 * WARP) if name == "finish_fours" else (1, PRODUCT_COLUMNS)
        warps = ceil_div(work.a_lines, rows) * ceil_div(work.extents[2], columns)
        share = rows if name == "finish_fours" else columns
        finish = self._on_tile(name, work, warps * WARP, schedule=schedule, share=share)
        careful = self._repair_carefully(work.reduction, schedule)
        launches = [finish, *careful, self._finish_exactly(work.reduction, schedule)]
        return self._job(work.reduction, launches, space.size, to_clear(finish))

    def _repair_carefully(self, work: Reduction, schedule: Struct) -> list[Launch]:
        element = element_of(work.x_type, work.y_type)
        if element not in NARROW_ELEMENTS or work.length <= SHORT_EXACT or self._forced:
            return []
        kernel = self.modules.function(Module("repair", element), "repair_carefully")
        lanes = WARP if work.length <= MOST_FOR_A_WARP else BLOCK
        teams = min(work.outputs, self._resident(kernel, BLOCK) * BLOCK // lanes)
        return [self._teams(kernel, work, schedule(lanes=lanes), teams)]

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

    def _on_tile(
        self,
        name: str,
        work: Tile,
        threads: int,
        block: int = SMALL_BLOCK,
        schedule: Struct = REDUCTION,
        share: int = 0,
    ) -> Launch:
        kernel = self.modules.function(
            Module("residues" if isinstance(work, Residues) else "product"), name
        )
        reduction = work.reduction.fields(self._forced) | schedule.fields
        parameters = work.pack(work.fields(reduction, share, masks_by_word=True))
        return Launch(kernel, ceil_div(threads, block), block, parameters)
