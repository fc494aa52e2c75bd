"""Patches of the GPU libraries, on stand-ins for them, so that no GPU is needed."""

import sys
from types import ModuleType

import pytest

import samebits as sb
from samebits._frameworks.gpu_kernels import before_launches
from samebits._frameworks.numpy_like import wrapping_cupy


def install(monkeypatch, name, **members):
    vars(module := ModuleType(name)).update(members)
    monkeypatch.setitem(sys.modules, name, module)
    return module


@pytest.fixture
def kernel(monkeypatch):
    class JITFunction:
        name = "add"

        def run(self, library):
            return library

    install(monkeypatch, "triton.runtime.jit", JITFunction=JITFunction)
    return JITFunction()


def test_a_launch_is_noticed_only_inside_the_block(kernel):
    heard = []
    with before_launches(lambda *names: heard.append(names)):
        assert kernel.run(library=3) == 3
    kernel.run(3)
    assert heard == [("Triton", "add")]


def test_a_triton_kernel_is_left_unchecked(kernel):
    import torch

    report = sb.check(lambda x: kernel.run(x), torch.ones(3))
    assert report.verdict == "unchecked"
    assert "a Triton kernel" in [finding.operation for finding in report.findings]


def test_cupys_functions_are_wrapped_under_numpys_names(monkeypatch):
    cublas = install(monkeypatch, "cupy.cublas", dot=len, dotu=len, dotc=len, nrm2=len)
    linalg, fft = (install(monkeypatch, f"cupy.{name}", f=len) for name in ("linalg", "fft"))
    cupy = install(monkeypatch, "cupy", sum=len, asarray=len, ndarray=list, linalg=linalg, fft=fft)

    def members():
        return [cupy.sum, linalg.f, fft.f, cublas.nrm2, cupy.asarray, cupy.ndarray]

    with wrapping_cupy(lambda name, _: name):
        assert members() == ["sum", "linalg.f", "fft.f", "linalg.norm", len, list]
    assert members() == [len] * 5 + [list]
