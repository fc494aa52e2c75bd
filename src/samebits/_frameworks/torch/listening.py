"""Hears of the operators that one of our own kernels calls."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from samebits._frameworks.torch.operators import Operator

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
    torch._C._push_on_torch_dispatch_stack(_Mode(listener))
    try:
        yield
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def can_listen() -> bool:
    """Not beneath another dispatch mode, nor where they are switched off."""
    is_off = torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.Python)
    return not (is_off or torch._C._len_torch_dispatch_stack())


def has_fixed_layout(operator: Operator) -> bool:
    """Whether it only computes tensors, whose shapes follow from those of its arguments."""
    return _BY_VALUES.isdisjoint(operator.tags)
