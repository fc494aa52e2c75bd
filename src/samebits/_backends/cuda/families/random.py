"""The kernels of random draws."""

from samebits._backends.cuda.families.base import FLOAT_ELEMENTS, Family

SAMPLE_ELEMENTS = ("float32", "float64", "any")

FAMILIES = (
    Family("fill", "fill", (*FLOAT_ELEMENTS, "any")),
    Family("shuffle", "shuffle"),
    Family("sample", "sample", SAMPLE_ELEMENTS),
    Family("distinct", "distinct"),
)
