"""PyTorch's own samples of its operators, forward and backward, under the mode."""

import contextlib
import functools
import warnings

import pytest
from places import PLACES

import samebits as sb

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from torch.utils._pytree import tree_leaves, tree_map  # noqa: E402

SHARDS, SAMPLES = 4, 6 if "torch-cuda" in PLACES else 3
CHECKED_TYPES = [
    torch.float32,
    *[torch.float64, torch.bfloat16, torch.float16] * ("torch-cuda" in PLACES),
]
SKIPPED = (
    "fft.",
    "special.",
    "signal.",
    "empty",
    "new_empty",
    "resize",
    "as_strided",
    "jiterator",
    "bmm.triton",
)


@functools.cache
def operators():
    from torch.testing._internal.common_methods_invocations import op_db

    named = {".".join(filter(None, (op.name, op.variant_test_name))): op for op in op_db}
    return [
        (name, op)
        for name, op in named.items()
        if not name.startswith(SKIPPED) and ("norm" in name or "linalg" not in name)
    ]


def samples(op, dtype):
    if dtype not in op.supported_dtypes("cpu"):
        return []
    torch.manual_seed(0)
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    found = list(op.sample_inputs("cpu", dtype, requires_grad=differentiable))
    return found[:: -(-len(found) // SAMPLES) or 1]


def results(op, sample, device="cpu", widened=False):
    """The outputs and gradients, and whether the operator drew random numbers."""

    def placed(x):
        if isinstance(x, torch.Tensor):
            dtype = torch.float64 if widened and x.dtype is torch.float32 else x.dtype
            return x.detach().to(device, dtype, copy=True).requires_grad_(x.requires_grad)
        return device if isinstance(x, str | torch.device) and str(x) == "cpu" else x

    inputs = first, args, kwargs = tree_map(placed, (sample.input, sample.args, sample.kwargs))
    torch.manual_seed(1)
    with recording_draws() as draws:
        outputs = [
            x for x in tree_leaves(op(first, *args, **kwargs)) if isinstance(x, torch.Tensor)
        ]
    ends = [x for x in outputs if x.requires_grad and x.layout is torch.strided]
    starts = [x for x in tree_leaves(inputs) if getattr(x, "requires_grad", False)]
    pulls = [
        (torch.arange(x.numel(), device=x.device) % 5 - 1).to(x.dtype).view(x.shape) for x in ends
    ]
    gradients = (
        torch.autograd.grad(ends, starts, pulls, allow_unused=True) if ends and starts else ()
    )
    return [*outputs, *(x for x in gradients if x is not None)], bool(draws)


@contextlib.contextmanager
def recording_draws():
    from samebits._modes.torch_mode import random

    draws, real = [], random.Generator
    random.Generator = lambda *args, **options: draws.append(1) or real(*args, **options)
    try:
        yield draws
    finally:
        random.Generator = real


def fingerprint(x):
    with torch._C._DisableTorchDispatch():
        return sb.fingerprint(torch.view_as_real(x) if x.is_complex() else x.to_dense())


def kinds(tensors):
    return [(x.shape, x.dtype) for x in tensors]


def each_supported(shard, dtype, compare):
    """Calls compare(op, sample, stock results) under the mode, and counts the operators allowed."""
    stock, failures, supported = [], [], 0
    with warnings.catch_warnings(action="ignore"):
        for name, op in operators()[shard::SHARDS]:
            with contextlib.suppress(RuntimeError):  # stock PyTorch cannot run its own sample here
                stock.append((name, op, [(x, results(op, x)[0]) for x in samples(op, dtype)]))
        with sb.reproducible():
            for name, op, cases in stock:
                try:
                    for sample, wanted in cases:
                        compare(op, sample, wanted)
                    supported += bool(cases)
                except sb.UnsupportedOperation:
                    pass
                except Exception as error:
                    failures.append(f"{name}: {' '.join(str(error).split())[:200]}")
    assert not failures, "\n".join(failures)
    return supported


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_operators_agree_with_stock(shard, dtype):
    """Where float32 results part by more than the default tolerance, it must be stock's error."""

    def compare(op, sample, wanted):
        found, drew = results(op, sample)
        assert kinds(found) == kinds(wanted)
        with torch._C._DisableTorchDispatch():
            for k, (ours, stock) in enumerate(zip(found, wanted, strict=True) if not drew else ()):
                try:
                    torch.testing.assert_close(ours, stock, equal_nan=True)
                except AssertionError:
                    truth = results(op, sample, widened=True)[0][k]
                    assert torch.dist(ours, truth) < torch.dist(stock, truth)

    assert each_supported(shard, dtype, compare) >= 85


@pytest.mark.skipif("torch-cuda" not in PLACES, reason="needs a GPU")
@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_whatever_the_mode_allows_gives_the_same_bits_on_the_gpu(shard, dtype):
    """This is the test of the portable operators too."""

    def compare(op, sample, _):
        if op.name in ("tensor_split", "to"):  # their tensors must stay on the CPU
            return
        on_cpu, on_gpu = (
            [fingerprint(x.detach()) for x in results(op, sample, device)[0]]
            for device in ("cpu", "cuda")
        )
        assert on_gpu == on_cpu

    assert each_supported(shard, dtype, compare) >= 75


def test_every_listed_operator_exists():
    from samebits._modes.torch_mode import operators as listed

    assert [
        name
        for names in listed().values()
        for name in names
        if not (hasattr(torch.ops.aten, name) or hasattr(torch.ops.aten, f"{name}_"))
    ] == []


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize("dtype", CHECKED_TYPES, ids=str)
def test_the_checker_raises_no_false_alarm(shard, dtype):
    from samebits._checker.watching import watching
    from samebits._checker.watching.observer import Observer

    observer, device = (
        Observer(frozenset(), varies=False),
        "cuda" if "torch-cuda" in PLACES else "cpu",
    )
    with warnings.catch_warnings(action="ignore"):
        for _, op in operators()[shard::SHARDS]:
            # Stock PyTorch cannot run every sample here.
            with contextlib.suppress(RuntimeError), watching(observer):
                for sample in samples(op, dtype):
                    results(op, sample, device)
    alarms = [
        str(finding)
        for finding in observer.findings()
        if finding.verdict == "wrong"
        or (finding.verdict == "unchecked" and " rule " not in finding.explanation)
    ]
    assert not alarms, "\n".join(alarms)
    assert observer.counts["exact"] + observer.counts["rounding"] > 500
