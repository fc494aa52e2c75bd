"""Grids for random draws."""

from samebits._core.layout import Workspace, ceil_div, clamp
from samebits._core.schema import Struct, constant
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, WARP, Planner, element_of
from samebits._plans.work.draw import (
    CANDIDATE_BYTES,
    Covariance,
    Dirichlet,
    DistinctSample,
    Draw,
    Fill,
    Sample,
    Shuffle,
    Slopes,
    Subset,
    is_idle,
)

MOST_BLOCKS_A_THREAD = 32  # they share the cost of deriving a key
SERIAL_TILES = 16  # more than this are scanned by a block
SERIAL_ORDER = 8  # a larger covariance matrix is factorised by a block
MERGE_WAYS = constant("cuda/distinct.cu", "kWays")


class RandomPlanner(Planner):
    def draw(self, work: Draw) -> Job:
        if is_idle(work):
            return self._job(work, [])
        if isinstance(work, Fill):
            return self._fill_by_rejection(work) if work.rejects else self._fill(work)
        if isinstance(work, Slopes):
            launch = self._threads(Module("draw_slopes"), "write_slopes", work.pack(), work.items)
            return self._job(work, [launch])
        if isinstance(work, Covariance):
            return self._factorise(work)
        if isinstance(work, Subset):
            return self._subset(work)
        if isinstance(work, Shuffle):
            return self._shuffle(work)
        return self._sample(work) if isinstance(work, Sample) else self._sample_distinct(work)

    def _threads(self, module: Module, kernel: str, parameters: bytes, threads: int) -> Launch:
        function = self.modules.function(module, kernel)
        return Launch(function, ceil_div(threads, BLOCK), BLOCK, parameters)

    def _share(self, blocks: int) -> int:
        """Philox blocks for each thread, such that the threads fill the device several times."""
        return clamp(
            blocks // (8192 * self.modules.device.multiprocessors), 1, MOST_BLOCKS_A_THREAD
        )

    def _fill(self, work: Fill) -> Job:
        module, share = Module("fill", element_of(work.dtype)), self._share(work.items)
        kernel = work.distribution + ("_varying" if work.axes else "")
        threads = ceil_div(work.items, share)
        return self._job(work, [self._threads(module, kernel, work.pack(share), threads)])

    def _fill_by_rejection(self, work: Fill) -> Job:
        module, share = Module("rejection"), self._share(work.items)
        kernel, threads = f"{work.distribution}_draws", ceil_div(work.items, share)
        draws = self._threads(module, kernel, work.pack(share), threads)
        if not isinstance(work, Dirichlet):
            return self._job(work, [draws])
        lines = self._threads(module, "normalise_lines", work.pack_lines(), work.lines)
        return self._job(work, [draws, lines], work.workspace)

    def _factorise(self, work: Covariance) -> Job:
        team, size = ("threads", 1) if work.order <= SERIAL_ORDER else ("blocks", BLOCK)
        kernel, threads = f"factorise_by_{team}", work.items * size
        launch = self._threads(Module("covariance"), kernel, work.pack(), threads)
        return self._job(work, [launch], work.items * work.slot_bytes)

    def _subset(self, work: Subset) -> Job:
        launches = [
            self._threads(Module("subset"), kernel, work.pack(), work.items)
            for kernel in ("list_partners", "follow_partners")
        ]
        return self._job(work, launches, *work.table_bytes)

    def _shuffle(self, work: Shuffle) -> Job:
        launches = [
            self._threads(Module("shuffle"), kernel, work.pack(), work.places)
            for kernel in ("list_steps", "follow_steps")
        ]
        return self._job(work, launches, 16 * work.places, zeroed=8 * work.places)

    def _sample(self, work: Sample) -> Job:
        module, space = Module("sample"), Workspace()
        schedule, guide_length = work.lay_out(self._forced, space)
        parameters, tile_threads = work.pack(schedule), work.tables * work.tiles * WARP
        launches = [self._threads(module, "weigh_tiles", parameters, tile_threads)]
        if work.tiles > 1:
            lanes = BLOCK if work.tiles > SERIAL_TILES else 1
            scanning = work.pack(schedule, lanes=lanes)
            launches.append(self._threads(module, "start_tiles", scanning, work.tables * lanes))
        if guide_length:
            entries = work.tables * guide_length
            launches.append(self._threads(module, "write_prefixes", parameters, tile_threads))
            launches.append(self._threads(module, "write_guides", parameters, entries))
        if work.draws and work.length > WARP and not guide_length:
            threads = work.count * work.draws * WARP
            launches.append(self._threads(module, "draw_by_warps", parameters, threads))
        else:
            share = self._share(work.blocks)
            drawing, threads = work.pack(schedule, share=share), ceil_div(work.blocks, share)
            launches.append(self._threads(module, "draw_indices", drawing, threads))
        return self._job(work, launches, space.size)

    def _sample_distinct(self, work: DistinctSample) -> Job:
        module, launches = Module("distinct"), []
        runs, length = ceil_div(work.length, WARP), min(WARP, work.kept)
        steps = [("rank_keys", runs * WARP, (0, 0, runs, length))]
        while runs > 1:
            merged = ceil_div(runs, MERGE_WAYS), min(MERGE_WAYS * length, work.kept)
            steps.append(("merge_runs", merged[0] * MERGE_WAYS * length, (runs, length, *merged)))
            runs, length = merged
        # The steps write to two buffers in turn, and the last one to neither.
        written = [work.count * sizes[2] * sizes[3] * CANDIDATE_BYTES for *_, sizes in steps[:-1]]
        space = Workspace()
        buffers = [space.take(max(written[k::2], default=0)) for k in range(2)]
        for k, (kernel, threads, sizes) in enumerate(steps):
            fields = dict(
                zip(("runs", "length", "merged_runs", "merged_length"), sizes, strict=True)
            )
            merge = Struct("cuda/distinct.cu", "Merge", fields)
            parameters = work.pack(merge, from_at=buffers[1 - k % 2], to_at=buffers[k % 2])
            launches.append(self._threads(module, kernel, parameters, work.count * threads))
        return self._job(work, launches, space.size)
