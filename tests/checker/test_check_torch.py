"""`check` on PyTorch: training steps, autocast and compiled code."""

import functools
import types

import pytest
from checks import assert_bits
from places import PLACES
from test_check import names

import samebits as sb
from samebits._arrays import to_numpy


@pytest.fixture(params=sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def device(request):
    return PLACES[request.param].device


@pytest.mark.parametrize("kind", ["transformer", "resnet"])
def test_a_training_step_is_healthy_and_happens_once(device, kind):
    import torch
    import torch_models

    def trained(call):
        torch.manual_seed(0)
        if kind == "resnet":
            model, x, y = (
                torch_models.resnet((8, 8, 16), 5),
                torch.randn(4, 3, 32, 32),
                torch.arange(4),
            )
        else:
            model, x = (
                torch_models.Gpt(50, 16, 32, 2, 2, 0.1 * (device == "cpu")),
                torch.randint(50, (4, 16)),
            )
            y = x
        model, batch = model.to(device), (x.to(device), y.to(device))
        result = call(
            lambda *batch: torch_models.trained(model, lambda: batch, steps=1, foreach=True), *batch
        )
        return result, [
            model.state_dict(),
            [p.grad for p in model.parameters()],
            torch.rand(3, device=device),
        ]

    report, state = trained(functools.partial(sb.check, allow="tf32"))
    assert (report.verdict, report.unchecked_share) == ("rounding", 0)
    backward = [f for f in report.findings if "backward pass" in f.operation]
    assert len({f.line for f in backward if f.file == torch_models.__file__}) >= 2
    if device == "cpu":  # a GPU's gradients do not repeat
        sb.testing.assert_same_bits(state, trained(lambda f, *args: f(*args))[1])


def test_reruns_leave_gradients_and_statistics_alone(device):
    import torch

    def state(call):
        torch.manual_seed(0)
        model = torch.nn.Sequential(
            torch.nn.Linear(3, 4), torch.nn.InstanceNorm1d(2, track_running_stats=True)
        ).to(device)
        x = torch.randn(5, 2, 3, device=device, requires_grad=True)
        call(lambda x: (out := model(x), out.square().sum().backward())[0], x)
        return model.state_dict(), model[0].weight.grad, x.grad

    sb.testing.assert_same_bits(
        state(functools.partial(sb.check, batch_axis=0)), state(lambda f, x: f(x))
    )


def test_a_sweep_steps_no_schedule_and_fills_no_cache(device):
    import torch

    model, kept = torch.nn.Linear(3, 3, device=device), types.SimpleNamespace(rows=None)
    optimizer = torch.optim.SGD(model.parameters())
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)

    def step(x):
        kept.rows = x if kept.rows is None else torch.cat([kept.rows, x])
        optimizer.step()
        schedule.step()
        return model(x)

    assert sb.check(step, torch.ones(3, 3, device=device), batch_axis=0, allow="tf32").ok
    assert (schedule.last_epoch, len(kept.rows)) == (1, 3)


def test_gelus_gradient_forward_mode_and_extreme_values(device):
    import torch

    x = torch.linspace(-4, 4, 5000, device=device)
    gelu, tiny = torch.nn.functional.gelu, x * 1e-41
    assert sb.check(torch.func.grad(lambda x: gelu(x).sum()), x).ok
    assert sb.check(lambda x: torch.func.jvp(torch.sin, (x,), (x,)), x).unchecked_share == 0
    assert sb.check(lambda x: x.addcdiv(x, x.flip(0), value=0.1), tiny).ok


def test_a_kernel_outside_pytorch_is_reported(device):
    import torch

    def custom(x):
        out = torch.empty_like(x)
        with torch._C._DisableTorchDispatch():
            out.copy_(x * 2)
        return out

    x = torch.randn(9, device=device)
    for program in (custom, lambda x: custom(x) + 1):
        assert sb.check(program, x).verdict == "unchecked"
    assert sb.check(custom, x, reference=lambda x: x + x).ok
    assert sb.check(lambda x: torch.empty_like(x).copy_(x) + 1, x).verdict == "exact"


def test_inference_mode_autocast_and_reproducible(device):
    import torch

    model, x = torch.nn.Linear(70, 9, device=device), torch.randn(6, 70, device=device)
    assert names(sb.check(torch.inference_mode()(model), x)) == {"addmm"}
    report = sb.check(torch.autocast(device, torch.bfloat16)(model), x)
    assert report.ok
    assert {finding.dtype for finding in report.findings} == {"bfloat16"}
    report = sb.check(sb.reproducible()(lambda x: model(x).tanh()), x, batch_axis=0)
    assert (report.verdict, report.varies_with) == ("exact", set())


@pytest.mark.skipif("torch-cuda" not in PLACES, reason="compiling for the CPU takes too long")
def test_compiled_code_stays_compiled_and_is_reported():
    import torch

    def plain(x):
        return (x * x + x).sin().sum(1)

    compiled, x, kept = torch.compile(plain), torch.randn(8, 500, device="cuda"), []
    report = sb.check(lambda x: kept.append(compiled(x)) or kept[-1], x)
    assert report.verdict == "unchecked"
    assert "torch.compile" in report.summary
    assert_bits(kept[0], to_numpy(compiled(x)))
    assert sb.check(compiled, x, reference=plain).ok


def test_gradients_of_samebits_own_layers_are_known(device):
    import torch

    x = torch.randn(4, 9, device=device, requires_grad=True)
    report = sb.check(lambda x: torch.autograd.grad(sb.nn.gelu(x).sum(), x), x, devices=[])
    assert report.ok, str(report)


def test_a_traced_function_that_uses_numpy_still_runs():
    import numpy as np
    import torch

    def plain(x):
        y = x * np.array([0.5, 2.0])[0]
        torch._dynamo.graph_break()
        return y + torch.from_numpy(np.asarray(x.numpy() + np.zeros(1, "f4"))).sum() * len(
            x.tolist()
        )

    kept, x, traced = [], torch.ones(3), torch.compile(plain, backend="eager")
    sb.check(lambda x: kept.append(traced(x)) or kept[-1], x, devices=[])
    assert_bits(kept[0], to_numpy(plain(x)))
