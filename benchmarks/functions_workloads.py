"""The rows that both benchmarks of the elementary functions share."""

from functools import partial

from timing import Row

import samebits as sb

POSITIVE = ("log", "log1p", "log2", "log10", "rsqrt", "cbrt")
WITHIN_ONE = ("asin", "acos", "atanh")
# These have one target for each device and type.
FURTHER = "tan asin acos atan atan2 sinh cosh asinh acosh atanh exp2 exp10 log10 cbrt hypot".split()  # noqa: SIM905


def operands_of(name, x, y):
    """Inside the function's domain."""
    if name in ("pow", "atan2", "hypot"):
        return abs(x) if name == "pow" else x, y
    if name in WITHIN_ONE:
        return (sb.multiply(sb.sin(x), 0.99),)
    return (abs(x) + 1 if name == "acosh" else abs(x) if name in POSITIVE else x,)


def rows(peers, x, y, kind, target_of):
    """x and y are standard normal. `peers` maps each name to the stock function."""
    for name, peer in peers.items():
        operands = operands_of(name, x, y)
        ours = partial(getattr(sb, name), *operands)
        yield Row(f"{name}, {kind}", ours, partial(peer, *operands), target_of(name))


def awkward_rows(peers, x, kind):
    """Data that leaves the first stage often, and layouts that are not contiguous."""
    for label, name, operands in (
        ("log of half negative data", "log", (x,)),
        ("sin near 1e15", "sin", (x * 1e15,)),
        ("tan near 1e15", "tan", (x * 1e15,)),
        ("pow(x, 3)", "pow", (x, 3.0)),
        ("cubes of integers near 256", "pow", ((x * 256).round(), 3.0)),
        ("exp of every other element", "exp", (x[::2],)),
        ("exp of some columns", "exp", (x.reshape(-1, 128)[:, :100],)),
        ("exp of a transposed matrix", "exp", (x.reshape(-1, 128).T,)),
    ):
        ours, peer = partial(getattr(sb, name), *operands), partial(peers[name], *operands)
        yield Row(f"{label}, {kind}", ours, peer, None)


def permuted_rows(x, kind, permute):
    """Against the same work on contiguous data. x has 2^22 elements or more, a power of two."""
    for label, shape, order in (
        ("a transposed matrix", (-1, 2048), (1, 0)),
        ("channels moved last", (-1, 64, 32, 32), (0, 2, 3, 1)),
        ("three channels moved first", (-1, 128, 128, 3), (0, 3, 1, 2)),
    ):
        straight = x[: len(x) // 4 * 3].reshape(shape)
        turned = permute(straight, order)
        for name, work in (("exp", sb.exp), ("2 x", partial(sb.multiply, 2))):
            title = f"{name} of {label}, over contiguous, {kind}"
            yield Row(title, partial(work, turned), partial(work, straight), 5)
