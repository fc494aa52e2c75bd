"""The rows for complex numbers, and for absolute values."""

import itertools

import complex_oracle
from known_answers import complex_functions

from samebits._selftest.recipes import SparseInput
from samebits._selftest.rows import Row

TYPES = ("complex64", "complex128")
ARITY = {"add": 2, "subtract": 2, "multiply": 2, "divide": 2, "fma": 3, "conjugate": 1}


def elementwise_rows():
    """Each module's forms, on data that settles at once and on data that needs the exact route."""
    for dtype, (name, arity) in itertools.product(TYPES, ARITY.items()):
        module = f"complex/float{32 << TYPES.index(dtype)}"
        yield Row(name, (f"{dtype} 203 anything",) * arity, module=module)
        yield Row(name, (f"{dtype} 9x7 plain layout=F",) * arity)
        yield Row(name, (f"{dtype} 40 tiny", f"{dtype} 40 plain", f"{dtype} 40 tiny")[:arity])
    for name, arity in ARITY.items():
        wide = ("complex128 45 anything", "complex64 45 anything", "int64 45 plain")[:arity]
        yield Row(name, wide, "dtype=complex64", "complex/any")
        if arity > 1:
            yield Row(name, wide, module="complex/any")
            mixed = ("float32 5x1 anything", "complex64 5x9 anything", "float32 9 anything")
            yield Row(name, mixed[:arity], module="complex/float32")
            if arity == 2:  # long enough for a thread to take several elements
                for other in ("complex64 800 anything", "float32 800 anything"):
                    yield Row(name, ("complex64 800 anything", other), module="complex/float32")
            yield Row(name, ("complex128 33 anything", *["float64 33 anything"] * (arity - 1)))


def absolute_rows():
    for dtype in ("float16", "bfloat16", "float32", "float64", "int8", "uint16", "int64", "bool"):
        yield Row("abs", (f"{dtype} 9x15 anything layout=F",), module="absolute/any")
    for dtype in TYPES:
        yield Row("abs", (f"{dtype} 101 anything",))


def sum_rows(dtype):
    for pattern in ("plain", "cancel", "special"):
        x = f"{dtype} 4x60 {pattern}"
        for name in ("sum", "mean", "var", "std", "cumsum", "norm"):
            yield Row(name, (x,), "axis=1")
        yield Row("vecdot", (x, f"{dtype} 60 echo"))
        yield Row("dense_product", (x, f"{dtype} 60x5 echo axis=0"))
    yield Row("norm", (f"{dtype} 50 wide",), "ord=1")
    yield Row("norm", (f"{dtype} 50 wide",), "ord=inf")
    yield Row("dot", (f"{dtype} 300 cancel", f"{dtype} 300 echo"))
    yield Row("vecdot", (f"{dtype} 3x30 plain", "float32 30 plain"))
    yield Row("index_add", (f"{dtype} 7 plain", "int32 90 index bound=7", f"{dtype} 90 cancel"))
    yield Row("accumulate", (f"{dtype} 60x2 cancel axis=0",), f"dtype={dtype}")
    for form in ("csr", "coo"):
        yield Row("matmul", (f"{dtype} 12x20 plain sparse={form} lengths=0-9", f"{dtype} 20 plain"))


def all_rows():
    sums = *sum_rows(TYPES[0]), *sum_rows(TYPES[1])
    return [*elementwise_rows(), *absolute_rows(), *sums, *complex_functions.all_rows()]


def answer(row):
    if row.operation in complex_functions.NAMES:
        return complex_functions.answer(row)
    (first, *rest), keywords = row.inputs(), row.keywords()
    if isinstance(first, SparseInput):
        entries = first.shape, first.rows, first.columns, first.values
        return complex_oracle.sparse_product(*entries, *rest)
    if row.operation == "accumulate":
        return complex_oracle.sum(first, 0, **keywords)
    name = "absolute" if row.operation == "abs" else row.operation
    return getattr(complex_oracle, name)(first, *rest, **keywords)
