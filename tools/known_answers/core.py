"""The rows for reductions, products and arithmetic."""

import itertools
from dataclasses import replace

import numpy as np
import oracle

from samebits._plans.product_routes import ROUTES
from samebits._selftest.recipes import SparseInput
from samebits._selftest.rows import Row

FLOATS = ("float16", "bfloat16", "float32", "float64")
# Sizes at which some kernel changes its vector width, block, tile or route.
LENGTHS = (4, 8, 16, 32, 64, 128, 256, 480, 512, 1024, 4096, 8192)
LONG_LENGTHS = (1 << 15, 1 << 16, 1 << 18)
OUTPUTS = (1, 2, 7, 8, 9, 33, 257, 1025)
SPLIT_LENGTH = 40_001  # several blocks or threads share one run
MOST_ELEMENTS = 40_000  # in a row that is not about long runs

# For each family of kernels: its (operation, options), and the patterns that defeat its fast pass.
RUN_FAMILIES = {
    "values": ([("sum", ""), ("mean", "")], ("cancel", "tie")),
    "magnitudes": ([("norm", "ord=1"), ("norm", "ord=inf")], ("tie", "tiny")),
    "squares": ([("norm", "ord=2")], ("tiny", "huge")),
    "products": ([("vecdot", "")], ("cancel", "tiny")),
    "moments": ([("var", ""), ("std", "ddof=1")], ("offset", "tiny", "huge")),
    "scan": ([("cumsum", "")], ("cancel", "tie")),
}
ELEMENTWISE = {"add": 2, "subtract": 2, "multiply": 2, "divide": 2, "sqrt": 1, "fma": 3}

# For dense products: the patterns of a and b, and sizes as (rows, terms, columns).
FACTORS = (
    ("cancel", "echo"),
    ("special", "plain"),
    ("plain", "special"),
    ("tie", "offset"),
    ("tiny", "echo"),
    ("huge", "echo"),
    ("wide", "wide"),
)
PRODUCT_SIZES = (
    (15, 31, 17),
    (16, 32, 16),
    (17, 33, 15),
    (31, 65, 33),
    (33, 1, 32),
    (127, 33, 5),
    (3, 129, 128),
    (257, 17, 3),
    (2, 31, 255),
    (5, 32, 257),
    (5, 2047, 3),
    (3, 2048, 4),
    (4, 2049, 5),
)
TRANSPOSITIONS = tuple(itertools.product(("", "transposed"), repeat=2))


def words(*parts):
    return " ".join(part for part in parts if part)


def run_row(call, dtype, outputs, length, pattern, *, across=False, result="", layout="", other=""):
    """A reduction or scan of `outputs` runs, along the contiguous axis or across it."""
    operation, options = call
    shape, axis = (f"{length}x{outputs}", "axis=0") if across else (f"{outputs}x{length}", "axis=1")
    recipes = [words(dtype, shape, pattern, axis, layout and f"layout={layout}")]
    if operation == "vecdot":
        recipes.append(words(other or dtype, shape, "echo", axis))
    return Row(operation, tuple(recipes), words(options, axis, result and f"dtype={result}"))


def sparse_row(dtype, shape, pattern, structure, columns=None, *, other="", add=False, result=""):
    width = f"x{columns}" if columns else ""
    recipes = [
        f"{dtype} {shape[0]}x{shape[1]} {pattern} {structure}",
        f"{other or dtype} {shape[1]}{width} echo",
    ]
    if add:
        recipes.append(f"{dtype} {shape[0]}{width} {'tiny' if pattern == 'cancel' else 'plain'}")
    return Row("matmul", tuple(recipes), result and f"dtype={result}")


def dense_row(
    route,
    dtype,
    sizes,
    patterns=("plain", "plain"),
    *,
    layouts=("", ""),
    batches=("", ""),
    other="",
    add="",
    result="",
):
    """`add` is the addend's shape, and `batches` are prefixes of shapes, such as "3x"."""
    rows, terms, columns = sizes
    left, right = (layout and f"layout={layout}" for layout in layouts)
    recipes = [
        words(dtype, f"{batches[0]}{rows}x{terms}", patterns[0], left),
        words(other or dtype, f"{batches[1]}{terms}x{columns}", patterns[1], "axis=-2", right),
    ]
    if add:
        recipes.append(f"{dtype} {add} {'tiny' if patterns[0] == 'cancel' else 'plain'}")
    options = words(route and f"route={route}", result and f"dtype={result}")
    return Row("dense_product", tuple(recipes), options)


def index_add_row(dtype, bins, count, pattern, width=None, index="int64"):
    tail = f"x{width}" if width else ""
    recipes = (
        f"{dtype} {bins}{tail} {'tiny' if pattern == 'cancel' else 'plain'}",
        f"{index} {count} index bound={bins}",
        f"{dtype} {count}{tail} {pattern} axis=0",
    )
    return Row("index_add", recipes)


def accumulate_row(dtype, shape, pattern, *, products=False, result="float64"):
    recipes = [f"{dtype} {shape} {pattern} axis=0"] + [f"{dtype} {shape} echo axis=0"] * products
    return Row("accumulate", tuple(recipes), f"dtype={result}")


def elementwise_row(operation, dtypes, shape, pattern, *, layout="", result=""):
    recipes = [
        words(dtype, shape, pattern, layout and f"layout={layout}")
        for dtype in itertools.islice(itertools.cycle(dtypes), ELEMENTWISE[operation])
    ]
    return Row(operation, tuple(recipes), result and f"dtype={result}")


# Quick rows: each kernel of a module once, and as little as possible of other modules.


def quick_run_rows(calls, hard, element):
    dtype, other = ("int32", "float32") if element == "any" else (element, "")
    # A scan that changes type belongs to the module "any".
    scans = calls[0][0] == "cumsum"
    wide = "" if element == "float64" or (scans and element != "any") else "float64"
    for call in calls:
        yield run_row(call, dtype, 33, 19, "plain", other=other)
        yield run_row(call, dtype, 33, 19, "special", across=True, other=other)
        yield run_row(call, dtype, 9, 700, hard[0], other=other)
        yield run_row(call, dtype, 33, 150, "plain", across=True, result=wide, other=other)
    yield run_row(calls[0], dtype, 1, SPLIT_LENGTH, "plain", result=wide, other=other)
    yield run_row(calls[-1], dtype, 2, SPLIT_LENGTH, "plain", across=True, other=other)
    if scans and element == "any":
        yield run_row(calls[0], "float32", 9, 700, "plain", result="float64")


def quick_vector_rows(element):
    dtype, other = ("float32", "float64") if element == "any" else (element, "")
    for index in ("int32", "int64"):
        csr = f"sparse=csr index={index}"
        yield sparse_row(dtype, (700, 90), "plain", f"{csr} lengths=0-7", other=other)
        mixed = f"{csr} lengths=0-40 long=300,12000"
        yield sparse_row(dtype, (40, 90), "plain", mixed, other=other, add=True)
        yield sparse_row(dtype, (40, 90), "cancel", mixed, other=other)


def quick_sparse_rows(element):
    dtype, other = ("float32", "float64") if element == "any" else (element, "")
    for index, pattern, columns in (("int32", "plain", 9), ("int64", "cancel", 3)):
        mixed = f"sparse=csr index={index} lengths=0-40 long=300,4500"
        yield sparse_row(dtype, (40, 90), pattern, mixed, columns, other=other, add=True)
    yield index_add_row("int32" if element == "any" else element, 300, 200, "plain", width=9)


def quick_wide_rows(dtype):
    for index, pattern in (("int32", "plain"), ("int64", "cancel")):
        mixed = f"sparse=csr index={index} lengths=0-12 long=300"
        yield sparse_row(dtype, (12, 90), pattern, mixed, 37, add=True)
    for pattern in ("plain", "special"):
        yield index_add_row(dtype, 20, 40, pattern, width=150)


def quick_exact_rows(call, dtype):
    """In each row, some results defeat the fast pass."""
    for pattern in ("cancel", "tie", "special"):
        yield run_row(call, dtype, 33, 19, pattern)
        yield run_row(call, dtype, 9, 700, pattern, across=True)
    yield run_row(call, dtype, 2, SPLIT_LENGTH, "cancel")
    yield run_row(call, dtype, 2, SPLIT_LENGTH, "special")


def quick_elementwise_rows(element):
    dtypes = ("float32", "int64") if element == "any" else (element,)
    for operation in ELEMENTWISE:
        yield elementwise_row(operation, dtypes, "1031", "anything")
    yield elementwise_row("fma", dtypes, "9x33", "plain", layout="spaced")


def quick_dense_rows(routes):
    for route in routes:
        yield dense_row(route, "float32", (33, 70, 35), add="35")
        yield dense_row(route, "bfloat16", (9, 33, 17), add="17", result="float16")
        yield dense_row(route, "float64", (9, 33, 17), layouts=("transposed", ""))
        yield dense_row(route, "float32", (9, 33, 5), ("cancel", "echo"), batches=("2x", "2x"))
        yield dense_row(route, "float32", (9, 33, 5), ("special", "plain"))


def quick_blocked_rows(dtype):
    yield dense_row("blocked", dtype, (300, 20, 2), add="2")
    yield dense_row("blocked", dtype, (3, 700, 33))
    yield dense_row("blocked", dtype, (11, 700, 33), layouts=("", "transposed"))
    yield dense_row("blocked", dtype, (9, 33, 17), ("cancel", "echo"), batches=("2x", "2x"))


def quick_fused_rows(dtype):
    for rows in (3, 33):
        yield dense_row("fused", dtype, (rows, 300, 36), add="36")
        yield dense_row("fused", dtype, (rows, 20, 70), layouts=("transposed", "transposed"))
        yield dense_row("fused", dtype, (rows, 70, 17), ("cancel", "echo"), result="float32")
        yield dense_row("fused", dtype, (rows, 33, 17), ("special", "plain"))


def quick_tile_rows(route, rows, dtype):
    """For the other fused kernels. Lines are whole vectors, which the streamed ones need."""
    along = ("", "transposed")
    yield dense_row(route, dtype, (rows, 600, 36), add="36", layouts=along)
    yield dense_row(route, dtype, (rows, 75, 136), layouts=("transposed", ""))
    yield dense_row(
        route, dtype, (rows, 72, 17), ("cancel", "echo"), layouts=along, result="float32"
    )
    yield dense_row(route, dtype, (rows, 72, 17), ("cancel", "echo"), layouts=("transposed", ""))
    yield dense_row(route, dtype, (rows, 40, 17), ("special", "plain"), layouts=along)


def quick_norm_rows(dtype):
    """The rows lie along their terms, and the columns across them."""
    for pattern in ("plain", "special"):
        yield dense_row("integer_12", dtype, (9, 200, 32), (pattern, "plain"))


def quick_repair_rows(dtype):
    """Five moduli leave many float32 results open."""
    yield dense_row("integer_5", dtype, (9, 700, 17), add="17", result="float32")
    yield dense_row("integer_5", dtype, (3, 9000, 5), result="float32")
    yield dense_row("integer_5", dtype, (3, 300, 5), ("cancel", "echo"))


def quick_modules():
    for dtype in FLOATS[:-1]:
        yield f"blocked/{dtype}", quick_blocked_rows(dtype)
        yield f"fused/{dtype}", quick_fused_rows(dtype)
        yield f"streamed/{dtype}", quick_tile_rows("streamed", 5, dtype)
        yield f"one_row/{dtype}", quick_tile_rows("streamed", 1, dtype)
        yield f"staged/{dtype}", quick_tile_rows("staged", 40, dtype)
        yield f"staged_row/{dtype}", quick_tile_rows("staged", 17, dtype)
        yield f"splits/{dtype}", quick_tile_rows("staged_in_3", 40, dtype)
        yield f"repair/{dtype}", quick_repair_rows(dtype)
        yield f"norms/{dtype}", quick_norm_rows(dtype)
        yield f"wide_rows/{dtype}", quick_wide_rows(dtype)
    for element in (*FLOATS, "any"):
        for family, (calls, hard) in RUN_FAMILIES.items():
            yield f"{family}/{element}", quick_run_rows(calls, hard, element)
        yield f"rows/{element}", quick_sparse_rows(element)
        yield f"chunks/{element}", quick_vector_rows(element)
        yield f"elementwise/{element}", quick_elementwise_rows(element)
    for element, dtype in (("float32", "float32"), ("float64", "float64"), ("any", "bfloat16")):
        for family, (calls, _) in RUN_FAMILIES.items():
            if family != "scan":
                yield f"exact_{family}/{element}", quick_exact_rows(calls[0], dtype)
    for dtype in ("float32", "float64"):
        yield "exact_scan/any", quick_exact_rows(("cumsum", ""), dtype)
    yield (
        "tables/any",
        [
            index_add_row("float32", 10, 3000, "plain"),
            index_add_row("float64", 10, 3000, "cancel", index="int32"),
            accumulate_row("float64", "300x3", "cancel"),
            accumulate_row("float32", "3000", "cancel", products=True),
            *(Row("sum_over_ranks", (f"float64 7x300 {p} axis=0",)) for p in ("plain", "cancel")),
        ],
    )
    yield (
        "grouping/any",
        [
            sparse_row("float64", (70, 90), "plain", "sparse=coo index=int64 lengths=0-9"),
            sparse_row("float64", (3000, 90), "plain", "sparse=csc lengths=0-3 long=300"),
            index_add_row("float64", 70_000, 300, "plain"),
            Row("diagonal", ("float64 300x20 plain sparse=csr lengths=0-40",)),
        ],
    )
    integer_routes = [route for route in ROUTES if route.startswith("integer")]
    yield "product/any", quick_dense_rows(("uncut", "one_cut", "two_cuts", "surveyed"))
    yield "residues/any", quick_dense_rows(integer_routes)


# The full set


def boundary_rows(calls, hard, dtype, turn):
    """Each boundary length, with the other choices rotating so that their pairs get covered."""
    patterns = ("plain", hard[0], "plain", "special", hard[-1])
    around = [length + step for length in LENGTHS for step in (-1, 0, 1)]
    for k, length in enumerate([0, 1, 2, *around], start=turn):
        fitting = [n for n in OUTPUTS if n * length <= MOST_ELEMENTS]
        yield run_row(
            calls[k // 2 % len(calls)],
            dtype,
            fitting[-1 - k // 3 % len(fitting)],
            length,
            patterns[k % len(patterns)],
            across=k % 2 == 1,
            result="float64" if k % 7 < 2 and dtype != "float64" else "",
        )
    # A lost term would hide in a narrow result, so long runs are rounded to float64.
    for k, length in enumerate(LONG_LENGTHS, start=turn):
        step, call = k % 3 - 1, calls[k % len(calls)]
        yield run_row(call, dtype, 1, length + step, "plain", result="float64")
    yield run_row(calls[0], dtype, 1, LONG_LENGTHS[1] + 1, hard[0])
    yield run_row(calls[-1], dtype, 3, LONG_LENGTHS[0] + 1, hard[-1], across=True)
    for k, outputs in enumerate(OUTPUTS):
        yield run_row(calls[k % len(calls)], dtype, outputs, 5, "plain", across=turn % 2 == k % 2)
    for layout in ("F", "reversed", "spaced"):
        yield run_row(calls[0], dtype, 9, 257, "plain", layout=layout)
    for result in FLOATS:
        if result != dtype:
            yield run_row(calls[0], dtype, 33, 9, hard[-1], result=result)


def run_rows():
    for turn, (calls, hard) in enumerate(RUN_FAMILIES.values()):
        for k, dtype in enumerate(FLOATS):
            yield from boundary_rows(calls, hard, dtype, turn + k)
        for dtype in ("int8", "uint16", "int64", "uint64"):
            yield run_row(calls[-1], dtype, 9, 257, "plain", across=dtype[0] == "u")
    for operation, dtype in itertools.product(("sum", "var"), FLOATS):
        for axis in ("1", "0,2"):
            yield Row(operation, (f"{dtype} 9x17x33 plain",), f"axis={axis}")


def sparse_rows():
    forms = itertools.cycle(itertools.product(("csr", "csc", "coo"), ("int32", "int64")))
    for dtype, pattern in itertools.product(FLOATS, ("plain", "cancel", "special")):
        for shape, lengths, columns in (
            ((1025, 700), "lengths=0-7", None),
            ((257, 700), "lengths=1-40", None),
            ((33, 700), "lengths=100-600", 1),
            ((257, 5000), "lengths=0-40 long=300,4097,700,20001", None),
            ((33, 5000), "lengths=0-40 long=300,4097,20001", 3),
            ((65, 300), "lengths=0-40 long=300,4097", 9),
            ((33, 300), "lengths=0-20 long=300", 70),
        ):
            form, index = next(forms)
            structure = f"sparse={form} index={index} {lengths}"
            yield sparse_row(dtype, shape, pattern, structure, columns, add=form == "csc")
    for dtype in FLOATS[:-1]:
        yield sparse_row(dtype, (257, 700), "plain", "sparse=csr lengths=0-40", result="float64")
    yield sparse_row("int32", (257, 700), "plain", "sparse=csr lengths=0-40", other="float64")
    yield sparse_row("int64", (257, 700), "plain", "sparse=coo lengths=0-40")


def route_rows(route, turn):
    """Each size and each hard pattern, with types and transpositions rotating."""
    for k, sizes in enumerate(PRODUCT_SIZES, start=turn):
        layouts = TRANSPOSITIONS[(k + k // 4) % 4]
        # A lost term would hide in a 16-bit result.
        yield dense_row(
            route, FLOATS[k % 4], sizes, layouts=layouts, result="float32" * (k % 4 < 2)
        )
    for k, (patterns, dtype) in enumerate(itertools.product(FACTORS, FLOATS), start=turn):
        layouts, add = TRANSPOSITIONS[(k + k // 4) % 4], ("", "9x7", "")[k % 3]
        yield dense_row(route, dtype, (9, 33 + k % 2, 7), patterns, layouts=layouts, add=add)
    for k, dtype in enumerate(FLOATS, start=turn):
        batches = (("3x", "3x"), ("3x", ""), ("", "3x"), ("2x1x", "3x"))[k % 4]
        add = ("7", "9x1", "3x9x7")[k % 3]
        yield dense_row(route, dtype, (9, 35, 7), batches=batches, add=add)
    yield dense_row(route, "float32", (129, 20, 130))
    yield dense_row(route, "float32", (3, 17_000, 2))
    yield dense_row(route, "float32", (17, 40, 9), layouts=("reversed", "spaced"), result="float64")
    yield dense_row(route, "float64", (17, 40, 9), other="float16", result="bfloat16")
    yield dense_row(route, "float16", (17, 40, 9), other="bfloat16")


def dense_rows():
    for turn, route in enumerate(ROUTES):
        yield from route_rows(route, turn)
    for dtype in FLOATS:
        for sizes in ((5, 0, 3), (1, 257, 33), (1025, 20, 2)):
            yield dense_row("", dtype, sizes, add=str(sizes[2]))
    yield dense_row("", "float32", (64, 257, 65))
    yield dense_row("", "int64", (9, 33, 7))
    yield dense_row("", "int32", (9, 33, 7), other="float32")


def scattered_rows():
    for dtype, pattern in itertools.product(FLOATS, ("plain", "cancel", "special")):
        yield index_add_row(dtype, 1, 1025, pattern)
        yield index_add_row(dtype, 10, LONG_LENGTHS[1] + 1, pattern, index="int32")
        yield index_add_row(dtype, 1025, 8193, pattern)
        yield index_add_row(dtype, 70_000, 257, pattern, index="int32")
        yield index_add_row(dtype, 33, 129, pattern, width=257)
        yield index_add_row(dtype, 3, 4097, pattern, width=3)
        for shape in ("8193", "257x33"):
            yield accumulate_row(dtype, shape, pattern, result=dtype)
            yield accumulate_row(dtype, shape, pattern, products=True)
    yield index_add_row("int64", 33, 4097, "plain")


def elementwise_rows():
    for operation in ELEMENTWISE:
        for dtype in FLOATS:
            for shape, pattern in (("7", "plain"), ("257", "tiny"), ("8193", "anything")):
                yield elementwise_row(operation, [dtype], shape, pattern)
            yield elementwise_row(operation, [dtype], "33x65", "anything", layout="reversed")
            for result in FLOATS:
                if result != dtype:
                    yield elementwise_row(operation, [dtype], "513", "anything", result=result)
        yield elementwise_row(operation, ["float32"], str(LONG_LENGTHS[1] + 1), "plain")
        yield elementwise_row(operation, ["float16", "bfloat16"], "513", "anything")
        yield elementwise_row(operation, ["int64"], "513", "plain")


def all_rows():
    quick = [replace(row, module=module) for module, rows in quick_modules() for row in rows]
    full = itertools.chain(
        run_rows(), sparse_rows(), dense_rows(), scattered_rows(), elementwise_rows()
    )
    return list(dict.fromkeys([*quick, *full]))


def answer(row):
    inputs, keywords = row.inputs(), row.keywords()
    if isinstance(a := inputs[0], SparseInput):
        if row.operation == "diagonal":
            on = a.rows == a.columns
            return oracle.index_add(
                np.zeros(min(a.shape), a.values.dtype), a.rows[on], a.values[on]
            )
        addend = inputs[2] if len(inputs) > 2 else None
        entries = (a.shape, a.rows, a.columns, a.values)
        return oracle.sparse_product(*entries, inputs[1], add=addend, **keywords)
    if row.operation == "dense_product":
        addend = inputs[2] if len(inputs) > 2 else None
        return oracle.dense_product(*inputs[:2], add=addend, dtype=keywords.get("dtype"))
    if row.operation == "sum_over_ranks":
        return oracle.sum(*inputs, axis=0)
    if row.operation == "accumulate":
        return (oracle.sum, oracle.vecdot)[len(inputs) - 1](*inputs, axis=0, **keywords)
    return getattr(oracle, row.operation)(*inputs, **keywords)
