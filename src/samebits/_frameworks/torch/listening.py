"""Hears of the operators that one of our own kernels calls."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from samebits._frameworks.torch.operators import Operator
from samebits._frameworks.torch.state import call_dispatch_modes

Listener = Callable[[Operator, Any, Any], Any]  # it runs the operator, with its args and kwargs

_BY_VALUES = frozenset(
    {
        torch.Tag.data_dependent_output,
        torch.Tag.dynamic_output_shape,
        torch.Tag.inplace_view,
        torch.Tag.nondeterministic_seeded,
    }
)


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, listener: Listener) -> None:
        super().__init__()
        self._listener = listener

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # nothing is compiled under the mode, and that guard imports the compiler

    def __torch_dispatch__(
        self, operator: Operator, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return self._listener(operator, args, kwargs or {})


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """In this thread alone: entering a dispatch mode would also set flags of the process."""
    mode = _Mode(listener)  # PyTorch 2.6 crashes if its stack holds the last reference
    torch._C._push_on_torch_dispatch_stack(mode)
    call_dispatch_modes(True)  # in a backward pass, it lies on one that is not called
    try:
        yield
    finally:
        torch._C._pop_torch_dispatch_stack(None)
        call_dispatch_modes(False)


def can_listen() -> bool:
    """Not where dispatch modes are being called already, or are switched off."""
    return not (
        torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)
        or torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.Python)
    )


def has_fixed_layout(operator: Operator) -> bool:
    """Whether it only computes tensors, whose shapes follow from those of its arguments."""
    return _BY_VALUES.isdisjoint(operator.tags)
