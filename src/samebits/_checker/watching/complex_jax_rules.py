"""Claims for JAX's primitives when an operand or the result is complex."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from samebits._arrays.parts import is_complex
from samebits._checker.judging import complex_claims as claims
from samebits._checker.judging.sums import Sum
from samebits._checker.watching import fourier_rules, jax_rules

_OUR_NAMES = {"add_any": "add", "sub": "subtract", "mul": "multiply", "div": "divide"}
_OUR_NAMES |= {"logistic": "sigmoid"}


def _elementwise(name: str, *operands: Any, **_: Any) -> Any:
    return claims.elementwise(name, *operands)


def _cumprod(x: Any, *, axis: int, reverse: bool, **_: Any) -> Any:
    turn = axis if reverse else ()
    return claims.products(
        x, lambda z: np.flip(np.flip(z, turn).cumprod(axis), turn), x.shape[axis]
    )


def _on_each_part(name: str, *operands: Any, out: Any, **params: Any) -> Any:
    """For a primitive that only adds up elements."""
    own = jax_rules.RULES[name](
        *(x.real if is_complex(x) else x for x in operands),
        out=jax.ShapeDtypeStruct(out.shape, out.real.dtype),
        **params,
    )

    def compute(terms: Any, start: Any, dtype: Any) -> Any:
        starts = (None, None) if start is None else np.moveaxis(start, -1, 0)
        return np.stack([own.compute(terms[..., k], starts[k], dtype) for k in (0, 1)], -1)

    pairs = [np.stack([x.real, x.imag], -1) for x in operands if is_complex(x)]
    count = int(own.count) if isinstance(own.count, float) else own.count[..., None]
    return Sum(compute, (pairs[-1],), count, None if own.addend is None else pairs[0])


RULES: dict[str, Callable[..., Any]] = {
    **fourier_rules.JAX_RULES,
    **{name: functools.partial(_elementwise, name) for name in claims.ELEMENTWISE},
    **{name: functools.partial(_elementwise, ours) for name, ours in _OUR_NAMES.items()},
    "square": lambda z, **_: claims.elementwise("multiply", z, z),
    "one_minus_square": lambda z, **_: claims.elementwise("fma", -z, z, 1),
    "integer_pow": lambda z, y, **_: claims.elementwise("pow", z, y),
    "sign": lambda z, **_: claims.direction(z),
    "convert_element_type": lambda x, out, **_: claims.conversion(x, to_complex=is_complex(out)),
    "reduce_sum": lambda x, axes, **_: claims.total(x, tuple(axes)),
    "reduce_prod": lambda x, axes, **_: claims.product(x, tuple(axes)),
    "cumprod": _cumprod,
    "dot_general": lambda a, b, dimension_numbers, **_: claims.contraction(
        a, b, *dimension_numbers
    ),
    **{
        name: functools.partial(_on_each_part, name)
        for name in ("cumsum", "scatter-add", "reduce_window_sum")
    },
}
