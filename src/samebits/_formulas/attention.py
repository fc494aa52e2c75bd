"""Attention in tiles. Rows use their final maximum and exact sums, so tiling changes no bit."""

import functools
import math
from typing import Any

from samebits import _primitives as d
from samebits._arrays import describe
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import moves_of
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import BOOL, resolve, working_type
from samebits._core.layout import ceil_div
from samebits._core.locks import made_once
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Value, f
from samebits._formulas.operands import as_arrays, float_type
from samebits._formulas.softmax import centred_product, largest, quotient, shifted_exp
from samebits._plans import default_float_mode
from samebits._primitives.matrix_products import contract
from samebits._primitives.registry import Gradients
from samebits._primitives.shapes import broadcast_shape, check_broadcasts_to
from samebits.random import Generator

NAME = "scaled_dot_product_attention"
CPU_TILE_SCORES, GPU_TILE_SCORES = 1 << 22, 1 << 25
BLOCK = 64  # keys that share a stream of dropout's draws; tiles are whole blocks


def _scores(products: Value, scale: Any, added: Any, seen: Value | None) -> Value:
    scores = f.fma(products, scale, added)
    return scores if seen is None else f.where(seen, scores, -math.inf)


def _shares(scores: Value, shift: Value, total: Value) -> Value:
    return shifted_exp(scores, shift) / total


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
        dropout: tuple[float, int],
        causal: bool,
        scale: float,
        grouped: bool,
    ) -> None:
        self.dtype = float_type(NAME, query, key, value)
        self.moves, self.xp = moves_of(query), moves_of(query).xp
        self.causal, self.scale, (self.dropout, self.seed) = causal, scale, dropout
        self.group = query.shape[-3] // key.shape[-3] if grouped else 1
        q, k, v = (d.convert(x, working_type(self.dtype)) for x in (query, key, value))
        q, k, v = self.split_heads(q), k[..., None, :, :], v[..., None, :, :]
        self.batch = broadcast_shape(NAME, *(tuple(x.shape[:-2]) for x in (q, k, v)))
        self.shapes = tuple(q.shape), tuple(k.shape), tuple(v.shape)
        self.q, self.queries, self.keys = (
            self.xp.broadcast_to(q, (*self.batch, *q.shape[-2:])),
            q.shape[-2],
            k.shape[-2],
        )
        # A value that is not finite must not meet a masked weight, so it spoils its key instead.
        finite = self.xp.isfinite(v)
        self.k, self.v = (
            self.xp.where(finite.all(-1)[..., None], k, math.nan),
            self.xp.where(finite, v, 0),
        )
        self._lost: tuple[Any, Any] = None, None  # a tile, and its dropped weights
        self.mask = mask
        if mask is not None:
            whole = (*self.joined_batch, self.queries, self.keys)
            check_broadcasts_to(NAME, "attn_mask", tuple(mask.shape), whole)
            mask = mask if resolve(mask.dtype) is BOOL else d.convert(mask, q.dtype)
            self.mask = self.split_heads(mask.reshape((1,) * (2 - mask.ndim) + tuple(mask.shape)))

    @property
    def joined_batch(self) -> tuple[int, ...]:
        *batch, group = self.batch
        return (*batch[:-1], batch[-1] * group) if group > 1 else tuple(batch)

    def split_heads(self, x: Array) -> Any:
        if self.group == 1 or x.ndim < 3 or x.shape[-3] == 1:
            return x[..., None, :, :]
        return x.reshape((*x.shape[:-3], x.shape[-3] // self.group, self.group, *x.shape[-2:]))

    def joined(self, tiles: list[Any], axis: int = -2) -> Any:
        return tiles[0] if len(tiles) == 1 else self.xp.concatenate(tiles, axis)

    def join_heads(self, x: Array) -> Any:
        return x.reshape((*self.joined_batch, *x.shape[-2:]))

    def tiles(self, length: int, across: int) -> list[range]:
        on_cpu = describe(self.moves.constant(self.q)).device == "cpu"
        most = CPU_TILE_SCORES if on_cpu else GPU_TILE_SCORES
        step = max(most // max(math.prod(self.batch) * across * BLOCK, 1), 1) * BLOCK
        return [range(first, min(first + step, length)) for first in range(0, max(length, 1), step)]

    def seen_by(self, rows: range) -> range:
        return range(min(rows.stop, self.keys) if self.causal else self.keys)

    def scores(self, rows: range, keys: range) -> Any:
        products = d.matmul(_lines(self.q, rows), _lines(self.k, keys).mT)
        mask, seen, added = self.mask, None, 0.0
        if mask is not None:
            mask = _lines(mask, rows) if mask.shape[-2] > 1 else mask
            mask = _lines(mask.mT, keys).mT if mask.shape[-1] > 1 else mask
            seen, added = (mask, 0.0) if resolve(mask.dtype) is BOOL else (mask != -math.inf, mask)
        if self.causal:
            before = self._numbers(keys) <= self._numbers(rows)[:, None]
            seen = before if seen is None else seen & before
        return fused(_scores, products, self.scale, added, seen)

    def weights(self, rows: range) -> tuple[Any, Any, Any]:
        """exp(score - shift), the shift and their sum, which are 0 and 1 in an empty row."""
        scores = self.scores(rows, self.seen_by(rows))
        last = (scores.ndim - 1,)
        shift = largest(scores, last)
        shift = self.xp.where(shift == -math.inf, 0, shift)
        weights = fused(shifted_exp, scores, shift)
        total = d.sum(weights, last, keepdims=True)
        return weights, shift, self.xp.where(total == 0, 1, total)

    def dropped(self, x: Array, rows: range, keys: range) -> Any:
        """x with the dropped weights' places zero, and the others over 1 - p."""
        if self.dropout == 0 or not rows or not keys:
            return x
        if self._lost[0] != (rows, keys):
            self._lost = (rows, keys), self._draw_lost(rows, keys)
        with default_float_mode():
            kept = 1 - self.dropout
        return fused(_dropped, x, self._lost[1], kept or 1)

    def _draw_lost(self, rows: range, keys: range) -> Any:
        blocks, lines = (
            range(keys.start // BLOCK, ceil_div(keys.stop, BLOCK)),
            range(math.prod(self.batch)),
        )
        row_ids = self._numbers(lines)[:, None] * self.queries + self._numbers(rows)
        streams = (row_ids[..., None] * ceil_div(self.keys, BLOCK) + self._numbers(blocks)).reshape(
            -1
        )
        draws = Generator(self.seed).at(streams, 0).bernoulli(self.dropout, (len(streams), BLOCK))
        return draws.reshape((*self.batch, len(rows), len(blocks) * BLOCK))[..., : len(keys)]

    def _numbers(self, span: range) -> Any:
        return self.moves.arange(span.start, span.stop, self.q)

    def output(self) -> Any:
        tiles = []
        for rows in self.tiles(self.queries, self.keys):
            weights, _, total = self.weights(rows)
            keys = self.seen_by(rows)
            mixed = d.matmul(self.dropped(weights, rows, keys), _lines(self.v, keys))
            tiles.append(fused(quotient, mixed, total, dtype=self.dtype))
        return self.join_heads(self.joined(tiles))


def _lines(x: Array, span: range) -> Any:
    return x if len(span) == x.shape[-2] else x[..., span.start : span.stop, :]


class _Backward:
    """One pass over tiles of queries and, unless that is one tile, another over tiles of keys, so
    that every sum is whole when it is rounded.
    """

    def __init__(self, attention: Attention, g: Array, keeps_scores: bool) -> None:
        self.a = a = attention
        self.g = a.split_heads(d.convert(g, a.q.dtype))
        finite_keys = a.xp.where(a.xp.isfinite(a.k), a.k, 0)
        facts, of_queries, self.of_scores = [], [], []
        tiles = a.tiles(a.queries, a.keys)
        for rows in tiles:
            keys = a.seen_by(rows)
            weights, shift, total = a.weights(rows)
            shares, pull = fused(quotient, weights, total), self._pull(rows, keys)
            mean_pull = d.sum_products(shares, pull, (shares.ndim - 1,))
            of_scores = fused(centred_product, shares, pull, mean_pull)
            facts.append((shift, total, mean_pull))
            of_queries.append(d.matmul(of_scores, _lines(finite_keys, keys)))
            if keeps_scores:
                self.of_scores.append(a.moves.pad(of_scores, [(0, a.keys - len(keys))]))
        self.of_queries = d.multiply(a.joined(of_queries), a.scale)
        self._facts = [a.joined(list(fact)) for fact in zip(*facts, strict=True)]
        self._whole = (shares, of_scores) if len(tiles) == 1 and len(keys) == a.keys else None

    def _pull(self, rows: range, keys: range) -> Any:
        return self.a.dropped(d.matmul(_lines(self.g, rows), _lines(self.a.v, keys).mT), rows, keys)

    @made_once
    def of_keys_and_values(self) -> tuple[Any, Any]:
        a, of_keys, of_values = self.a, [], []
        finite_queries = a.xp.where(a.xp.isfinite(a.q), a.q, 0)
        for keys in [range(a.keys)] if self._whole else a.tiles(a.keys, a.queries):
            rows = range(min(keys.start, a.queries) if a.causal else 0, a.queries)
            if self._whole:
                shares, of_scores = self._whole
            else:
                shift, total, mean_pull = (_lines(fact, rows) for fact in self._facts)
                shares = fused(_shares, a.scores(rows, keys), shift, total)
                of_scores = fused(centred_product, shares, self._pull(rows, keys), mean_pull)
            key_shape, value_shape = ((*s[:-2], len(keys), s[-1]) for s in a.shapes[1:])
            of_keys.append(contract(of_scores.mT, _lines(finite_queries, rows), key_shape, None))
            of_values.append(
                contract(a.dropped(shares, rows, keys).mT, _lines(self.g, rows), value_shape, None)
            )
        return d.multiply(a.joined(of_keys), a.scale)[..., 0, :, :], a.joined(of_values)[
            ..., 0, :, :
        ]


def _rule(g: Array, query: Any, key: Any, value: Any, mask: Any, options: Any) -> Gradients:
    attention = Attention(query, key, value, mask, *options)
    backward = functools.cache(lambda: _Backward(attention, g, False))
    return {
        "query": lambda: attention.join_heads(backward().of_queries),
        "key": lambda: backward().of_keys_and_values[0],
        "value": lambda: backward().of_keys_and_values[1],
        "mask": lambda: attention.join_heads(
            attention.joined(_Backward(attention, g, True).of_scores)
        ),
    }


@d.differentiable(_rule)
def _attend(query: Any, key: Any, value: Any, mask: Any, options: Any) -> Any:
    return Attention(query, key, value, mask, *options).output()


def _check_shapes(q: Array, k: Array, v: Array, grouped: bool) -> None:
    rank = 3 if grouped else 2
    fits = (
        min(q.ndim, k.ndim, v.ndim) >= rank
        and q.shape[-1] == k.shape[-1]
        and k.shape[-2] == v.shape[-2]
    )
    if not fits or (
        grouped and (k.shape[-3] != v.shape[-3] or not k.shape[-3] or q.shape[-3] % k.shape[-3])
    ):
        heads = (
            " With enable_gqa, key and value have equal heads, which divide the query's." * grouped
        )
        raise ValueError(
            f"{NAME}() takes shapes (..., L, E), (..., S, E) and (..., S, Ev), not "
            f"{tuple(q.shape)}, {tuple(k.shape)} and {tuple(v.shape)}.{heads}"
        )


def _pairing(grouped: bool, *ranks: int) -> list[list[int | str]]:
    """The keys for `check_labels`, of query, key, value and mask."""
    shared = "shared heads" if grouped else "heads"
    last = (
        ("heads", "queries", "width"),
        (shared, "keys", "width"),
        (shared, "keys", "values"),
        ("heads", "queries", "keys"),
    )
    return [[*range(-rank, -3), *keys[-rank:]] for rank, keys in zip(ranks, last, strict=True)]


def scaled_dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    attn_mask: ArrayLike | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    generator: Generator | None = None,
) -> Any:
    """softmax(scale q k^T + mask) v, in memory that grows with the length, not its square.

    A key that is masked, by False, -inf or `is_causal`, contributes no term, whatever it holds. A
    row with no key gives +0. Dropout takes one draw from `generator`.
    """
    check_labels(NAME, (query, key, value, attn_mask), functools.partial(_pairing, enable_gqa))
    q, k, v, mask = as_arrays(NAME, query, key, value, attn_mask)
    _check_shapes(q, k, v, enable_gqa)
    if mask is not None and not (resolve(mask.dtype).is_float or resolve(mask.dtype) is BOOL):
        raise TypeError(
            f"{NAME}() needs a boolean or float attn_mask, not {mask.dtype}. Pass attn_mask != 0."
        )
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"{NAME}() needs dropout_p from 0 to 1, not {dropout_p}.")
    seed = 0
    if dropout_p:
        if generator is None:
            raise ValueError(f"{NAME}() needs generator=sb.random.Generator(seed) for dropout.")
        low, high = generator.integers(2**31, size=2).tolist()  # JAX may have only 32 bits
        seed = high << 31 | low
    with default_float_mode():
        scale = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else float(scale)
    return _attend(
        q, k, v, mask, ((float(dropout_p), seed), bool(is_causal), scale, bool(enable_gqa))
    )
