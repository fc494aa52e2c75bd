"""One GPU through the CUDA driver API, in the primary context that the frameworks also use."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from samebits._core.errors import DeviceError
from samebits._core.locks import ProcessLock, made_once
from samebits._plans.base import Step
from samebits._plans.cuda import compiler
from samebits._plans.cuda.cublas import WORKSPACE_BYTES, Cublas
from samebits._plans.work.product import Gemm

OLDEST_ARCHITECTURE = 70
OUT_OF_MEMORY = 2
SIDE_STREAMS = 16  # so that callers on different streams seldom wait for each other
URGENT = -100  # a stream priority; the driver takes its nearest


@functools.cache
def _driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(
            f"GPU support is not installed. It is for NVIDIA's GPUs. {compiler.INSTALL_ADVICE}"
        ) from error
    try:
        (status,) = driver.cuInit(0)
    except (RuntimeError, OSError) as error:
        raise DeviceError(
            "No NVIDIA driver was found, and samebits runs on no other maker's GPUs. Install one, "
            "or use the CPU."
        ) from error
    if status:
        raise DeviceError(f"CUDA did not start ({status.name}). Check nvidia-smi, or use the CPU.")
    return driver


def _failure(name: str, status: Any) -> DeviceError:
    advice = (
        "Free some GPU memory, or work in smaller parts."
        if status == OUT_OF_MEMORY
        else "The error may come from earlier GPU work; CUDA_LAUNCH_BLOCKING=1 shows where."
    )
    return DeviceError(f"{name} failed with {status.name}. {advice}")


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise _failure(function.__name__, status)
    return results[0] if results else None


def device_count() -> int:
    try:
        return int(_call(_driver().cuDeviceGetCount))
    except DeviceError:
        return 0


def _attribute(index: int, name: str) -> int:
    cuda = _driver()
    code = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(_call(cuda.cuDeviceGetAttribute, code, _call(cuda.cuDeviceGet, index)))


def _architecture(index: int) -> int:
    major, minor = (_attribute(index, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    return 10 * major + minor


def why_unusable(index: int) -> str | None:
    if (architecture := _architecture(index)) >= OLDEST_ARCHITECTURE:
        return None
    return (
        f"cuda:{index} is an sm_{architecture} GPU, and samebits' kernels need "
        f"sm_{OLDEST_ARCHITECTURE} (Volta) or later. Use the CPU, which gives the same bits."
    )


def rocm_refusal(library: str, way_to_cpu: str) -> DeviceError:
    """PyTorch and CuPy call an AMD GPU "cuda" too, but our kernels cannot run there."""
    return DeviceError(
        f"This {library} array is on an AMD GPU (ROCm), and samebits runs only on the CPU and on "
        f"NVIDIA's GPUs. Move it with {way_to_cpu}: the CPU gives the same bits."
    )


class Device:
    """Addresses and streams are plain integers. Most methods need the context to be current."""

    def __init__(self, index: int) -> None:
        self._cuda = cuda = _driver()
        if index >= device_count():
            raise DeviceError(f"There is no cuda:{index}: this machine has {device_count()} GPUs.")
        if reason := why_unusable(index):
            raise DeviceError(reason)
        handle = _call(cuda.cuDeviceGet, index)
        self.name = f"cuda:{index}"
        self.multiprocessors = _attribute(index, "MULTIPROCESSOR_COUNT")
        self._architecture = _architecture(index)
        self._context = _call(cuda.cuDevicePrimaryCtxRetain, handle)
        self._context_id = int(self._context)
        self._ordering, self._event = ProcessLock(), None
        self._sides: list[int] = []
        self._places: dict[int, int] = {}  # of each stream's side stream

    def enter(self) -> bool:
        """Make the context current. If that changed anything, the caller must call leave()."""
        if int(self._cuda.cuCtxGetCurrent()[1] or 0) == self._context_id:
            return False
        _call(self._cuda.cuCtxPushCurrent, self._context)
        return True

    def leave(self) -> None:
        _call(self._cuda.cuCtxPopCurrent)

    @contextlib.contextmanager
    def housekeeping(self) -> Iterator[None]:
        """The context current, and allocation allowed even while the caller captures a graph."""
        exchange = self._cuda.cuThreadExchangeStreamCaptureMode
        entered = self.enter()
        mode = _call(exchange, self._cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
        try:
            yield
        finally:
            _call(exchange, mode)
            if entered:
                self.leave()

    @property
    def target(self) -> str:
        return f"{compiler.compiler_name()} sm_{self._architecture}"

    def compile(self, module: compiler.Module) -> bytes:
        return compiler.compile_module(module, self._architecture)

    def load(self, image: bytes) -> Any:
        return _call(self._cuda.cuModuleLoadData, image)

    def function(self, loaded: Any, name: str) -> Any:
        return _call(self._cuda.cuModuleGetFunction, loaded, name.encode())

    def resident_blocks(self, function: Any, block: int, shared: int) -> int:
        occupancy = self._cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return self.multiprocessors * max(int(_call(occupancy, function, block, shared)), 1)

    def launch(
        self, function: Any, grid: int, block: int, shared: int, stream: int, arguments: int
    ) -> None:
        (status,) = self._cuda.cuLaunchKernel(
            function, grid, 1, 1, block, 1, 1, shared, stream, arguments, 0
        )
        if status:
            raise _failure("cuLaunchKernel", status)

    @made_once
    def _cublas(self) -> Cublas:
        with self.housekeeping():
            return Cublas()

    def gemms(self, gemms: list[Gemm]) -> Step:
        return _CublasGemms(self, self._cublas, gemms)

    def zero(self, address: int, size: int, stream: int) -> None:
        (status,) = self._cuda.cuMemsetD8Async(address, 0, size, stream)
        if status:
            raise _failure("cuMemsetD8Async", status)

    def synchronize(self, stream: int) -> None:
        _call(self._cuda.cuStreamSynchronize, stream)

    def is_capturing(self, stream: int) -> bool:
        return bool(_call(self._cuda.cuStreamIsCapturing, stream))

    def create_stream(self) -> int:
        non_blocking = self._cuda.CUstream_flags.CU_STREAM_NON_BLOCKING.value
        return int(_call(self._cuda.cuStreamCreate, non_blocking))

    @contextlib.contextmanager
    def forked(self, stream: int) -> Iterator[int]:
        """A side stream that starts after what `stream` holds now, and that it then waits for."""
        with self._ordering():
            place = self._places.setdefault(stream, len(self._places) % SIDE_STREAMS)
            if place == len(self._sides):
                flags = self._cuda.CUstream_flags.CU_STREAM_NON_BLOCKING.value
                self._sides.append(int(_call(self._cuda.cuStreamCreateWithPriority, flags, URGENT)))
        side = self._sides[place]
        self._order(stream, side)
        try:
            yield side
        finally:
            self._order(side, stream)

    def _order(self, earlier: int, later: int) -> None:
        with self._ordering():
            if self._event is None:
                flags = self._cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING.value
                self._event = _call(self._cuda.cuEventCreate, flags)
            _call(self._cuda.cuEventRecord, self._event, earlier)
            _call(self._cuda.cuStreamWaitEvent, later, self._event, 0)

    def allocate(self, size: int) -> int:
        return int(_call(self._cuda.cuMemAlloc, size))

    def allocate_mapped(self, size: int) -> int:
        """Host memory that kernels reach at the same address. It is never freed."""
        return int(_call(self._cuda.cuMemAllocHost, size))

    def free(self, address: int) -> None:
        _call(self._cuda.cuMemFree, address)

    def copy(self, to: int, source: int, size: int, stream: int) -> None:
        """Between host and device in either direction, waiting for the end."""
        _call(self._cuda.cuMemcpyAsync, to, source, size, stream)
        self.synchronize(stream)


class _CublasGemms(Step):
    workspace = 2 * WORKSPACE_BYTES

    def __init__(self, device: Device, cublas: Cublas, gemms: list[Gemm]) -> None:
        self._device, self._cublas, self._gemms = device, cublas, gemms

    def run(self, out: int, inputs: Sequence[int], work: int = 0, stream: int = 0) -> None:
        device, gemms = self._device, self._gemms
        with device.housekeeping():
            if len(gemms) < 4 or device.is_capturing(stream):
                self._cublas.multiply(gemms, inputs[-1], work, stream)
                return
            # On two streams, each GEMM fills the gaps at the other's start and end.
            with device.forked(stream) as side:
                turns = itertools.cycle([(work, stream), (work + WORKSPACE_BYTES, side)])
                for gemm, turn in zip(gemms, turns, strict=False):
                    self._cublas.multiply([gemm], inputs[-1], *turn)
