"""What `reproducible` covers in PyTorch, what it refuses, and what it leaves behind."""

import itertools
import math
import sys
import threading

import function_oracle
import gmpy2
import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb

torch = pytest.importorskip("torch")

CANCELLING = torch.tensor([2.0**30, 1, -(2.0**30)])


def is_covered():
    return CANCELLING.sum().item() == 1


@pytest.fixture(params=sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def put(request):
    with sb.reproducible():
        yield PLACES[request.param]


def normal(*shape, dtype="float32", seed=0):
    return generator(shape, seed).standard_normal(shape).astype(oracle.FORMATS[dtype].dtype)


# Bits


def test_primitives_are_correctly_rounded(put):
    a, b, bias = normal(2, 5, 70), normal(3, 70), normal(3)
    x, weight = put(a), put(b)
    for rows in (x, x.transpose(0, 1).contiguous().transpose(0, 1)):
        assert_bits(
            torch.nn.functional.linear(rows, weight, put(bias)), oracle.matmul(a, b.T, add=bias)
        )
    assert_bits(x.sum((0, 2)), oracle.sum(a, axis=(0, 2)))
    assert_bits(x.var(1), oracle.var(a, axis=1, ddof=1))
    assert_bits(x.cumsum(2), oracle.cumsum(a, axis=2))
    assert_bits(x.exp(), function_oracle.evaluate("exp", a))
    assert_bits(x / 3, a / np.float32(3))
    assert_bits(
        x.add(weight[0], alpha=0.1), oracle.fma(*np.broadcast_arrays(b[0], np.float32(0.1), a))
    )
    index = np.arange(70) % 3
    right = oracle.index_add(bias, index, b[0])
    assert_bits(put(bias).index_put((put(index),), weight[0], accumulate=True), right)
    assert_bits(put(bias).scatter_add(0, put(index), weight[0]), right)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_arithmetic_left_to_pytorch_is_ieee(put, dtype):
    from samples import sample

    a, b = sample("anything", dtype, (2, 3001))
    assert_bits(sb.add(put(a) + put(b), -0.0), oracle.add(a, b))
    assert_bits(sb.add(put(a) - put(b), -0.0), oracle.subtract(a, b))
    assert_bits(sb.add(put(a) * put(b), -0.0), oracle.multiply(a, b))


def test_a_number_beside_a_16_bit_tensor_stays_in_float32(put):
    a = normal(999, dtype="bfloat16")
    wide, tenth = a.astype("f4"), np.float32(0.1)
    for number in (0.1, torch.tensor(0.1), put(np.float64(0.1))):
        assert_bits(put(a) + number, (wide + tenth).astype(a.dtype))
        assert_bits(put(a) * number, (wide * tenth).astype(a.dtype))
        assert_bits(put(a) / number, (wide / tenth).astype(a.dtype))


def test_ties_go_to_the_lower_index_and_the_last_write_stays(put):
    x = put(np.float32([0, 1, -0.0, 1, -np.nan, 0] * 2000))
    assert x.sort().indices[:4].tolist() == [0, 2, 5, 6]
    assert x.topk(3).indices.tolist() == [4, 10, 16]
    assert x.nan_to_num().topk(2).indices.tolist() == [1, 3]
    assert x.nan_to_num().argmax() == 1
    assert_bits(x[::2][:2].relu(), np.zeros(2, "f4"))
    index, values = put(np.arange(9000) % 2), put(np.arange(9000.0))
    last = np.array([8998.0, 8999.0])
    assert_bits(values[:2].index_put((index,), values), last)
    assert_bits(values[:2].scatter(0, index, values), last)
    assert_bits(values[:2].index_copy(0, index, values), last)


def test_erfinv_inverts_erf(put):
    x = np.concatenate(
        [np.linspace(-0.999, 0.999, 41), 1 - 2.0 ** -np.arange(9, 54), [1e-300, 1e-9]]
    )
    for wanted, z in zip(x, put(x).erfinv().tolist(), strict=True):
        with gmpy2.context(precision=200):
            below, above = (gmpy2.erf(gmpy2.mpfr(z) + k * 4 * math.ulp(z)) for k in (-1, 1))
        assert below <= wanted <= above
    assert_bits(put(np.array([1, -1, -0.0])).erfinv(), np.array([np.inf, -np.inf, -0.0]))


# Usual behaviour


def test_in_place_out_views_and_layout(put):
    a = normal(4, 6)
    x, out, right = put(a), put(np.zeros(0, "f4")), function_oracle.evaluate("tanh", a)
    assert torch.tanh(x, out=out) is out
    assert_bits(out, right)
    assert x.t().tanh().stride() == x.t().stride()
    version = x._version
    x[:, ::2].tanh_()
    assert_bits(x, np.where(np.arange(6) % 2, a, right))
    assert x._version > version
    with pytest.raises(RuntimeError, match="cast"):
        put(np.arange(3)).div_(2)
    with pytest.raises(RuntimeError):
        x[0].div_(x)
    with pytest.raises(RuntimeError):
        x @ x.double().t()


def test_out_names_the_type_of_a_sum(put):
    thousands, out = put(np.full(100, 1000, "f2")), put(np.zeros((), "f4"))
    assert torch.sum(thousands, 0, out=out).item() == 100_000
    assert_bits(torch.arange(0, 0.35, 0.1, out=put(np.zeros(0))), np.arange(4) * 0.1)


def test_layout_and_batch_choose_no_formula(put):
    a, b = normal(64, 70), normal(64, 70, seed=1)
    right, x, y = oracle.vecdot(a, b), put(np.asfortranarray(a)), put(b)
    assert_bits(torch.linalg.vecdot(x, y), right)
    assert_bits(torch.stack([torch.inner(*rows) for rows in zip(x, y, strict=True)]), right)
    factors = y.t(), y
    for chain in (
        lambda z: torch.einsum("bi,ij,jk->bk", z, *factors),
        lambda z: torch.linalg.multi_dot([z, *factors]),
    ):
        assert torch.equal(chain(x.repeat(9, 1))[:1], chain(x[:1]))
    image = put(np.arange(4.0 * 14 * 130, dtype="f4").reshape(1, 4, 14, 130))
    grown = [
        torch.nn.functional.interpolate(z, scale_factor=1.05)
        for z in (image, image.contiguous(memory_format=torch.channels_last))
    ]
    assert torch.equal(*grown)


def test_upsampling_sends_gradients_to_the_pixels_that_it_took(put):
    x = put(np.float32([[[0, 1]]])).requires_grad_()
    grown = torch.nn.functional.interpolate(x, size=82)
    assert torch.autograd.grad(grown.sum(), x)[0].flatten().tolist() == [
        82 - grown.sum(),
        grown.sum(),
    ]


def test_sparse_duplicates_are_added_exactly(put):
    index, values = (
        put(np.zeros((2, 3), np.int64)),
        CANCELLING.to(put.device, copy=True).requires_grad_(),
    )
    a = torch.sparse_coo_tensor(index, values, (1, 1), check_invariants=True)
    one, plain = torch.ones(1, 1, device=put.device), a.detach()
    assert [
        x.to_dense().item()
        for x in (plain.abs(), plain.coalesce(), plain.sum(), one - 1 + plain, plain @ one)
    ] == [1] * 5
    assert torch.autograd.grad(torch.sparse.mm(a, 3 * one).sum(), values)[0].tolist() == [3] * 3


def test_foreach_sees_its_own_changes(put):
    tensors = [put(np.ones(2)) for _ in range(3)]
    torch._foreach_add_(tensors[1:], tensors[:-1])
    assert [x[0].item() for x in tensors] == [1, 2, 3]


def test_function_transformations(put):
    x = put(normal(5))
    assert torch.equal(torch.func.jvp(torch.exp, (x,), (torch.ones_like(x),))[1], x.exp())
    assert len(set(torch.vmap(torch.randn_like, randomness="different")(x).tolist())) == 5


def test_autocast(put):
    a, b = normal(3, 40), normal(5, 40)
    with torch.autocast(put.device, torch.bfloat16):
        out = torch.nn.functional.linear(put(a), put(b))
    narrow = oracle.FORMATS["bfloat16"].dtype
    assert_bits(out, oracle.matmul(a.astype(narrow), b.astype(narrow).T))


def test_gradcheck_through_replaced_operators(put):
    functional = torch.nn.functional

    def network(x, kernel, gain):
        x = functional.batch_norm(
            functional.conv2d(x, kernel, stride=2, padding=1), None, None, gain, training=True
        )
        x = functional.avg_pool2d(functional.gelu(x), 2, 1).flatten(2)
        x = functional.scaled_dot_product_attention(x, x, functional.layer_norm(x, x.shape[-1:]))
        return functional.cross_entropy(x.flatten(1), put(np.array([1, 3])))

    inputs = [
        put(normal(*shape, dtype="float64")).requires_grad_()
        for shape in ((2, 1, 5, 5), (2, 1, 3, 3), (2,))
    ]
    assert torch.autograd.gradcheck(network, inputs)


def draws(device, generator=None):
    options = {"device": device, "generator": generator}
    ones = torch.ones(50, device=device)
    return [
        torch.randn(50, **options),
        torch.rand(50, **options),
        torch.randint(9, (50,), **options),
        torch.randperm(50, **options),
        ones.multinomial(9, generator=generator),
        ones.clone().exponential_(generator=generator),
        (ones / 2).bernoulli(generator=generator),
    ]


def test_random_operators_follow_the_seed_alone(put):
    torch.manual_seed(5)
    right, state = draws("cpu"), torch.get_rng_state()
    assert not torch.equal(draws("cpu")[0], right[0])
    torch.manual_seed(5)
    for found in (draws(put.device), draws(put.device, torch.Generator(put.device).manual_seed(5))):
        assert all(torch.equal(x.cpu(), y) for x, y in zip(found, right, strict=True))
    assert torch.equal(torch.get_rng_state(), state)


def test_random_operators_have_their_distributions(put):
    torch.manual_seed(0)
    x = torch.empty(40_000, device=put.device)
    for draw, mean, deviation in (
        (lambda: x.uniform_(1, 3), 2, 3**-0.5),
        (lambda: x.normal_(1, 3), 1, 3),
        (lambda: torch.normal(x.fill_(2), 0.5), 2, 0.5),
        (lambda: x.exponential_(4), 0.25, 0.25),
        (lambda: x.random_(2, 5), 3, (2 / 3) ** 0.5),
        (lambda: x.bernoulli_(0.2), 0.2, 0.4),
        (lambda: torch.dropout(x.fill_(1), 0.2, True), 1, 0.5),
        (lambda: torch.nn.init.trunc_normal_(x), 0, 0.8796),
    ):
        values = draw()
        assert abs(values.mean() - mean) < 0.025 * deviation
        assert abs(values.std() - deviation) < 0.03 * deviation


def test_checkpointing_repeats_dropout(put):
    from torch.utils.checkpoint import checkpoint

    def gradient(wrap):
        torch.manual_seed(0)
        x = put(normal(99)).requires_grad_()
        return torch.autograd.grad(wrap(lambda x: torch.dropout(x, 0.5, True).sin(), x).sum(), x)[0]

    assert torch.equal(
        gradient(lambda f, x: checkpoint(f, x, use_reentrant=False)), gradient(lambda f, x: f(x))
    )


# Refusals


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: CANCELLING.lgamma(), "lgamma"),
        (lambda: torch.arange(3).atan(), "atan"),
        (lambda: torch.arange(3).geometric_(0.5), "geometric_"),
        (lambda: CANCELLING.cfloat() * 2, "mul"),
    ],
)
def test_another_operator_is_refused_by_name_and_line(call, name):
    line = f"{__file__}:{call.__code__.co_firstlineno}"
    with (
        sb.reproducible(),
        pytest.raises(sb.UnsupportedOperation, match=f"aten.{name}.* at {line}, "),
    ):
        call()


def test_without_strict_it_warns_once_and_goes_on():
    with sb.reproducible(strict=False), pytest.warns(RuntimeWarning, match="lgamma") as caught:
        results = [torch.tensor(3.0).lgamma().item() for _ in range(2)]
    assert (len(caught), results[1]) == (1, torch.tensor(3.0).lgamma().item())


def test_compiled_functions_run_eagerly_under_the_mode():
    runs = []

    def backend(graph, _):
        return lambda *inputs: runs.append(1) or graph(*inputs)

    total = torch.compile(lambda x: x.sum(), backend=backend)
    assert total(CANCELLING) == 0
    with sb.reproducible():
        assert total(CANCELLING) == 1
    assert (total(CANCELLING), len(runs)) == (0, 2)


# Reach


def snapshot():
    kernels = torch._C._dispatch_dump("aten::linear")
    return (
        threading.Thread.start,
        torch._C._len_torch_dispatch_stack(),
        kernels,
        list(sys.meta_path),
        torch.backends.mha.get_fastpath_enabled(),
    )


def test_leaving_restores_everything():
    with sb.reproducible():
        pass  # PyTorch's lazy imports
    before = snapshot()
    with pytest.raises(KeyError), sb.reproducible(), sb.reproducible(strict=False):
        raise KeyError(is_covered())
    assert (snapshot(), is_covered()) == (before, False)
    assert sb.reproducible()(is_covered)()
    for _ in range(2):
        sb.enable()
    assert is_covered()
    for _ in range(2):
        sb.disable()
    assert (snapshot(), is_covered()) == (before, False)
    with pytest.raises(TypeError, match="decorator"), sb.reproducible(is_covered):
        pass


def test_it_covers_the_threads_that_it_starts_while_it_lasts():
    from concurrent.futures import ThreadPoolExecutor

    def linear_is_covered():
        return (
            torch.nn.functional.linear(CANCELLING[:2], torch.ones(1, 2), CANCELLING[2:]).item() == 1
        )

    with ThreadPoolExecutor(1) as earlier, ThreadPoolExecutor(1) as later:
        earlier.submit(int).result()
        with sb.reproducible():
            for check in (is_covered, linear_is_covered):
                assert [pool.submit(check).result() for pool in (earlier, later)] == [False, True]
            assert earlier.submit(sb.reproducible()(is_covered)).result()
            assert is_covered()
        assert not later.submit(is_covered).result()


def test_a_pool_follows_each_block_of_the_thread_that_started_it():
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            with sb.reproducible():
                assert pool.submit(is_covered).result()
            assert not pool.submit(is_covered).result()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_are_covered(method):
    batches = [CANCELLING]
    loader = torch.utils.data.DataLoader(
        batches,
        None,
        num_workers=1,
        collate_fn=torch.sum,
        multiprocessing_context=method,
        timeout=120,
    )
    with sb.reproducible():
        assert [x.item() for x in loader] == [1]


def test_a_backward_pass_is_covered_where_it_runs():
    def gradient(forward_inside, backward_inside):
        x = torch.ones((), requires_grad=True)
        out = (sb.reproducible()(x.expand) if forward_inside else x.expand)(3)
        (sb.reproducible()(out.backward) if backward_inside else out.backward)(CANCELLING)
        return x.grad.item()

    assert [gradient(*where) for where in itertools.product((False, True), repeat=2)] == [
        0,
        1,
        0,
        1,
    ]


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
def test_a_product_of_sparse_matrices_rounds_once(put, layout):
    a, b = normal(7, 30).clip(0), normal(30, 5).clip(0)
    a[2], b[:, 1], b[4] = 0, 0, 0
    product = put(a).to_sparse(layout=layout) @ put(b).to_sparse(layout=layout)
    assert product.layout is layout
    assert_bits(product.to_dense(), oracle.matmul(a, b))


def test_a_gpus_generator_gives_the_cpus_seeds_in_any_order():
    from samebits._modes.torch_mode.random import _seed_after

    source = torch.Generator().manual_seed(5)
    seeds = [torch.empty(1, dtype=torch.int64).random_(generator=source).item() for _ in range(40)]
    order = [0, 1, 2, 2, 30, 31, 3, 0, 39]
    assert [_seed_after(5, calls) for calls in order] == [seeds[calls] for calls in order]
