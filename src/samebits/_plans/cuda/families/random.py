"""The kernels of random draws."""

from samebits._plans.cuda.families.base import FLOAT_ELEMENTS, Family

FAMILIES = (
    Family("fill", "fill", (*FLOAT_ELEMENTS, "any")),
    *(Family(name, name) for name in ("shuffle", "sample", "distinct")),
)
