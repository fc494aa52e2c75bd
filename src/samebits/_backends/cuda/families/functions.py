"""The kernels of elementary functions. A module's element is the type of the result."""

from samebits._backends.cuda.families.base import FLOAT_ELEMENTS, Family
from samebits._dtypes import FLOAT64, DType


def share_of(result: DType | None) -> int:
    """How many elements a thread takes."""
    if result is None or not result.is_float:
        return 1
    return 4 if result is FLOAT64 else 8


def _macros(result: DType | None) -> dict[str, int]:
    return {"SB_SHARE": share_of(result)}


FAMILIES = (Family("functions", "functions", (*FLOAT_ELEMENTS, "any"), _macros),)
