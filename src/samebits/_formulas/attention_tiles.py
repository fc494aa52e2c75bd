"""Attention's operands, and the weights of some queries for some keys."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits import _primitives as d
from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.dtypes import BOOL, resolve, working_type
from samebits._core.layout import ceil_div, clamp, round_up
from samebits._formulas.blocks import Block, Span, block_size, cut, is_on_cpu, numbers
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Value, f
from samebits._formulas.operands import float_type
from samebits._formulas.rows import largest
from samebits._formulas.softmax import shifted_exp
from samebits._plans import default_float_mode
from samebits._primitives.shapes import broadcast_shape, check_broadcasts_to
from samebits.random._generator import streams_of

NAME = "scaled_dot_product_attention"
QUERIES, KEYS = -2, -1  # the axes of scores
BLOCK = 64  # keys that share a stream of dropout's draws; tiles are whole blocks

# Causal attention goes in bands of queries, each of which leaves out the keys after it.
MOST_BANDS = 16
CPU_BAND_SCORES, CPU_BAND_QUERIES = (
    1 << 18,
    128,
)  # that repay a band's calls, and its pass over keys


class Options(NamedTuple):
    dropout: float
    seed: Any  # as draw_seed gives it
    causal: bool
    scale: float
    grouped: bool


def _scores(products: Value, scale: Any, added: Any, seen: Value | None) -> Value:
    scores = f.fma(products, scale, added)
    return scores if seen is None else f.where(seen, scores, -math.inf)


def _dropped(x: Value, lost: Value, kept_share: Any) -> Value:
    return f.where(lost, 0, x / kept_share)


class Attention:
    """Arrays are (batch..., heads that share keys, length, features), in the working type."""

    def __init__(
        self,
        query: Any,
        key: Any,
        value: Any,
        mask: Any,
        options: Options,
        *,
        forward: bool,
        whole: bool,
    ) -> None:
        self.dtype, self.options = float_type(NAME, query, key, value), options
        self.moves = moves = moves_of(query)
        self.group = query.shape[-3] // key.shape[-3] if options.grouped else 1
        q, k, v = (d.convert(x, working_type(self.dtype)) for x in (query, key, value))
        q, k, v = self.split_heads(q), k[..., None, :, :], v[..., None, :, :]
        self.batch = broadcast_shape(NAME, *(tuple(x.shape[:-2]) for x in (q, k, v)))
        self.heads = dict(enumerate(self.batch, start=-2 - len(self.batch)))  # extents, by axis
        self.key_shape, self.value_shape = tuple(k.shape), tuple(v.shape)
        self.q = moves.xp.broadcast_to(q, (*self.batch, *q.shape[-2:]))
        self.queries, self.keys = q.shape[-2], k.shape[-2]
        self.most = math.inf if whole else block_size(q)

        # A value that is not finite must not meet a masked weight, so it spoils its key instead.
        # Without a mask it spoils every output, and the keys and values need no copies.
        spoils_all = forward and mask is None and not options.causal
        axes = tuple(range(v.ndim - 1 - spoils_all, v.ndim))
        zero_or_nan = d.sum_products(moves.constant(v), moves.zeros((), v), axes)
        self.spoilt = zero_or_nan if spoils_all else None
        if whole:  # where a spoilt key has no derivative
            k, v = moves.xp.where(zero_or_nan == 0, k, math.nan), moves.finite_or_zero(v)
        elif not spoils_all:
            k, v = d.subtract(k, zero_or_nan), moves.finite_or_zero(v)
        self.k, self.v = k, v

        self.mask = mask
        if mask is not None:
            shape = (*self.joined_batch, self.queries, self.keys)
            check_broadcasts_to(NAME, "attn_mask", tuple(mask.shape), shape)
            if whole and resolve(mask.dtype) is not BOOL:  # otherwise a tile at a time
                mask = d.convert(mask, q.dtype)
            self.mask = self.split_heads(mask.reshape((1,) * (2 - mask.ndim) + tuple(mask.shape)))

    @property
    def joined_batch(self) -> tuple[int, ...]:
        *batch, group = self.batch
        return (*batch[:-1], batch[-1] * group) if group > 1 else tuple(batch)

    def split_heads(self, x: Array) -> Any:
        if self.group == 1 or x.ndim < 3 or x.shape[-3] == 1:
            return x[..., None, :, :]
        return x.reshape((*x.shape[:-3], x.shape[-3] // self.group, self.group, *x.shape[-2:]))

    def join_heads(self, x: Array) -> Any:
        return x.reshape((*self.joined_batch, *x.shape[-2:]))

    def joined(self, parts: Sequence[Any]) -> Any:
        return parts[0] if len(parts) == 1 else self.moves.xp.concatenate(parts, -2)

    def bands(self) -> list[Span]:
        length, scores = self.queries, math.prod(self.batch) * self.queries * self.keys
        if not self.options.causal or self.most == math.inf:
            count = 1
        elif is_on_cpu(self.q):
            count = min(scores // CPU_BAND_SCORES, length // CPU_BAND_QUERIES)
        else:
            count = math.ceil(scores / self.most)  # so that they add next to no launches
        step = round_up(ceil_div(length or 1, clamp(count, 1, MOST_BANDS)), BLOCK)
        return [Span(first, min(step, length - first)) for first in range(0, length or 1, step)]

    def seen_by(self, band: Span) -> Span:
        return Span(0, min(band.start + band.size, self.keys) if self.options.causal else self.keys)


class Tile:
    """Some queries and some keys, of the heads in a block. The keys start at a whole BLOCK."""

    def __init__(self, attention: Attention, block: Block, rows: Span, keys: Span) -> None:
        self.a, self.rows, self.keys = attention, rows, keys
        self.heads = {axis: span for axis, span in block.items() if axis < QUERIES}
        self.q, self.k = self.of_rows(attention.q), self.of_keys(attention.k)
        self.v = self.of_keys(attention.v)
        self._lost = None

    def of_heads(self, x: Array) -> Any:
        return cut(x, self.heads)

    def of_rows(self, x: Array) -> Any:
        return cut(x, self.heads | {-2: self.rows})

    def of_keys(self, x: Array) -> Any:
        return cut(x, self.heads | {-2: self.keys})

    def scores(self) -> Any:
        a, seen, added = self.a, None, 0.0
        products = d.matmul(self.q, self.k.mT)
        mask = cut(a.mask, self.heads | {QUERIES: self.rows, KEYS: self.keys})
        if mask is not None and resolve(mask.dtype) is BOOL:
            seen = mask
        elif mask is not None:
            added = d.convert(mask, a.q.dtype)
            seen = added != -math.inf
        if a.options.causal:
            before = numbers(self.keys, a.q) <= numbers(self.rows, a.q)[:, None]
            seen = before if seen is None else seen & before
        return fused(_scores, products, a.options.scale, added, seen)

    def weights(self) -> tuple[Any, Any, Any]:
        """exp(score - shift), the shift and their sum, which are 0 and 1 in an empty row."""
        scores, xp = self.scores(), self.a.moves.xp
        last = (scores.ndim - 1,)
        shift = largest(scores, last)
        shift = xp.where(shift == -math.inf, 0, shift)
        weights = fused(shifted_exp, scores, shift)
        total = d.sum(weights, last, keepdims=True)
        return weights, shift, xp.where(total == 0, 1, total)

    def dropped(self, x: Array) -> Any:
        """x with the dropped weights' places zero, and the others over 1 - p."""
        if self.a.options.dropout == 0 or 0 in x.shape:
            return x
        if self._lost is None:
            self._lost = self._draw_lost()
        with default_float_mode():
            kept = 1 - self.a.options.dropout
        return fused(_dropped, x, self._lost, kept or 1)

    def _draw_lost(self) -> Any:
        a, (first, count) = self.a, self.keys
        blocks = numbers(Span(first // BLOCK, ceil_div(count, BLOCK)), a.q)
        heads = numbers(Span(0, math.prod(a.batch)), a.q).reshape((*a.batch, 1, 1))
        rows = self.of_heads(heads) * a.queries + numbers(self.rows, a.q)[:, None]
        streams = (rows * ceil_div(a.keys, BLOCK) + blocks).reshape(-1)
        draws = streams_of(a.options.seed, streams)
        lost = draws.bernoulli(a.options.dropout, (len(streams), BLOCK))
        return lost.reshape((*rows.shape[:-1], len(blocks) * BLOCK))[..., :count]
