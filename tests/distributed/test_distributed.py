"""Sums and products over real processes: the oracle's bits on every rank, however they are cut."""

import math
import subprocess
import sys

import numpy as np
import oracle
import pytest
import rank_tasks
import scipy.io
from checks import assert_bits, expected
from places import PLACES
from rank_checks import ON_ONE_GPU, Ranks, on_ranks
from samples import (
    FLOATS,
    KINDS,
    edge_values,
    every_kind,
    factors,
    generator,
    restrided,
    sample,
    sparse_matrix,
)

import samebits as sb

needs_gpu = pytest.mark.skipif("torch-cuda" not in PLACES, reason="needs a GPU")
TENSORS = "torch-cuda" if "torch-cuda" in PLACES else "torch-cpu"


def check_all_reduce(ranks, x, where="numpy", tuning=None, op="sum", **options):
    """x has the ranks along its last axis."""
    shards = [[x[..., rank]] for rank in range(ranks.size)]
    for result in ranks.call("all_reduce", shards, where, tuning, op=op, **options):
        assert_bits(result, expected(op, x, axis=-1, **options), f"all_reduce {op} {options}")


def check_everything(ranks, dtype, **how):
    x, y = every_kind(dtype, 1, 29), factors(dtype, 1, 29)
    ranks.check("sum", x, axis=1, **how)
    ranks.check("mean", x.T, axis=0, cut=[0], seed=1, **how)
    ranks.check("norm", x, axis=-1, seed=3, **how)
    ranks.check("matmul", x, y.T, cut=(1, 0), seed=2, **how)
    tie = x[KINDS.index("buried_tie")]
    ranks.check("dot", tie, y[-1], seed=5, **how)
    check_all_reduce(ranks, every_kind(dtype, 3, ranks.size), **how)


@on_ranks()
def test_hard_data(ranks):
    for dtype in FLOATS:
        check_everything(ranks, dtype)


@on_ranks()
def test_one_result_of_each_kind(ranks):
    for seed, kind in enumerate(KINDS):
        dtype = ("float64", "float32")[(seed + ranks.size) % 2]
        x = sample(kind, dtype, 1001)
        for name in ("sum", "mean", "norm"):
            ranks.check(name, x, seed=seed)
        ranks.check("dot", x, np.full_like(x, 0.75), seed=seed)


@on_ranks(1, 3)
def test_the_exact_route_alone_in_small_batches(ranks):
    for dtype in ("bfloat16", "float64"):
        check_everything(ranks, dtype, tuning={"force_exact": True, "batch": 50})


@on_ranks(4)
def test_cases_that_only_the_ranks_together_make(ranks):
    big, tiny, inf, nan = np.finfo(np.float64).max, 5e-324, math.inf, math.nan
    cases = [  # the terms of each rank, and their sum
        ([[1.0], [2.0**-53], [], []], 1.0),
        ([[1.0], [2.0**-53], [], [tiny]], 1 + 2.0**-52),
        ([[1.0, 2.0**-200], [2.0**-53, 2.0**-300], [-(2.0**-200)], [-(2.0**-300)]], 1.0),
        ([[1e300, 1e150, 1.0], [-1e300], [-1e150], []], 1.0),
        ([[big], [big], [-big], []], big),
        ([[big, big, big], [-big, -big, -big], [tiny], []], tiny),
        ([[big], [2.0**970], [], []], inf),
        ([[big], [2.0**970], [-tiny], []], big),
        ([[big, big], [-inf], [], []], -inf),
        ([[inf], [], [-inf], [1.0]], nan),
        ([[1.0], [-nan], [inf], []], nan),
        ([[-0.0], [-0.0], [], [-0.0]], 0.0),
        ([[], [], [], []], 0.0),
    ]
    for terms, total in cases:
        for result in ranks.call("sum", [[np.array(own, np.float64)] for own in terms]):
            assert_bits(result, np.float64(total), terms)
    underflowing = [[np.array([-tiny]), np.array([tiny])]] * 4
    assert_bits(ranks.call("dot", underflowing)[3], np.float64(-0.0))
    assert_bits(ranks.call("mean", [[np.zeros(0)]] * 4)[3], np.float64(nan))
    twice_rounded = [[np.array([term])] for term in (1.0, 2.0**-24, 2.0**-80, 0.0)]
    assert_bits(ranks.call("sum", twice_rounded, dtype=np.float32)[0], np.float32(1 + 2.0**-23))


@on_ranks(2, 3)
def test_all_reduce_of_every_pair_of_edge_values(ranks):
    for dtype in FLOATS:
        edges = edge_values(dtype)
        x = np.stack([*np.meshgrid(edges, edges), np.tile(edges[::-1], (len(edges), 1))], axis=-1)
        for options in ({}, {"op": "mean"}, {"dtype": np.float16}):
            check_all_reduce(ranks, x[..., : ranks.size], **options)


@on_ranks(3)
def test_shapes_and_options(ranks):
    x = sample("buried_tie", "float64", (3, 4, 11))
    ranks.check("sum", x, keepdims=True)
    ranks.check("sum", x, axis=(2, 0), keepdims=True, dtype=np.float32)
    ranks.check("mean", x[:1, :1], axis=2)
    ranks.check("sum", x[:0], axis=2)
    for order in (1, math.inf):
        ranks.check("norm", every_kind("float32", 1, 9), ord=order, axis=1, seed=1)
    for shape in [(), (0, 5), (2,), (7, 3)]:
        check_all_reduce(ranks, sample("wide", "float32", (*shape, 3)), tuning={"batch": 4})
    for result in ranks.call("sum", [[[1e100, 1.0]], [np.full((2, 2), -2.5e99)], [2.0]]):
        assert_bits(result, np.float64(3))
    # Messages are contiguous whatever the input is, so the engines can share the layouts.
    for layout in list(restrided(x))[ranks.engine == "gloo" :: 2]:
        check_everything(ranks, "float32", tuning={"layout": layout})


@on_ranks(3)
def test_integers_wrap_and_are_never_rounded_on_the_way(ranks):
    x = generator().integers(-(2**63), 2**63, (5, 9))
    for name, options in [("sum", {}), ("sum", {"dtype": np.float32}), ("mean", {}), ("norm", {})]:
        ranks.check(name, x, axis=1, **options)
    ranks.check("dot", x[0], x[1])
    ranks.check("matmul", x.astype(np.int8), x.T.astype(np.int8), cut=(1, 0), add=np.int8([3]))
    ranks.check("norm", x, ord=math.inf)
    check_all_reduce(ranks, x[:, :3].astype(np.int32))
    check_all_reduce(ranks, x[:, :3] > 0, op="mean")
    truth = [[x[:, part] > 2**62, x.T[part] > 0] for part in ranks.parts(9)]
    assert_bits(ranks.call("matmul", truth)[1], (x > 2**62) @ (x.T > 0))


@on_ranks(3)
@pytest.mark.parametrize("tuning", [None, {"force_exact": True}], ids=["fast", "exact"])
def test_matmul_follows_numpys_shape_rules_and_adds_once(ranks, tuning):
    for a_shape, b_shape, add_shape in [
        ((9,), (9,), ()),
        ((4, 9), (9,), (4,)),
        ((9,), (2, 9, 5), (2, 1)),
        ((2, 1, 4, 9), (3, 9, 5), (5,)),
        ((2, 4, 9), (9, 1), (2, 4, 1)),
        ((0, 9), (9, 5), (5,)),
    ]:
        a, b = sample("coarse", "float32", a_shape), sample("wide", "float16", b_shape)
        add = sample("plain", "float64", (1, *add_shape))[0, ...]
        cut = -1, max(b.ndim - 2, 0)
        ranks.check("matmul", a, b, cut=cut, seed=a.ndim, tuning=tuning, add=add, dtype=np.float32)
    shards = [[np.float32([[1, 2]]), np.float32([3, 4])]] * 3
    assert_bits(ranks.call("matmul", shards, tuning=tuning, add=0.1)[2], np.float32([33.1]))


@on_ranks(2, 3, engines=["mpi"])
def test_matmul_through_gemm(ranks):
    dtype = ("float32", "float64")[ranks.size % 2]
    a, b = (generator(n).standard_normal((n, 1100)).astype(dtype) for n in (150, 160))
    a[:12], a[20:40], b[:40, :600] = every_kind(dtype, 1, 1100), np.rint(a[20:40]), 0
    shards = [[a[:, part], b.T[part]] for part in (slice(0, 600), slice(600, None), slice(0))]
    for result in ranks.call("matmul", shards[: ranks.size], add=b[:, -1]):
        assert_bits(result, sb.matmul(a, b.T, add=b[:, -1]))
        assert_bits(result[:24, 36:44], oracle.matmul(a[:24], b[36:44].T, add=b[36:44, -1]))


def sparse_product(dtype):
    x, rng = every_kind(dtype, 1, 15), generator()
    rows, columns = np.indices(x.shape).reshape(2, -1)[:, :-4]
    columns = np.where(rng.random(len(columns)) < 0.2, 3, columns)  # duplicates
    a = sparse_matrix("coo", (len(x) + 1, 15), x.ravel()[:-4], rows, columns)
    return a, factors(dtype, 1, 15)[3:9].T


@on_ranks(1, 4)
def test_matmul_with_a_sparse_matrix(ranks):
    a, b = sparse_product("float64")
    for tuning in (None, {"force_exact": True}):
        ranks.check("matmul", a, b, cut=(1, 0), seed=1, tuning=tuning, add=b[0])
        ranks.check("matmul", a, b[:, -1], cut=(1, 0), tuning=tuning)
        batched = [[a.tocsr()[:, part], np.stack([b, -b])[:, part]] for part in ranks.parts(15)]
        whole = sb.matmul(a.tocsr(), np.stack([b, -b]))
        assert_bits(ranks.call("matmul", batched, tuning=tuning)[0], whole)


@on_ranks()
def test_public_matrices(ranks, shared_data):
    for seed, name in enumerate(["west0479", "e05r0100", "jagmesh7"]):
        a = scipy.io.mmread(shared_data / "matrices" / f"{name}.mtx", spmatrix=False)
        ranks.check("matmul", a, np.ones(a.shape[1]), cut=(1, 0), seed=seed)
        ranks.check("norm", a.data, seed=seed)


@on_ranks(3)
def test_accumulators_merge_over_ranks(ranks):
    x = every_kind("float64", 1, 30).T
    arguments = [
        (x[part], where)
        for part, where in zip(ranks.parts(30, 1), ["numpy", "torch-cpu", TENSORS], strict=True)
    ]
    whole = sb.Accumulator(x.shape[1:]).add(x)
    assert ranks.run(rank_tasks.merge_accumulators, arguments) == [whole.to_bytes()] * 3


@on_ranks(2)
@pytest.mark.parametrize("where", [name for name in PLACES if name != "numpy"])
def test_each_library_beside_another(ranks, where):
    for dtype in ("float32",) if PLACES[where].slow else ("bfloat16", "float32"):
        if dtype == "float32" or not PLACES[where].compiles_each_shape:
            check_everything(ranks, dtype, where=[where, "numpy"])
    a, b = sparse_product("float32")
    ranks.check("matmul", a, b, cut=(1, 0), where=[where, "torch-cpu"], add=b[0])


@needs_gpu
@pytest.mark.parametrize("ranks", ON_ONE_GPU, ids=repr)
def test_cuda_tensors(ranks):
    for dtype in FLOATS:
        check_everything(ranks, dtype, where="torch-cuda")
    check_everything(
        ranks, "float32", where="torch-cuda", tuning={"force_exact": True, "batch": 50}
    )
    check_everything(ranks, "float32", where="torch-cuda", tuning={"layout": "spaced"})
    ranks.check("sum", np.arange(9), where="torch-cuda")
    ranks.check("norm", every_kind("float32", 1, 9), axis=1, ord=math.inf, where="torch-cuda")
    check_all_reduce(ranks, np.ones((0, ranks.size)), where="torch-cuda")
    with pytest.raises(ValueError, match="axis 3"):
        ranks.call("sum", [[np.ones(2)]] * ranks.size, "torch-cuda", axis=3)
    merged = ranks.run(rank_tasks.merge_accumulators, [(np.ones(2), "torch-cuda")] * ranks.size)
    assert sb.Accumulator.from_bytes(merged[0]).result() == 2 * ranks.size


@needs_gpu
@on_ranks(1, engines=["nccl", "gloo+nccl"])
@pytest.mark.parametrize(
    "where", [name for name in ("numpy", "torch-cpu", "cupy") if name in PLACES]
)
def test_nccl_carries_other_arrays_too(ranks, where):
    check_everything(ranks, "float32", where=where)


@needs_gpu
@on_ranks(2, engines=["mpi", "cuda:gloo"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_large_products_on_a_gpu(ranks, dtype):
    form = oracle.FORMATS[dtype]
    a, b = (generator(n).standard_normal((n, 5000)).astype(form.dtype) for n in (2200, 2100))
    a[:12] = every_kind(dtype, 1, 5000)
    shards = [[a[:, part], b.T[part]] for part in (slice(4500), slice(4500, None))]
    gpu = PLACES["cuda"]
    for result in ranks.call("matmul", shards, "torch-cuda"):
        assert_bits(result, sb.matmul(gpu(a), gpu(b.T)))
        assert_bits(result[:14, :3], oracle.matmul(a[:14], b[:3].T))


@on_ranks(3)
def test_a_tensor_parallel_layer_has_the_gradients_of_one_process(ranks):
    a, b, g = (sample("plain", "float32", shape) for shape in [(4, 11), (11, 5), (4, 5)])
    parts, where = ranks.parts(11, 1), TENSORS
    arguments = [(a[:, part], b[part], b[0], g, where) for part in parts]
    outcomes = ranks.run(rank_tasks.layer_gradients, arguments)
    for part, (out, of_a, of_b, of_bias) in zip(parts, outcomes, strict=True):
        assert_bits(out, oracle.matmul(a, b, add=b[0]))
        assert_bits(of_a, oracle.matmul(g, b.T)[:, part])
        assert_bits(of_b, oracle.matmul(a.T, g)[part])
        assert_bits(of_bias, oracle.sum(g, 0))


def test_the_example_trains_the_same_weights_on_any_number_of_ranks():
    def outcomes(size, plain=False, device="cpu", engine="gloo"):
        return set(Ranks(engine, size).run(rank_tasks.train, [(device, plain)] * size))

    (alone,) = outcomes(1)
    assert outcomes(2) == outcomes(3) == outcomes(4) == {alone}
    assert outcomes(2, plain=True) != outcomes(4, plain=True)
    if "torch-cuda" in PLACES:
        assert outcomes(1, device="cuda", engine="nccl") == outcomes(4, device="cuda") == {alone}
        assert outcomes(2, device="cuda", engine="cuda:gloo") == {alone}


@on_ranks(2)
def test_the_callers_own_messages_are_left_alone(ranks):
    assert ranks.run(rank_tasks.amid_own_messages, [()] * 2) == [(2, [7] * 5)] * 2


def test_importing_samebits_imports_no_engine():
    code = (
        "import sys, samebits as sb; sb.distributed.sum;"
        "print(sorted({'mpi4py', 'torch', 'dask'} & sys.modules.keys()));"
        "sb.distributed.sum([1.0], group=None)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stdout.strip() == "[]"
    assert "Call torch.distributed.init_process_group() first" in done.stderr
