"""The GPU's convolutions, which read their windows in place, against the oracle."""

import functools
import types
from typing import NamedTuple

import convolution_oracle
import numpy as np
import oracle
import pytest
from checks import assert_bits, count_repairs, to_numpy
from places import PLACES
from samples import generator, sample

import samebits as sb
from samebits._core import settings
from samebits._formulas import convolution, window_jobs
from samebits._formulas.windows import Window
from samebits._plans.cuda import plan_convolution
from samebits._plans.cuda.window_walks import walk
from samebits._plans.work.convolution import Run

NARROW = ("float32", "bfloat16", "float16")


class Layer(NamedTuple):
    x: tuple
    weight: tuple
    stride: tuple
    pads: tuple
    dilation: tuple
    groups: int = 1

    @property
    def window(self):
        return Window(self.weight[2:], self.stride, self.pads, self.dilation)

    @property
    def result(self):
        return self.x[0], self.weight[0], *self.window.places(self.x[2:])


def square(x, weight, stride=1, pad=0, dilation=1, groups=1):
    rank = len(x) - 2
    return Layer(x, weight, (stride,) * rank, ((pad, pad),) * rank, (dilation,) * rank, groups)


LAYERS = {
    "padded": square((2, 5, 9, 8), (20, 5, 3, 3), pad=1),
    "pointwise": square((3, 66, 7, 7), (67, 66, 1, 1)),
    "strided": square((2, 4, 10, 9), (6, 4, 3, 3), stride=2, pad=1),
    "skipping": square((2, 6, 7, 6), (5, 6, 1, 1), stride=2),
    "grouped": square((2, 6, 8, 8), (12, 3, 2, 3), pad=2, dilation=2, groups=2),
    "depthwise": square((5, 4, 13, 14), (4, 1, 3, 3), pad=1, groups=4),
    "doubling": square((2, 3, 9, 9), (6, 1, 5, 5), stride=2, pad=2, groups=3),
    "deep": square((1, 40, 3, 3), (3, 40, 3, 3), pad=1),
    "line": square((2, 3, 300), (4, 3, 5), stride=3, pad=4, dilation=2),
    "volume": Layer(
        (1, 3, 4, 5, 6), (4, 3, 2, 3, 2), (1, 2, 3), ((1, 0), (1, 2), (0, 3)), (2, 1, 1)
    ),
    "cut": Layer((2, 3, 9, 9), (4, 3, 2, 2), (2, 1), ((-1, 2), (1, -2)), (2, 3)),
}


@pytest.fixture(params=[name for name in PLACES if name in ("emulated", "cuda")])
def gpu(request, monkeypatch):
    """Our own arrays have no operations, so the route through matrices would fail on them."""
    xp = types.SimpleNamespace(moveaxis=lambda x, *axes: np.moveaxis(to_numpy(x), *axes))
    monkeypatch.setattr(window_jobs, "moves_of", lambda _: types.SimpleNamespace(xp=xp))
    return PLACES[request.param]


def along_channels(kind, dtype, shape, seed=0):
    """With the channels last in memory."""
    return np.moveaxis(sample(kind, dtype, (shape[0], *shape[2:], shape[1]), seed), -1, 1)


def check_layer(gpu, layer, x, weight, g, biases=(None, None), last=False):
    geometry, (bias, back) = layer[2:], biases
    common = layer.window, layer.groups
    dx, dweight, dg, dbias, dback = (z if z is None else gpu(z) for z in (x, weight, g, *biases))
    assert_bits(
        convolution.convolve(dx, dweight, dbias, *common, channels_last=last),
        convolution_oracle.convolve(x, weight, bias, *geometry),
        "the result",
    )
    assert_bits(
        convolution.transposed(dg, dweight, dback, *common, x.shape[2:], channels_last=last),
        convolution_oracle.transposed(g, weight, back, *geometry, x.shape[2:]),
        "the input's gradient",
    )
    assert_bits(
        convolution.weight_gradient(dg, dx, *common, x.dtype, channels_last=last),
        convolution_oracle.weight_gradient(g, x, weight.shape[2:], *geometry),
        "the weight's gradient",
    )


def operands(layer, dtype, kinds, make=sample):
    shapes = layer.x, layer.weight, layer.result
    return [make(kind, dtype, shapes[k], k) for k, kind in enumerate(kinds)]


@pytest.mark.parametrize("name", LAYERS)
def test_every_geometry_in_both_layouts(gpu, name):
    layer, dtype = LAYERS[name], NARROW[list(LAYERS).index(name) % 3]
    check_layer(gpu, layer, *operands(layer, "float32", ["plain"] * 3))
    biases = [sample("plain", dtype, n) for n in (layer.weight[0], layer.x[1])]
    check_layer(gpu, layer, *operands(layer, dtype, ["plain"] * 3, along_channels), biases, True)


@pytest.mark.parametrize("tiling", plan_convolution.TILINGS, ids=str)
def test_every_tile(gpu, monkeypatch, tiling):
    """A GPU would choose the smallest for layers of these sizes."""
    monkeypatch.setattr(plan_convolution, "TILINGS", [tiling])
    monkeypatch.setattr(plan_convolution, "MOST_THIN", 0)
    layer = square((3, 15, 7, 8), (131, 15, 3, 3), pad=1)
    with settings.override():  # which forgets the plans
        check_layer(gpu, layer, *operands(layer, "float32", ["plain", "plain", "special"]))


@pytest.mark.parametrize("name", ["strided", "skipping", "doubling", "deep"])
@pytest.mark.parametrize(
    "kinds",
    [
        "cancel echo cancel",
        "coarse coarse coarse",
        "tiny huge tiny",
        "wide wide zeros",
        "special plain special",
        "overflow offset tie",
    ],
)
def test_values_on_which_rounding_hurts(gpu, name, kinds):
    for dtype in ("float32", NARROW[1 + len(kinds) % 2]):
        check_layer(
            gpu, LAYERS[name], *operands(LAYERS[name], dtype, kinds.split(), along_channels)
        )


@pytest.mark.parametrize("name", ["padded", "strided", "skipping", "doubling", "line", "volume"])
def test_zeros_of_the_padding_and_of_a_stride_are_factors(gpu, name):
    x, weight, g = operands(LAYERS[name], "float32", ["plain"] * 3)
    weight.flat[0], weight.flat[-2], g.flat[0] = np.inf, -np.inf, np.inf
    check_layer(gpu, LAYERS[name], x, weight, g)


def test_partial_sums_that_dwarf_the_result(gpu):
    """Large terms come first and leave last, and small ones are lost beside them in float64."""
    x = sample("plain", "float32", (1, 600, 4, 4))
    x[:, :40] = np.abs(x[:, :40]) * 2**26
    x[:, -40:] = -x[:, :40]
    weight, layer = np.ones((5, 600, 1, 1), np.float32), square(x.shape, (5, 600, 1, 1))
    check_layer(gpu, layer, x, weight, sample("plain", "float32", layer.result))


def test_reversed_and_broadcast_operands(gpu):
    layer = LAYERS["strided"]
    x, weight, g = operands(layer, "float32", ["plain"] * 3)
    check_layer(gpu, layer, np.flip(x), weight[:, ::-1], np.broadcast_to(g[:1, :, :1], g.shape))


def test_numpy_integers_in_the_geometry(gpu):
    two, one = np.int64(2), np.int64(1)
    layer = square((2, 4, 7, 5), (6, 2, 3, 3), two, one, one, two)
    check_layer(gpu, layer, *operands(layer, "float32", ["plain"] * 3))


def test_the_exact_route_alone(gpu):
    layer = square((1, 3, 4, 5), (4, 3, 3, 3), stride=2, pad=1)
    with settings.override(force_exact=True):
        check_layer(gpu, layer, *operands(layer, "float32", ["wide", "plain", "special"]))


def test_more_open_results_than_the_list_holds(gpu, monkeypatch):
    monkeypatch.setattr(plan_convolution, "MOST_LISTED", 5)
    layer = square((1, 30, 5, 5), (7, 30, 1, 1))
    check_layer(
        gpu, layer, *operands(layer, "float32", ["cancel", "echo", "plain"], along_channels)
    )


@pytest.mark.parametrize("name", ["padded", "depthwise"])
@pytest.mark.parametrize("dtype", NARROW[:2])
def test_ordinary_input_needs_few_repairs(gpu, name, dtype):
    layer, rng = LAYERS[name], generator(name)
    normal = [rng.normal(size=shape) for shape in layer[:2]]
    for x, weight in (
        (np.maximum(normal[0], 0), normal[1]),
        (np.round(9 * normal[0]), np.round(9 * normal[1])),
        (0 * normal[0], normal[1]),
        (1e-30 * normal[0], normal[1]),
        (1e30 * normal[0], normal[1]),
        (np.where(normal[0] > 1, np.inf, normal[0]), normal[1]),
        (np.where(normal[0] > 1, np.nan, normal[0]), normal[1]),
    ):
        placed = [gpu(z.astype(oracle.FORMATS[dtype].dtype)) for z in (x, weight)]

        def call(placed=placed):
            return convolution.convolve(*placed, None, layer.window, layer.groups)

        assert count_repairs(gpu, call) <= 3


@pytest.mark.parametrize("biased", [False, True])
def test_sparse_operands_whose_entries_seldom_meet(gpu, biased):
    layer, rng = square((2, 40, 9, 9), (70, 40, 1, 1)), generator("sparse")
    x, weight, g = (
        z * (rng.random(z.shape) < 0.1) for z in operands(layer, "float32", ["plain"] * 3)
    )
    biases = [-np.zeros(n, np.float32) if biased else None for n in (70, 40)]
    check_layer(gpu, layer, x, weight, g, biases)
    placed = gpu(x), gpu(weight), None
    assert count_repairs(gpu, lambda: convolution.convolve(*placed, layer.window, 1)) <= 30


@pytest.mark.parametrize("name", [name for name in PLACES if name.startswith("jax")])
def test_under_jit_vmap_and_grad(name, monkeypatch):
    import jax

    # On the CPU this tries the choice between the routes, which then finds no job.
    monkeypatch.setattr(convolution, "is_on_cpu", lambda _: False)
    layer, place = LAYERS["strided"], PLACES[name]
    x, weight, g = operands(layer, "float32", ["plain"] * 3)

    def whole(x, weight):
        return sb.nn.conv2d(x, weight, None, 2, 1)

    def pulled(layer, x, weight, g):
        out, pull = jax.vjp(layer, x, weight)
        return out, *pull(g)

    right = (
        convolution_oracle.convolve(x, weight, None, *layer[2:]),
        convolution_oracle.transposed(g, weight, None, *layer[2:], x.shape[2:]),
        convolution_oracle.weight_gradient(g, x, weight.shape[2:], *layer[2:]),
    )
    with place.activated():
        arrays, both_ways = [place(z) for z in (x, weight, g)], functools.partial(pulled, whole)
        for result, expected in zip(jax.jit(both_ways)(*arrays), right, strict=True):
            assert_bits(result, expected)
        by_lanes = jax.jit(jax.vmap(both_ways, (0, None, 0)))(*arrays)
        for result, expected in zip(by_lanes[:2], right[:2], strict=True):
            assert_bits(result, expected)


def chosen_indices(extents, window, planes):
    """A random element of each window."""
    rng, places, indices = generator(extents, window), window.places(extents), 0
    for k, (n, size, stride, (pad, _)) in enumerate(zip(extents, *window[:3], strict=True)):
        starts = np.indices(places)[k] * stride - pad
        indices = indices * n + np.clip(starts + rng.integers(size, size=planes + places), 0, n - 1)
    return indices


@pytest.mark.parametrize("kind", ["plain", "wide", "special", "coarse", "zeros"])
@pytest.mark.parametrize(
    ("extents", "size", "stride", "pad"),
    [
        ((9, 12), 3, 2, 1),
        ((7, 8), 2, 3, 0),
        ((6, 5), 4, 1, 2),
        ((4, 5, 6), 3, 2, 1),
        ((1, 9), 1, 1, 0),
    ],
)
def test_the_gradient_of_max_pooling(gpu, kind, extents, size, stride, pad):
    window = square((2, 3, *extents), (3, 3, *[size] * len(extents)), stride, pad).window
    indices = chosen_indices(extents, window, (2, 3))
    for last, dtype in enumerate(("float32", NARROW[1 + size % 2])):
        g = (along_channels if last else sample)(kind, dtype, indices.shape)
        assert_bits(
            window_jobs.max_pool_gradient(
                gpu(g), gpu(indices), window, extents, channels_last=last
            ),
            convolution_oracle.max_pool_gradient(g, indices, extents),
        )


def test_indices_that_pooling_never_gives(gpu):
    window, g = square((1, 2, 6, 6), (2, 2, 2, 2), 2).window, sample("plain", "float32", (2, 3, 3))
    for stray in (35, 36, -1):
        indices = chosen_indices((6, 6), window, (2,))
        indices[0, 0, 0] = stray
        result = to_numpy(window_jobs.max_pool_gradient(gpu(g), gpu(indices), window, (6, 6)))
        if stray == 35:
            assert_bits(result, convolution_oracle.max_pool_gradient(g, indices, (6, 6)))
        else:
            assert np.isnan(result[0]).all()
            assert_bits(
                result[1:], convolution_oracle.max_pool_gradient(g[1:], indices[1:], (6, 6))
            )


def test_a_digit_divides_every_index():
    for extent in (2, 3, 7, 56, 641, 2**16 + 1, 2**30 + 1, 2**31 - 1):
        (digit,) = walk([Run(extent, 1)])["digits"]
        last = (2**31 - 1) // extent * extent
        assert digit["multiplier"] < 2**32
        for index in (0, extent - 1, extent, last - 1, last, 2**31 - 1):
            assert index * digit["multiplier"] >> 32 + digit["shift"] == index // extent
