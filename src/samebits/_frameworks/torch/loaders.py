"""DataLoader's worker processes, which are in the mode only if they were started in it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from torch.utils.data import dataloader

from samebits._frameworks.patches import around, patched

_POLICY = "_samebits_policy"  # on an iterator, whose workers were started under it


@contextlib.contextmanager
def covering_workers(
    policy: Callable[[], object], before_stock_batch: Callable[[], None]
) -> Iterator[None]:
    """A new epoch restarts persistent workers that were started under another policy, or none."""
    iterator_type = dataloader._MultiProcessingDataLoaderIter

    def start(original: Any, iterator: Any, *args: Any, **kwargs: Any) -> None:
        setattr(iterator, _POLICY, policy())
        original(iterator, *args, **kwargs)

    def begin_epoch(original: Any, loader: Any) -> Any:
        if isinstance(kept := loader._iterator, iterator_type) and (
            getattr(kept, _POLICY, None) != policy()
        ):
            loader._iterator = None  # its workers end with the last reference to it
        return original(loader)

    def fetch(original: Any, iterator: Any) -> Any:
        if not getattr(iterator, _POLICY, None):
            before_stock_batch()
        return original(iterator)

    with (
        patched(iterator_type, "__init__", around(start)),
        patched(iterator_type, "_next_data", around(fetch)),
        patched(dataloader.DataLoader, "__iter__", around(begin_epoch)),
    ):
        yield
