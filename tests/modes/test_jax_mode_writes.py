"""JAX's scatters of a few rows, and `top_k` of long rows, under `reproducible`."""

import jax
import numpy as np
import oracle
import pytest
from checks import assert_bits
from jax import lax
from jax_mode_tools import mode, run
from samples import edge_values, generator

PLATFORMS = pytest.mark.parametrize("platform", ["cpu", "cuda"])


@PLATFORMS
@pytest.mark.parametrize(
    ("dtype", "rows", "count"),
    [("float32", 9000, 200), ("bfloat16", 900, 200), ("float64", 90, 9)],
)
def test_scatters_of_a_few_rows(platform, dtype, rows, count):
    rng, edges = generator("jax writes", dtype), edge_values(dtype)
    x = rng.choice(edges, (rows, 2))
    values = rng.standard_normal((count, 2)).astype(edges.dtype)
    index = rng.choice([*rng.choice(rows, count // 3), -1, rows - 1, rows + 5], count)
    x[index[index < rows]] = values[index < rows][::-1]
    subnormal = (values.view(f"u{values.itemsize}") % 64).view(values.dtype)

    def program(x, i, v, tiny):
        return x.at[i].add(v), x.T.at[:, i].set(tiny.T).T, x.at[i].max(v)

    with mode(platform, x64=True):
        added, overwritten, largest = run(program, x, index, values, subnormal)
    kept, last, best = index < rows, x.copy(), x.copy()
    for k, row, tiny in zip(index[kept], values[kept], subnormal[kept], strict=True):
        last[k], best[k] = tiny, np.maximum(best[k], row)
    assert_bits(added, oracle.index_add(x, index[kept], values[kept]))
    assert_bits(overwritten, last)
    assert_bits(largest, best)


def test_a_scatter_in_a_loop_needs_no_second_array():
    def step(x, i):
        return x.at[i].set(x[i] + 1).at[i + 1].add(1.5).at[i + 2].min(0.5), None

    x, index = jax.ShapeDtypeStruct((1_000_000,), "float32"), np.zeros((4, 3), np.int32)
    with mode():
        loop = jax.jit(lambda x, i: lax.scan(step, x, i)[0], donate_argnums=0)
        assert loop.lower(x, index).compile().memory_analysis().temp_size_in_bytes < 100_000


@PLATFORMS
def test_top_k_of_long_rows(platform):
    rng = generator("jax top_k")
    ranked = np.array([np.nan, np.inf, 2, 1e-40, 0.0, -0.0, -1, -np.inf])
    ranks = np.minimum(rng.geometric([[0.3], [0.6], [0.9], [1]], (4, 1003)), 8)
    ranks = 8 - ranks
    ranks[2, -1] = 0
    inputs = [
        *(ranked.astype(dtype)[ranks] for dtype in ("float32", "float64")),
        np.uint32([2**32 - 1, 2**31, 2**31 - 1, 9, 8, 7, 1, 0])[ranks],
    ]
    with mode(platform, x64=True):
        results = run(lambda inputs: [lax.top_k(x, 6) for x in inputs], inputs)
    best = np.argsort(ranks, kind="stable")[:, :6]
    for x, (values, index) in zip(inputs, results, strict=True):
        assert_bits(index, best.astype(np.int32))
        assert_bits(values, np.take_along_axis(x, best, 1))
