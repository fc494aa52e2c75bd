"""Dense products for both devices. `xp` is NumPy or PyTorch, whose functions here share names."""

import functools
import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import Row

import samebits as sb

TALL = 11_111_111
GPT2_LAYERS = Path(__file__).parents[1] / "build" / "gpt2_layers.npz"


class Library(NamedTuple):
    xp: object
    normal: Callable  # (shape, name of a type) -> new standard normals
    cast: Callable  # (array, name of a type) -> array
    widens_halves: bool  # it has no fast 16-bit product, so the peer multiplies float32


def deferred(multiply, operands):
    """Inputs are built at the first call, which is not timed, so a skipped row costs nothing."""
    return lambda: multiply(*operands())


def beside_stock(library, name, dtype, a_shape, b_shape, target, transposed=(False, False)):
    @functools.cache
    def operands():
        a, b = library.normal(a_shape, dtype), library.normal(b_shape, dtype)
        return [x.mT if flip else x for x, flip in zip((a, b), transposed, strict=True)]

    peer_operands = operands
    if library.widens_halves and dtype.endswith("16"):
        name += ", over float32"
        peer_operands = functools.cache(lambda: [library.cast(x, "float32") for x in operands()])
    ours, peer = deferred(sb.matmul, operands), deferred(library.xp.matmul, peer_operands)
    return Row(f"{dtype}, {name}", ours, peer, target)


def square(library, dtype, n, target):
    return beside_stock(library, f"n = {n}", dtype, (n, n), (n, n), target)


def transpositions(library, n, target):
    for flips in itertools.product((False, True), repeat=2):
        name = f"n = {n}, " + "".join("NT"[flip] for flip in flips)
        yield beside_stock(library, name, "float32", (n, n), (n, n), target, flips)


def other_shapes(library, *, batch_target, tall_target, rows_target):
    row = partial(beside_stock, library, dtype="float32")
    shapes = {"a_shape": (96, 512, 64), "b_shape": (96, 64, 512)}
    yield row("batch of 96 x (512 x 64 x 512)", **shapes, target=batch_target)
    yield row(f"{TALL:,} x 20 x 2", a_shape=(TALL, 20), b_shape=(20, 2), target=tall_target)
    for rows in (1, 2, 4, 8):
        name = f"{rows} x 4096 x 4096"
        yield row(name, a_shape=(rows, 4096), b_shape=(4096, 4096), target=rows_target)


def cliffs(library, n):
    """float32 data of other kinds. The peer is samebits itself, on normal data of that shape."""
    xp = library.xp
    normal = partial(library.normal, (n, n), "float32")
    plain = functools.cache(lambda: (normal(), normal()))

    def softmax(x):
        weights = xp.exp(x)
        return weights / weights.sum(1)[:, None]

    def outliers(a, b):
        gains = xp.ones_like(a[0])
        gains[7 :: n // 6] = 100
        return a * gains, 0.02 * b

    def inverse(a):
        return library.cast(xp.linalg.inv(library.cast(a, "float64")), "float32")

    kinds = {
        "entries times exp(2 randn)": lambda *both: [x * xp.exp(2 * normal()) for x in both],
        "ReLU outputs": lambda a, b: (a.clip(0, None), b),
        "softmax rows": lambda a, b: (softmax(4 * a), b),
        "identity": lambda a, b: (xp.diag(xp.ones_like(a[0])), b),
        "triangular": lambda a, b: (xp.triu(a), xp.triu(b)),
        "small integers": lambda a, b: (xp.round(3 * a), xp.round(3 * b)),
        "synthetic activations with 6 outlier channels": outliers,
        "A times its inverse": lambda a, _: (a, inverse(a)),
    }
    for name, make in kinds.items():
        operands = functools.cache(lambda make=make: make(*plain()))
        ours, peer = deferred(sb.matmul, operands), deferred(sb.matmul, plain)
        yield Row(f"{name}, over normal data, n = {n}", ours, peer, 5 if "inverse" in name else 2)


def hard_kinds(library, put, dtype, n, batch=1):
    """Data that one plain float64 sum cannot settle, over normal data of that shape and type."""
    line, term = np.ogrid[:n, :n]

    def normal(seed):
        return np.random.default_rng(seed).standard_normal((n, n))

    def peaked():
        weights = np.exp(30 * normal(0) - 150)
        return weights / weights.sum(1, keepdims=True)

    def with_transpose(x):
        return x, x.T

    def placed(make):
        stacks = (np.broadcast_to(x, (batch, n, n)).copy() for x in make())
        return [library.cast(put(x), dtype) if x.dtype == float else put(x) for x in stacks]

    kinds = {
        "a cosine transform times its transpose": lambda: with_transpose(
            np.cos(np.pi * line * (term + 0.5) / n) * np.sqrt(2 / n)
        ),
        "a Hadamard transform times its transpose": lambda: with_transpose(
            (-1.0) ** np.bitwise_count(line & term) / np.sqrt(512)
        ),
        "peaked softmax rows": lambda: (peaked(), normal(1)),
        "peaked softmax rows times ReLU outputs": lambda: (peaked(), normal(1).clip(0)),
        "peaked softmax rows times their transpose": lambda: with_transpose(peaked()),
        "a boolean operand": lambda: (normal(0) > 0, normal(1)),
        "a uint8 operand": lambda: (np.uint8(40 * abs(normal(0))), normal(1)),
        "1% nonzero": lambda: (normal(k) * (normal(k + 2) > 2.33) for k in range(2)),
        "half infinities": lambda: (np.where(normal(2) > 0, np.inf, normal(0)), abs(normal(1))),
    }
    plain = functools.cache(partial(placed, lambda: (normal(0), normal(1))))
    size = f"n = {n}" if batch == 1 else f"batch of {batch}, n = {n}"
    for name, make in kinds.items():
        ours = deferred(sb.matmul, functools.cache(partial(placed, make)))
        yield Row(f"{dtype}, {name}, over normal data, {size}", ours, deferred(sb.matmul, plain), 5)


def model_shapes(library):
    """The products of GPT-2 small on 1,024 tokens, of a convolution's gradient, and small ones."""
    row = partial(beside_stock, library, dtype="float32", target=2.5)
    for name, a_shape, b_shape, transposed in (
        ("a linear layer", (1024, 768), (768, 3072), (False, False)),
        ("its weight gradient", (1024, 768), (1024, 3072), (True, False)),
        ("a head of 50,257 words", (1024, 768), (50257, 768), (False, True)),
        ("its input gradient", (1024, 50257), (50257, 768), (False, False)),
        ("attention's values", (24, 512, 512), (24, 512, 64), (False, False)),
        ("64 x 65,536 x 147", (64, 65536), (147, 65536), (False, True)),
        ("1 x 4096 x 4096, NT", (1, 4096), (4096, 4096), (False, True)),
    ):
        yield row(name, a_shape=a_shape, b_shape=b_shape, transposed=transposed)
    for n in (8, 64):
        yield square(library, "float32", n, None)


def worst(library, n):
    """The slowest inputs that we know how to build, after normal float64 data to compare with."""
    xp = library.xp
    normal = partial(library.normal, (n, n))

    def cancelling():
        a, b = (normal("float32") * xp.exp(8 * normal("float32")) for _ in range(2))
        a[:, n // 2 :], b[n // 2 :] = -a[:, : n // 2], b[: n // 2]
        return a, b

    def infinite():
        a = normal("float32")
        a[:, 0] = xp.inf
        return a, normal("float32")

    for name, make in {
        "float64, normal": lambda: (normal("float64"), normal("float64")),
        "float64 A times its inverse": lambda: (a := normal("float64"), xp.linalg.inv(a)),
        "float32 with an infinity in every row": infinite,
        "float32 times exp(8 randn), cancelling to zero": cancelling,
    }.items():
        yield Row(f"{name}, n = {n}", deferred(sb.matmul, functools.cache(make)), None, None)


def gpt2(library, put, copies):
    """Real layers, if gpt2_layers.py has saved them, with the tokens repeated `copies` times."""
    layers = np.load(GPT2_LAYERS) if GPT2_LAYERS.exists() else {}
    for name in (name for name in layers if not name.endswith("weight")):
        real = put(np.tile(layers[name], (copies, 1))), put(layers[f"{name}.weight"])
        plain = [library.normal(x.shape, "float32") for x in real]
        name = f"GPT-2's {name}, over normal data"
        yield Row(name, partial(sb.matmul, *real), partial(sb.matmul, *plain), 2)
