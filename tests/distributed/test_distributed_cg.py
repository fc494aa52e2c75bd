"""Row-partitioned CG is the one-process solver, bit for bit."""

import dataclasses

import numpy as np
import pytest
import rank_tasks
import scipy.io
import scipy.sparse
from checks import assert_bits, expected
from places import PLACES
from rank_checks import ON_ONE_GPU, on_ranks
from samples import BFLOAT16, generator, sample, sparse_matrix

import samebits as sb


def system(n=14, dtype=np.float64):
    rng = generator(n)
    a = rng.uniform(-1, 1, (n, n)) * (rng.random((n, n)) < 0.15)
    a = a + a.T
    a += np.diag(np.abs(a).sum(axis=1) + rng.uniform(1, 4, n))
    return a.astype(dtype), rng.normal(size=n).astype(dtype)


def rows_of(x, part):
    if isinstance(x, rank_tasks.Scaling):
        return rank_tasks.Scaling(x.factors[part])
    if getattr(x, "format", None) == "coo":  # with its duplicates
        inside = (x.row >= part.start) & (x.row < part.stop)
        shape = part.stop - part.start, x.shape[1]
        return sparse_matrix(
            "coo", shape, x.data[inside], x.row[inside] - part.start, x.col[inside]
        )
    return x[part] if hasattr(x, "shape") else x


def check(ranks, a, b, seed=0, where="numpy", **options):
    __tracebackhide__ = True
    alone, parts = sb.linalg.cg(a, b, **options), ranks.parts(len(b), seed)
    places = [where] * ranks.size if isinstance(where, str) else where
    arguments = [
        ("cg", [rows_of(a, part), b[part]], {k: rows_of(v, part) for k, v in options.items()}, at)
        for part, at in zip(parts, places, strict=True)
    ]
    for part, result in zip(parts, ranks.run(rank_tasks.call, arguments), strict=True):
        assert_bits(result.x, alone.x[part])
        np.testing.assert_equal(*(vars(dataclasses.replace(r, x=None)) for r in (result, alone)))
    return alone


@on_ranks()
def test_sparse_rows_with_uneven_and_empty_shards(ranks):
    a, b = system()
    for seed, m in enumerate([None, "jacobi"]):
        result = check(ranks, scipy.sparse.csr_array(a), b, seed, M=m, rtol=1e-16)
        assert result.iterations > 10


@on_ranks(3)
def test_every_form_of_operand(ranks):
    a, b = system(dtype=np.float32)
    coo, inverse = scipy.sparse.coo_array(a), 1 / np.diag(a)
    doubled = [np.tile(part, 2) for part in (coo.data * np.float32(0.3), coo.row, coo.col)]
    check(ranks, sparse_matrix("coo", a.shape, *doubled), b[:, None], 3, M="jacobi", x0=b)
    check(ranks, a, b, 1, M="jacobi")
    check(ranks, a.astype(BFLOAT16), b.astype(BFLOAT16), 2, rtol=1e-2)
    check(ranks, coo.tocsc(), b, 5, M=np.linalg.inv(a).round(2))
    check(ranks, a, b, M=scipy.sparse.csr_array(np.linalg.inv(a).round(2)))
    check(ranks, coo, b, M=rank_tasks.Scaling(inverse))
    check(ranks, rank_tasks.Scaling(inverse), b, 1)
    check(ranks, coo.astype(np.int32), np.arange(14), M="jacobi", maxiter=4)


@on_ranks(4)
def test_a_group_whose_ranks_are_not_the_worlds(ranks):
    members = [3, 0, 2] if ranks.engine == "mpi" else [0, 2, 3]  # PyTorch sorts them
    parts = dict(zip(members, [slice(0, 3), slice(3, 9), slice(9, 14)], strict=True))
    (a, b), x = system(), sample("buried_tie", "float64", (5, 14))
    a = scipy.sparse.csr_array(a)
    calls = {
        rank: [("cg", [a[part], b[part]], {}), ("sum", [x[:, part]], {"axis": 1})]
        for rank, part in parts.items()
    }
    outcomes = ranks.run(rank_tasks.in_subgroup, [(members, calls.get(r)) for r in range(4)])
    for rank, part in parts.items():
        assert_bits(outcomes[rank][0].x, sb.linalg.cg(a, b).x[part])
        assert_bits(outcomes[rank][1], expected("sum", x, axis=1))


@on_ranks(2, engines=["mpi"])
def test_every_way_to_stop(ranks):
    a, b = system(6)
    spoiled, alternating = b.copy(), np.diag([1.0, -1.0] * 3)
    spoiled[-1] = np.nan
    outcomes = [
        check(ranks, a, 0 * b, x0=b),
        check(ranks, a, b, maxiter=2),
        check(ranks, a, b, rtol=0, maxiter=1000),
        check(ranks, alternating, np.ones(6)),
        check(ranks, scipy.sparse.csr_array(a), spoiled),
    ]
    assert [result.status for result in outcomes] == list(sb.linalg.Status)
    assert check(ranks, a, np.ldexp(b, -1070)).status == "stagnated"
    assert check(ranks, a, np.ldexp(b, 1020)).status == "converged"


@on_ranks(2)
def test_the_callback_gets_this_ranks_part(ranks):
    (a, b), iterates = system(), []
    sb.linalg.cg(a, b, maxiter=3, callback=iterates.append)
    parts = ranks.parts(len(b))
    seen = ranks.run(rank_tasks.cg_iterates, [(a[part], b[part]) for part in parts])
    assert_bits(np.concatenate(seen, axis=1), np.array(iterates))
    one_watches = [(a[part], b[part], rank == 1) for rank, part in enumerate(parts)]
    assert_bits(ranks.run(rank_tasks.cg_iterates, one_watches)[1], seen[1])


@on_ranks(2)
@pytest.mark.parametrize("where", [name for name in PLACES if name not in ("numpy", "emulated")])
def test_each_library(ranks, where):
    a, b = system(dtype=np.float32)
    tiny = np.ldexp(b, -130)  # its halo is subnormal
    check(ranks, scipy.sparse.csr_array(a), tiny, where=[where, "numpy"], M="jacobi", maxiter=4)
    if where != "cuda":
        check(ranks, a, b, where=[where, "numpy"], M="jacobi", maxiter=2)


@on_ranks(2, engines=["mpi"])
def test_jax_without_64_bit_types(ranks):
    x = np.float32([3, 5, 7, 11, 13])
    alone = sb.linalg.cg(lambda v: sb.multiply(v, x), np.ones(5, np.float32))
    norms, pieces = zip(
        *ranks.run(rank_tasks.in_jax, [(x[:2], False), (x[2:], False)]), strict=True
    )
    assert_bits(norms[1], sb.norm(x))
    assert_bits(np.concatenate(pieces), alone.x)


@on_ranks()
@pytest.mark.parametrize("name", ["gr_30_30", "bcsstk09", "1138_bus", "bcsstk13"])
def test_public_matrices(ranks, shared_data, name):
    """The first is solved on every group; `benchmarks/distributed.py matrices` solves them all."""
    a = scipy.io.mmread(shared_data / "matrices" / f"{name}.mtx", spmatrix=False)
    maxiter = None if name == "gr_30_30" else 12
    result = check(ranks, a, np.ones(a.shape[0]), len(name), M="jacobi", maxiter=maxiter)
    assert result.status == ("max_iterations" if maxiter else "converged")


@pytest.mark.skipif("torch-cuda" not in PLACES, reason="needs a GPU")
@pytest.mark.parametrize("ranks", ON_ONE_GPU[1::2], ids=repr)
def test_cuda_tensors(ranks, shared_data):
    a = scipy.io.mmread(shared_data / "matrices" / "bcsstk09.mtx", spmatrix=False).tocsr()
    result = check(ranks, a, np.ones(a.shape[0]), 1, "torch-cuda", M="jacobi", maxiter=40)
    assert result.iterations == 40
    check(ranks, *system(), 1, "torch-cuda", M="jacobi")
