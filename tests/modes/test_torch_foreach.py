"""Operators on lists, and the optimisers' steps, under `reproducible`."""

import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb

torch = pytest.importorskip("torch")

from samebits._modes.torch_mode import adam  # noqa: E402 (it needs PyTorch)

SHAPES = [(), (0,), (2, 3, 4, 5), (41,)]


@pytest.fixture(params=sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def put(request):
    with sb.reproducible():
        yield lambda x: PLACES[request.param](x.copy())


def arrays(seed, dtype="float32"):
    rng, kind = generator("foreach", seed), oracle.FORMATS[dtype].dtype
    return [np.asarray(rng.standard_normal(shape)).astype(kind) for shape in SHAPES]


def fma(x, y, z):
    dtype = np.result_type(x, y, z)
    return oracle.fma(*np.broadcast_arrays(*(np.asarray(v, dtype) for v in (x, y, z))))


def lerp(start, end, weight):
    return fma(end - start, weight, start) if weight < 0.5 else fma(end - start, weight - 1, end)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_the_common_forms(put, dtype):
    lists = [arrays(seed, dtype) for seed in range(3)]
    lists[0] = [np.asarray(abs(x)) for x in lists[0]]
    _, b, c = ([*map(put, some)] for some in lists)
    forms = [
        ("add", [0.3], {}, lambda x, y, z: x + 0.3),
        ("add", [b], {}, lambda x, y, z: x + y),
        ("add", [b], {"alpha": -0.3}, lambda x, y, z: fma(y, -0.3, x)),
        ("sub", [b], {}, lambda x, y, z: x - y),
        ("mul", [[0.3] * 4], {}, lambda x, y, z: x * 0.3),
        ("mul", [c[0]], {}, lambda x, y, z: x * lists[2][0].astype(x.dtype)),
        ("div", [[7] * 4], {}, lambda x, y, z: x / 7),
        ("div", [b], {}, lambda x, y, z: x / y),
        ("sqrt", [], {}, lambda x, y, z: np.sqrt(x)),
        ("lerp", [b, 0.1], {}, lambda x, y, z: lerp(x, y, 0.1)),
        ("lerp", [b, 0.7], {}, lambda x, y, z: lerp(x, y, 0.7)),
        ("addcmul", [b, c], {}, lambda x, y, z: fma(y, z, x)),
        ("addcmul", [b, c, 0.3], {}, lambda x, y, z: fma(y * 0.3, z, x)),
        ("addcdiv", [b, c, [0.3] * 4], {}, lambda x, y, z: fma(y / z, 0.3, x)),
    ]
    working = "float64" if dtype == "float64" else "float32"
    for name, args, options, formula in forms:
        a = [*map(put, lists[0])]
        fresh = getattr(torch, f"_foreach_{name}")(a, *args, **options)
        getattr(torch, f"_foreach_{name}_")(a, *args, **options)
        for changed, new, *operands in zip(a, fresh, *lists, strict=True):
            expected = np.asarray(formula(*(x.astype(working) for x in operands)))
            assert_bits(new, expected.astype(operands[0].dtype), name)
            assert_bits(changed, new, name)
            assert changed._version > 0


def test_lists_that_overlap_or_differ_in_layout_follow_the_loop(put):
    x = arrays(0)[3]
    shared = put(x)
    torch._foreach_div_([shared[:30], shared[20:]], 3.0)
    x[:30] /= 3
    x[20:] /= 3
    assert_bits(shared, x)
    torch._foreach_mul_([shared[:9], shared[9:]], shared[20].clone())
    assert_bits(shared, x * x[20])
    square = x[:36].reshape(6, 6)
    assert_bits(torch._foreach_div([put(square)], [put(square).T])[0], square / square.T)


def adam_by_hand(p, gradients, decoupled, lr, betas, eps, weight_decay, amsgrad, maximize):
    m = v = largest = np.zeros_like(p)
    for count, g in enumerate(gradients, 1):
        g = -g if maximize else g
        if decoupled:
            p = p * (1 - lr * weight_decay)
        elif weight_decay:
            g = fma(p, weight_decay, g)
        m, v = lerp(m, g, 1 - betas[0]), fma(g * (1 - betas[1]), g, v * betas[1])
        largest = np.maximum(largest, v)
        below = np.sqrt(largest if amsgrad else v) / (1 - betas[1] ** float(count)) ** 0.5 + eps
        p = fma(m / below, -lr / (1 - betas[0] ** float(count)), p)
    return p


@pytest.mark.parametrize("way", ["whole", "as on a GPU", "by operators", "single", "fused"])
@pytest.mark.parametrize(
    ("kind", "dtype", "betas", "weight_decay", "unusual"),
    [
        (torch.optim.Adam, "float32", (0.9, 0.999), 0, False),
        (torch.optim.Adam, "float64", (0.3, 0.5), 0.1, True),
        (torch.optim.AdamW, "float32", (0.9, 0.5), 0.1, True),
    ],
)
def test_adam(put, monkeypatch, way, kind, dtype, betas, weight_decay, unusual):
    monkeypatch.setattr(adam, "CPU_PIECE", 50)
    monkeypatch.setattr(adam, "MOST_JOINED", 130)
    if way == "as on a GPU":
        monkeypatch.setattr(adam, "_step_each", adam._step_joined)
    if way == "by operators":
        monkeypatch.setattr(adam, "are_dense", lambda *_: False)
    options = {"lr": 0.1, "betas": betas, "eps": 1e-3, "weight_decay": weight_decay}
    options |= {"amsgrad": unusual, "maximize": unusual}

    def placed(x):
        return put(x).contiguous(memory_format=torch.channels_last) if x.ndim == 4 else put(x)

    weights = [placed(x).requires_grad_() for x in arrays(0, dtype)]
    form = {"single": {"foreach": False}, "fused": {"fused": True}}.get(way, {})
    optimiser, seen = kind(weights, **options, **form), [[] for _ in weights]
    for step in range(1, 4):
        for k, g in enumerate(arrays(step, dtype)):
            weights[k].grad = None if (k, step) == (0, 2) else placed(g)  # so the counts differ
            seen[k] += [] if weights[k].grad is None else [g]
        saved = (weights[2] * weights[2]).sum()
        optimiser.step()
    for found, start, gradients in zip(weights, arrays(0, dtype), seen, strict=True):
        expected = adam_by_hand(start, gradients, kind is torch.optim.AdamW, **options)
        assert_bits(found, np.asarray(expected))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.backward()


@pytest.mark.parametrize("form", [{}, {"foreach": False}, {"fused": True}])
@pytest.mark.parametrize("momentum", [0, 0.9])
def test_sgd(put, form, momentum):
    p, gradients = arrays(0)[2], [arrays(step)[2] for step in range(1, 4)]
    weight, kept = put(p).requires_grad_(), None
    optimiser = torch.optim.SGD([weight], 0.1, momentum, 0, 0.2, momentum > 0, **form)
    for g in gradients:
        weight.grad = put(g)
        optimiser.step()
        g = fma(p, 0.2, g)
        kept = g if kept is None else kept * momentum + g
        p = fma(fma(kept, momentum, g), -0.1, p)
    assert_bits(weight, p)
