"""Operators that used to pass unjudged: each is clean as it is, and wrong with one bad element."""

import numpy as np
import pytest
from places import PLACES
from test_check import library, normal  # noqa: F401

import samebits as sb
from samebits._arrays.moves import moves_of

torch = pytest.importorskip("torch")

import faults  # noqa: E402
from torch.nn import functional  # noqa: E402

DEVICE = "cuda" if "torch-cuda" in PLACES else "cpu"


def gradient(function):
    return lambda x: torch.autograd.grad(function(x := x.detach().requires_grad_()).sum(), x)


def picks(x):
    return torch.tensor([2, 0, 3], device=x.device)


CALLS = {
    "relu": torch.relu,
    "threshold_backward": gradient(torch.relu),
    "abs": torch.abs,
    "neg": torch.neg,
    "maximum": lambda x: x.maximum(x.flip(0)),
    "clamp": lambda x: x.clamp(-0.3, 0.4),
    "clone": torch.clone,
    "copy_": lambda x: torch.zeros_like(x).copy_(x),
    "where": lambda x: torch.where(x > 0, x, x.flip(0)),
    "masked_fill": lambda x: x.masked_fill(x > 0, 0.1),
    "cat": lambda x: torch.cat([x, x], 1),
    "index_select": lambda x: x.index_select(1, picks(x)),
    "index": lambda x: x[:, picks(x)],
    "embedding": lambda x: functional.embedding(picks(x), x),
    "gather": lambda x: x.gather(1, picks(x).expand(4, 3)),
    "sort": lambda x: x.sort(1).values,
    "topk": lambda x: x.topk(2).values,
    "argmax": lambda x: x.argmax(1),
    "max_pool2d_with_indices": lambda x: functional.max_pool2d(x[None], 3, 2, 1),
    "atan2": lambda x: x.atan2(x.flip(0)),
    "asinh": torch.asinh,
    "remainder": lambda x: x % 0.3,
    "logaddexp": lambda x: x.logaddexp(x.flip(0)),
    "prod": lambda x: x.prod(1),
    "cumprod": lambda x: x.cumprod(1),
    "linspace": lambda x: torch.linspace(-0.3, 2, 50, device=x.device),
    "erfinv": lambda x: x.tanh().erfinv(),
    "celu": functional.celu,
    "xlogy": lambda x: x.xlogy(x.exp()),
    "mish_backward": gradient(functional.mish),
    "glu_backward": gradient(functional.glu),
    "binary_cross_entropy": lambda x: functional.binary_cross_entropy(x.sigmoid(), (x > 1).float()),
    "upsample_bilinear2d": lambda x: functional.interpolate(x[None, None], (9, 7), mode="bilinear"),
}


def spoiled(operator, *args, **kwargs):
    results = operator(*args, **kwargs)
    first = (results[0] if isinstance(results, tuple) else results).view(-1)
    first[-1] = first[-1] + 0.01 if first.is_floating_point() else 1 - first[-1].clamp_max(1)
    return results


@pytest.mark.parametrize("name", CALLS)
def test_one_bad_element(name):
    def program(x):
        return CALLS[name](x * 1)

    x = torch.tensor(normal(4, 6), device=DEVICE)
    report = sb.check(program, x, devices=[])
    assert report.ok, str(report)
    with faults.Injected(faults.Fault(name, spoiled, program, ())):
        report = sb.check(program, x, devices=[], repeats=0)
    assert (report.verdict, report.findings[0].operation.split()[0]) == ("wrong", f"aten.{name}")


def test_a_biased_running_variance():
    def biased(operator, x, weight, bias, mean, variance, *rest):
        results = operator(x, weight, bias, mean, variance, *rest)
        variance -= 0.1 * x.var(0) / len(x)
        return results

    x = torch.tensor(normal(8, 6))
    with faults.Injected(faults.Fault("native_batch_norm", biased, None, ())):
        report = sb.check(torch.nn.BatchNorm1d(6), x, devices=[])
    assert (report.verdict, report.findings[0].operation) == ("wrong", "aten.native_batch_norm")


def test_a_custom_operator_that_gives_no_float():
    library = torch.library.Library("checked", "DEF")  # noqa: F811
    library.define("count(Tensor x) -> Tensor")
    library.impl("count", lambda x: (x.exp() > 1).sum(), "CPU")
    report = sb.check(lambda x: torch.ops.checked.count(x * 2), torch.ones(3))
    assert (report.verdict, "checked.count" in report.summary) == ("unchecked", True)


def test_functions_without_a_primitive_in_every_library(library):  # noqa: F811
    def program(x):
        xp = moves_of(x).xp
        return xp.arctan2(x, x + 1), xp.arcsinh(x), xp.deg2rad(x), x.prod(1), xp.cumprod(x, 1)

    report = sb.check(program, library(normal(5, 9)), devices=[])
    assert report.verdict == "rounding", str(report)


def test_a_callback_from_jax_that_gives_integers():
    jax = pytest.importorskip("jax")
    count = jax.ShapeDtypeStruct((), np.int32)
    report = sb.check(
        lambda x: jax.pure_callback(lambda y: np.int32(np.exp(y).sum()), count, x * 2),
        jax.numpy.ones(3),
    )
    assert report.verdict == "unchecked"


def test_a_backward_pass_is_judged_once_the_mode_has_been_on():
    with sb.reproducible():
        pass
    report = sb.check(gradient(torch.tanh), torch.tensor(normal(4, 6)))
    assert "aten.tanh_backward in the backward pass" in {f.operation for f in report.findings}


def test_what_the_mode_lets_through_is_still_judged():
    fault = faults.Fault("hypot", spoiled, None, ())
    program = sb.reproducible(allow=["hypot"])(lambda x: x.hypot(x))
    with faults.Injected(fault):
        assert sb.check(program, torch.tensor(normal(4, 6)), devices=[]).verdict == "wrong"


@pytest.mark.parametrize("name", ["max", "abs", "select_n"])
def test_a_bad_selection_in_jax(name, monkeypatch):
    jax = pytest.importorskip("jax")
    from samebits._checker.watching import jax_stepping

    def spoiling(primitive, params, *args):
        results = real(primitive, params, *args)
        with jax_stepping.plainly():
            return [x.at[0].set(9) for x in results] if primitive.name == name else results

    def program(x):
        return jax.numpy.where(x > 0, abs(x), jax.nn.relu(x - 1))

    real, x = jax_stepping.run_plainly, jax.numpy.array(normal(9))
    assert sb.check(program, x, devices=[]).ok
    monkeypatch.setattr(jax_stepping, "run_plainly", spoiling)
    report = sb.check(program, x, devices=[], repeats=0)
    assert f"jax.{name}" in {f.operation for f in report.findings if f.verdict == "wrong"}
