"""The CUDA back end. Nothing here touches a driver until a GPU array arrives."""

from samebits._core.locks import ProcessLock
from samebits._plans.cuda.compiler import Module
from samebits._plans.cuda.driver import Device
from samebits._plans.cuda.modules import Modules
from samebits._plans.cuda.plans import CudaBackend

__all__ = ["CudaBackend", "Module", "Modules", "backend_of"]

_backends: dict[int, CudaBackend] = {}
_opening = ProcessLock()


def backend_of(index: int) -> CudaBackend:
    """The one back end of a GPU. Arrays with two would be taken for arrays on two devices."""
    if index not in _backends:
        with _opening():
            if index not in _backends:
                _backends[index] = CudaBackend(Modules(Device(index)))
    return _backends[index]
