"""The formulas of docs/distributed.md, against what reaches the engines' own functions."""

import numpy as np
import pytest
import rank_tasks
import scipy.sparse
from rank_checks import on_ranks
from samples import generator

HEADER = 40


def traffic(ranks, name, shards, tuning=None, **options):
    """For each rank: its messages, their bytes, and the bytes of each sum of accumulators."""
    return ranks.run(rank_tasks.counted, [(name, own, options, "numpy", tuning) for own in shards])


def assert_each_peer_gets(ranks, name, shards, messages, size, accumulators=(), **options):
    __tracebackhide__ = True
    peers = ranks.size - 1
    counts = peers * messages, peers * size, list(accumulators)
    assert traffic(ranks, name, shards, **options) == [counts] * ranks.size, name


@on_ranks(2, 3, 4)
def test_ordinary_data_needs_no_accumulator(ranks):
    p, n, rng = ranks.size, 240, generator()
    vectors = [[rng.standard_normal(5000)] for _ in range(p)]
    for name in ("sum", "mean", "norm"):
        assert_each_peer_gets(ranks, name, vectors, 1, HEADER)
    assert_each_peer_gets(ranks, "dot", [own * 2 for own in vectors], 1, HEADER)

    normal, whole = rng.standard_normal((p, n, 9)), rng.integers(-999, 999, (p, n, 9))
    # The whole numbers land on many ties in 16 bits.
    for x in (normal, normal.astype(np.float32), whole.astype(np.float16)):
        estimates, values = HEADER + (24 + x.itemsize) * n // p, HEADER + 2 * x.itemsize * n // p
        assert_each_peer_gets(ranks, "sum", [[own] for own in x], 3, estimates, axis=1)
        columns = [[own[:, 0]] for own in x]
        assert_each_peer_gets(ranks, "all_reduce", columns, 3, values)
        assert_each_peer_gets(ranks, "all_reduce", columns, 1 + 2 * 4, values, tuning={"batch": 60})
        if x.itemsize > 2:
            factors = [[own[:20], own[20:32].T] for own in x]
            assert_each_peer_gets(ranks, "matmul", factors, 3, estimates)


@on_ranks(2, 3)
@pytest.mark.parametrize(
    ("dtype", "sums", "products"), [(np.float32, 120, 200), (np.float64, 576, 1104)]
)
def test_only_unsettled_results_send_accumulators(ranks, dtype, sums, products):
    p, n, hard = ranks.size, 60, [7, 8, 41]
    x = np.ones((p, n, 3), dtype)
    x[:, hard] = 0
    x[:2, hard] = np.array([1, -1], dtype)[:, None, None] * [2.0**120, 2.0**50, 2.0**-20]
    size = 2 * HEADER + (24 + x.itemsize) * n // p
    assert_each_peer_gets(ranks, "sum", [[own] for own in x], 4, size, [3 * sums], axis=1)
    assert_each_peer_gets(ranks, "matmul", [[own, own[0]] for own in x], 4, size, [3 * products])
    assert_each_peer_gets(ranks, "sum", [[own[7]] for own in x], 2, 2 * HEADER, [sums])


@on_ranks(2, 4)
@pytest.mark.parametrize(("m", "dots", "callback"), [(None, 2, None), ("jacobi", 3, len)])
def test_cg_sends_only_the_halo(ranks, m, dots, callback):
    p, side = ranks.size, 12
    line = scipy.sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    a, b = scipy.sparse.kronsum(line, line, "csr"), generator().standard_normal(side * side)
    shards = [[a[rows], b[rows]] for rows in np.split(np.arange(side * side), p)]
    for k in (1, 6):
        counted = traffic(ranks, "cg", shards, M=m, maxiter=k, callback=callback)
        for rank, counts in enumerate(counted):
            neighbours = 1 if rank in (0, p - 1) else 2
            headers, halos = (dots + bool(callback)) * k + 8 - dots, k + 2
            messages = (p - 1) * (headers + 1) + neighbours * (halos + 1)
            size = (p - 1) * (HEADER * headers + 8) + neighbours * side * 8 * (halos + 1)
            assert counts == (messages, size, [])
