"""JAX arrays. This is the only file that touches JAX's experimental buffer callback.

JAX hands out neither writable memory nor its stream, except inside such a callback, so GPU arrays
and traced ones are staged through a small jitted program. Plain CPU arrays are read in place.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from samebits._arrays.base import HostArray, Library, View
from samebits._arrays.numpy_arrays import NUMPY
from samebits._backends import CPU, Backend, BadStructure, Job
from samebits._backends.cuda import backend_of
from samebits._dtypes import BY_NUMPY, default_type, unsupported
from samebits._errors import UnsupportedOperation
from samebits._jobs.layout import Layout, contiguous_strides
from samebits._native import address_of


def _device_of(array: Any) -> Any:
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        chosen = jax.config.jax_default_device
        return jax.local_devices(backend=chosen)[0] if isinstance(chosen, str | None) else chosen
    if len(devices := array.devices()) != 1:
        raise TypeError(
            f"This JAX array is spread over {len(devices)} devices, and samebits works on one. "
            "Gather it first with jax.device_put(x, device)."
        )
    return next(iter(devices))


def _backend_of(device: Any) -> Backend:
    if device.platform == "cpu":
        return CPU
    if "cuda" not in device.client.platform_version.lower():
        raise TypeError(
            f"samebits runs on the CPU and on CUDA, and this array is on {device}. "
            "Move it first with jax.device_put(x, jax.devices('cpu')[0])."
        )
    return backend_of(device.local_hardware_id)


def _dense_layout(array: Any) -> Layout:
    dtype = BY_NUMPY.get(array.dtype)
    if dtype is None:
        raise unsupported(array.dtype)
    return array.shape, contiguous_strides(array.shape, dtype.size), dtype


def _address(buffer: Any, backend: Backend) -> int:
    if backend is CPU:
        return address_of(np.asarray(buffer))
    return int(buffer.__cuda_array_interface__["data"][0])


def _as_bytes(array: Any) -> Any:
    """The array interfaces have no bfloat16, and the kernels need only the bits."""
    if array.dtype == jax.numpy.bfloat16:
        return jax.lax.bitcast_convert_type(array, np.uint16)
    return array


@functools.lru_cache(maxsize=512)
def _program(job: Job, reports: bool, raw: bool) -> Any:
    """The job as a jitted function. With `reports`, bad indices come back as a second result."""
    faults: list[BadStructure] = []

    def callback(context: Any, outputs: Any, *inputs: Any) -> None:
        on_gpu = (
            hasattr(outputs[0], "__cuda_array_interface__") if job.backend is not CPU else False
        )
        out, work = (_address(buffer, job.backend) for buffer in outputs)
        addresses = [_address(buffer, job.backend) for buffer in inputs]
        try:
            job.run(out, addresses, work, context.stream if on_gpu else 0)
        except BadStructure as fault:
            if not reports:
                raise ValueError("samebits met a bad index or row pointer under jit.") from None
            faults.append(fault)

    if raw:
        result = jax.ShapeDtypeStruct((math.prod(job.shape) * job.dtype.size,), np.uint8)
    else:
        stored = np.uint16 if job.dtype.name == "bfloat16" else job.dtype.numpy
        result = jax.ShapeDtypeStruct(job.shape, stored)
    work = jax.ShapeDtypeStruct((max(job.workspace, 1),), np.uint8)
    call = buffer_callback(callback, (result, work), vmap_method="sequential")

    def program(*inputs: Any) -> Any:
        out = call(*map(_as_bytes, inputs))[0]
        return (
            out
            if raw
            else jax.lax.bitcast_convert_type(out, job.dtype.numpy)
            if out.dtype != job.dtype.numpy
            else out
        )

    return jax.jit(program), faults


class JaxLibrary(Library):
    name = "jax"

    @property
    def x64(self) -> bool:
        return bool(jax.config.jax_enable_x64)

    def describe(self, array: Any) -> View:
        backend, layout = _backend_of(_device_of(array)), _dense_layout(array)
        if backend is not CPU or isinstance(array, jax.core.Tracer):
            return View(array, 0, layout, STAGED, backend)
        host = np.asarray(array)  # JAX keeps it with the array
        return View(array, address_of(host), (host.shape, host.strides, layout[2]), JAX, CPU)

    def to_numpy(self, array: Any) -> HostArray:
        if isinstance(array, jax.core.Tracer):
            raise UnsupportedOperation("This needs the array's values, so call it outside jit.")
        return NUMPY.to_numpy(np.asarray(array))

    def upload(self, array: HostArray, like: View) -> Any:
        return jax.device_put(self._representable(array), _device_of(like.array))

    def run(self, job: Job, like: View, inputs: Sequence[View]) -> Any:
        return jax.device_put(NUMPY.run(job, like, inputs), _device_of(like.array))

    def _representable(self, array: HostArray) -> HostArray:
        """Refuse what JAX would silently round or wrap."""
        dtype = BY_NUMPY[array.dtype]
        narrow = default_type(dtype, self.x64)
        if narrow is dtype:
            return array
        with np.errstate(all="ignore"):
            narrowed = array.astype(narrow.numpy)
        if not np.array_equal(narrowed, array, equal_nan=True):
            raise TypeError(
                f"These {dtype} values do not fit JAX's {narrow} while its 64-bit types are off. "
                "Call jax.config.update('jax_enable_x64', True), or convert them yourself."
            )
        return narrowed


class StagedLibrary(JaxLibrary):
    precedence = 2
    takes_immediates = False

    def adopt(self, view: View, like: View) -> View:
        array = self._representable(view.library.to_numpy(view.array))
        return View(array, 0, _dense_layout(array), self, like.backend)

    def run(self, job: Job, like: View, inputs: Sequence[View]) -> Any:
        return self._call(job, inputs, raw=False)

    def read(self, job: Job, like: View, inputs: Sequence[View]) -> float:
        return float(self.to_numpy(self._call(job, inputs, raw=True)).view(np.float64)[0])

    def _call(self, job: Job, inputs: Sequence[View], raw: bool) -> Any:
        arrays = [view.array for view in inputs]
        waits = job.validates and not any(isinstance(array, jax.core.Tracer) for array in arrays)
        program, faults = _program(job, waits, raw)
        if not waits:
            return program(*arrays)
        with jax.ensure_compile_time_eval():
            out = program(*arrays).block_until_ready()
        if faults:
            raise faults.pop()
        return out


JAX, STAGED = JaxLibrary(), StagedLibrary()
