"""Claims on operations with complex numbers. A complex result is judged as pairs of parts.

Sums and products are real ones of the parts. A quotient or a function is held to a bound on the
error as a whole, as no library keeps every digit of a part that is small beside the other.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from samebits._arrays.parts import from_pairs, is_complex, join, split
from samebits._checker import array_ops as ops
from samebits._checker.judging import layers, primitives
from samebits._checker.judging.balls import Ball
from samebits._checker.judging.claim import Claim, Expected, Model, Orders
from samebits._checker.judging.stepwise import Stepwise
from samebits._checker.trees import is_dense
from samebits._core.dtypes import COMPLEX128, FLOAT64, DType, complex_for, working_type
from samebits._formulas.complex_parts import FORMULAS
from samebits._primitives import plain

# Roundings of the result's size that honest code may lose.
_ROUNDINGS = {"add": 2, "subtract": 2, "multiply": 4, "fma": 6, "abs": 8, "divide": 12}
_OF_A_FUNCTION = 24
_OUR_OWN = 8  # that a float64 value may have lost itself
_ROUNDED_ONCE = ("add", "subtract", "multiply", "fma", "abs")
_INVERSES = ("asin", "acos", "atan", "asinh", "acosh", "atanh")
_LOGARITHMS = ("log", "log2", "log10", "log1p")
_WITH_CUTS = (*_INVERSES, *_LOGARITHMS, "sqrt", "rsqrt", "pow")

_OUT_OF_RANGE = (
    "It is off only where a number is not finite, lies on a branch cut, or has a square that is "
    "out of range. Libraries disagree on complex numbers there, so that may be no fault."
)


def _pairs(x: Any) -> Any:
    """A real array has the imaginary part zero."""
    if is_complex(x):
        return ops.in_parts(x)
    x = ops.cast(x, working_type(ops.type_of(x)) if ops.type_of(x).is_float else FLOAT64)
    return ops.xp_of(x).stack([x, ops.xp_of(x).zeros_like(x)], -1)


def _excusing_overflow(claim: Claim) -> Claim:
    """Even a complex factor of 1 turns an infinity into NaN, and spoils the other part."""

    def places(dtype: DType) -> Any:
        right = claim.right(dtype).reshape(-1, 2)
        return _for_both_parts(~ops.xp_of(right).isfinite(right).all(-1))

    claim.excuse = _OUT_OF_RANGE, places
    return claim


def _for_both_parts(x: Any) -> Any:
    return ops.xp_of(x).stack([x, x], -1)


def total(x: Any, axis: Any = None, *, mean: bool = False) -> Claim:
    return _excusing_overflow(primitives.total(_pairs(x), primitives.axes_of(x, axis), mean=mean))


def cumsum(x: Any, axis: int | None = None) -> Claim:
    x, axis = (x.reshape(-1), 0) if axis is None or not x.ndim else (x, axis % x.ndim)
    return primitives.cumsum(_pairs(x), axis)


def index_add(x: Any, index: Any, values: Any, axis: int = 0) -> Claim:
    if not hasattr(values, "dtype"):
        values = ops.beside(x, np.asarray(values, ops.any_type_of(x).numpy))
    claim = primitives.index_add(_pairs(x), index, _pairs(values), axis % x.ndim)
    return _excusing_overflow(claim)


def added_at(x: Any, places: Any, values: Any) -> Claim:
    """`places` count x's elements in C order."""
    values = ops.xp_of(x).broadcast_to(values, places.shape)
    return index_add(x.reshape(-1), places.reshape(-1), values.reshape(-1))


def as_real_factor(z: Any) -> Any:
    """With two more axes: for the part of another factor, and for the part of their product."""
    pairs = _pairs(z)
    xp = ops.xp_of(pairs)
    return xp.stack([pairs, xp.stack([-pairs[..., 1], pairs[..., 0]], -1)], -2)


def _merged(x: Any, axes: int) -> Any:
    """The last axes, two by two."""
    lead, last = x.shape[: x.ndim - axes], x.shape[x.ndim - axes :]
    return x.reshape(*lead, *(last[k] * last[k + 1] for k in range(0, axes, 2)))


def matmul(a: Any, b: Any, add: Any = None) -> Claim | None:
    if not (is_dense(a) and is_dense(b)):
        return None
    if add is not None:
        add = add if hasattr(add, "dtype") else ops.beside(b, np.asarray(complex(add)))
        add = add[..., None] if b.ndim == 1 else add
    b = b[:, None] if b.ndim == 1 else b
    if add is not None:
        add = ops.xp_of(add).broadcast_to(add, (*add.shape[:-1], b.shape[-1]))
        add = _merged(_pairs(add), 2)
    right = _merged(as_real_factor(b).swapaxes(-2, -3), 4)
    return _excusing_overflow(primitives.matmul(_merged(_pairs(a), 2), right, add))


def vecdot(x: Any, y: Any, axis: int = -1) -> Claim | None:
    """With the conjugate of x."""
    x, y = (ops.xp_of(z).moveaxis(z, axis, -1) for z in (x, y))
    return matmul(x.conj()[..., None, :], y[..., None])


def contraction(a: Any, b: Any, summed: Any, batch: Any = ((), ())) -> Claim | None:
    """Of NumPy arrays."""
    return matmul(*primitives.as_matrices(a, b, summed, batch))


def _part(ball: Ball, index: int) -> Ball:
    return ball.moved(lambda x: x[..., index])


def spread(x: Any, axis: Any = None, ddof: float = 0, *, root: bool = False) -> Claim:
    axes = primitives.axes_of(x, axis)

    def steps(pairs: Ball) -> Ball:
        variances = layers.moments(pairs, axes, ddof)[1]
        variance = _part(variances, 0) + _part(variances, 1)
        return variance.apply("sqrt") if root else variance

    def exact(dtype: DType) -> Any:
        return (plain.std if root else plain.var)(x, axes, ddof=ddof, dtype=dtype)

    return Stepwise(steps, (_pairs(x),), exact if (4 * float(ddof)).is_integer() else None)


def norm(x: Any, ord: float = 2, axis: Any = None) -> Claim:
    axes = primitives.axes_of(x, axis)

    def steps(pairs: Ball) -> Ball:
        sizes = _part(layers.norm(pairs, 2, (x.ndim,)), 0)
        if ord == 2:  # with or without a root of each element
            return layers.norm(sizes, 2, axes)
        if ord != math.inf:
            return layers.norm(sizes, ord, axes)
        value, error = (plain.norm(z, ord=ord, axis=axes) for z in (sizes.value, sizes.error))
        return Ball(pairs.model, value, error)

    def exact(dtype: DType) -> Any:
        return plain.norm(x, ord=2, axis=axes, dtype=dtype)

    return Stepwise(steps, (_pairs(x),), exact if ord == 2 else None)


def _widened(x: Any) -> Any:
    if not hasattr(x, "dtype"):
        return x
    return from_pairs(ops.wide(ops.in_parts(x))) if is_complex(x) else ops.wide(x)


@dataclasses.dataclass(eq=False)
class _NearValue(Claim):
    """`value` and `reach` take the operands in float64. `reach` also takes the value's size, and
    gives the size of the numbers that the usual formulas round on their way.
    """

    value: Callable[..., Any]
    operands: tuple[Any, ...]
    roundings: float
    reach: Callable[..., Any] | None = None
    exact: Callable[[DType], Any] | None = None
    is_elementwise: bool = True

    def __post_init__(self) -> None:
        self._inputs = {
            k: ops.in_parts(x)
            for k, x in enumerate(self.operands)
            if hasattr(x, "dtype") and ops.any_type_of(x).part.is_float
        }

    def right(self, dtype: DType) -> Any:
        return ops.in_parts(self.exact(dtype)) if self.exact else None

    def inputs(self) -> Iterator[Any]:
        return iter(self._inputs.values())

    def mapped(self, change: Callable[[Any], Any], *, addend_too: bool = False) -> "_NearValue":
        operands = tuple(
            ops.on_parts(change, x) if k in self._inputs else x for k, x in enumerate(self.operands)
        )
        return dataclasses.replace(self, operands=operands, exact=None)

    def expected(self, model: Model) -> Expected:
        operands = [*map(_widened, self.operands)]
        value = self.value(*operands)
        size = ops.finite_part(abs(value))
        if self.reach and model.orders is not Orders.GOOD:
            size = size + ops.finite_part(self.reach(size, *operands))
        size = _for_both_parts(size) if is_complex(value) else size
        count = 2 if model.is_narrowed else self.roundings + _OUR_OWN * (model.working is FLOAT64)
        return Expected(ops.in_parts(value), size, count * model.unit, count * model.underflow)

    def delicate(self, on_axes: bool, dtype: DType) -> Any:
        operands = [*map(_widened, self.operands)]
        value = self.value(*operands)
        xp = ops.xp_of(value)
        low, high = ops.smallest_normal(dtype) ** 0.5, ops.largest_finite(dtype) ** 0.5 / 2
        found = xp.zeros_like(abs(value)) != 0
        for z in (value, *operands):
            found = found | ((abs(z) < low) & (z != 0)) | (abs(z) > high) | (z != z)
        if on_axes and is_complex(z := operands[0]):
            found = found | (z.real == 0) | (z.imag == 0)
        return _for_both_parts(found) if is_complex(value) else found


def _near(
    value: Callable[..., Any], operands: Any, roundings: float, *more: Any, on_axes: bool = False
) -> Claim:
    claim = _NearValue(value, tuple(operands), roundings, *more)
    claim.excuse = _OUT_OF_RANGE, functools.partial(claim.delicate, on_axes)
    return claim


def _reach_of_inverse(name: str, size: Any, z: Any) -> Any:
    """They are logarithms of numbers near 1, and some take the root of 1 - z^2 or 1 + z^2."""
    square = z * z if name in ("atan", "asinh") else -z * z
    return 1 + (abs(square) / abs(1 + square)) ** (1 if "tan" in name else 0.5)


def _reach_of_power(size: Any, z: Any, w: Any) -> Any:
    logarithm = plain.log(z + 0j) if hasattr(z, "dtype") else complex(plain.log(complex(z)))
    return size * abs(w) * (1 + abs(logarithm))


_REACHES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("add", "subtract"), lambda size, x, y: abs(x) + abs(y)),
    "fma": lambda size, x, y, z: abs(x) * abs(y) + abs(z),
    **dict.fromkeys((*_LOGARITHMS, "expm1"), lambda size, z: size * 0 + 1),
    **{name: functools.partial(_reach_of_inverse, name) for name in _INVERSES},
    **dict.fromkeys(("tan", "tanh", "sigmoid"), lambda size, z: size * size),
    "exp2": lambda size, z: size * abs(z),
    "pow": _reach_of_power,
}
ELEMENTWISE = (*_ROUNDINGS, *FORMULAS, "pow")


def elementwise(name: str, *operands: Any) -> Claim:
    function = getattr(plain, name)

    def exact(dtype: DType) -> Any:
        return function(*operands, dtype=dtype if name == "abs" else complex_for(dtype))

    return _near(
        functools.partial(function, dtype=FLOAT64 if name == "abs" else COMPLEX128),
        operands,
        _ROUNDINGS.get(name, _OF_A_FUNCTION),
        _REACHES.get(name),
        exact if name in _ROUNDED_ONCE else None,
        on_axes=name in _WITH_CUTS,
    )


def plus_product(x: Any, a: Any, b: Any, factor: Any = 1, *, divides: bool = False) -> Claim:
    """x + factor a b, or x + factor a / b."""

    def term(a: Any, b: Any, factor: Any) -> Any:
        return plain.multiply((plain.divide if divides else plain.multiply)(a, b), factor)

    return _near(
        lambda x, *others: plain.add(x, term(*others), dtype=COMPLEX128),
        (x, a, b, factor),
        _OF_A_FUNCTION,
        lambda size, x, *others: abs(x) + abs(term(*others)),
    )


def times_conjugate_slope(name: str, g: Any, y: Any) -> Claim:
    """PyTorch's gradient of "tanh" or "sigmoid", from the function's value."""

    def value(g: Any, y: Any) -> Any:
        slope = plain.multiply(plain.subtract(1, y), plain.add(y, 1) if name == "tanh" else y)
        return plain.multiply(g, slope.conj())

    return _near(value, (g, y), _OF_A_FUNCTION, lambda size, g, y: abs(g) * abs(y) ** 2)


def direction(z: Any) -> Claim:
    def value(z: Any) -> Any:
        size = plain.abs(z)
        return plain.divide(z, ops.xp_of(z).where(size == 0, 1.0, size))

    return _near(value, (z,), _ROUNDINGS["divide"])


def angle(z: Any) -> Claim:
    x, y = split(z)
    return primitives.elementwise("atan2", y, x)


def polar(size: Any, angle: Any) -> Claim:
    def value(size: Any, angle: Any) -> Any:
        return join(*(plain.multiply(size, turn(angle)) for turn in (plain.cos, plain.sin)))

    return _near(value, (size, angle), _OF_A_FUNCTION)


def conversion(x: Any, *, to_complex: bool) -> Claim:
    return primitives.conversion(_pairs(x) if to_complex else split(x)[0])


def product(x: Any, axes: tuple[int, ...]) -> Claim:
    return products(x, lambda z: z.prod(axes), math.prod(x.shape[k] for k in axes))


def products(x: Any, multiply: Callable[[Any], Any], count: int) -> Claim:
    """`multiply` gives products of at most `count` elements of a NumPy array."""

    def value(x: Any) -> Any:
        wide = multiply(ops.host(x).astype(np.clongdouble))
        return ops.beside(x, np.asarray(wide).astype(np.complex128))

    def delicate(dtype: DType) -> Any:
        """Where some order of the factors leaves the range."""
        sizes = abs(ops.host(_widened(x)))
        most = np.asarray(multiply(np.maximum(sizes, 1 / np.where(sizes == 0, 1, sizes))))
        return _for_both_parts(ops.beside(x, np.asarray(~(most < 1 / ops.smallest_normal(dtype)))))

    claim = _NearValue(value, (x,), 3 * count, is_elementwise=False)
    claim.excuse = "Some order of its factors overflows or underflows, so no bound holds.", delicate
    return claim


def _named(name: str, **operands: Any) -> Claim:
    return elementwise(name, *operands.values())


# With the arguments of samebits' operations.
CLAIMS: dict[str, Callable[..., Claim | None]] = {
    **{name: functools.partial(_named, name) for name in ELEMENTWISE},
    "sum": total,
    "mean": functools.partial(total, mean=True),
    "var": spread,
    "std": functools.partial(spread, root=True),
    "norm": norm,
    "dot": lambda x, y: matmul(x, y),
    "vecdot": vecdot,
    "cumsum": cumsum,
    "index_add": index_add,
    "matmul": matmul,
}
