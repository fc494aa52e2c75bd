"""Attention in tiles. Rows use their final maximum and exact sums, so tiling changes no bit."""

import functools
import math
from typing import Any

from samebits import _primitives as d
from samebits._arrays.labels import check_labels
from samebits._core.array import Array, ArrayLike
from samebits._core.dtypes import BOOL, resolve
from samebits._formulas.attention_gradients import gradients
from samebits._formulas.attention_kernels import in_one_job
from samebits._formulas.attention_tiles import BLOCK, NAME, QUERIES, Attention, Options, Tile
from samebits._formulas.blocks import Block, Span, assembled, blocked_gradients
from samebits._formulas.fusing import fused
from samebits._formulas.operands import as_arrays
from samebits._formulas.softmax import quotient
from samebits._plans import default_float_mode
from samebits._primitives.registry import Gradients
from samebits.random._generator import Draws, draw_seed


def _output(a: Attention) -> Any:
    def of(band: Span, block: Block) -> list[Any]:
        rows = Span(band.start + block[QUERIES].start, block[QUERIES].size)
        tile = Tile(a, block, rows, a.seen_by(band))
        weights, _, total = tile.weights()
        mixed = d.matmul(tile.dropped(weights), tile.v)
        if a.spoilt is not None:
            total = d.subtract(total, tile.of_heads(a.spoilt))
        return [fused(quotient, mixed, total, dtype=a.dtype)]

    parts = [
        assembled(
            functools.partial(of, band),
            a.heads | {QUERIES: band.size},
            a.seen_by(band).size,
            a.most,
            a.q,
            BLOCK,
        )[0]
        for band in reversed(a.bands())  # the largest first, so that the others fit its memory
    ]
    return a.join_heads(a.joined(parts[::-1]))


def _rule(g: Array, query: Any, key: Any, value: Any, mask: Any, options: Options) -> Gradients:
    return blocked_gradients(functools.partial(gradients, options), g, query, key, value, mask)


@d.differentiable(_rule)
def attend(query: Any, key: Any, value: Any, mask: Any, options: Options) -> Any:
    if results := in_one_job(options, query, key, value, mask):
        return results[0]
    return _output(Attention(query, key, value, mask, options, forward=True, whole=False))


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
    generator: Draws | None = None,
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
        seed = draw_seed(generator)
    with default_float_mode():
        scale = 1 / math.sqrt(q.shape[-1] or 1) if scale is None else float(scale)
    options = Options(float(dropout_p), seed, bool(is_causal), scale, bool(enable_gqa))
    return attend(q, k, v, mask, options)
