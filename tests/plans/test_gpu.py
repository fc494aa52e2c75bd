"""What only a real GPU can show: streams, graph capture, full memory and over 2^32 elements."""

import numpy as np
import pytest
import scipy.sparse
from checks import assert_bits, expected
from places import PLACES
from samples import sample

import samebits as sb

pytestmark = pytest.mark.skipif("cuda" not in PLACES, reason="needs a GPU")


@pytest.fixture
def torch():
    with PLACES["torch-cuda"].activated():
        yield pytest.importorskip("torch")


def test_cupy_work_is_queued_on_the_current_stream():
    cupy = pytest.importorskip("cupy")
    spin = cupy.RawKernel(
        'extern "C" __global__ void spin() {'
        "  for (long long start = clock64(); clock64() - start < 1000000000;) {} }",
        "spin",
    )
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.zeros(1 << 20)
        sb.sum(x), sb.cumsum(x), x.fill(2), spin.compile()
        spin((1,), (1,), ())
        x.fill(1)
        total, prefixes = sb.sum(x), sb.cumsum(x)
        assert not stream.done, "a call waited for the device"
        assert total.item() == prefixes[-1].item() == 1 << 20


@pytest.mark.parametrize("operation", ["sum", "mean", "var", "std", "norm", "cumsum"])
def test_a_captured_cuda_graph_takes_either_route(torch, operation):
    x = torch.zeros((3, 20_001), dtype=torch.float64, device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = getattr(sb, operation)(x, axis=1)
    for kind in ("plain", "cancel", "offset", "plain"):
        data = sample(kind, "float64", x.shape)
        x.copy_(torch.from_numpy(data))
        graph.replay()
        assert_bits(result, expected(operation, data, axis=1), kind)


def test_a_captured_cuda_graph_repeats_products(torch):
    place, shape = PLACES["torch-cuda"], (3, 20_001)
    x, y = torch.zeros((2, *shape), dtype=torch.float64, device="cuda")
    weights = sample("plain", "float64", shape)
    a = sb.sparse.prepare(place.sparse(scipy.sparse.csr_array(weights)))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = sb.vecdot(x, y), sb.matmul(x, y.T), a @ x[0]
    for kind in ("plain", "cancel", "special", "plain"):
        left, right = sample(kind, "float64", shape), sample("echo", "float64", shape)
        x.copy_(place(left)), y.copy_(place(right))
        graph.replay()
        assert_bits(results[0], expected("vecdot", left, right), kind)
        assert_bits(results[1], expected("matmul", left, right.T), kind)
        assert_bits(results[2], expected("matmul", weights, left[0]), kind)


def test_a_large_product_forks_streams_and_can_be_captured(torch):
    """At this size the GEMMs take turns on two streams, and the third call guesses its moduli."""
    a, b = torch.zeros((2, 4096, 4096), dtype=torch.float64, device="cuda")
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.default_stream())
        for _ in range(4):
            a.random_(-99, 99), b.random_(-99, 99)  # so that cuBLAS alone is exact
            assert torch.equal(sb.matmul(a, b), a @ b)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        product = sb.matmul(a, b)
    a.random_(-99, 99)
    graph.replay()
    assert torch.equal(product, a @ b)


def test_exhausted_memory_is_the_librarys_own_error_and_the_next_call_works(torch):
    a = torch.ones(4096, 4096, device="cuda")
    sb.matmul(a, a)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + a.nbytes * 2  # for the result, and not the workspace
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            sb.matmul(a, a)
        assert sb.sum(a).item() == 4096**2
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert sb.matmul(a, a).eq(4096).all()


def test_our_own_arrays_say_when_memory_is_exhausted():
    x = PLACES["cuda"](np.ones(1 << 20))
    with pytest.raises(sb.DeviceError, match="Free some GPU memory"):
        sb.add(x, PLACES["cuda"](np.ones((1 << 20, 1))))
    assert_bits(sb.sum(x), np.float64(1 << 20))


def test_more_than_2_to_the_32_elements_on_cuda(torch):
    size = 2**32 + 12_345
    if torch.cuda.mem_get_info()[0] < 14 * size:
        pytest.skip("needs 60 GB of free GPU memory")
    x = torch.ones(size, device="cuda")
    x[0], x[-1] = 0.5, 4096.25
    total = size - 2 + 0.5 + 4096.25
    assert sb.sum(x, dtype=np.float64).item() == total
    assert sb.sum(x).item() == np.float32(total)
    assert sb.dot(x, x, dtype=np.float64).item() == size - 2 + 0.25 + 4096.25**2
    assert sb.Accumulator().add(x).result().item() == total
    assert sb.norm(x, ord=np.inf).item() == 4096.25
    assert_bits(sb.multiply(x, 2)[-2:], np.float32([2, 8192.5]))
    assert_bits(sb.sum(x[:, None], axis=1)[-2:], np.float32([1, 4096.25]))

    def check_ends(prefixes, dtype, first):
        for start in (first, 2**31 - 500, 2**32 - 500, size - 1001):
            exact = np.arange(start, start + 1000) + 0.5
            assert_bits(prefixes[start : start + 1000], exact.astype(dtype), f"from {start}")
        assert prefixes[-1].item() == dtype(total)

    check_ends(sb.cumsum(x), np.float32, 0)
    check_ends(sb.cumsum(x, dtype=np.float64), np.float64, 0)
    # The same sums through the exact route: four terms of very different sizes cancel.
    x[:5] = torch.tensor([1e38, 1e-38, -1e38, -1e-38, 4.5])
    x[5:7] = torch.tensor([1e30, -1e30])
    x[7] = 3
    check_ends(sb.cumsum(x), np.float32, 7)
    assert sb.sum(x, dtype=np.float64).item() == total

    index = torch.zeros(size, dtype=torch.int8, device="cuda")
    index[-1] = 1
    bins = sb.index_add(torch.zeros(2, dtype=torch.float64, device="cuda"), index, x)
    assert bins.tolist() == [total - 4096.25, 4096.25]
