"""Grids for the steps around GEMM in a dense product."""

from samebits._core.layout import Workspace, ceil_div
from samebits._core.schema import Struct
from samebits._plans.base import Job, Step
from samebits._plans.cuda import cublas
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.plan_fused import FusedPlanner
from samebits._plans.cuda.planner import BLOCK, SMALL_BLOCK, WARP, to_clear
from samebits._plans.work.product import Gemm, Tile
from samebits._plans.work.reduction import REDUCTION
from samebits._plans.work.residues import SAMPLES, Residues

PRODUCT_COLUMNS, FOURS_ROWS = 256, 4  # for one warp to finish


class ProductPlanner(FusedPlanner):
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
        launches = [finish, self._finish_exactly(work.reduction, schedule)]
        return self._job(work.reduction, launches, space.size, to_clear(finish))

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
