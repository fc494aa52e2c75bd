"""A sequence of kernel launches on the caller's stream."""

import ctypes
import struct
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from samebits._plans.base import Backend, BadStructure, Job, Work
from samebits._plans.cuda.mailbox import Mailbox
from samebits._plans.cuda.modules import Modules
from samebits._plans.work.codes import Fault

MAX_GRID = 2**31 - 1

# Buffers in _kernels/jobs/layout.h, for each number of inputs.
_BUFFERS = [struct.Struct(f"={count}Q{8 * (5 - count)}x3Q") for count in range(6)]


class Launch(NamedTuple):
    function: Any
    grid: int
    block: int
    parameters: bytes
    shared: int = 0


class _Arguments(threading.local):
    """Every kernel takes (Buffers, parameters). The driver copies both during the launch."""

    def __init__(self) -> None:
        self.buffers = ctypes.create_string_buffer(_BUFFERS[0].size)
        self.pointers = (ctypes.c_char_p * 2)(ctypes.cast(self.buffers, ctypes.c_char_p))
        self.address = ctypes.addressof(self.pointers)


_arguments = _Arguments()


class CudaJob(Job):
    def __init__(
        self,
        backend: Backend,
        modules: Modules,
        work: Work,
        launches: list[Launch],
        workspace: int = 0,
        zeroed: int = 0,
    ) -> None:
        if any(launch.grid > MAX_GRID for launch in launches):
            raise ValueError("This is more work than one GPU launch can hold. Do it in parts.")
        self.backend, self.shape, self.dtype = backend, work.shape, work.dtype
        self.workspace = workspace
        self.validates = getattr(work, "validates", False)
        self._device, self._mailboxes = modules.device, modules.mailboxes
        self._launches, self._zeroed = launches, zeroed
        self._zeroed_output = getattr(work, "zeroed_output", 0)
        self._unattended = ctypes.addressof(self._mailboxes.unattended)

    def run(self, out: int, inputs: Sequence[int], work: int = 0, stream: int = 0) -> None:
        entered = self._device.enter()
        try:
            if self.validates and not self._device.is_capturing(stream):
                self._launch_and_wait(out, inputs, work, stream)
            else:
                self._launch(out, inputs, work, stream, self._unattended)
        finally:
            if entered:
                self._device.leave()

    def read(self, inputs: Sequence[int], work: int = 0, stream: int = 0) -> float:
        entered = self._device.enter()
        try:
            return self._launch_and_wait(None, inputs, work, stream)
        finally:
            if entered:
                self._device.leave()

    def _launch(self, out: int, inputs: Sequence[int], work: int, stream: int, fault: int) -> None:
        device, arguments = self._device, _arguments
        _BUFFERS[len(inputs)].pack_into(arguments.buffers, 0, *inputs, out, work, fault)
        if self._zeroed:
            device.zero(work, self._zeroed, stream)
        if self._zeroed_output:
            device.zero(out, self._zeroed_output, stream)
        pointers, address = arguments.pointers, arguments.address
        for function, grid, block, parameters, shared in self._launches:
            pointers[1] = parameters
            device.launch(function, grid, block, shared, stream, address)

    def _launch_and_wait(
        self, out: int | None, inputs: Sequence[int], work: int, stream: int
    ) -> float:
        # Not given back on an error: a kernel may still be about to write to it.
        mailbox = self._mailboxes.take()
        address = ctypes.addressof(mailbox)
        target = address + Mailbox.result.offset if out is None else out
        self._launch(target, inputs, work, stream, address)
        self._device.synchronize(stream)
        fault, result = mailbox.fault, float(mailbox.result)
        self._mailboxes.give_back(mailbox)
        if fault:
            raise BadStructure(fault)
        self._raise_unattended_fault()
        return result

    def _raise_unattended_fault(self) -> None:
        mailbox = self._mailboxes.unattended
        if fault := mailbox.fault:
            mailbox.fault = 0
            raise ValueError(
                f"An earlier call, replayed from a CUDA graph, met {Fault(fault).description}, so "
                "its result is not valid. Run it once outside the graph to see where."
            )
