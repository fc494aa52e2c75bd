"""What only a real GPU can show: 10^10 draws, more than 2^32 elements and graph capture."""

import numpy as np
import pytest
import random_oracle
from checks import assert_bits
from places import PLACES
from random_checks import FLOAT_TYPES
from scipy import stats

import samebits as sb
from samebits.random import Generator

pytestmark = pytest.mark.skipif("cuda" not in PLACES, reason="needs a GPU")


@pytest.fixture
def torch():
    with PLACES["torch-cuda"].activated():
        yield pytest.importorskip("torch")


def count_ten_billion_draws(torch, weights):
    rng, on_gpu = Generator(4858), torch.from_numpy(weights).cuda()
    calls = (rng.sample(on_gpu, 10**8) for _ in range(100))
    counts = sum(torch.bincount(drawn, minlength=len(weights)) for drawn in calls).cpu().numpy()
    assert (counts.sum(), counts[weights == 0].sum()) == (10**10, 0)
    shares = weights[weights > 0].astype(np.float64)
    assert stats.chisquare(counts[weights > 0], shares / shares.sum() * 10**10).pvalue > 1e-5


def test_ten_billion_draws_from_the_reported_weights(torch, shared_data):
    count_ten_billion_draws(torch, np.loadtxt(shared_data / "sampling_weights.txt", np.float32))


def test_ten_billion_draws_from_four_million_weights(torch):
    rng = Generator(1)
    count_ten_billion_draws(
        torch, rng.uniform(0.1, 1, 2**22, dtype="f") * rng.bernoulli(0.5, 2**22)
    )


def test_the_tails_of_ten_billion_float32_normals(torch):
    rng, edges = Generator(2, like=torch.empty(1, device="cuda")), [4.5, 5, 5.5, 5.75, 6, np.inf]
    calls = (rng.normal(size=10**8, dtype="f").abs_() for _ in range(100))
    counts = np.histogram(torch.cat([z[z > edges[0]] for z in calls]).cpu().numpy(), edges)[0]
    for count, share in zip(counts, -2 * np.diff(stats.norm.sf(edges)), strict=True):
        assert stats.binomtest(int(count), 10**10, share).pvalue > 1e-5


def test_large_draws_equal_the_cpus(torch):
    size, weights = 2**25 + 3, Generator(0).random((64, 50_257), "f") ** 20

    def draws(put):
        rng = Generator(3, like=put(np.zeros(1)))
        for dtype in FLOAT_TYPES:
            yield rng.uniform(-1, 3, size, dtype=dtype)
            yield rng.normal(size=size, dtype=dtype)
        yield rng.integers(-5, 2**63, size)
        yield rng.bernoulli(0.1, size)
        yield rng.permutation(size)
        yield rng.at(np.arange(10**6), np.arange(10**6) % 7).normal(size=(10**6, 9))
        for n, replace in ((1, True), (10**5, True), (40, False), (50_000, False)):
            yield rng.sample(put(weights + np.float32(not replace) * 1e-30), n, replace=replace)
        yield rng.sample(put(weights.ravel()), size)
        yield rng.sample(put(weights.ravel()), 10**6, replace=False)

    for k, (gpu, cpu) in enumerate(
        zip(draws(PLACES["torch-cuda"]), draws(np.asarray), strict=True)
    ):
        assert_bits(gpu, cpu, f"draw {k}")


def test_more_than_2_to_the_32_draws_and_weights(torch):
    size = 2**34 + 12_345  # so that the position passes 2^32 blocks
    if torch.cuda.mem_get_info()[0] < 2 * size + 2**32:
        pytest.skip("needs 39 GB of free GPU memory")
    rng = Generator(5, like=torch.empty(1, device="cuda"))
    x, stream = rng.random(size, torch.float16), random_oracle.Stream("random", 5, 0, 0, False)
    for start in (0, 2**31 - 8, 2**32 - 8, 2**34 - 8, size - 16):
        values = [random_oracle.uniform(stream, start + k, 0, 1, "float16") for k in range(16)]
        assert_bits(x[start : start + 16], np.float16(values), f"from {start}")
    weights = x[: 2**32 + 1000].zero_()
    weights[5] = weights[-2] = 1
    assert set(rng.sample(weights, 100).tolist()) == {5, 2**32 + 998}
    del x, weights
    torch.cuda.empty_cache()


def test_a_captured_cuda_graph_follows_its_step(torch):
    streams, step = (
        torch.arange(3, device="cuda"),
        torch.zeros((), dtype=torch.int64, device="cuda"),
    )
    weights, rng = torch.ones(300, device="cuda"), Generator(6, like=streams)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        draws = rng.at(streams, step)
        results = draws.normal(), draws.sample(weights, 4), draws.permutation(5)
        with pytest.raises(sb.UnsupportedOperation, match="repeat its numbers"):
            rng.normal()
        step += 1
    for k in range(3):
        graph.replay()
        theirs = random_oracle.Draws(6, k, [0, 1, 2])
        answers = theirs.normal(size=3), theirs.sample(np.ones(300), 4), theirs.permutation(5)
        for result, answer in zip(results, answers, strict=True):
            assert_bits(result, answer)
    weights[7] = -1
    graph.replay()
    with pytest.raises(ValueError, match="CUDA graph, met weights"):
        rng.sample(weights.abs(), 1)
