"""The rows for random draws."""

from functools import partial

import random_oracle

from samebits._selftest.random_operations import operations
from samebits._selftest.rows import Row

FLOATS = ("float16", "bfloat16", "float32", "float64")
SEED, STREAMS, OWN_STEPS = "uint64 1 plain", "uint64 3 plain", "int32 5 plain"
REJECTION = "rejection/any"

OPERATIONS = operations(
    lambda seed, _: random_oracle.Draws(seed),
    lambda seed, streams, step: random_oracle.Draws(seed, step, streams),
    lambda words, bits, _: random_oracle.forced(words, bits),
    random_oracle.slopes,
    random_oracle.transposed_factor,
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


def sampler_row(operation, *recipes, module="-", **options):
    return Row(operation, recipes, " ".join(f"{k}={v}" for k, v in options.items()), module)


def picks(shape):
    return f"uint8 {shape} plain"


def continuous_rows(dtype):
    row, fill = partial(sampler_row, dtype=dtype), f"fill/{dtype}"
    yield row("standard_normal", STREAMS, length=9)
    yield row("exponential", SEED, length=131, module=fill)
    yield row("exponential", OWN_STEPS, picks(21), length=21, module=fill)
    yield row("gamma", SEED, length=301, module=REJECTION)
    yield row("gamma", OWN_STEPS, picks(41), length=41, module=REJECTION)
    yield row("beta", STREAMS, picks("3x45"), picks(45), length=45, module=REJECTION)
    yield row("dirichlet", STREAMS, picks("9x5"), length=9, module=REJECTION)
    yield row("multivariate_normal", SEED, "float64 4 plain", "int8 4x6 plain", length=9)
    yield row("multivariate_normal", STREAMS, "float32 3 plain", "int8 2x3x2 plain", length=2)


def count_rows():
    row = partial(sampler_row, module=REJECTION)
    yield row("poisson", SEED, length=601, dtype="int16")
    yield row("poisson", OWN_STEPS, picks(131), length=131, dtype="int64")
    yield row("binomial", STREAMS, picks("3x401"), picks(401), length=401)


def choice_rows():
    row = partial(sampler_row, "choice")
    yield row(SEED, a=700, length=700, replace=0, module="subset/any")
    yield row(OWN_STEPS, a=3 << 61, length=9, replace=0, module="subset/any")
    yield row(STREAMS, a=1000, length=33, replace=1)
    for replace in (0, 1):
        yield row(STREAMS, "float32 40 plain", a=40, length=5, replace=replace)


def factor_and_slope_rows():
    row = partial(sampler_row, "covariance_factor", module="covariance/any")
    yield row("int8 5x4x7 plain", dtype="float32")
    yield row("int8 5x4x2 plain", dtype="float64")
    yield row("int8 2x11x20 plain", dtype="float64")
    yield row("int8 17x9 plain", dtype="float64")
    row = partial(sampler_row, "draw_slopes", module="draw_slopes/any")
    yield row(picks(150), picks(150))
    yield row(picks(300), picks(300), picks(300))


def all_rows():
    for dtype in FLOATS:
        yield from float_rows(dtype)
    yield from discrete_rows()
    for dtype in (*FLOATS, "int64"):
        yield from sample_rows(dtype)
    yield from distinct_rows()
    for dtype in FLOATS:
        yield from continuous_rows(dtype)
    yield from count_rows()
    yield from choice_rows()
    yield from factor_and_slope_rows()


def answer(row):
    return OPERATIONS[row.operation](*row.inputs(), **row.keywords())
