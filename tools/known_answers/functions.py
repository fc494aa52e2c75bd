"""The rows for elementary functions, answered by MPFR."""

from dataclasses import replace

import function_oracle
import numpy as np

from samebits._plans.work.evaluation import FUNCTIONS
from samebits._selftest.rows import Row

FLOATS = ("float16", "bfloat16", "float32", "float64")
BLOCK = 4096  # elements in one GPU block


def function_row(name, dtype, shape, pattern, *, layout="", result=""):
    recipe = f"{dtype} {shape} {pattern}" + (layout and f" layout={layout}")
    binary = "special(double x, double y)" in FUNCTIONS[name].read_text()
    return Row(name, (recipe,) * (1 + binary), result and f"dtype={result}")


def quick_rows(name, result):
    """Both loops of the first stage, strides, and the last stage through long integers."""
    rows = (
        function_row(name, result, str(BLOCK + 96), "argument"),
        function_row(name, result, "40", "anything"),
        function_row(name, "int64", "4", "plain", result=result),
        function_row(name, result, "9x7", "argument", layout="F"),
    )
    return [replace(row, module=f"function_{name}/{result}") for row in rows]


def quick_transpose_rows():
    """Each size of element and shape of tile. Integer powers need only one other, small module."""
    for dtype, shape in (
        ("uint8", "365x361"),  # large enough to be transposed outside a trial too
        ("uint16", "300x3x9"),
        ("uint32", "5x900"),
        ("uint64", "35x2x70"),
    ):
        row = function_row("pow", dtype, shape, "anything", layout="F")
        yield replace(row, module="transpose/any")


def full_rows():
    for k, name in enumerate(function_oracle.FUNCTIONS):
        for j, dtype in enumerate(FLOATS):
            yield function_row(name, dtype, "257", "argument", layout="reversed")
            yield function_row(name, dtype, "129", "argument", result=FLOATS[(j + 1 + k % 3) % 4])


def all_rows():
    quick = [row for name in FUNCTIONS for t in FLOATS for row in quick_rows(name, t)]
    integers = [function_row("pow", dtype, "300", "plain") for dtype in ("uint8", "int64")]
    quick += [replace(row, module="integer_power/any") for row in integers]
    return [*quick, *quick_transpose_rows(), *full_rows()]


def answer(row):
    inputs, keywords = row.inputs(), row.keywords()
    if np.dtype(keywords.get("dtype", inputs[0].dtype)).kind in "iu":
        return function_oracle.integer_power(*inputs, inputs[0].dtype)
    return function_oracle.evaluate(row.operation, *inputs, **keywords)
