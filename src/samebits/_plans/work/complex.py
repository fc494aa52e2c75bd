"""Elementwise work with a complex result: the Python side of _kernels/jobs/complex.h."""

import dataclasses
import enum

from samebits._core.schema import Struct, constant
from samebits._plans.work.elementwise import Elementwise

COMPLEX = Struct("jobs/complex.h", "ComplexElementwise")
FIRST_SPARE_SLOT = 3  # the inputs from here on carry the imaginary parts of immediates


class _Code(enum.IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, *_: object) -> int:
        return constant(COMPLEX.file, "k" + name.title().replace("_", ""))


class Form(_Code):
    EACH_PART = enum.auto()
    WHOLE = enum.auto()
    CONJUGATE = enum.auto()
    TURNED = enum.auto()
    SWAPPED = enum.auto()


class Imaginary(_Code):
    STORED = enum.auto()
    SAME_AS_REAL = enum.auto()
    PLUS_ZERO = enum.auto()
    MINUS_ZERO = enum.auto()


@dataclasses.dataclass(frozen=True)
class ComplexElementwise(Elementwise):
    form: Form
    imaginary: tuple[Imaginary, ...]  # for each operand

    def pack(self, struct: Struct = COMPLEX) -> bytes:
        spare = [
            now and t.is_complex for now, t in zip(self.immediate, self.operand_types, strict=True)
        ]
        fields = struct(
            form=self.form,
            imaginary=(*self.imaginary, Imaginary.SAME_AS_REAL, Imaginary.SAME_AS_REAL)[:3],
            second_slot=[FIRST_SPARE_SLOT + sum(spare[:k]) for k in range(3)],
        )
        return super().pack(fields)
