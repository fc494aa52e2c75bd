"""Random inputs with the same bits on every machine.

NumPy freezes the raw stream of a bit generator but not its distributions, so these functions turn
raw words into values by exact steps of their own.
"""

import numpy as np
from numpy.typing import NDArray


class Inputs:
    def __init__(self, seed: int) -> None:
        self._bits = np.random.PCG64(seed)

    def uniform(self, count: int) -> NDArray[np.float64]:
        """In [0, 1)."""
        return (self._bits.random_raw(count) >> np.uint64(11)).astype(np.float64) * 2.0**-53

    def positive_float32(self, count: int) -> NDArray[np.float32]:
        """Any float32 in [2^-8, 2^8), each as likely as the next."""
        low, high = np.array([2.0**-8, 2.0**8], np.float32).view(np.uint32)
        patterns: NDArray[np.uint64] = low + self._bits.random_raw(count) % (high - low)
        return patterns.astype(np.uint32).view(np.float32)

    def chosen(self, count: int, share: float) -> NDArray[np.intp]:
        """Indices below count, each kept with a probability within 2^-16 of share."""
        words = self._bits.random_raw((count + 3) // 4).astype("<u8", copy=False)
        return np.flatnonzero(words.view("<u2")[:count] < round(share * 2**16))

    def permutation(self, count: int) -> NDArray[np.intp]:
        return np.argsort(self._bits.random_raw(count), kind="stable")
