"""A name for what a job does, which is the same in every process that plans it alike."""

import functools
import hashlib
import sys
from pathlib import Path

from samebits._native import cpu_kernel_name, outline
from samebits._plans.base import Backend, Job
from samebits._plans.cuda import CudaBackend
from samebits._plans.cuda.compiler import CacheEntry


def digest(job: Job, *details: object) -> str:
    """Jobs with one digest may stand in for each other. It also covers the reprs of `details`."""
    words, kernels = outline(job.plan)
    names = {kernel: _name_of(kernel, job.backend) for kernel in set(kernels)}
    outputs = [(shape, dtype.name) for shape, dtype in job.outputs]
    facts = _build(), job.backend.name, outputs, job.workspace, job.validates, details
    text = repr((facts, [names[kernel] for kernel in kernels]))
    return hashlib.blake2b(text.encode() + b"\0" + words, digest_size=16).hexdigest()


@functools.cache
def _build() -> str:
    """Another build may give the same parameters another meaning."""
    module = Path(str(sys.modules["samebits._native"].__file__))
    return hashlib.blake2b(module.read_bytes()).hexdigest()


def _name_of(kernel: int, backend: Backend) -> str:
    if not isinstance(backend, CudaBackend):
        return cpu_kernel_name(kernel)
    module, name = backend.modules.origins[kernel]
    return f"{CacheEntry(module, backend.modules.device.target).path.name} {name}"
