"""JAX arrays. This is the only file that touches JAX's experimental buffer callback.

JAX hands out neither writable memory nor its stream, except inside such a callback, so GPU arrays
and traced ones are staged through a small jitted program. Plain CPU arrays are read in place.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from samebits._arrays.base import HostArray, Library, View
from samebits._arrays.numpy_arrays import NUMPY
from samebits._core.array import Array
from samebits._core.dtypes import BFLOAT16, BY_NUMPY, UINT8, default_type, unsupported
from samebits._core.errors import UnsupportedOperation
from samebits._core.layout import Layout, contiguous_strides
from samebits._core.locks import ProcessLock
from samebits._frameworks.jax import versions
from samebits._native import address_of
from samebits._plans import CPU, Backend, BadStructure, Job
from samebits._plans.cuda import backend_of
from samebits._plans.cuda.driver import rocm_refusal


@functools.cache
def _buffer_callback() -> Any:
    try:
        from jax.experimental.buffer_callback import buffer_callback
    except ImportError:
        raise UnsupportedOperation(
            f"samebits computes on the arrays of {versions.SUPPORTED}, and this is JAX "
            f"{jax.__version__}. Install a supported version, or pass numpy.asarray(x)."
        ) from None
    return buffer_callback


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
    platform = f"{device.platform} {device.client.platform_version}".lower()
    if "rocm" in platform:
        raise rocm_refusal("JAX", "jax.device_put(x, jax.devices('cpu')[0])")
    if "cuda" not in platform:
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
    try:
        if backend is CPU:
            return address_of(buffer.__array__())  # np.asarray would try slower protocols first
        return int(buffer.__cuda_array_interface__["data"][0])
    except jax.errors.JaxRuntimeError as error:
        # A traced array has no device, so the work was planned for the default one.
        raise TypeError(
            f"samebits planned this traced call for {backend.name}, but JAX runs it elsewhere. "
            "Call it under `with jax.default_device(device):`, naming the arrays' device."
        ) from error


def _exportable(dtype: Any) -> Any:
    """The array interfaces have no bfloat16, and the kernels need only the bits."""
    return np.uint16 if dtype == BFLOAT16.numpy else dtype


def _view_as(array: Any, dtype: Any) -> Any:
    return array if array.dtype == dtype else jax.lax.bitcast_convert_type(array, dtype)


def _refuse_derivatives(*_: Any) -> Any:
    raise UnsupportedOperation(
        "This operation of samebits has no derivative. Pass jax.lax.stop_gradient(x)."
    )


@functools.lru_cache(maxsize=512)
def _program(job: Job, waits: bool, as_bytes: bool) -> tuple[Any, ProcessLock, list[BadStructure]]:
    """The job as a jitted function. A caller that `waits` holds the lock, and finds any fault in
    the list; an exception from the callback would reach it only as text.
    """
    faults: list[BadStructure] = []

    def callback(context: Any, outputs: Any, *inputs: Any) -> None:
        *written, work = (_address(buffer, job.backend) for buffer in outputs)
        read = [_address(buffer, job.backend) for buffer in inputs]
        try:
            job.run(written, read, work, 0 if job.backend is CPU else context.stream)
        except BadStructure as fault:
            if not waits:
                raise ValueError(
                    f"samebits met {fault.fault.description} under jit. "
                    "Run the call outside jit to see where."
                ) from None
            faults.append(fault)

    kinds = [((job.dtype.size,), UINT8)] if as_bytes else job.outputs
    results = [jax.ShapeDtypeStruct(shape, _exportable(dtype.numpy)) for shape, dtype in kinds]
    workspace = jax.ShapeDtypeStruct((max(job.workspace, 1),), np.uint8)
    call = _buffer_callback()(callback, (*results, workspace), vmap_method="sequential")

    def stage(*inputs: Any) -> Any:
        outputs = call(*(_view_as(x, _exportable(x.dtype)) for x in inputs))
        return [_view_as(x, dtype.numpy) for x, (_, dtype) in zip(outputs, kinds, strict=False)]

    program = jax.custom_jvp(stage)
    program.defjvp(_refuse_derivatives)
    return jax.jit(program), ProcessLock(), faults


class JaxLibrary(Library):
    name = "jax"
    writes_in_place = False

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
            raise UnsupportedOperation(
                "This needs the array's values, so call it outside jit and vmap."
            )
        return NUMPY.to_numpy(np.asarray(array))

    def upload(self, array: HostArray, like: View) -> Any:
        with jax.ensure_compile_time_eval():  # or, under jit, the result would be traced
            return jax.device_put(self._representable(array), _device_of(like.array))

    def compute(self, job: Job, like: View, inputs: Sequence[View]) -> Any:
        _buffer_callback()  # so that a JAX without it fails alike outside jit and inside
        return self.upload(np.asarray(NUMPY.compute(job, like, inputs)), like)

    def compute_all(
        self, job: Job, like: View, inputs: Sequence[View], into: Sequence[View]
    ) -> list[Array]:
        return [self.upload(np.asarray(x), like) for x in NUMPY.compute_all(job, like, inputs, ())]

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

    def compute(self, job: Job, like: View, inputs: Sequence[View]) -> Any:
        return self._call(job, inputs, as_bytes=False)[0]

    def compute_all(
        self, job: Job, like: View, inputs: Sequence[View], into: Sequence[View]
    ) -> list[Array]:
        return list(self._call(job, inputs, as_bytes=False))

    def read(self, job: Job, like: View, inputs: Sequence[View]) -> float:
        return float(self.to_numpy(self._call(job, inputs, as_bytes=True)[0]).view(np.float64)[0])

    def _call(self, job: Job, inputs: Sequence[View], as_bytes: bool) -> Any:
        arrays = [view.array for view in inputs]
        traced = any(isinstance(array, jax.core.Tracer) for array in arrays)
        program, lock, faults = _program(job, job.validates and not traced, as_bytes)
        if traced:
            return program(*arrays)
        with jax.ensure_compile_time_eval():
            if not job.validates:
                return program(*arrays)
            with lock():
                out = program(*arrays)
                out[0].block_until_ready()
                if faults:
                    raise faults.pop()
        return out


JAX, STAGED = JaxLibrary(), StagedLibrary()
