"""Code that runs without the dispatcher: TorchScript's fused kernels, CUDA graphs and Inductor."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from samebits._frameworks.patches import around, patched, patched_once_imported, together

# By module: the class and method that launch what Inductor has compiled.
_INDUCTOR = {
    "torch._inductor.output_code": ("CompiledFxGraph", "__call__"),
    "torch._inductor.package.package": ("AOTICompiledModel", "__call__"),
    "torch.export.pt2_archive._package": ("AOTICompiledModel", "__call__"),
}


@contextlib.contextmanager
def interpreting_torchscript() -> Iterator[None]:
    """Its optimiser fuses kernels, merges products and has its own derivatives and autocast.

    A function keeps its plan for good, so that is dropped at its first call here, and at the end.
    """
    planned: dict[object, Any] = {}

    def call(original: Any, script: Any, *args: Any, **kwargs: Any) -> Any:
        key = script.graph, torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda")
        with torch.jit.optimized_execution(False):
            if key not in planned:
                script._debug_flush_compilation_cache()
                planned[key] = script
            return original(script, *args, **kwargs)

    fuses = torch._C._jit_texpr_fuser_enabled()
    torch._C._jit_set_texpr_fuser_enabled(False)  # for what a script forks to other threads
    try:
        with (
            patched(torch._C.ScriptFunction, "__call__", around(call)),
            patched(torch._C.ScriptMethod, "__call__", around(call)),
        ):
            yield
    finally:
        torch._C._jit_set_texpr_fuser_enabled(fuses)
        for script in planned.values():
            script._debug_flush_compilation_cache()


class _Notes(NamedTuple):
    uncovered: list[Any]
    draws: Any


class CudaGraphs:
    """Knows, for each graph captured in the mode, which of its operators ran as they are.

    `make_draws` takes a device. What it returns is true once the capture has drawn; it hears of the
    capture's end by `finish()`, and of each replay by `renew()`, even after the mode has ended.
    """

    def __init__(self, make_draws: Callable[[Any], Any]) -> None:
        self._make_draws = make_draws
        self._capturing: weakref.WeakKeyDictionary[Any, _Notes] = weakref.WeakKeyDictionary()
        self._captured: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()

    def note_uncovered(self, operator: Any) -> None:
        for notes in self._capturing.values():
            notes.uncovered.append(operator)

    def draws(self) -> Any:
        """Those of the graph that is being captured. None unless there is exactly one."""
        capturing = list(self._capturing.values())
        return capturing[0].draws if len(capturing) == 1 else None

    @contextlib.contextmanager
    def watching(self, before_replay: Callable[[list[Any] | None], None]) -> Iterator[None]:
        """`before_replay` gets what was noted, or None for a graph captured outside the mode."""

        def begin(original: Any, graph: Any, *args: Any, **kwargs: Any) -> None:
            self._captured.pop(graph, None)
            vars(graph).pop("replay", None)
            notes = _Notes([], self._make_draws(torch.cuda.current_stream().device))
            original(graph, *args, **kwargs)
            self._capturing[graph] = notes

        def end(original: Any, graph: Any) -> None:
            if (notes := self._capturing.pop(graph, None)) is None:
                original(graph)
                return
            if notes.draws:
                graph.replay = functools.partial(_renewed, notes.draws, weakref.ref(graph))
            try:
                original(graph)
            finally:
                notes.draws.finish()
            self._captured[graph] = notes.uncovered

        def replay(original: Any, graph: Any) -> None:
            before_replay(self._captured.get(graph))
            original(graph)

        with (
            patched(torch.cuda.CUDAGraph, "capture_begin", around(begin)),
            patched(torch.cuda.CUDAGraph, "capture_end", around(end)),
            patched(torch.cuda.CUDAGraph, "replay", around(replay)),
        ):
            try:
                yield
            finally:
                self._capturing.clear()


def _renewed(draws: Any, graph: Callable[[], Any]) -> None:
    draws.renew()
    type(graph()).replay(graph())


def before_inductor_runs(then: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    def launch(original: Any, *args: Any, **kwargs: Any) -> Any:
        then()
        return original(*args, **kwargs)

    return together(
        patched_once_imported(module, *method, around(launch))
        for module, method in _INDUCTOR.items()
    )
