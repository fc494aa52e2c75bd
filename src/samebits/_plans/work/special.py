"""A special function over broadcast operands: the Python side of _kernels/jobs/special.h."""

import re

from samebits._core.schema import KERNELS, Struct
from samebits._plans.work.elementwise import Broadcast

SPECIAL_FUNCTIONS = re.findall(r"special::(\w+)", (KERNELS / "cuda/special.cu").read_text("ascii"))


class Special(Broadcast[str]):
    """`operation` is a name in SPECIAL_FUNCTIONS."""

    @property
    def kernel(self) -> str:
        return f"special_{self.operation}"

    def pack(self, struct: Struct) -> bytes:
        return self._pack(struct)
