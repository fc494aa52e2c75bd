"""Random operators in a CUDA graph read their seeds from memory, which is filled before a replay.

So each replay draws what the eager call would have drawn, and the capture itself draws nothing.
"""

from typing import Any

import torch

from samebits._core.errors import UnsupportedOperation
from samebits._frameworks.torch.state import unwatched

MOST_DRAWS = 4096
ADVICE = "Draw them outside the graph, and copy them into a tensor that it reads."


def seeds_from(source: Any, count: int) -> Any:
    return torch.empty(count, dtype=torch.int64, device="cpu").random_(generator=source)


class CapturedDraws:
    def __init__(self, device: Any) -> None:
        """Before the capture begins: the graph's own memory is reused within a replay."""
        with unwatched():
            self._seeds = torch.empty(MOST_DRAWS, dtype=torch.int64, device=device)
        self._start = torch.get_rng_state()
        self._places: dict[int, int] = {}  # by seed, so that a checkpoint's repeats stay repeats

    def __bool__(self) -> bool:
        return bool(self._places)

    def stand_in_for(self, seed: int) -> Any:
        place = self._places.setdefault(seed, len(self._places))
        if place == MOST_DRAWS:
            raise UnsupportedOperation(
                f"Under sb.reproducible(), a CUDA graph can hold {MOST_DRAWS} random operators. "
                "Capture it in parts."
            )
        return self._seeds[place]

    def finish(self) -> None:
        if not self:
            return
        twin, end = torch.Generator().set_state(self._start), torch.get_rng_state()
        torch.set_rng_state(self._start)
        with unwatched():
            expected = seeds_from(twin, len(self._places)).tolist()
            is_in_order = expected == [*self._places] and twin.get_state().equal(end)
        if not is_in_order:
            raise UnsupportedOperation(
                "PyTorch's generator was seeded, restored or used on the CPU while a CUDA graph "
                f"that draws random numbers was captured, and no replay could repeat that. {ADVICE}"
            )

    def renew(self) -> None:
        with unwatched(), torch.inference_mode():
            self._seeds[: len(self._places)].copy_(seeds_from(None, len(self._places)))
