"""What `torch.compile` does under the mode. Every stage gives the bits of the eager call.

A function's first calls run eagerly. If they need no gradient, Dynamo traces it whole, and the
graph goes on trial against an eager call. Then its elementwise steps are fused, and on a GPU its
launches are captured. A function that fails any stage stays at the one before.
"""

import logging
from collections.abc import Callable
from typing import Any

import torch

from samebits._core.observation import hooks
from samebits._frameworks.torch import dynamo
from samebits._modes import session
from samebits._modes.torch_mode.compiling.capture import Capturing
from samebits._modes.torch_mode.compiling.fusion import fuse
from samebits._modes.torch_mode.compiling.survey import Survey
from samebits._modes.torch_mode.compiling.trial import Transcript, transcript_of_graph

SPARE_TRACES = 2  # beyond those whose graphs were used again, as a trace takes seconds
MOST_TRACES = 16

log = logging.getLogger("samebits.compile")


class _Unproven(Exception):
    """A graph has not passed its trial, or has met an error. It did nothing that lasts."""

    def __init__(self, graph: "_Graph", inputs: tuple[Any, ...]) -> None:
        self.graph, self.inputs = graph, inputs


class _Graph:
    def __init__(self, module: Any) -> None:
        self.module, self.was_tried = module, False
        self.run: Callable[..., Any] | None = None
        self.is_used = self._has_effects = False

    def __call__(self, *inputs: Any) -> Any:
        """After an error, the eager call takes over if it can, as the function may handle it."""
        if self.run is not None:
            seeds = torch.default_generator.get_state()
            try:
                return self.run(*inputs)
            except BaseException as error:
                self._close_blocks(error)
                if self._has_effects or not isinstance(error, Exception):
                    raise
            torch.default_generator.set_state(seeds)
        raise _Unproven(self, inputs)

    def try_against(self, eager: Callable[[], Any], inputs: tuple[Any, ...]) -> Any:
        """Makes the eager call, and accepts the graph if it would have done the very same."""
        if self.was_tried:
            return eager()
        self.was_tried = True
        self._close_blocks = dynamo.closing_blocks()  # every call of it has these settings
        expected = transcript_of_graph(self.module, inputs)
        before = dynamo.recorded_nodes()
        with Transcript(inputs) as transcript:
            result = eager()
        if dynamo.recorded_nodes() != before:
            log.info("A graph is not used, because it needs gradients.")
        elif fault := transcript.first_difference(expected):
            log.info("A graph is not used, because it is not the eager program: %s", fault)
        else:
            self.run = self._first_run
        return result

    def _first_run(self, *inputs: Any) -> Any:
        survey = Survey(self.module)
        try:
            outputs = survey.run(*inputs)
        finally:
            self._has_effects = survey.has_effects()
            survey.env.clear()
        fused = fuse(self.module, survey.facts)
        self.run = Capturing(fused, survey.written) if survey.suits_capture() else fused
        self.is_used = True
        return outputs


class _Variant:
    """The calls of a function under one state of autograd and autocast."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.call = function, self._first_call
        self._graphs: list[_Graph] = []

    def _first_call(self, args: Any, kwargs: Any) -> Any:
        before = dynamo.recorded_nodes()
        result = self._function(*args, **kwargs)
        if dynamo.recorded_nodes() != before:
            self._give_up("it needs gradients")
        else:
            self._traced, self.call = dynamo.traced(self._function, self), self._by_graph
        return result

    def may_trace(self) -> bool:
        unused = sum(not graph.is_used for graph in self._graphs)
        return unused <= SPARE_TRACES and len(self._graphs) < MOST_TRACES

    def add_graph(self, module: Any) -> _Graph:
        self._graphs.append(graph := _Graph(module))
        return graph

    def _by_graph(self, args: Any, kwargs: Any) -> Any:
        try:
            return self._traced(*args, **kwargs)
        except dynamo.NotTraced as reason:
            if self.may_trace() or not any(graph.is_used for graph in self._graphs):
                self._give_up(reason)
            graph = None
        except _Unproven as call:
            graph, inputs = call.graph, call.inputs
        if graph is None:
            return self._eagerly(args, kwargs)
        return graph.try_against(lambda: self._eagerly(args, kwargs), inputs)

    def _give_up(self, reason: object) -> None:
        log.info("A compiled function runs an operator at a time: %s", reason)
        self.call = self._eagerly

    def _eagerly(self, args: Any, kwargs: Any) -> Any:
        return self._function(*args, **kwargs)


class StandIn:
    """It is called in place of a function that `torch.compile` has wrapped."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._variants: dict[object, _Variant] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if hooks or session.REPLACEMENTS or (state := dynamo.eager_state()) is None:
            return self._function(*args, **kwargs)
        if state not in self._variants:
            self._variants[state] = _Variant(self._function)
        return self._variants[state].call(args, kwargs)
