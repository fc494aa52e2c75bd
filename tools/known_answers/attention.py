"""The rows for attention's kernels, answered by its formula on the oracles."""

from attention_formulas import Attention

from samebits._selftest.rows import Row

NARROW = ("float16", "bfloat16", "float32")


def operands(dtype, queries, keys, width, patterns=("plain",) * 3, heads=(2, 1)):
    lengths = zip((*heads, heads[1]), (queries, keys, keys), patterns, strict=True)
    return tuple(
        f"{dtype} 1x{each}x{length}x{width} {pattern}" for each, length, pattern in lengths
    )


def forward_rows(module, dtype, queries):
    def row(recipes, options):
        return Row("attention", recipes, options, f"{module}/{dtype}")

    yield row(operands(dtype, queries, 150, 36), "scale=20")
    yield row((*operands(dtype, queries, 70, 7), f"{dtype} 70 plain"), "scale=9 causal=1")
    yield row(operands(dtype, queries, 9, 4, heads=(1, 1)), "scale=1 dropout=0.25 seed=5")
    yield row(operands(dtype, queries, 33, 8, ("plain", "plain", "special")), "scale=1 causal=1")
    # Equal weights, and values whose sums only the exact route finds.
    yield row(operands(dtype, queries, 40, 3, ("cancel", "echo", "cancel axis=2")), "scale=0")


def gradient_rows(dtype):
    for of in range(3):
        for sizes, options in (((70, 70, 8), "causal=1"), ((9, 9, 5), "dropout=0.25 seed=5")):
            recipes = operands(dtype, *sizes)
            options = f"scale=20 of={of} {options}"
            yield Row("attention_gradient", (recipes[0], *recipes), options, f"attention/{dtype}")


def all_rows():
    for dtype in NARROW:
        yield from forward_rows("attention_few", dtype, 3)
        yield from forward_rows("attention", dtype, 66)
        recipes = operands(dtype, 1, 1100, 4, heads=(1, 1))
        yield Row("attention", recipes, "scale=20", f"attention_few/{dtype}")
        yield from gradient_rows(dtype)


def answer(row):
    inputs, options = row.inputs(), row.keywords()
    if row.operation == "attention":
        return Attention(*inputs, **options).result()
    of = options.pop("of")
    return Attention(*inputs[1:], **options).gradients(inputs[0])[of]
