"""The rows for complex elementary functions.

A formula is their definition, so it is the library's own. Each of its steps is the oracle's.
"""

import functools

import complex_oracle
import function_oracle
import numpy as np
import oracle

from samebits._formulas.complex_parts import FORMULAS, exp_of_product
from samebits._formulas.namespace import Steps, Value
from samebits._selftest.rows import Row

NAMES = (*FORMULAS, "pow")


class _Primitives:
    def __getattr__(self, name):
        exact = getattr(oracle, name, None) or functools.partial(function_oracle.evaluate, name)
        return lambda *operands: exact(*(np.asarray(x, np.float64) for x in operands))


class _OracleSteps(Steps):
    primitives = _Primitives()


def all_rows():
    for dtype in ("complex64", "complex128"):
        for name in FORMULAS:
            yield Row(name, (f"{dtype} 24 argument",))
        yield Row("pow", (f"{dtype} 24 plain",) * 2)


def answer(row):
    inputs, steps = row.inputs(), _OracleSteps()
    with np.errstate(all="ignore"):
        parts = [Value(x.astype(np.float64), steps) for z in inputs for x in (z.real, z.imag)]
        if row.operation == "pow":
            assert inputs[1].imag.all(), "a whole exponent would go by multiplication"
            results = exp_of_product(*FORMULAS["log"](*parts[:2]), *parts[2:])
        else:
            results = FORMULAS[row.operation](*parts)
        one, dtype = np.ones(()), inputs[0].real.dtype
        return complex_oracle.joined(*(oracle.multiply(x.raw, one, dtype=dtype) for x in results))
