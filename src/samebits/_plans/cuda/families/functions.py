"""The kernels of elementary functions. A module's element is the type of the result."""

from samebits._core.dtypes import FLOAT64, DType
from samebits._plans.cuda.families.base import FLOAT_ELEMENTS, Family

ROUNDS = 4


def _pack_of(result: DType | None) -> int:
    return 2 if result is FLOAT64 else 4


def share_of(result: DType) -> int:
    """How many elements a thread takes."""
    return ROUNDS * _pack_of(result) if result.is_float else 1


def _macros(result: DType | None) -> dict[str, int]:
    return {"SB_PACK": _pack_of(result), "SB_ROUNDS": ROUNDS}


FAMILIES = (
    Family("functions", "functions", (*FLOAT_ELEMENTS, "any"), _macros),
    Family("formula", "formula", ()),  # compiled for each expression
)
