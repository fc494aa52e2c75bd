"""Replays a graph's launches as a CUDA graph, behind the interface of an ordinary call."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits._frameworks.torch.state import is_capturing
from samebits._frameworks.torch.tensors import raw_stream

MOST_CAPTURES = 4
MOST_COPIED_BYTES = 64 << 20

log = logging.getLogger("samebits.compile")


class _Capture(NamedTuple):
    replay: Callable[[], None]
    addresses: list[tuple[int, int]]  # the places of the inputs that stay where they are
    copies: list[tuple[int, Tensor]]  # and the others', with the tensors that the launches read
    outputs: Sequence[Tensor]
    stream: int


class Capturing:
    """Inputs that keep their address, as weights and caches do, are used in place."""

    def __init__(self, run: Callable[..., Any], written: set[int]) -> None:
        self._run, self._written = run, sorted(written)
        self._addresses: list[int] = []
        self._moving: set[int] = set()
        self._capture: _Capture | None = None
        self._attempts = 0
        self._lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> Any:
        if inputs and not is_capturing() and self._lock.acquire(blocking=False):
            try:
                if capture := self._capture_for(inputs):
                    return self._replay(capture, inputs)
            finally:
                self._lock.release()
        return self._run(*inputs)

    def _capture_for(self, inputs: Sequence[Tensor]) -> _Capture | None:
        capture = self._capture
        if not (capture and all(inputs[k].data_ptr() == at for k, at in capture.addresses)):
            if self._attempts == MOST_CAPTURES:
                return None
            before, self._addresses = self._addresses, [x.data_ptr() for x in inputs]
            if not before:  # this call also compiles the fused kernels
                return None
            self._moving.update(k for k, at in enumerate(before) if at != self._addresses[k])
            capture = self._capture = self._captured(inputs)
        if capture and capture.stream == _stream_of(inputs[0]) and self._are_apart(inputs):
            return capture
        return None

    def _are_apart(self, inputs: Sequence[Tensor]) -> bool:
        """A copy would miss what is written to the memory that it came from."""
        written = {inputs[k].untyped_storage().data_ptr() for k in self._written}
        return all(inputs[k].untyped_storage().data_ptr() not in written for k in self._moving)

    def _captured(self, inputs: Sequence[Tensor]) -> _Capture | None:
        self._capture, self._attempts = None, self._attempts + 1
        copies = {k: torch.empty_like(inputs[k]) for k in self._moving}
        are_alike = all(x.stride() == inputs[k].stride() for k, x in copies.items())
        is_cheap = sum(x.nbytes for x in copies.values()) <= MOST_COPIED_BYTES
        if not (are_alike and is_cheap and self._are_apart(inputs)):
            self._attempts = MOST_CAPTURES
            return None
        fixed = [copies.get(k, x) for k, x in enumerate(inputs)]
        try:
            replay, outputs = record_launches(lambda: self._run(*fixed), inputs[0].device)
        except Exception as error:  # as from a step that waits for a value; none has run
            log.info("A graph is not captured: %s", error)
            self._attempts = MOST_CAPTURES
            return None
        addresses = [(k, x.data_ptr()) for k, x in enumerate(inputs) if k not in copies]
        return _Capture(replay, addresses, [*copies.items()], outputs, _stream_of(inputs[0]))

    def _replay(self, capture: _Capture, inputs: Sequence[Tensor]) -> Any:
        with torch.no_grad():
            for k, copy in capture.copies:
                copy.copy_(inputs[k])
        capture.replay()
        torch.autograd.graph.increment_version([inputs[k] for k in self._written])
        return tuple([x.clone() for x in capture.outputs])


def _stream_of(x: Tensor) -> int:
    return int(raw_stream(x.get_device()))


def record_launches(run: Callable[[], Any], device: Any) -> tuple[Callable[[], None], Any]:
    """Nothing is computed. Each replay fills the outputs."""
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.device(device),
        torch.cuda.stream(stream := torch.cuda.Stream()),  # it is left even if the capture fails
        torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"),
    ):
        outputs = run()
    return lambda: graph.replay(), outputs  # the mode patches `replay` anew in each block
