"""The CUDA back end. Nothing here touches a driver until a GPU array arrives."""

import functools

from samebits._backends.cuda.compiler import Module
from samebits._backends.cuda.driver import Device
from samebits._backends.cuda.modules import Modules
from samebits._backends.cuda.plans import CudaBackend

__all__ = ["CudaBackend", "Module", "Modules", "backend_of"]


@functools.cache
def backend_of(index: int) -> CudaBackend:
    return CudaBackend(Modules(Device(index)))
