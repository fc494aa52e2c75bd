"""The formulas of docs/distributed.md, against what reaches the engines' own functions."""

import numpy as np
import pytest
import rank_tasks
import scipy.sparse
from rank_checks import on_ranks
from samples import generator

HEADER = 40


def traffic(ranks, name, shards, tuning=None, **options):
    """For each rank: its result, collectives, bytes to other ranks, and bytes of accumulators."""
    arguments = [(name, own, options, "numpy", tuning) for own in shards]
    for result, log in ranks.run(rank_tasks.counted, arguments):
        sent = sum(sum(sizes) for kind, sizes in log if kind == "data")
        yield result, (len(log), sent, sum(size for kind, size in log if kind == "words"))


def assert_counts(ranks, name, shards, expected, **options):
    __tracebackhide__ = True
    assert {counts for _, counts in traffic(ranks, name, shards, **options)} == {expected}, name


@on_ranks(2, 3, 4)
def test_ordinary_data_needs_no_accumulator(ranks):
    p, n, rng = ranks.size, 240, generator()
    vectors = [[rng.standard_normal(5000)] for _ in range(p)]
    for name in ("sum", "mean", "norm"):
        assert_counts(ranks, name, vectors, (1, HEADER * (p - 1), 0))
    assert_counts(ranks, "dot", [own * 2 for own in vectors], (1, HEADER * (p - 1), 0))

    # Small integers are full of exact zeros and, in 16 bits, of ties.
    for draw in (rng.standard_normal, lambda shape: rng.integers(-40, 40, shape)):
        for dtype in (np.float16, np.float32, np.float64):
            s = np.dtype(dtype).itemsize
            shards = [[draw((n, 9)).astype(dtype)] for _ in range(p)]
            estimated = 3, (p - 1) * (HEADER + (24 + s) * n // p), 0
            assert_counts(ranks, "sum", shards, estimated, axis=1)
            if draw == rng.standard_normal and s > 2:
                assert_counts(ranks, "matmul", [[x[:20], x[20:32].T] for (x,) in shards], estimated)
            shards = [[x[:, 0]] for (x,) in shards]
            assert_counts(ranks, "all_reduce", shards, (3, (p - 1) * (HEADER + 2 * s * n // p), 0))
    batched = 1 + 2 * 4, (p - 1) * (HEADER + 2 * s * n // p), 0
    assert_counts(ranks, "all_reduce", shards, batched, tuning={"batch": 60})


@on_ranks(2, 3)
@pytest.mark.parametrize(
    ("dtype", "sums", "products"), [(np.float32, 120, 200), (np.float64, 576, 1104)]
)
def test_only_unsettled_results_send_accumulators(ranks, dtype, sums, products):
    p, n, s = ranks.size, 60, np.dtype(dtype).itemsize
    shards = np.ones((p, n, 3), dtype)
    shards[:2, [7, 8, 41]] = np.array([1, -1], dtype)[:, None, None] * [2.0**120, 2.0**50, 2.0**-20]
    sent = (p - 1) * (2 * HEADER + (24 + s) * n // p)
    shards[2:, [7, 8, 41]] = 0
    assert_counts(ranks, "sum", [[x] for x in shards], (5, sent, 3 * sums), axis=1)
    assert_counts(ranks, "matmul", [[x, x[0]] for x in shards], (5, sent, 3 * products))
    assert_counts(ranks, "sum", [[x[7]] for x in shards], (3, 2 * HEADER * (p - 1), sums))


@on_ranks(2, 4)
@pytest.mark.parametrize(("m", "products"), [(None, 2), ("jacobi", 3)])
def test_cg_sends_only_the_halo(ranks, m, products):
    p, side = ranks.size, 12
    line = scipy.sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    a, b = scipy.sparse.kronsum(line, line, "csr"), generator().standard_normal(side * side)
    shards = [[a[rows], b[rows]] for rows in np.split(np.arange(side * side), p)]
    few, more = (list(traffic(ranks, "cg", shards, M=m, maxiter=k)) for k in (1, 6))
    for rank, ((_, before), (_, after)) in enumerate(zip(few, more, strict=True)):
        halo = side * (1 if rank in (0, p - 1) else 2)
        iteration = 1 + products, 8 * halo + products * HEADER * (p - 1), 0
        assert np.subtract(after, before).tolist() == [5 * count for count in iteration]
        setup = (p - 1) * (2 * HEADER + 8) + 8 * halo
        assert before == (4 + 2 + 7, setup + 3 * 8 * halo + 6 * HEADER * (p - 1), 0)
