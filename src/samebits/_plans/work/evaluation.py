"""An elementary function over broadcast operands: the Python side of _kernels/jobs/evaluation.h."""

from samebits._core.schema import KERNELS, Struct
from samebits._plans.work.elementwise import Broadcast

# The header of each function, by its name.
FUNCTIONS = {path.stem: path for path in sorted(KERNELS.glob("arith/functions/each/*.h"))}
EVALUATION = Struct("jobs/evaluation.h", "Evaluation")


class Evaluation(Broadcast[str]):
    """`operation` is a name in FUNCTIONS. The type is an integer only for a power of integers."""

    @property
    def family(self) -> str:
        return f"function_{self.operation}" if self.dtype.is_float else "integer_power"

    def pack(self, struct: Struct = EVALUATION, forced: bool = False) -> bytes:
        return self._pack(struct, forced=forced)
