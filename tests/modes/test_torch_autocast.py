"""Autocast under the mode. The oracle is PyTorch's own policy for CUDA, run on fake tensors."""

import pytest
from places import PLACES

import samebits as sb

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402

F = torch.nn.functional
CALLS = {
    "softmax": lambda x, w: x.softmax(-1),
    "softmax to a type": lambda x, w: x.softmax(-1, dtype=torch.bfloat16),
    "sum": lambda x, w: x.sum(0),
    "cumsum": lambda x, w: x.cumsum(0),
    "exp": lambda x, w: x.exp(),
    "pow": lambda x, w: 2**x + x**2,
    "norm": lambda x, w: torch.ops.aten.norm(x) + torch.ops.aten.norm(x, 2, [0]) + x.norm(),
    "layer_norm": lambda x, w: F.layer_norm(x, (4,)),
    "group_norm": lambda x, w: F.group_norm(x, 2),
    "einsum": lambda x, w: torch.einsum("ij,ij->ij", w, w),
    "mv": lambda x, w: w.mv(x.select(0, 0)),
    "linear": lambda x, w: F.linear(x, w, w.select(0, 0)),
    "addcmul": lambda x, w: x.addcmul(x, x),
    "dot": lambda x, w: x.select(0, 0).dot(w.select(0, 0)),
    "trace": lambda x, w: x.trace(),
    "pad": lambda x, w: F.pad(x.unsqueeze(0), (1, 1), "reflect"),
    "interpolate": lambda x, w: F.interpolate(x.unsqueeze(0), 8),
    "mse_loss": lambda x, w: F.mse_loss(x, x),
    "cross_entropy": lambda x, w: F.cross_entropy(x, x.argmax(1)),
    "cat": lambda x, w: torch.cat([x, x]),
    "avg_pool3d": lambda x, w: F.avg_pool3d(x.view(1, 1, 4, 4), 1),
    "gelu": lambda x, w: F.gelu(x),
}


def operands(device):
    return torch.ones(4, 4, dtype=torch.bfloat16, device=device), torch.ones(4, 4, device=device)


@pytest.mark.parametrize("name", CALLS)
def test_the_cpu_gives_cudas_types(name, monkeypatch):
    with sb.reproducible(), torch.autocast("cpu", torch.bfloat16):
        found = CALLS[name](*operands("cpu")).dtype
    monkeypatch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
    with FakeTensorMode(), torch.autocast("cuda", torch.bfloat16):
        assert found == CALLS[name](*operands("cuda")).dtype


def test_every_operator_that_cuda_casts_has_a_rule():
    from samebits._modes.torch_mode.autocast import RULES

    listed = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    names = {name[6:].partition(".")[0] for name in listed if name.startswith("aten::")}
    assert len(names) > 80
    assert names <= RULES.keys()


def test_the_default_type_is_cudas_too():
    w = torch.ones(2, 2)
    with sb.reproducible():
        with torch.autocast("cpu"):
            assert (w @ w).dtype == torch.float16
        with torch.autocast("cpu", torch.bfloat16), torch.autocast("cpu"):
            assert (w @ w).dtype == torch.bfloat16
    with torch.autocast("cpu"):
        assert (w @ w).dtype == (w @ w).softmax(0).dtype == torch.bfloat16


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * ("torch-cuda" in PLACES)])
def test_a_weight_is_cast_once_in_a_region(device):
    w = torch.ones(1, 1, device=device, requires_grad=True)
    one, small = (torch.full((1, 1), x, device=device) for x in (1.0, 2.0**-10))
    with sb.reproducible():
        with torch.autocast(device, torch.bfloat16):
            out = one @ w + torch.einsum("ij,jk", small, w)
        assert torch.autograd.grad(out, w)[0].item() == 1  # added in bfloat16
        with torch.no_grad():
            w += 1
        with torch.autocast(device, torch.bfloat16):
            assert (one @ w).item() == 2


def test_what_only_the_cpu_can_cast_still_runs():
    narrow, wide = operands("cpu")
    with sb.reproducible(), torch.autocast("cpu", torch.bfloat16):
        assert wide.index_copy(0, torch.arange(4), narrow).dtype == torch.float32
        assert F.binary_cross_entropy(narrow, wide).item() == 0
