"""The functions in which PyTorch's optimisers take their steps."""

import contextlib
import importlib
from collections.abc import Callable

from samebits._frameworks.patches import around, patched, together


def around_adam(outer: Callable[..., None]) -> contextlib.AbstractContextManager[None]:
    """`outer` gets Adam's step for one tensor at a time or for lists, and then its arguments."""
    adam = importlib.import_module("torch.optim.adam")
    names = "_single_tensor_adam", "_multi_tensor_adam"
    return together(patched(adam, name, around(outer)) for name in names if hasattr(adam, name))
