"""The random generators that a function can reach, saved so that they can be put back."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits._checker.reachable import Reachable
from samebits._checker.trees import leaves
from samebits._frameworks.numpy_like import spare_cupy_generator
from samebits.random import Generator

_Access = tuple[Callable[[], Any], Callable[[Any], Any]]


def _access_to(x: Any) -> _Access | None:
    if isinstance(x, np.random.Generator):
        x = x.bit_generator
    if isinstance(x, np.random.BitGenerator):
        return lambda: x.state, lambda state: setattr(x, "state", state)
    if isinstance(x, random.Random) and not isinstance(x, random.SystemRandom):
        return x.getstate, x.setstate
    if isinstance(x, Generator):
        return lambda: x._step, lambda step: setattr(x, "_step", step)
    theirs: Any = np.random.RandomState, getattr(sys.modules.get("torch"), "Generator", ())
    if isinstance(x, theirs):
        return x.get_state, x.set_state
    return None


class RandomState:
    """The global generators of Python, NumPy and PyTorch, and a function's own."""

    def __init__(self, reachable: Reachable) -> None:
        self._accesses: list[_Access] = [
            (random.getstate, random.setstate),
            (np.random.get_state, np.random.set_state),
        ]
        if torch := sys.modules.get("torch"):
            self._accesses.append((torch.get_rng_state, torch.set_rng_state))
            if torch.cuda.is_initialized():
                self._accesses.append((torch.cuda.get_rng_state_all, torch.cuda.set_rng_state_all))
        self._accesses += filter(None, map(_access_to, reachable.others))
        self._states = [get() for get, _ in self._accesses]

    def restore(self) -> None:
        for (_, put), state in zip(self._accesses, self._states, strict=True):
            put(state)

    def has_moved(self) -> bool:
        return _plain([get() for get, _ in self._accesses]) != _plain(self._states)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Whatever the block draws, the generators end as they were saved."""
        try:
            with spare_cupy_generator():
                yield
        finally:
            self.restore()


def _plain(states: Any) -> list[Any]:
    return [leaf.tolist() if hasattr(leaf, "tolist") else leaf for leaf in leaves(states)]
