"""sb.nn follows its formulas bit for bit, in every library."""

from functools import partial

import nn_formulas as formulas
import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb
from samebits._formulas import attention_tiles, blocks

attention = sb.nn.scaled_dot_product_attention

LAYERS = {
    "softmax": (sb.nn.softmax, 0),
    "log_softmax": (sb.nn.log_softmax, 0),
    "logsumexp": (partial(sb.nn.logsumexp, dim=-1), 0),
    "gelu": (sb.nn.gelu, 0),
    "tanh_gelu": (partial(sb.nn.gelu, approximate="tanh"), 0),
    "silu": (sb.nn.silu, 0),
    "layer_norm": (lambda x, *parameters: sb.nn.layer_norm(x, 9, *parameters), 2),
    "rms_norm": (lambda x, weight: sb.nn.rms_norm(x, [9], weight), 1),
}


def normal(*shape, seed=0, dtype="float32"):
    return generator(shape, seed).standard_normal(shape).astype(oracle.FORMATS[dtype].dtype)


@pytest.fixture
def library(place):
    if place.name in ("cuda", "emulated"):
        pytest.skip("samebits' own arrays cannot be sliced")
    return place


@pytest.fixture
def small_tiles(monkeypatch):
    def shrink():
        monkeypatch.setattr(blocks, "ELEMENT_BYTES", 1 << 40)
        monkeypatch.setattr(attention_tiles, "CPU_BAND_SCORES", 1)
        monkeypatch.setattr(attention_tiles, "CPU_BAND_QUERIES", 1)

    return shrink


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_each_layer_is_its_formula(library, dtype):
    if library.name == "cupy" and dtype == "bfloat16":
        pytest.skip("CuPy's bfloat16 is partial")
    x = normal(4, 9, dtype=dtype) * np.array(
        [[1], [8], [1e-3], [1e-40]], oracle.FORMATS[dtype].dtype
    )
    working = "f8" if dtype == "float64" else "f4"
    for name, (layer, count) in LAYERS.items():
        arrays = [x, *(normal(9, seed=k, dtype=dtype) for k in range(count))]
        right = getattr(formulas, name)(*(a.astype(working) for a in arrays)).astype(x.dtype)
        result = layer(*map(library, arrays))
        assert library.holds(result)
        assert_bits(result, right, name)


def test_infinities_and_empty_axes():
    inf = np.inf
    assert_bits(
        sb.nn.logsumexp(np.array([[-inf, -inf], [inf, 0], [-inf, 3]]), 1), np.array([-inf, inf, 3])
    )
    assert_bits(sb.nn.logsumexp(np.zeros((2, 0)), 1), np.full(2, -inf))
    assert_bits(sb.nn.log_softmax(np.array([-0.0, -inf])), np.array([-0.0, -inf]))
    assert sb.nn.softmax(np.zeros((0, 3))).shape == (0, 3)
    assert_bits(attention(np.ones((2, 3)), np.ones((0, 3)), np.ones((0, 4))), np.zeros((2, 4)))


def test_attention_leaves_out_masked_keys_whatever_they_hold(library):
    q, k, v = normal(5, 3), normal(6, 3), normal(6, 4)
    seen = generator().random((5, 6)) < 0.7
    seen[2] = seen[:, 1] = seen[:, 4] = False
    k[1], v[1, 0], v[4], k[4] = np.nan, np.inf, np.nan, 3e38
    right = formulas.attention(q, k, v, seen)
    for mask in (seen, np.where(seen, 0, -np.inf).astype("f4")):
        assert_bits(attention(*map(library, (q, k, v, mask))), right)
    seen[0, 4] = True
    assert np.isnan(attention(q, normal(6, 3), v, seen)).all(1).tolist() == [True] + [False] * 4


@pytest.mark.parametrize("name", sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
@pytest.mark.parametrize("dropout_p", [0, 0.25])
def test_attention_does_not_depend_on_how_it_is_asked_for(name, dropout_p, small_tiles):
    import torch

    arrays = normal(2, 4, 150, 3), normal(2, 2, 170, 3), normal(2, 2, 170, 5)
    g, below = PLACES[name](normal(2, 4, 150, 5)), PLACES[name](np.tri(150, 170, dtype=bool))

    def run(repeats=1, **options):
        q, k, v = tensors = [PLACES[name](x).requires_grad_() for x in arrays]
        k, v = (x.repeat_interleave(repeats, 1) for x in (k, v))
        out = attention(
            q,
            k,
            v,
            dropout_p=dropout_p,
            generator=sb.random.Generator(3),
            enable_gqa=repeats == 1,
            **options,
        )
        return [sb.fingerprint(x.detach()) for x in (out, *torch.autograd.grad(out, tensors, g))]

    whole = run(attn_mask=below)
    assert run(is_causal=True) == whole
    assert run(repeats=2, is_causal=True)[0] == whole[0]
    small_tiles()
    assert run(is_causal=True) == run(attn_mask=below) == whole


def test_conv2d_rounds_once(library, small_tiles):
    x, weight, bias = normal(2, 4, 6, 7), normal(6, 2, 3, 2), normal(6)
    groups = [(slice(0, 2), slice(0, 3)), (slice(2, 4), slice(3, 6))]
    right = np.array(
        [
            np.concatenate(
                [formulas.conv2d(one[i], weight[o], bias[o], 2, 1, 2) for i, o in groups]
            )
            for one in x
        ]
    )
    for _ in range(2):
        assert_bits(sb.nn.conv2d(*map(library, (x, weight, bias)), 2, 1, 2, 2), right)
        small_tiles()


def test_conv2d_pads_as_pytorch_does():
    torch = pytest.importorskip("torch")
    x, weight = np.round(9 * normal(3, 5, 6)), np.round(9 * normal(2, 3, 2, 3))
    for padding in ("same", "valid", (0, 2)):
        stock = torch.conv2d(
            torch.tensor(x).double(), torch.tensor(weight).double(), padding=padding
        )
        assert_bits(sb.nn.conv2d(x, weight, padding=padding), stock.float().numpy() + 0)


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: sb.nn.softmax([1, 2]), TypeError, "needs floats"),
        (lambda: sb.nn.softmax(X, 2), np.exceptions.AxisError, "softmax"),
        (lambda: sb.nn.gelu(X, "erf"), ValueError, "approximate"),
        (lambda: sb.nn.layer_norm(X, 2), ValueError, "normalized_shape"),
        (lambda: sb.nn.rms_norm(X, 3, X), ValueError, "normalized_shape"),
        (lambda: attention(X, X.T, X), ValueError, "takes shapes"),
        (lambda: attention(X, X, X, np.ones((3, 3))), ValueError, "attn_mask"),
        (lambda: attention(X, X, X, np.ones((2, 2), int)), TypeError, "attn_mask"),
        (lambda: attention(X, X, X, dropout_p=0.5), ValueError, "generator="),
        (
            lambda: attention(np.ones((3, 2, 2)), *[np.ones((2, 2, 2))] * 2, enable_gqa=True),
            ValueError,
            "heads",
        ),
        (lambda: sb.nn.conv2d(X[None], np.ones((1, 2, 1, 1))), ValueError, "cannot apply"),
        (lambda: sb.nn.conv2d(X[None], np.ones((1, 1, 3, 3))), ValueError, "Add padding"),
        (lambda: sb.nn.conv2d(X[None], np.ones((1, 1, 1, 1)), stride=0), ValueError, "stride"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call()
