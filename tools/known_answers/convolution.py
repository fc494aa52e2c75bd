"""The rows for convolutions and pooling. All are quick rows, which together reach every kernel."""

import convolution_oracle

from samebits._selftest.rows import Row

# The shapes of x, the weights and any bias; the patterns of the first two; and the options.
CASES = {
    "convolution": (
        ("2x5x9x7 60x5x3x3 60", "plain plain", "padding=1"),
        ("1x5x7x7 40x5x3x3", "special plain", "padding=1"),
        ("2x2x7x8 256x2x1x1", "plain plain", "padding=0"),
        ("1x70x3x3 33x70x3x3 33", "plain plain", "padding=0"),
        ("1x70x3x3 33x70x3x3", "cancel echo", "padding=0"),
        ("1x9x8x8 40x9x1x1", "tie tie", "padding=1"),
        ("1x5x4x5 5x34x3x3 34", "plain special", "padding=1 spread=2"),
    ),
    "thin_convolution": (
        ("1x6x9x9 10x3x2x3", "plain special", "padding=1 groups=2"),
        ("5x4x6x5 4x1x3x3 4", "plain plain", "padding=1 groups=4"),
        ("1x2x24x25 2x1x24x24", "plain plain", "padding=0 groups=2"),
    ),
}


def all_rows():
    for dtype in ("float16", "bfloat16", "float32"):
        for family, (shapes, patterns, options) in ((k, x) for k in CASES for x in CASES[k]):
            kinds = [*(f"{pattern} axis=1" for pattern in patterns.split()), "plain"]
            recipes = (f"{dtype} {s} {k}" for s, k in zip(shapes.split(), kinds, strict=False))
            yield Row("convolution", tuple(recipes), options, f"{family}/{dtype}")
        # Only in the first of these does every index lie in its window.
        for shape, pattern, bound in (
            ("1x1", "plain", 3),
            ("1x3", "cancel", 1),
            ("3x3", "special", 25),
        ):
            recipes = f"{dtype} 9x{shape} {pattern}", f"int64 9x{shape} index bound={bound}"
            yield Row("max_pool_gradient", recipes, "size=3 extent=5", f"pooling/{dtype}")


def answer(row):
    if row.operation == "max_pool_gradient":
        return convolution_oracle.max_pool_gradient(*row.inputs(), [row.keywords()["extent"]] * 2)
    (x, weight, bias), options = (*row.inputs(), None)[:3], row.keywords()
    padding, groups, spread = options["padding"], options.get("groups", 1), options.get("spread")
    geometry = [spread or 1] * 2, [(padding, padding)] * 2, (1, 1), groups
    if not spread:
        return convolution_oracle.convolve(x, weight, bias, *geometry)
    sizes = zip(x.shape[2:], weight.shape[2:], strict=True)
    extents = [(n - 1) * spread + k - 2 * padding for n, k in sizes]
    return convolution_oracle.transposed(x, weight, bias, *geometry, extents)
