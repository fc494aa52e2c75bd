"""Layers that work in blocks: no bit depends on the blocks, and memory follows the operands."""

import contextlib
import itertools
import math
import tracemalloc
from functools import partial

import nn_formulas as formulas
import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb
from samebits._core import settings
from samebits._formulas import attention_tiles, blocks

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

from jax_mode_tools import mode, on  # noqa: E402

F, lax = torch.nn.functional, jax.lax
attention = sb.nn.scaled_dot_product_attention
devices = pytest.mark.parametrize("device", ["cpu", *["cuda"] * ("torch-cuda" in PLACES)])
platforms = pytest.mark.parametrize("platform", ["cpu", "cuda"])


@contextlib.contextmanager
def blocks_of(elements):
    with settings.override(workspace=16 << 20), pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "ELEMENT_BYTES", (16 << 20) // elements)
        patch.setattr(attention_tiles, "CPU_BAND_SCORES", 1)
        patch.setattr(attention_tiles, "CPU_BAND_QUERIES", 1)
        yield


def whole_numbers(*shape):
    """float64 adds their products exactly, and float32 does not."""
    return generator(shape).integers(-(2**20), 2**20, shape).astype("f4")


def normal(*shape, seed=0):
    return generator(shape, seed).standard_normal(shape).astype("f4")


def with_gradients(function, arrays, device="cpu", dtype=torch.float32, g=whole_numbers):
    tensors = [torch.tensor(x, dtype=dtype, device=device, requires_grad=True) for x in arrays]
    out = function(*tensors)
    gradients = torch.autograd.grad(out, tensors, torch.tensor(g(*out.shape)).to(out))
    return [x.detach().cpu().numpy() for x in (out, *gradients)]


def assert_rounded_once(results, exact):
    for result, right in zip(results, exact, strict=True):
        assert_bits(result, np.asarray(right).astype("f4") + 0)


def assert_all_bits(results, expected):
    for result, right in zip(results, expected, strict=True):
        assert_bits(result, right)


# The shapes of the input and the weight, and the options.
CONVOLUTIONS = [
    (F.conv1d, (1, 2, 300), (4, 1, 5), {"stride": 4, "dilation": 2, "padding": 9, "groups": 2}),
    (F.conv2d, (5, 4, 7, 8), (6, 2, 3, 2), {"stride": (2, 3), "padding": (1, 0), "groups": 2}),
    (F.conv2d, (2, 3, 9, 9), (3, 3, 1, 1), {"stride": 2}),
    (F.conv3d, (1, 2, 6, 5, 7), (3, 2, 3, 2, 3), {"dilation": (1, 2, 1), "padding": 1}),
    (F.conv_transpose1d, (2, 3, 30), (3, 2, 4), {"stride": 3, "padding": 5, "output_padding": 2}),
    (F.conv_transpose2d, (2, 4, 5, 4), (4, 3, 3, 2), {"stride": 2, "dilation": 2, "groups": 2}),
    (F.conv_transpose3d, (1, 2, 3, 4, 3), (2, 2, 2, 3, 2), {"stride": (2, 2, 3)}),
]


@devices
@pytest.mark.parametrize(("layer", "image", "kernel", "options"), CONVOLUTIONS)
def test_convolutions_and_their_gradients_round_once(device, layer, image, kernel, options):
    outputs = kernel[1] * options.get("groups", 1) if "transpose" in layer.__name__ else kernel[0]
    arrays = [whole_numbers(*shape) for shape in (image, kernel, (outputs,))]
    exact = with_gradients(partial(layer, **options), arrays, dtype=torch.float64)
    for elements in (1 << 18, 400):
        with blocks_of(elements), sb.reproducible():
            assert_rounded_once(with_gradients(partial(layer, **options), arrays, device), exact)


@devices
def test_a_weight_that_is_not_finite_meets_the_zeros_between_elements(device):
    x, weight = whole_numbers(1, 2, 40), whole_numbers(2, 3, 3)
    weight[0, 0, 0], weight[1, 1, 1] = np.inf, np.nan
    spread = np.zeros((2, 4 * 39 + 5), "f4")
    spread[:, 2:-2:4] = x[0]
    windows = np.lib.stride_tricks.sliding_window_view(spread, 3, 1).transpose(0, 2, 1)
    right = oracle.matmul(weight[..., ::-1].swapaxes(0, 1).reshape(3, 6), windows.reshape(6, -1))
    assert np.isinf(right[0]).any()
    assert np.isnan(right[0]).any()
    with blocks_of(100), sb.reproducible():
        tensors = (torch.tensor(z, device=device) for z in (x, weight))
        assert_bits(F.conv_transpose1d(*tensors, stride=4)[0], right)


def test_padding_beyond_a_transposed_result_gives_pytorchs_own_error():
    call = partial(F.conv_transpose2d, torch.ones(1, 1, 2, 9), torch.ones(1, 1, 1, 1), padding=3)
    with pytest.raises(RuntimeError) as stock:
        call()
    with sb.reproducible(), pytest.raises(RuntimeError) as ours:
        call()
    assert str(ours.value) == str(stock.value)


@devices
@pytest.mark.parametrize(
    "pool",
    [
        partial(F.avg_pool2d, kernel_size=(5, 2), stride=(2, 3), padding=1, ceil_mode=True),
        partial(F.avg_pool2d, kernel_size=4, stride=1, padding=2),
        partial(F.avg_pool3d, kernel_size=(2, 3, 4), stride=(1, 2, 3)),
    ],
)
def test_pools_and_their_gradients_round_once(device, pool):
    pool, arrays = partial(pool, divisor_override=4), [whole_numbers(2, 3, 11, 13) * 16 + 1]
    exact = with_gradients(pool, arrays, dtype=torch.float64, g=lambda *s: whole_numbers(*s) * 15)
    with blocks_of(100), sb.reproducible():
        results = with_gradients(pool, arrays, device, g=lambda *s: whole_numbers(*s) * 15)
    assert_rounded_once(results, exact)


@devices
@pytest.mark.parametrize(("planes", "places"), [(9, (3, 5)), (2, (17, 4)), (8, (1, 6))])
def test_adaptive_pools_follow_their_windows(device, planes, places):
    def members(n, count):
        bounds = [(k * n // count, math.ceil((k + 1) * n / count)) for k in range(count)]
        return np.array([[first <= j < end for j in range(n)] for first, end in bounds], "f4")

    x, table = normal(planes, 7, 12), np.kron(*map(members, (7, 12), places))
    shares = normal(planes, *places).reshape(planes, -1) / table.sum(1)
    right = (
        oracle.matmul(x.reshape(planes, -1), table.T) / table.sum(1),
        oracle.matmul(shares, table),
    )
    with blocks_of(100), sb.reproducible():
        results = with_gradients(lambda z: F.adaptive_avg_pool2d(z, places), [x], device, g=normal)
    assert_all_bits([z.reshape(planes, -1) for z in results], right)


def test_log_softmax_follows_its_formula_in_blocks():
    x = normal(3, 5, 7)
    with blocks_of(16):
        assert_bits(sb.nn.log_softmax(x), formulas.log_softmax(x))
        assert_bits(sb.nn.logsumexp(x, 1), formulas.logsumexp(x.swapaxes(1, 2)))


def jax_gradients(function, arrays, g=whole_numbers):
    def run(*values):
        out, pull = jax.vjp(function, *values)
        return out, *pull(jax.numpy.asarray(g(*out.shape), out.dtype))

    return jax.jit(run)(*arrays)


def jax_convolution(x, kernel):
    geometry = (2, 1), [(2, -1), (1, 1)], (1, 2), (2, 1), ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, *geometry, feature_group_count=2)


def jax_sum_pool(x):
    padding = [(0, 0), (1, 2), (0, -1), (0, 0)]
    return lax.reduce_window(
        x, 0.0, lax.add, (1, 3, 2, 1), (1, 2, 3, 1), padding, None, (1, 2, 1, 1)
    )


def jax_max_pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


@platforms
@pytest.mark.parametrize("layer", [jax_convolution, jax_sum_pool, jax_max_pool])
def test_jax_rounds_once_in_its_loops(platform, layer):
    arrays = [whole_numbers(2, 13, 7, 4), whole_numbers(2, 3, 2, 6)][
        : 1 + (layer is jax_convolution)
    ]
    with on("cpu", x64=True):
        exact = jax_gradients(layer, [x.astype("f8") for x in arrays])
    with blocks_of(256), mode(platform):
        assert_rounded_once(jax_gradients(layer, arrays), exact)


def causal(q, k, v, mask=None, **options):
    options = {"is_causal": True, "enable_gqa": True, "dropout_p": 0.25} | options
    return attention(q, k, v, mask, generator=sb.random.Generator(3), **options)


def heads(queries=150, keys=150):
    return [normal(2, 2, queries, 3), normal(2, 1, keys, 3), normal(2, 1, keys, 2, seed=1)]


@devices
@pytest.mark.parametrize("lengths", [(150, 150), (150, 100), (100, 150)])
def test_causal_attention_skips_only_terms_that_are_zero(device, lengths):
    """Each of these makes a masked term NaN, and a tile that skipped it would hide that."""
    below = torch.ones(lengths, dtype=torch.bool, device=device).tril()
    faults = [None, (0, 5, np.inf), (1, 0, np.nan), (2, 90, 3e38), (2, 90, np.nan), (3, 5, np.inf)]
    for fault in faults[: None if lengths[0] == lengths[1] else 2]:
        *arrays, g = everything = [*heads(*lengths), 9 * normal(2, 2, lengths[0], 2)]
        if fault:
            everything[fault[0]][0, 0, fault[1]] = fault[2]
        run = partial(with_gradients, arrays=arrays, device=device, g=lambda *_, g=g: g)
        right = run(partial(causal, mask=below, is_causal=False))
        for elements in (1 << 16, 1 << 13):  # whole heads, and parts of them
            with blocks_of(elements):
                assert_all_bits(run(causal), right)


@devices
@pytest.mark.parametrize("shape", [(150, 150), (2, 1, 1, 150), (2, 150, 1)])
def test_a_masks_gradient_does_not_depend_on_the_blocks(device, shape):
    run = partial(with_gradients, causal, [*heads(), normal(*shape)], device)
    right = run()
    with blocks_of(1 << 12):
        assert_all_bits(run(), right)


@platforms
def test_jax_loops_over_attentions_tiles(platform):
    layer, arrays = partial(causal, dropout_p=0), heads(100, 100)
    right = with_gradients(layer, arrays)
    with blocks_of(1 << 12), on(platform):
        assert_all_bits(jax_gradients(layer, arrays), right)


@devices
def test_second_derivatives_do_not_depend_on_the_blocks(device):
    def second(layer, arrays):
        tensors = [torch.tensor(x, device=device, requires_grad=True) for x in arrays]
        first = torch.autograd.grad(layer(*tensors).square().sum(), tensors, create_graph=True)
        return torch.autograd.grad(first, tensors, [x.detach() for x in tensors])

    strided = partial(sb.nn.conv2d, stride=2, padding=1)
    for case in ((causal, heads()), (strided, [normal(2, 2, 9, 9), normal(3, 2, 3, 3)])):
        right = second(*case)
        with blocks_of(100):
            assert_all_bits(second(*case), right)


# Memory. The bound is the workspace, and a few times the operands, the result and their gradients.

WORKSPACE, TIMES = 1 << 20, 3


def allowed(*arrays):
    return WORKSPACE + TIMES * sum(x.nbytes for x in arrays)


def test_numpy_memory_follows_the_operands():
    x, image, kernel = normal(1536, 8), normal(1, 2, 192, 192), normal(2, 2, 9, 9)
    for layer, arrays in ((attention, (x, x, x)), (sb.nn.conv2d, (image, kernel))):
        with blocks_of(WORKSPACE // blocks.ELEMENT_BYTES):
            tracemalloc.start()
            out = layer(*arrays)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert out.nbytes < peak < allowed(out, *arrays) + 64 * 8 * len(x) * (layer is attention)


def sdpa(q, k, v, mask=None):
    return F.scaled_dot_product_attention(q, k, v, mask, 0.1, mask is None, enable_gqa=True)


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [
        (sdpa, [(1, 2, 768, 64), (1, 1, 768, 64), (1, 1, 768, 64)]),
        (sdpa, [(1, 1, 512, 64), (1, 1, 2048, 64), (1, 1, 2048, 64), (2048,)]),
        (partial(F.conv3d, padding=2), [(1, 2, 24, 24, 24), (2, 2, 5, 5, 5)]),
        (partial(F.conv1d, groups=2, dilation=3), [(64, 2, 500), (2, 1, 63)]),
        (partial(F.conv_transpose2d, stride=6), [(1, 48, 16, 16), (48, 1, 6, 6)]),
        (partial(F.avg_pool2d, kernel_size=15, stride=2), [(1, 1, 100, 100)]),
    ],
)
def test_pytorch_memory_follows_the_operands(layer, shapes):
    arrays = [normal(*shape) for shape in shapes]
    with blocks_of(WORKSPACE // blocks.ELEMENT_BYTES), sb.reproducible():
        tensors = [torch.from_numpy(x).requires_grad_() for x in arrays]
        with torch.autograd.profiler.profile(profile_memory=True) as profile:
            out = layer(*tensors)
            gradients = torch.autograd.grad(out, tensors, out)
    events = [e for e in profile.kineto_results.events() if e.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    peak = max(itertools.accumulate(event.nbytes() for event in events))
    assert out.nbytes < peak < allowed(out, *tensors, *gradients)


@pytest.mark.parametrize(
    ("layer", "shapes", "in_the_mode"),
    [
        (attention, [(1, 1024, 64)] * 3, False),
        (
            partial(lax.conv, window_strides=(1, 1), padding="SAME"),
            [(1, 1, 200, 200), (1, 1, 9, 9)],
            True,
        ),
        (
            lambda x: lax.reduce_window(x, 0.0, lax.add, (15, 15), (2, 2), "SAME"),
            [(200, 200)],
            True,
        ),
    ],
)
def test_jax_memory_follows_the_operands(layer, shapes, in_the_mode):
    def run(*values):
        out, pull = jax.vjp(layer, *values)
        return out, pull(out)

    arrays = [normal(*shape) for shape in shapes]
    with blocks_of(WORKSPACE // blocks.ELEMENT_BYTES), (mode if in_the_mode else on)("cpu"):
        memory = jax.jit(run).lower(*arrays).compile().memory_analysis()
    operands = memory.argument_size_in_bytes + memory.output_size_in_bytes
    assert 0 < memory.temp_size_in_bytes < WORKSPACE + TIMES * operands
