"""PyTorch under `reproducible`; docs/modes.md says what holds."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import torch

from samebits._modes import session
from samebits._modes.torch_mode import (  # noqa: F401 (they fill the tables)
    activations,
    arithmetic,
    indexing,
    losses,
    normalization,
    ordering,
    products,
    random,
    reductions,
    resampling,
    segments,
    sparse,
    spatial,
)
from samebits._modes.torch_mode.composites import overriding_composites
from samebits._modes.torch_mode.foreach import FOREACH
from samebits._modes.torch_mode.optimizers import foreach_by_default
from samebits._modes.torch_mode.portable import PORTABLE
from samebits._modes.torch_mode.tables import COMPOSITES, DENSE, FUSED, SPARSE
from samebits._modes.torch_mode.threads import cover_thread, start_covered

__all__ = ["install", "operators"]


def follow(default: object) -> None:
    pass


def replacement_registered(name: str) -> None:
    pass


@contextlib.contextmanager
def entered(policy: object) -> Iterator[None]:
    leave = cover_thread(session)
    try:
        yield
    finally:
        leave()


def install() -> Callable[[], None]:
    """The changes that hold for the whole process. Returns their undoing."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(overriding_composites())
        stack.enter_context(foreach_by_default())
        # Its order of products follows the shapes, and whether it is installed.
        stack.enter_context(torch.backends.opt_einsum.flags(enabled=False))
        # Both would run whole layers in kernels that we never see.
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
        start = threading.Thread.start
        stack.callback(setattr, threading.Thread, "start", start)
        threading.Thread.start = lambda self: start_covered(self, start)  # type: ignore[method-assign]
        return stack.pop_all().close


def operators() -> dict[str, list[str]]:
    return {
        "replaced": sorted(
            {
                *DENSE,
                *(name.partition(".")[0] for name in COMPOSITES),
                *FOREACH,
                *FUSED,
            }
        ),
        "replaced, for sparse tensors": sorted(SPARSE),
        "portable": sorted(PORTABLE),
    }
