"""A GPU's attention kernels follow the formula bit for bit, whatever their operands hold."""

import numpy as np
import pytest
from attention_formulas import Attention
from checks import assert_bits
from ml_dtypes import bfloat16
from places import PLACES
from samples import generator

import samebits as sb
from samebits._core import settings
from samebits._formulas.attention_kernels import in_one_job
from samebits._formulas.attention_tiles import Options
from samebits._plans.cuda import plan_attention
from samebits.random._generator import draw_seed

gpu = PLACES.get("cuda") or PLACES["emulated"]


def operands(queries, keys, width, value_width=None, heads=(2, 1), batch=1, dtype=np.float32):
    """Query, key, value and gradient, with heads stored inside tokens as models have them."""
    rng, other = generator("attention", queries, keys), value_width or width
    shapes = (queries, 0, width), (keys, 1, width), (keys, 1, other), (queries, 0, other)
    return [
        rng.normal(size=(batch, length, heads[of], each)).astype(dtype).swapaxes(1, 2)
        for length, of, each in shapes
    ]


def check(q, k, v, g, mask=None, *, scale=0.3, causal=False, dropout=0, exact=(False,)):
    expected = Attention(q, k, v, mask, scale=scale, causal=causal, dropout=dropout, seed=7 << 40)
    wanted = [expected.result(), *expected.gradients(g)]
    options = Options(dropout, 7 << 40, causal, scale, grouped=True)
    placed = [None if x is None else gpu(x) for x in (q, k, v, mask, g)]
    if causal and k.shape[2] > q.shape[2]:
        del wanted[1:]  # such gradients are left to the tiles
    for force_exact in exact:
        with settings.override(force_exact=force_exact):
            found = in_one_job(options, *placed[:-1]) + (in_one_job(options, *placed) or [])
        for ours, theirs in zip(found, wanted, strict=True):
            assert_bits(ours, theirs)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 1), (2, 300, 68, 3), (9, 1, 3), (33, 65, 5, 66), (65, 33, 66, 5), (130, 97, 33, 4)],
    ids=str,
)
def test_sizes_around_tiles(sizes, causal):
    check(*operands(*sizes), causal=causal)


@pytest.mark.parametrize("queries", [1, 9])
@pytest.mark.parametrize("keys", [most + 7 for most, _ in plan_attention.ROW_LANES[:-1]])
def test_long_rows(keys, queries):
    check(*operands(queries, keys, 2, heads=(1, 1)))


@pytest.mark.parametrize("queries", [3, 20])
@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.float16])
def test_types_and_both_routes(dtype, queries):
    check(*operands(queries, 18, 8, dtype=dtype), exact=(False, True))


@pytest.mark.parametrize("queries", [2, 70])
@pytest.mark.parametrize("kind", ["boolean", "float", "keys"])
def test_masks(kind, queries):
    q, k, v, g = operands(queries, 70, 4, heads=(2, 2), batch=2)
    added = generator("mask").normal(size=(2, 1, queries, 70)).astype(np.float32)
    added[0, 0, 1], added[..., 5] = -np.inf, -np.inf
    k[:, :, 5], v[:, 0, 5, 1] = np.inf, np.nan
    mask = {"boolean": added > -1, "float": added, "keys": added[1, 0, 0] > 0}[kind]
    check(q, k, v, g, mask, causal=kind != "keys" and queries > 2)


@pytest.mark.parametrize("queries", [2, 70])
@pytest.mark.parametrize("dropout", [0.3, 1.0])
def test_dropout(dropout, queries):
    check(*operands(queries, 70, 4), causal=queries > 2, dropout=dropout)


@pytest.mark.parametrize("special", [np.inf, np.nan, 3e38])
@pytest.mark.parametrize("operand", range(4))
def test_masked_terms_count_when_they_do_not_vanish(operand, special):
    arrays = operands(70, 70, 2, heads=(1, 1))
    arrays[operand][0, 0, 66 if operand in (1, 2) else 3, 1] = special
    check(*arrays, causal=True)


@pytest.mark.parametrize("queries", [4, 34])
@pytest.mark.parametrize("kind", ["zeros", "integers", "peaked", "tiny", "cancelling", "alike"])
def test_awkward_values(kind, queries):
    q, k, v, g = arrays = operands(queries, 40, 8, heads=(1, 1))
    if kind == "zeros":
        q[...], v[..., 1], g[..., 0, :] = 0, -0.0, 0
    elif kind == "integers":
        q, k, v, g = (np.rint(x) for x in arrays)
    elif kind == "peaked":
        q, v = q * 200, np.maximum(v, 0)
    elif kind == "tiny":
        q, v, g = q * 1e-38, v * 1e-40, g * 1e-3
    elif kind == "cancelling":
        q[..., 1], k[..., 1] = (q[..., 0] * 2**40, -k[..., 0])
        q[..., 0], k[..., 20:, :], v[..., 20:, :] = q[..., 1], k[..., :20, :], -v[..., :20, :]
    else:
        k[...], g[..., 2:, 0] = k[..., :1, :], 0
    check(q, k, v, g, scale=-0.3)


@pytest.mark.parametrize("causal", [False, True])
def test_few_queries_whose_keys_several_blocks_share(causal):
    q, k, v, _ = operands(1, 2 * plan_attention.SLICE_KEYS + 9, 3, 66, heads=(3, 3))
    mask = np.arange(k.shape[2]) != 600
    v[0, 0, 600, 0] = v[0, 1, 700, 65] = np.inf
    expected = Attention(q, k, v, mask, scale=1, causal=causal, dropout=0.1, seed=3).result()
    options = Options(0.1, 3, causal, 1.0, grouped=False)
    assert_bits(*in_one_job(options, *map(gpu, (q, k, v, mask))), expected)


@pytest.mark.parametrize("causal", [False, True])
def test_strips_of_several_tiles(causal, monkeypatch):
    monkeypatch.setattr(plan_attention, "STRIP_BLOCKS", 1e-9)
    monkeypatch.setattr(plan_attention, "MOST_STRIP", 2)
    check(*operands(150, 140, 34, 2, heads=(1, 1)), causal=causal)


def test_heads_in_several_batches():
    with settings.override(workspace=400_000):
        check(*operands(11, 10, 3, heads=(6, 3), batch=1), causal=True, dropout=0.5)
        check(*operands(10, 12, 3, heads=(1, 1), batch=5))


def test_queries_in_bands_where_the_workspace_is_small():
    q, k, v, g = operands(150, 140, 3)
    mask, options = generator("bands").random((150, 140)) < 0.9, Options(0.1, 3, True, 0.5, True)
    expected = Attention(q, k, v, mask, scale=0.5, causal=True, dropout=0.1, seed=3)
    placed = [gpu(x) for x in (q, k, v, mask, g)]
    with settings.override(workspace=250_000):
        assert_bits(*in_one_job(options, *placed[:-1]), expected.result())
        assert in_one_job(options._replace(dropout=0), *placed) is None


def test_operands_that_are_not_in_vectors():
    for queries in (1, 12):
        q, k, v, g = operands(queries, 20, 16)
        check(q[..., ::2], k[..., 1:9], v[..., ::-1, 3:11], np.asfortranarray(g[..., :8]))


@pytest.mark.parametrize("name", sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def test_gradients_with_both_a_mask_and_dropout(name):
    """They have more operands than a job has inputs."""
    import torch

    *arrays, g = operands(40, 50, 8, 4, batch=2)
    mask, seed = generator("both").random((2, 1, 40, 50)) < 0.8, draw_seed(sb.random.Generator(1))
    expected = Attention(*arrays, mask, scale=0.5, dropout=0.2, seed=seed)
    tensors = [PLACES[name](x).requires_grad_() for x in arrays]
    out = sb.nn.scaled_dot_product_attention(
        *tensors, PLACES[name](mask), 0.2, False, 0.5, True, generator=sb.random.Generator(1)
    )
    found = out.detach(), *torch.autograd.grad(out, tensors, PLACES[name](g))
    for ours, theirs in zip(found, (expected.result(), *expected.gradients(g)), strict=True):
        assert_bits(ours, theirs)


@pytest.mark.parametrize("name", sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def test_keys_past_the_last_causal_query_spoil_no_other_gradient(name):
    import torch

    *arrays, g = operands(10, 20, 4, heads=(1, 1))
    arrays[2][0, 0, 15] = 3e38
    tensors = [PLACES[name](x).requires_grad_() for x in arrays]
    out = sb.nn.scaled_dot_product_attention(*tensors, is_causal=True)
    of_query, of_key, _ = torch.autograd.grad(out, tensors, PLACES[name](abs(g) + 1))
    assert (of_query.isnan().sum(), of_key.isnan().sum()) == (0, 4)
