"""Holds a traced graph to the eager program, call for call.

A tracer may rewrite arithmetic, or pass over a cache. Equal values on one input would prove little,
so the trial compares the calls themselves, with their numbers and the sources of their tensors.
"""

import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from samebits._frameworks.torch.dynamo import fake_tensors
from samebits._frameworks.torch.operators import tensors_in
from samebits._frameworks.torch.tensors import PLAIN_TYPES, dense_kind

# They neither read nor write an element, so a tracer may answer them in advance.
_WITHOUT_VALUES = frozenset(
    """
    __get__ __hash__ __len__ _set_grad_enabled device dim element_size get_device is_complex
    is_contiguous is_floating_point is_inference ndimension nelement numel promote_types result_type
    size stride type
    """.split()  # noqa: SIM905
)


class Transcript(TorchFunctionMode):  # type: ignore[misc]
    """The calls of PyTorch's functions that make, change or read tensors."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        super().__init__()
        self.calls: list[object] = []
        self._names = WeakIdKeyDictionary(
            {x: f"input {k}" for k, x in enumerate(tensors_in(inputs))}
        )

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # A default device is spelled out only in the graph. It shows in the results.
        given = self._spelled([args, sorted(x for x in kwargs.items() if x[0] != "device")])
        result = function(*args, **kwargs)
        name, results = getattr(function, "__name__", ""), tensors_in(result)
        if name == "contiguous":  # it changes no value, and fake tensors may lie otherwise
            self._names[result] = self._names.get(args[0])
        elif name == "__getitem__" and not tensors_in(args[1]):  # Dynamo drops an unused view
            self._names[result] = given
        elif results or name not in _WITHOUT_VALUES:
            kinds = [(x.dtype, x.device, x.is_nested or tuple(x.shape)) for x in results]
            self.calls.append((function, given, kinds))
            for k, x in enumerate(results):
                self._names[x] = f"result {k} of call {len(self.calls)}"
        return result

    def _spelled(self, value: Any) -> object:
        if isinstance(value, torch.Tensor):
            return self._names.get(value) or object()  # which equals nothing
        if isinstance(value, list | tuple):
            return [self._spelled(item) for item in value]
        if isinstance(value, slice):
            return slice(*map(self._spelled, (value.start, value.stop, value.step)))
        is_literal = isinstance(value, int | float | complex | str | None | type(...))
        is_setting = isinstance(
            value, torch.dtype | torch.device | torch.layout | torch.memory_format
        )
        return repr(value) if is_literal or is_setting else object()

    def first_difference(self, graph: "Transcript | Exception") -> str | None:
        if isinstance(graph, Exception):
            return repr(graph)
        for own, traced in itertools.zip_longest(self.calls, graph.calls):
            if own != traced:
                return f"it has {traced} in place of {own}"
        return None


def transcript_of_graph(module: Any, inputs: Sequence[Any]) -> Transcript | Exception:
    """From a run on tensors that have no values, which changes nothing."""
    if not all(type(x) in PLAIN_TYPES and dense_kind(x) for x in inputs):
        return TypeError("An input is not a plain, dense tensor.")
    mode = fake_tensors()
    try:
        fakes = [mode.from_tensor(x) for x in inputs]
        transcript = Transcript(fakes)
        with (
            torch.set_grad_enabled(torch.is_grad_enabled()),
            warnings.catch_warnings(action="ignore"),
            mode,
            transcript,
        ):
            module.forward(*fakes)
    except Exception as error:  # as from a shape that depends on values
        return error
    return transcript
