"""Elementwise arithmetic, exactly as IEEE 754 defines it."""

from typing import Any

from samebits._core.array import Array, ArrayLike
from samebits._primitives import batching
from samebits._primitives.elementwise import apply
from samebits._primitives.fitting import negated, product_to, products_derivative, widened
from samebits._primitives.record import primitive
from samebits._primitives.registry import Curve, Gradients, ops


@primitive(lambda g: {"x": lambda: g, "y": lambda: g}, batching.elementwise)
def add(x: ArrayLike, y: ArrayLike, *, dtype: Any = None) -> Any:
    """x + y, correctly rounded, with subnormals kept."""
    return apply("add", (x, y), dtype)


@primitive(lambda g: {"x": lambda: g, "y": lambda: negated(g)}, batching.elementwise)
def subtract(x: ArrayLike, y: ArrayLike, *, dtype: Any = None) -> Any:
    """x - y, correctly rounded, with subnormals kept."""
    return apply("subtract", (x, y), dtype)


@primitive(products_derivative, batching.elementwise)
def multiply(x: ArrayLike, y: ArrayLike, *, dtype: Any = None) -> Any:
    """x * y, correctly rounded, with subnormals kept."""
    return apply("multiply", (x, y), dtype)


def _divide_derivative(g: Array, x: Any, y: Any, shapes: Any, dtypes: Any) -> Gradients:
    over_y = divide(widened(g), widened(y))
    return {
        "x": lambda: over_y,
        "y": lambda: product_to(
            negated(over_y), divide(x, y, dtype=over_y.dtype), shapes["y"], dtypes["y"]
        ),
    }


@primitive(_divide_derivative, batching.elementwise, Curve(stock_ulps=2, jax_name="div"))
def divide(x: ArrayLike, y: ArrayLike, *, dtype: Any = None) -> Any:
    """x / y, correctly rounded: never through a reciprocal, so x / x is 1 for finite nonzero x.

    With a complex y it is a formula that never overflows on the way; see docs/complex-numbers.md.
    """
    return apply("divide", (x, y), dtype)


def _sqrt_derivative(g: Array, x: Array) -> Gradients:
    return {"x": lambda: divide(widened(g), multiply(sqrt(widened(x)), 2))}


@primitive(_sqrt_derivative, batching.elementwise, Curve(stock_ulps=2, least=0))
def sqrt(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The square root, correctly rounded. It is NaN below zero, and -0 at -0."""
    return apply("sqrt", (x,), dtype)


def _fma_derivative(g: Array, x: Any, y: Any, shapes: Any, dtypes: Any) -> Gradients:
    return {
        "x": lambda: product_to(g, y, shapes["x"], dtypes["x"]),
        "y": lambda: product_to(g, x, shapes["y"], dtypes["y"]),
        "z": lambda: g,
    }


@primitive(_fma_derivative, batching.elementwise)
def fma(x: ArrayLike, y: ArrayLike, z: ArrayLike, *, dtype: Any = None) -> Any:
    """x * y + z with a single rounding."""
    return apply("fma", (x, y, z), dtype)


@primitive(lambda g: {"x": lambda: ops.conjugate(g)}, batching.elementwise, is_public=False)
def conjugate(x: ArrayLike, *, dtype: Any = None) -> Any:
    """The complex conjugate, as a new array."""
    return apply("convert", (x,), dtype)


@primitive(lambda g: {"x": lambda: g}, batching.elementwise, is_public=False)
def astype(x: ArrayLike, dtype: Any) -> Any:
    """A C-contiguous copy, rounded once."""
    return apply("convert", (x,), dtype)
