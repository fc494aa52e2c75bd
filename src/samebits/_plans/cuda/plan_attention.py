"""Attention as a few launches for each batch of heads; see docs/attention.md."""

import math
from collections.abc import Iterator
from typing import Any

from samebits._core import settings
from samebits._core.dtypes import BOOL
from samebits._core.layout import Workspace, ceil_div, round_up
from samebits._core.schema import Fields, Struct, constants
from samebits._plans.base import Job
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.job import Launch
from samebits._plans.cuda.planner import BLOCK, SHARED_BYTES, SMALL_BLOCK, WARP, Planner
from samebits._plans.work.attention import Attending

SOURCE = "cuda/attention.cu"
TILE, STEP, CHAIN_STEPS = constants(SOURCE, "kTile", "kStep", "kChainSteps")
NO_PAIRS, LATER_KEYS, IF_MODERATE = constants(
    SOURCE, "kNoPairs", "kLaterKeys", "kLaterKeysIfModerate"
)
BOARD_BYTES = 32 << 10
FLAG_BYTES = 8

# The bounds hold up to these.
MOST_TERMS, MOST_WIDTH, MODERATE_SCALE = 1 << 22, 1 << 16, 2.0**20

FEW_QUERIES = 8
BATCH_BYTES = 1 << 30  # larger batches of heads gain nothing
ROW_LANES = (256, 8), (2048, WARP), (MOST_TERMS, SMALL_BLOCK)  # for up to so many keys


def error_factor(terms: int, chain: int) -> float:
    """Bounds a sum's error and the test's own roundings, over the product of its lines' sizes.

    A term meets the roundings of its chain, and one for each chain. The last factor covers the
    float32 sum of a line's magnitudes.
    """
    return math.ldexp(min(terms, chain) + ceil_div(terms, chain) + 2, -53) * 1.04


class _Batch:
    """The matrices of `heads` heads of keys in the workspace, and the launches that use them."""

    def __init__(self, work: Attending, heads: int, forced: bool) -> None:
        self.work, self.forced = work, forced
        self.space = Workspace()
        self.space.take(FLAG_BYTES)
        sharing, is_backward = heads * work.group, work.gradient is not None
        self.q = self._matrices(sharing, work.queries, work.width)
        self.k = self._matrices(heads, work.keys, work.width)
        self.v = self._matrices(heads, work.keys, work.value_width)
        self.g = self._matrices(sharing * is_backward, work.queries, work.value_width)
        self.weights = self._matrices(sharing, work.queries, work.keys)
        self.pulls = self._matrices(sharing * is_backward, work.queries, work.keys)
        self.totals_at = self.space.take(4 * sharing * work.queries)
        self.skipping = LATER_KEYS if work.is_causal else NO_PAIRS
        if work.is_causal and is_backward:
            adds = work.mask is not None and work.mask[2] is not BOOL
            grows = not (abs(work.scale) < MODERATE_SCALE > 1 / work.kept_share)
            self.skipping = NO_PAIRS if adds or grows else IF_MODERATE

    def _matrices(self, heads: int, rows: int, columns: int) -> Fields:
        pitch = round_up(columns, TILE)
        size = round_up(rows, TILE) * pitch
        return {"at": self.space.take(4 * heads * size), "head_size": size, "pitch": pitch}

    def launches(self, first: int, heads: int) -> Iterator[tuple[Any, ...]]:
        """Each with its kernel's name."""
        work, sharing = self.work, heads * self.work.group
        common = {
            "heads": work.fields(self.forced)(first_head=first).fields,
            "padded_queries": (queries := round_up(work.queries, TILE)),
            "padded_keys": (keys := round_up(work.keys, TILE)),
        }
        copies = Struct(SOURCE, "Copies", common).pack(
            to=[self.q, self.k, self.v, {}, self.g],
            query_tiles=sharing * queries // TILE,
            is_backward=work.gradient is not None,
        )
        yield "copy_operands", (sharing * queries + heads * keys) // TILE, BLOCK, copies

        lanes = next(lanes for most, lanes in ROW_LANES if work.keys <= most)
        rows = Struct(SOURCE, "Rows", common).pack(
            lanes=lanes,
            skipping=self.skipping,
            weights_at=self.weights["at"],
            pulls_at=self.pulls["at"],
            totals_at=self.totals_at,
        )
        by_rows = sharing * round_up(work.queries, STEP) * lanes // SMALL_BLOCK, SMALL_BLOCK, rows

        def pairs(left: Fields, right: Fields, result: Fields, width: int) -> tuple[Any, ...]:
            sizes = sharing, work.queries, work.keys, width
            fields = {"result": result, "error_factor": error_factor(width, width)}
            return self._product("multiply_pairs", left, right, *sizes, **fields)

        def summed(output: int, left: Fields, right: Fields, width: int, **fields: Any) -> Any:
            name, each, lines, terms = "sum_over_keys", work.group, work.queries, work.keys
            if output:
                name, each, lines, terms = "sum_over_queries", 1, work.keys, work.queries
            fields["result"] = {"at": first * each * lines * width * work.dtype.size}
            depth = round_up(terms, STEP) * work.group // each
            fields |= {"output": output, "error_factor": error_factor(depth, CHAIN_STEPS * STEP)}
            return self._product(name, left, right, heads * each, lines, width, terms, **fields)

        yield pairs(self.q, self.k, self.weights, work.width)
        if not work.gradient:
            yield "weigh_rows", *by_rows
            yield summed(0, self.weights, self.v, work.value_width, totals_at=self.totals_at)
            return
        yield pairs(self.g, self.v, self.pulls, work.value_width)
        yield "differentiate_rows", *by_rows
        yield summed(0, self.pulls, self.k, work.width, cleans=True, scale=work.scale)
        yield summed(1, self.pulls, self.q, work.width, cleans=True, scale=work.scale)
        yield summed(2, self.weights, self.g, work.value_width, scale=1.0)

    def _product(
        self,
        name: str,
        left: Fields,
        right: Fields,
        heads: int,
        rows: int,
        columns: int,
        terms: int,
        **fields: Any,
    ) -> tuple[Any, ...]:
        parameters = Struct(SOURCE, "Product", fields).pack(
            left=left,
            right=right,
            group=self.work.group,
            rows=rows,
            columns=columns,
            terms=terms,
            skipping=self.skipping,
            forced=self.forced,
        )
        grid = heads * ceil_div(rows, TILE) * ceil_div(columns, TILE)
        return name, grid, SMALL_BLOCK, parameters, BOARD_BYTES


class AttentionPlanner(Planner):
    def attend(self, work: Attending) -> Job | None:
        return self._for_few_queries(work) or self._in_batches(work)

    def _for_few_queries(self, work: Attending) -> Job | None:
        lines = work.width, work.width, work.value_width, work.keys  # the query is in float64
        shared = 4 * sum(round_up(length, TILE) for length in lines)
        if work.gradient or work.queries > FEW_QUERIES or shared >= SHARED_BYTES - 1024:
            return None
        kernel = self.modules.function(Module("attention_few", work.dtype.name), "attend_few")
        grid, parameters = work.heads * work.group * work.queries, work.fields(self._forced).pack()
        return self._job(work, [Launch(kernel, grid, BLOCK, parameters, shared)])

    def _in_batches(self, work: Attending) -> Job | None:
        terms = max(work.keys, work.group * round_up(work.queries, STEP))
        if terms > MOST_TERMS or max(work.width, work.value_width) > MOST_WIDTH:
            return None
        least, room = _Batch(work, 1, False).space.size, settings.current().workspace
        if least > room or work.heads * work.group >= 1 << 31:
            return None
        batches = ceil_div(work.heads, max(min(room, BATCH_BYTES) // least, 1))
        heads = ceil_div(work.heads, batches)
        batch, module = _Batch(work, heads, self._forced), Module("attention", work.dtype.name)
        launches = [
            Launch(self.modules.function(module, name), *rest)
            for first in range(0, work.heads, heads)
            for name, *rest in batch.launches(first, min(heads, work.heads - first))
        ]
        return self._job(work, launches, batch.space.size, FLAG_BYTES if work.gradient else 0)
