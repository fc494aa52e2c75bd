"""The kernels of elementary functions. A module's element is the type of the result."""

from samebits._core.dtypes import FLOAT64, DType
from samebits._plans.cuda.families.base import FLOAT_ELEMENTS, Family
from samebits._plans.work.evaluation import FUNCTIONS

ROUNDS = 4


def _pack_of(result: DType | None) -> int:
    return 2 if result is FLOAT64 else 4


def share_of(result: DType) -> int:
    """How many elements a thread takes."""
    return ROUNDS * _pack_of(result) if result.is_float else 1


def _macros(result: DType | None) -> dict[str, int]:
    return {"SB_PACK": _pack_of(result), "SB_ROUNDS": ROUNDS}


FAMILIES = (
    *(Family(f"function_{f}", "functions", FLOAT_ELEMENTS, _macros, (f,)) for f in FUNCTIONS),
    Family("integer_power", "integer_power"),
    Family("formula", "formula", ()),  # compiled for each expression
)
