"""An elementary function over broadcast operands: the Python side of _kernels/jobs/evaluation.h."""

import dataclasses
import enum

from samebits._core.layout import pack_words
from samebits._plans.work.elementwise import Elementwise


class Function(enum.IntEnum):
    EXP = 0
    EXPM1 = 1
    LOG = 2
    LOG1P = 3
    LOG2 = 4
    SIN = 5
    COS = 6
    TANH = 7
    SIGMOID = 8
    ERF = 9
    ERFC = 10
    RSQRT = 11
    POW = 12


@dataclasses.dataclass(frozen=True)
class Evaluation(Elementwise):
    """`operation` is a Function. The type is an integer only for a power of integers."""

    def pack(self, tile: int = 0, forced: bool = False) -> bytes:
        return super().pack(tile) + pack_words(forced)
