"""Attention as one launch for few queries, or as a few for each batch; see docs/attention.md."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from samebits._core import settings
from samebits._core.dtypes import BOOL
from samebits._core.layout import Workspace, ceil_div, clamp, round_up
from samebits._core.schema import Fields, Struct, constants
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, SMALL_BLOCK, WARP, Planner
from samebits._plans.work.attention import Attending

COPIES, ROWS = Struct("cuda/attention.cu", "Copies"), Struct("cuda/attention.cu", "Rows")
PRODUCT = Struct("cuda/attention_tile.h", "TileProduct")
TWO_PRODUCTS = Struct("cuda/attention.cu", "TwoProducts")
TILE, STEP, CHAIN_STEPS = constants("cuda/attention.h", "kTile", "kStep", "kChainSteps")
NO_PAIRS, LATER_KEYS, IF_MODERATE = constants(
    "cuda/attention.h", "kNoPairs", "kLaterKeys", "kLaterKeysIfModerate"
)
FEW = Struct("cuda/attention_few.cu", "Few")
ALL_PHASES, *PHASES = constants(
    "cuda/attention_few.cu", "kAllPhases", "kMultiplying", "kWeighing", "kMixing", "kMerging"
)
STAGE_BYTES = 2 * 2 * 4 * TILE * STEP  # two stages of two factors' float32s
FEW_BYTES = 38 << 10  # of 48 KiB, what attend_few leaves for its lines
FLAG_BYTES, MEASURE_BYTES, TRIAL_BYTES = 8, 8, 16 << 20

# The bounds hold up to these.
MOST_TERMS, MOST_WIDTH, MODERATE_FACTOR = 1 << 22, 1 << 16, 2.0**10

FEW_QUERIES, SLICE_KEYS = 8, 512
LONG_KEYS = 8192  # from which a step of queries leaves most of the device idle
MOST_STRIP, STRIP_BLOCKS = 4, 12  # tiles, while that leaves so many blocks for each multiprocessor
ROW_LANES = (256, 8), (512, 16), (2048, WARP), (MOST_TERMS, SMALL_BLOCK)  # for up to so many keys


def error_factor(terms: int, chain: int) -> float:
    """Bounds a sum's error and the test's own roundings, over the product of its lines' sizes.

    A term meets the roundings of its chain, and one for each chain. The last factor covers the
    float32 sum of a line's magnitudes.
    """
    return math.ldexp(min(terms, chain) + ceil_div(terms, chain) + 2, -53) * 1.04


def _skipping(work: Attending) -> int:
    """In a gradient a masked pair has terms, which are zeros only while nothing overflows."""
    if not (work.is_causal and work.gradient):
        return LATER_KEYS if work.is_causal else NO_PAIRS
    adds = work.mask is not None and work.mask[2] is not BOOL
    is_moderate = abs(work.scale) < MODERATE_FACTOR and work.kept_share > 1 / MODERATE_FACTOR
    return IF_MODERATE if is_moderate and not adds else NO_PAIRS


class _Matrices:
    """The workspace for some heads of keys, and a band of the queries that share them."""

    def __init__(self, work: Attending, heads: int, band: int) -> None:
        self.space = Workspace()
        self.space.take(FLAG_BYTES)
        sharing, is_backward = heads * work.group, work.gradient is not None
        self.q = self._take(sharing, band, work.width)
        self.k = self._take(heads, work.keys, work.width)
        self.v = self._take(heads, work.keys, work.value_width)
        self.g = self._take(sharing * is_backward, band, work.value_width)
        self.weights = self._take(sharing, band, work.keys)
        self.pulls = self._take(sharing * is_backward, band, work.keys)
        self.totals_at = self.space.take(4 * sharing * work.queries)

    def _take(self, heads: int, rows: int, columns: int) -> Fields:
        pitch, rows = round_up(columns, TILE), round_up(rows, TILE)
        return {
            "at": self.space.take(4 * heads * rows * pitch),
            "head_size": rows * pitch,
            "pitch": pitch,
            "measures_at": self.space.take(MEASURE_BYTES * heads * rows),
            "head_rows": rows,
        }


class _Batch(NamedTuple):
    """What one round of launches takes."""

    work: Attending
    m: _Matrices
    heads: range
    band: range
    kernel: Callable[[str], Any]
    forced: bool
    multiprocessors: int

    def launches(self) -> Iterator[Launch]:
        work, m = self.work, self.m
        yield self._copies()
        yield self._pairs(m.q, m.k, m.weights, work.width)
        if not work.gradient:
            yield self._rows("weigh_rows")
            yield self._over_keys(m.weights, m.v, work.value_width, totals_at=m.totals_at, scale=1)
            return
        yield self._pairs(m.g, m.v, m.pulls, work.value_width)
        yield self._rows("differentiate_rows")
        yield self._over_keys(m.pulls, m.k, work.width, cleans=True, scale=work.scale)
        yield self._over_queries()

    @property
    def _sharing(self) -> int:
        return len(self.heads) * self.work.group

    def _with_heads(self, struct: Struct) -> Struct:
        heads = self.work.fields(self.forced)(first_head=self.heads.start)
        return struct(heads=heads.fields, first_query=self.band.start, band=len(self.band))

    def _copies(self) -> Launch:
        m, tiles = self.m, self._sharing * ceil_div(len(self.band), TILE)
        parameters = self._with_heads(COPIES).pack(
            to=[m.q, m.k, m.v, {}, m.g], query_tiles=tiles, is_backward=bool(self.work.gradient)
        )
        grid = tiles + len(self.heads) * ceil_div(self.work.keys, TILE)
        return Launch(self.kernel("copy_operands"), grid, BLOCK, parameters)

    def _rows(self, name: str) -> Launch:
        lanes = next(lanes for most, lanes in ROW_LANES if self.work.keys <= most)
        parameters = self._with_heads(ROWS)(lanes=lanes, skipping=_skipping(self.work)).pack(
            weights=self.m.weights, pulls=self.m.pulls, totals_at=self.m.totals_at
        )
        grid = self._sharing * round_up(len(self.band), STEP) * lanes // SMALL_BLOCK
        return Launch(self.kernel(name), grid, SMALL_BLOCK, parameters)

    def _pairs(self, left: Fields, right: Fields, result: Fields, width: int) -> Launch:
        down, across = (
            self._sharing * ceil_div(len(self.band), TILE),
            ceil_div(self.work.keys, TILE),
        )
        strip = clamp(down * across // (STRIP_BLOCKS * self.multiprocessors), 1, MOST_STRIP)
        product = self._product(left, right, len(self.band), self.work.keys, width)
        parameters = product.pack(
            result=result, strip=strip, error_factor=error_factor(width, width)
        )
        return self._tiles("multiply_pairs", down * ceil_div(across, strip), parameters)

    def _over_keys(self, left: Fields, right: Fields, width: int, **fields: Any) -> Launch:
        work = self.work
        parameters = self._product(left, right, len(self.band), width, work.keys)(**fields).pack(
            heads=self._sharing,
            result=self._output(work.group, work.queries, width),
            error_factor=error_factor(round_up(work.keys, STEP), CHAIN_STEPS * STEP),
        )
        grid = self._sharing * ceil_div(len(self.band), TILE) * ceil_div(width, TILE)
        return self._tiles("sum_over_keys", grid, parameters)

    def _over_queries(self) -> Launch:
        work, m = self.work, self.m
        factor = error_factor(work.group * round_up(work.queries, STEP), CHAIN_STEPS * STEP)

        def gradient(left: Fields, right: Fields, width: int, **fields: Any) -> Fields:
            product = self._product(left, right, work.keys, width, work.queries)(**fields)
            result = self._output(1, work.keys, width)
            return product(heads=len(self.heads), result=result, error_factor=factor).fields

        both = (
            gradient(m.pulls, m.q, work.width, output=1, cleans=True, scale=work.scale),
            gradient(m.weights, m.g, work.value_width, output=2, scale=1),
        )
        across = ceil_div(max(work.width, work.value_width), TILE)
        grid = 2 * len(self.heads) * ceil_div(work.keys, TILE) * across
        return self._tiles("sum_over_queries", grid, TWO_PRODUCTS.pack(of=both))

    def _product(self, left: Fields, right: Fields, rows: int, columns: int, terms: int) -> Struct:
        product = PRODUCT(left=left, right=right, rows=rows, columns=columns, terms=terms)
        product = product(group=self.work.group, first_row=self.band.start)
        return product(skipping=_skipping(self.work), forced=self.forced)

    def _output(self, sharing: int, rows: int, width: int) -> Fields:
        """Where this batch's heads start in an output."""
        at = self.heads.start * sharing * rows * width * self.work.dtype.size
        return {"at": at, "head_rows": rows}

    def _tiles(self, name: str, grid: int, parameters: bytes) -> Launch:
        return Launch(self.kernel(name), grid, SMALL_BLOCK, parameters, STAGE_BYTES)


def _parts(count: int, step: int) -> list[range]:
    return [range(first, min(first + step, count)) for first in range(0, count, step)]


class AttentionPlanner(Planner):
    def attend(self, work: Attending) -> Job | None:
        terms = max(work.keys, work.group * round_up(work.queries, STEP))
        if terms > MOST_TERMS or max(work.width, work.value_width) > MOST_WIDTH:
            return None
        if work.heads * work.group * work.queries >= 1 << 31:
            return None
        return self._for_few_queries(work) or self._in_batches(work)

    @property
    def _room(self) -> int:
        """A trial's arrays cannot go in tiles, so it does not depend on the setting."""
        return TRIAL_BYTES if self._on_trial else settings.current().workspace

    def _for_few_queries(self, work: Attending) -> Job | None:
        width, value_width = round_up(work.width, TILE), round_up(work.value_width, TILE)
        shared, rows = 8 * width + 4 * value_width, work.heads * work.group * work.queries
        if work.gradient or work.queries > FEW_QUERIES or shared > FEW_BYTES:
            return None
        kernel = self.modules.function(Module("attention_few", work.dtype.name), "attend_few")
        few = FEW(heads=work.fields(self._forced).fields)
        with_weights = shared + 4 * round_up(work.keys, TILE)
        is_busy = rows >= 2 * self.modules.device.multiprocessors
        if with_weights <= FEW_BYTES and (is_busy or work.keys <= 2 * SLICE_KEYS):
            parameters = few.pack(phase=ALL_PHASES, slices=1, slice_keys=work.keys)
            return self._job(work, [Launch(kernel, rows, BLOCK, parameters, with_weights)])
        slices, space = ceil_div(work.keys, SLICE_KEYS), Workspace()
        few = few(slices=slices, slice_keys=SLICE_KEYS)(
            weights_at=space.take(4 * rows * slices * SLICE_KEYS),
            facts_at=space.take(8 * rows),
            sums_at=space.take(16 * rows * slices * value_width),
        )
        if space.size > self._room:
            return None
        launches = [
            Launch(kernel, rows * blocks, BLOCK, few.pack(phase=phase), shared)
            for phase, blocks in zip(PHASES, (slices, 1, slices, 1), strict=True)
        ]
        return self._job(work, launches, space.size)

    def _in_batches(self, work: Attending) -> Job | None:
        if not work.gradient and work.queries <= STEP and work.keys >= LONG_KEYS:
            return None
        # The formula leaves keys past the last query out of a row's sums, NaN or not.
        if work.gradient and work.is_causal and work.keys > work.queries:
            return None
        # A key's gradient sums over all the queries, so only the result can go in bands.
        band, room = work.queries, self._room
        while (least := _Matrices(work, 1, band).space.size) > room:
            if work.gradient or band <= TILE:
                return None
            band = round_up(ceil_div(band, 2), TILE)
        heads = ceil_div(work.heads, ceil_div(work.heads, room // least))
        matrices = _Matrices(work, heads, band)
        kernel = functools.partial(self.modules.function, Module("attention", work.dtype.name))
        facts = self._forced, self.modules.device.multiprocessors
        launches = [
            launch
            for parts in itertools.product(_parts(work.heads, heads), _parts(work.queries, band))
            for launch in _Batch(work, matrices, *parts, kernel, *facts).launches()
        ]
        return self._job(work, launches, matrices.space.size, FLAG_BYTES if work.gradient else 0)
