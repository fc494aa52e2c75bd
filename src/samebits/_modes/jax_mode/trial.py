"""Whether a device's compiler and flags leave the formulas of native.py, or unflushed.py, exact.

Each type is tried once, against our CPU kernels, on the inputs and expressions that XLA is known to
get wrong. A device that fails gets our kernels instead: slower, with the same bits.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from samebits._modes.jax_mode import bits, native
from samebits._modes.jax_mode.rules import FLOATS, Array
from samebits._primitives import plain


def native_is_exact(device: Any, dtype: Any) -> bool:
    return device.platform != "cpu" and passes(device, dtype)  # the CPU flushes subnormals


@functools.cache
def passes(device: Any, dtype: Any, formulas: Any = native) -> bool:
    # The caller is in the middle of a lowering, whose state belongs to its thread.
    with ThreadPoolExecutor(1) as thread:
        return not thread.submit(failures, device, *operands(dtype), formulas).result()


def operands(dtype: Any) -> tuple[Array, Array]:
    """All pairs of edge values, then random patterns, then pairs of about one size."""
    form = bits.format_of(dtype)
    tiny, infinity = int(form.least_normal), int(form.infinity)
    sizes = [0, 1, 3, 9, tiny - 1, tiny, form.one - tiny, form.one, infinity - 1, infinity]
    edges = np.array([*sizes, infinity + 1, form.magnitude], form.integer)
    edges = np.concatenate([edges, edges | form.sign])
    x, y = np.random.PCG64(0).random_raw((2, 1024)).astype(form.integer)
    fraction = form.sign | form.integer(tiny - 1)
    pairs = zip(np.meshgrid(edges, edges), (x, y), strict=True)
    first, second = (
        np.concatenate([grid.ravel(), noise, noise & fraction | form.one]).view(dtype)
        for grid, noise in pairs
    )
    return first, second


def failures(device: Any, x: Array, y: Array, formulas: Any = native) -> list[str]:
    """The expressions that the device gets wrong."""

    def compute(*patterns: Array) -> dict[str, Array]:
        first, second = (bits.to_float(pattern, x.dtype) for pattern in patterns)
        results = _expressions(formulas, formulas.covers, jax.numpy.asarray, first, second)
        return {name: bits.of(result) for name, result in results.items()}

    patterns = [operand.view(bits.format_of(x.dtype).integer) for operand in (x, y)]
    with jax.enable_x64(True), jax.disable_jit(False), jax.transfer_guard("allow"):
        found = jax.device_get(jax.jit(compute)(*jax.device_put(patterns, device)))
    wanted = _expressions(plain, formulas.covers, np.asarray, x, y)
    return [name for name in wanted if wanted[name].tobytes() != found[name].tobytes()]


def _expressions(
    ops: Any, covers: Callable[..., bool], array: Callable[..., Array], x: Array, y: Array
) -> dict[str, Array]:
    zero, third, six = (array(np.array(value, x.dtype)) for value in (0, 1 / 3, 6))
    results = {
        "x + y": ops.add(x, y),
        "sqrt(x)": ops.sqrt(x),
        "x + 0": ops.add(x, zero),
        "x * y - x": ops.subtract(ops.multiply(x, y), x),
        "x * x + 1/3": ops.add(ops.multiply(x, x), third),
        "x * 6 * 1/3": ops.multiply(ops.multiply(x, six), third),
        "y + 6 + 1/3": ops.add(ops.add(y, six), third),
    }
    if covers("divide", x.dtype, x.dtype):
        results |= {"x / y": ops.divide(x, y), "x / 6": ops.divide(x, six)}
    for other in FLOATS:
        if other != x.dtype and covers("astype", x.dtype, other):
            results[f"to {other}"] = ops.astype(x, other)
    return results
