"""The kernels of reductions, products and arithmetic."""

from functools import partial

from samebits._core.dtypes import DType
from samebits._plans.cuda.families.base import FLOAT_ELEMENTS, Family
from samebits._plans.work.codes import Grade, Terms
from samebits._plans.work.reduction import quick_grade

ALL_ELEMENTS = (*FLOAT_ELEMENTS, "any")
NARROW_ELEMENTS = tuple(name for name in FLOAT_ELEMENTS if name != "float64")
EXACT_ELEMENTS = ("float32", "float64", "any")
SUMMED = [terms for terms in Terms if terms is not Terms.LARGEST]


def _exact_macros(terms: Terms, _: DType | None) -> dict[str, int]:
    return {"SB_TERMS": terms.value}


def _fast_macros(terms: Terms, element: DType | None) -> dict[str, int]:
    macros = {"SB_TERMS": terms.value}
    if (grade := quick_grade(terms, element)) is not Grade.CAREFUL:
        macros["SB_QUICK_GRADE"] = grade.value
    if terms is Terms.MAGNITUDES:
        macros["SB_WITH_LARGEST"] = 1
    return macros


FAMILIES = (
    *(
        Family(f"exact_{t.name.lower()}", "exact", EXACT_ELEMENTS, partial(_exact_macros, t))
        for t in SUMMED
    ),
    *(Family(t.name.lower(), "reduce", ALL_ELEMENTS, partial(_fast_macros, t)) for t in SUMMED),
    *(Family(name, name, ALL_ELEMENTS) for name in ("scan", "rows", "chunks", "elementwise")),
    *(Family(name, name, NARROW_ELEMENTS) for name in ("blocked", "fused")),
    *(Family(name, name) for name in ("exact_scan", "tables", "grouping", "product", "residues")),
)
