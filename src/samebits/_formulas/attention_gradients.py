"""Attention's gradients. Each sum, over keys or over queries, lies whole in one tile."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from samebits import _primitives as d
from samebits._core.array import Array
from samebits._core.dtypes import BOOL, resolve
from samebits._core.locks import made_once
from samebits._formulas.attention_kernels import in_one_job
from samebits._formulas.attention_tiles import BLOCK, KEYS, QUERIES, Attention, Options, Tile
from samebits._formulas.blocks import Block, Span, assembled, cut, is_on_cpu
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Value
from samebits._formulas.softmax import centred_product, quotient, shifted_exp
from samebits._frameworks.transformations import is_staged_by_jax
from samebits._plans import default_float_mode
from samebits._primitives.fitting import fitted
from samebits._primitives.matrix_products import contract
from samebits._primitives.record import is_recorded
from samebits._primitives.registry import Gradients

MODERATE = 2.0**120  # the difference of two numbers of about this size is finite in float32


def _shares(scores: Value, shift: Value, total: Value) -> Value:
    return shifted_exp(scores, shift) / total


class _Backward:
    def __init__(self, attention: Attention, g: Array) -> None:
        self.a = a = attention
        self.g = a.split_heads(d.convert(g, a.q.dtype))
        self.all_queries = Span(0, a.queries)
        # A key's gradient sums over the heads that share it, so a tile of keys holds them all.
        self.unshared = {
            axis: extent
            for axis, extent in a.heads.items()
            if all(-axis <= len(s) and s[axis] == extent for s in (a.key_shape, a.value_shape))
        }
        self.sharing = math.prod(n for axis, n in a.heads.items() if axis not in self.unshared)
        bands = a.bands()
        self.skips = len(bands) > 1 and self._masked_terms_vanish()
        self.bands = bands if self.skips else [self.all_queries]
        self.finite_keys = self._finite(a.k)

    def _masked_terms_vanish(self) -> bool:
        """Whether the pairs that `is_causal` masks can be left out with no change of bits.

        Their shares are 0 / total. While every score and every pull is moderate, the total is
        finite and positive, so all their terms are zeros. Otherwise some may be NaN. Only the
        values can tell, so this is false where reading them would wait or fail.
        """
        a, arrays = self.a, (self.a.q, self.a.k, self.g, self.a.v)
        if not is_on_cpu(a.q) or any(map(is_recorded, arrays)) or is_staged_by_jax():
            return False
        if a.mask is not None and resolve(a.mask.dtype) is not BOOL:
            return False
        with default_float_mode():
            q, k, g, v = (float(d.norm(x, ord=math.inf)) for x in arrays)
            scores = q * k * a.q.shape[-1] * (1 + abs(a.options.scale))
            pulls = g * v * a.v.shape[-1] / (1 - a.options.dropout or 1)
            return bool(scores < MODERATE and pulls < MODERATE and abs(a.options.scale) < MODERATE)

    def _pull(self, tile: Tile) -> Any:
        return tile.dropped(d.matmul(tile.of_rows(self.g), tile.v.mT))

    def _along_keys(self, tile: Tile) -> tuple[Any, Any, list[Any]]:
        """The shares and the scores' gradient; then the queries' gradient and the rows' facts."""
        weights, shift, total = tile.weights()
        shares, pull = fused(quotient, weights, total), self._pull(tile)
        del weights
        mean_pull = d.sum_products(shares, pull, (shares.ndim - 1,))
        of_scores = fused(centred_product, shares, pull, mean_pull)
        of_queries = d.matmul(of_scores, tile.of_keys(self.finite_keys))
        return shares, of_scores, [of_queries, shift, total, mean_pull]

    def _recomputed(self, tile: Tile, facts: Sequence[Array]) -> tuple[Any, Any]:
        shift, total, mean_pull = map(tile.of_rows, facts)
        shares = fused(_shares, tile.scores(), shift, total)
        return shares, fused(centred_product, shares, self._pull(tile), mean_pull)

    def _along_queries(self, tile: Tile, dropped_shares: Array, of_scores: Array) -> list[Any]:
        """The gradients of the tile's keys and values."""

        def summed(left: Array, right: Array, shape: Sequence[int]) -> Any:
            own = [*shape[:-2], tile.keys.size, shape[-1]]
            for axis, span in tile.heads.items():
                own[axis] = span.size
            return contract(left.mT, right, tuple(own), None)

        return [
            summed(of_scores, self._finite(tile.q), self.a.key_shape),
            summed(dropped_shares, tile.of_rows(self.g), self.a.value_shape),
        ]

    def _finite(self, x: Array) -> Any:
        return x if self.skips else self.a.moves.finite_or_zero(x)

    def _key_bands(self) -> list[tuple[Span, Span]]:
        """Bands of keys, each with the queries that count for it. The last takes all the rest."""
        starts = [band.start for band in self.bands if band.start < max(self.a.keys, 1)]
        return [
            (Span(first, self.a.queries - first), Span(first, end - first))
            for first, end in zip(starts, [*starts[1:], self.a.keys], strict=True)
        ]

    def _in_one_pass(self, block: Block) -> list[Any]:
        """For whole heads, whose shares are kept between the two kinds of sum."""
        a, kept, of_queries = self.a, [], []
        for band in self.bands:
            tile = Tile(a, block, band, a.seen_by(band))
            shares, of_scores, (gradient, *_) = self._along_keys(tile)
            of_queries.append(gradient)
            kept.append((tile.dropped(shares), of_scores))
        others = []
        for k, (rows, keys) in enumerate(self._key_bands()):
            below = zip(*kept[k:], strict=True)
            columns = (a.joined([cut(x, {KEYS: keys}) for x in parts]) for parts in below)
            others.append(self._along_queries(Tile(a, block, rows, keys), *columns))
        return [a.joined(parts) for parts in (of_queries, *zip(*others, strict=True))]

    @made_once
    def _by_heads(self) -> Sequence[Any] | None:
        a = self.a
        scores = self.sharing * a.queries * a.keys
        if scores > a.most or a.seen_by(self.all_queries).size < a.keys:
            return None
        return assembled(self._in_one_pass, self.unshared, scores, a.most, a.q)

    @made_once
    def _by_queries(self) -> list[Any]:
        a = self.a

        def of(band: Span, block: Block) -> list[Any]:
            rows = Span(band.start + block[QUERIES].start, block[QUERIES].size)
            return self._along_keys(Tile(a, block, rows, a.seen_by(band)))[2]

        parts = []
        for band in reversed(self.bands):  # the largest first, so that the others fit its memory
            extents, cost = a.heads | {QUERIES: band.size}, a.seen_by(band).size
            parts.append(assembled(functools.partial(of, band), extents, cost, a.most, a.q, BLOCK))
        return [a.joined(fact) for fact in zip(*reversed(parts), strict=True)]

    @made_once
    def _by_keys(self) -> list[Any]:
        a, facts = self.a, self._by_queries[1:]

        def of(rows: Span, band: Span, block: Block) -> list[Any]:
            tile = Tile(a, block, rows, Span(band.start + block[-2].start, block[-2].size))
            shares, of_scores = self._recomputed(tile, facts)
            return self._along_queries(tile, tile.dropped(shares), of_scores)

        parts = []
        for rows, band in self._key_bands():
            extents, cost = self.unshared | {-2: band.size}, self.sharing * rows.size
            compute = functools.partial(of, rows, band)
            parts.append(assembled(compute, extents, cost, a.most, a.q, BLOCK))
        return [a.joined(gradient) for gradient in zip(*parts, strict=True)]

    def of_queries(self) -> Any:
        gradient = (self._by_heads or self._by_queries)[0]
        return self.a.join_heads(d.multiply(gradient, self.a.options.scale))

    def of_keys(self) -> Any:
        gradient = (self._by_heads or self._by_keys)[-2]
        return d.multiply(gradient, self.a.options.scale)[..., 0, :, :]

    def of_values(self) -> Any:
        return (self._by_heads or self._by_keys)[-1][..., 0, :, :]

    def of_mask(self, dtype: Any) -> Any:
        """The scores' gradient, summed within each tile over the axes that the mask lacks."""
        a, seen = self.a, self.a.seen_by(self.all_queries)
        extents = a.heads | {QUERIES: a.queries, KEYS: seen.size}
        shape = (1,) * (len(extents) - a.mask.ndim) + tuple(a.mask.shape)
        own = {axis: extent for axis, extent in extents.items() if shape[axis] != 1}
        cost = math.prod(extent for axis, extent in extents.items() if axis not in own)
        facts = None if cost * math.prod(own.values()) <= a.most else self._by_queries[1:]

        def of(block: Block) -> list[Any]:
            tile = Tile(a, block, block.get(QUERIES, self.all_queries), block.get(KEYS, seen))
            of_scores = (self._recomputed(tile, facts) if facts else self._along_keys(tile))[1]
            if KEYS not in own and seen.size < a.keys:  # the later keys' +0 is a term too
                of_scores = a.moves.pad(of_scores, [(0, 1)])
            sizes = tuple(block[axis].size if axis in own else 1 for axis in extents)
            return [fitted(of_scores, sizes, dtype)]

        (gradient,) = assembled(of, own, cost, a.most, a.q, BLOCK if KEYS in own else 1)
        if KEYS in own and seen.size < a.keys:
            gradient = a.moves.pad(gradient, [(0, a.keys - seen.size)])
        return gradient


def gradients(
    options: Options, g: Array, query: Any, key: Any, value: Any, mask: Any, *, whole: bool
) -> Gradients:
    @functools.cache
    def attention() -> Attention:
        return Attention(query, key, value, mask, options, forward=False, whole=whole)

    formulas: dict[str, Callable[[], Any]]
    if not whole and (found := in_one_job(options, query, key, value, mask, g)):
        formulas = {"query": lambda: found[0], "key": lambda: found[1], "value": lambda: found[2]}
    else:
        tiles = _Backward(attention(), g)
        formulas = {"query": tiles.of_queries, "key": tiles.of_keys, "value": tiles.of_values}
    if mask is not None and resolve(mask.dtype) is not BOOL:
        formulas["mask"] = lambda: _Backward(attention(), g).of_mask(mask.dtype).reshape(mask.shape)
    return formulas
