"""Draws from chosen random words, for tests and known answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samebits._arrays import token
from samebits._core.dtypes import UINT64
from samebits.random._address import Address, Number
from samebits.random._generator import AddressedDraws


def forced(words: Sequence[int], bits: int, like: Any = None) -> AddressedDraws:
    """Generator(0).at(0, 0), except that its first words, of 32 or 64 bits, are these.

    The last block is filled up with zeros. Retries are not forced.
    """
    padded = np.array([*words, *[0] * (-len(words) % (128 // bits))], f"u{bits // 8}")
    zero, home = Number(0, UINT64), None if like is None else token(like)
    return AddressedDraws(Address(0, zero, zero, None, True, home, padded.view(np.uint32)))
