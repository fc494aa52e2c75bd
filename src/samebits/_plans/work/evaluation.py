"""An elementary function over broadcast operands: the Python side of _kernels/jobs/evaluation.h."""

import dataclasses
from pathlib import Path

from samebits._core.layout import pack_words
from samebits._plans.work.elementwise import Elementwise

KERNELS = Path(__file__).parents[2] / "_kernels"

# The header of each function, by its name.
FUNCTIONS = {path.stem: path for path in sorted(KERNELS.glob("arith/functions/each/*.h"))}


@dataclasses.dataclass(frozen=True)
class Evaluation(Elementwise):
    """`operation` is a name in FUNCTIONS. The type is an integer only for a power of integers."""

    @property
    def family(self) -> str:
        return f"function_{self.operation}" if self.dtype.is_float else "integer_power"

    def pack(self, tile: int = 0, forced: bool = False) -> bytes:
        return Elementwise.pack(dataclasses.replace(self, operation=0), tile) + pack_words(forced)
