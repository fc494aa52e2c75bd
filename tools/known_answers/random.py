"""The rows for random draws."""

import random_oracle

from samebits._selftest.random_operations import operations
from samebits._selftest.rows import Row

FLOATS = ("float16", "bfloat16", "float32", "float64")
SEED, STREAMS, OWN_STEPS = "uint64 1 plain", "uint64 3 plain", "int32 5 plain"

OPERATIONS = operations(
    lambda seed, _: random_oracle.Draws(seed),
    lambda seed, streams, step: random_oracle.Draws(seed, step, streams),
    lambda words, bits, _: random_oracle.forced(words, bits),
)


def float_rows(dtype):
    module, words = f"fill/{dtype}", "uint64" if dtype == "float64" else "uint32"

    def row(operation, *recipes, length, module=module):
        return Row(operation, recipes, f"length={length} dtype={dtype}", module)

    yield row("random", SEED, length=259)
    yield row("uniform", OWN_STEPS, length=7)
    yield row("uniform", STREAMS, "float32 9 offset", length=9)
    yield row("normal", SEED, length=131)
    yield row("normal", OWN_STEPS, "float64 11 anything", length=11)
    yield Row("normal_tails", (f"{words} 64 plain",), f"dtype={dtype}", module)
    yield row("uniform", SEED, length=2051, module="-")
    yield row("normal", STREAMS, length=343, module="-")


def discrete_rows():
    module = "fill/any"
    for dtype, high in (("uint64", 2**63 + 9), ("int32", 2**31), ("int16", 1000), ("uint8", 7)):
        yield Row("integers", (SEED,), f"high={high} length=67 dtype={dtype}", module)
    options = f"high={3 << 61} length=9 dtype=int64"
    yield Row("integers", (OWN_STEPS, "int32 9 plain"), options, module)
    yield Row("bernoulli", (SEED,), "length=1031", module)
    yield Row("bernoulli", (STREAMS, "float32 3x301 plain"), "length=301", module)
    yield Row("bernoulli_ties", ("uint32 1 plain",), "", module)
    yield Row("permutation", (SEED,), "length=1025", "shuffle/any")
    yield Row("permutation", (OWN_STEPS,), "length=7", "shuffle/any")


def sample_rows(dtype):
    module = "sample/any"
    yield Row("sample", (SEED, f"{dtype} 4500 plain"), "n=301", module)
    yield Row("sample", (OWN_STEPS, f"{dtype} 5x700 wide"), "n=3", module)
    yield Row("sample_edges", (f"{dtype} 37 wide",), "", module)
    yield Row("sample", (STREAMS, f"{dtype} 50 tiny"), "n=200")
    yield Row("sample", (SEED, f"{dtype} 2x3x257 huge"), "n=65")


def distinct_rows():
    module = "distinct/any"
    yield Row("sample", (STREAMS, "float32 3x20 plain"), "n=1 replace=0", module)
    yield Row("sample", (SEED, "float32 2x601 plain"), "n=150 replace=0", module)
    yield Row("sample", (OWN_STEPS, "float64 131 wide"), "n=3 replace=0", module)
    for dtype in ("float16", "bfloat16", "float64", "uint64", "bool"):
        yield Row("sample", (STREAMS, f"{dtype} 3x31 tiny"), "n=5 replace=0")


def all_rows():
    for dtype in FLOATS:
        yield from float_rows(dtype)
    yield from discrete_rows()
    for dtype in (*FLOATS, "int64"):
        yield from sample_rows(dtype)
    yield from distinct_rows()


def answer(row):
    return OPERATIONS[row.operation](*row.inputs(), **row.keywords())
