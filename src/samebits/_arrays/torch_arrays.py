"""PyTorch tensors on the CPU and on CUDA."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from samebits._arrays.base import AllocatingLibrary, HostArray, View
from samebits._core.array import Array
from samebits._core.dtypes import ANY_BY_NAME, BFLOAT16, DType, unsupported
from samebits._core.errors import UnsupportedOperation
from samebits._core.layout import Shape
from samebits._frameworks.torch.state import thread
from samebits._frameworks.torch.tensors import is_traced, is_zero_tensor, raw_stream
from samebits._plans import CPU, Backend, Job
from samebits._plans.cuda import backend_of
from samebits._plans.cuda.driver import rocm_refusal

_TO_TORCH = {
    dtype: getattr(torch, name) for name, dtype in ANY_BY_NAME.items() if hasattr(torch, name)
}
_FROM_TORCH = {theirs: ours for ours, theirs in _TO_TORCH.items()}


def _dtype_of(tensor: Any) -> DType:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(
            "This operation takes dense tensors, and got a sparse or nested one. Pass its "
            ".values() or .to_dense(); sparse matrices go to matmul and the solvers."
        )
    if tensor.dtype not in _FROM_TORCH:
        raise unsupported(tensor.dtype)
    return _FROM_TORCH[tensor.dtype]


def refuse_recording(tensor: Any) -> None:
    """PyTorch cannot see our kernels, so what it records around them would silently be wrong."""
    if tensor.requires_grad and torch.is_grad_enabled():
        raise UnsupportedOperation(
            "This tensor requires gradients, and this call of samebits has no derivative. "
            "Pass x.detach(), or call under torch.no_grad()."
        )
    if is_traced(tensor):
        raise UnsupportedOperation(
            "PyTorch cannot trace samebits, vmap it or differentiate it in forward mode. "
            "Call it on plain tensors, outside the transformation."
        )


def _spoil_recording() -> None:
    """Values go to the host, where anything may follow from them."""
    if thread.recorder:
        thread.recorder.spoil()


class TorchLibrary(AllocatingLibrary):
    name = "torch"

    def describe(self, array: Any) -> View:
        dtype = _dtype_of(array)
        refuse_recording(array)
        backend: Backend
        if array.is_cuda:
            if torch.version.hip:
                raise rocm_refusal("PyTorch", "x.cpu()")
            backend = backend_of(array.get_device())
        elif array.is_cpu:
            backend = CPU
        else:
            raise TypeError(
                f"samebits runs on the CPU and on CUDA, and this tensor is on {array.device}. "
                "Move it first, for example with x.cpu()."
            )
        if array.is_neg():
            array = array.resolve_neg()
        if dtype.is_complex and array.is_conj():
            array = array.resolve_conj()
        address, size = array.data_ptr(), dtype.size
        if not address and array.numel():
            if is_zero_tensor(array):  # as autograd makes them
                return self.describe(array.clone())
            raise TypeError("This tensor has no memory of its own. Pass a plain tensor.")
        strides = tuple([stride * size for stride in array.stride()])
        return View(array, address, (tuple(array.shape), strides, dtype), self, backend)

    def to_numpy(self, array: Any) -> HostArray:
        _spoil_recording()
        dtype = _dtype_of(array)
        host = array.detach().cpu().resolve_neg().resolve_conj()
        host = host.clone() if is_zero_tensor(host) else host
        plain: HostArray = (host.view(torch.int16) if dtype is BFLOAT16 else host).numpy()
        return plain.view(dtype.numpy)

    def upload(self, array: HostArray, like: View) -> Any:
        own = np.array(array, order="C")
        if own.dtype == BFLOAT16.numpy:
            return torch.from_numpy(own.view(np.int16)).view(torch.bfloat16).to(like.array.device)
        return torch.from_numpy(own).to(like.array.device)

    def compute(self, job: Job, like: View, inputs: Sequence[View]) -> Any:
        if recorder := thread.recorder:
            return recorder.job(lambda: self.compute(job, like, inputs), job, like, inputs, ())
        return super().compute(job, like, inputs)

    def read(self, job: Job, like: View, inputs: Sequence[View]) -> float:
        _spoil_recording()
        return super().read(job, like, inputs)

    def compute_all(
        self, job: Job, like: View, inputs: Sequence[View], into: Sequence[View]
    ) -> list[Array]:
        if recorder := thread.recorder:
            run = functools.partial(self.compute_all, job, like, inputs, into)
            return list(recorder.job(run, job, like, inputs, into))
        for view in into:  # so that autograd refuses a saved tensor that we have overwritten
            if not view.array.is_inference():
                torch.autograd.graph.increment_version(view.array)
        return super().compute_all(job, like, inputs, into)

    def token(self, array: Any) -> Any:
        return torch.empty(1, dtype=torch.uint8, device=array.device)

    def empty(self, shape: Shape, dtype: DType, like: View) -> tuple[Any, int]:
        tensor = torch.empty(shape, dtype=_TO_TORCH[dtype], device=like.array.device)
        return tensor, tensor.data_ptr()

    def stream(self, like: View) -> int:
        return 0 if like.backend is CPU else int(raw_stream(like.array.get_device()))


TORCH = TorchLibrary()
