"""Arithmetic, and elementary functions."""

import functools
import math
from typing import Any

import torch

from samebits import _derivatives as sb
from samebits._derivatives.elementwise import TWO_OVER_ROOT_PI
from samebits._modes.torch_mode.pointwise import (
    evaluate,
    pointwise,
    result_type,
    wide,
    with_numbers_beside,
    working_type,
)
from samebits._modes.torch_mode.tables import STOCK, replaces

LN_10 = float.fromhex("0x1.26bb1bbb55516p+1")

for _name in (
    "cos",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
):
    pointwise(_name, integers_too=True, widens=False)(getattr(sb, _name))

_real = functools.partial(pointwise, integers_too=True)
_real("reciprocal")(lambda x: sb.divide(1, x))
_real("exp2")(lambda x: sb.pow(2.0, x))
_real("log10")(lambda x: sb.divide(sb.log(x.double()), LN_10))
_real("tan")(lambda x: sb.divide(sb.sin(x.double()), sb.cos(x.double())))
_real("xlogy")(lambda x, y: torch.where((x == 0) & (y == y), 0, x * sb.log(_tensor(y, x))))


def _tensor(x: Any, like: Any) -> Any:
    return x if isinstance(x, torch.Tensor) else like.new_full((), x)


def _is_ieee(x: Any, y: Any) -> bool:
    """Whether stock +, - and * round once. Beside 16-bit tensors, the CPU rounds a number first."""
    if getattr(x, "dtype", None) is getattr(y, "dtype", None):
        return True
    return (dtype := result_type(x, y)) is working_type(dtype)


@replaces("add")
def add(x: Any, y: Any, alpha: float = 1) -> Any:
    return STOCK if alpha == 1 and _is_ieee(x, y) else evaluate(sb.fma, y, alpha, x)


@replaces("sub")
def subtract(x: Any, y: Any, alpha: float = 1) -> Any:
    return STOCK if alpha == 1 and _is_ieee(x, y) else evaluate(sb.fma, y, -alpha, x)


@replaces("rsub")
def subtract_from(x: Any, y: Any, alpha: float = 1) -> Any:
    return subtract(y, x, alpha)


@replaces("mul")
def multiply(x: Any, y: Any) -> Any:
    return STOCK if _is_ieee(x, y) else evaluate(sb.multiply, x, y)


@replaces("div", integers_too=True)
def divide(x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return evaluate(sb.divide, x, y)
    if not torch.result_type(x, y).is_floating_point:
        return STOCK
    return evaluate(
        floor_divide if rounding_mode == "floor" else lambda x, y: sb.divide(x, y).trunc(), x, y
    )


@pointwise("fmod")
def fmod(x: Any, y: Any) -> Any:
    """Exact. The CPU's gives up where x / y overflows, so large multiples of y go first."""
    x, y = _tensor(x, y), _tensor(y, x)
    rest, far = x.double(), y.double() * 2.0**700
    for divisor in (far * 2.0**700, far, y.double()):
        rest = rest.fmod(divisor)
    return rest.to(x.dtype)


@pointwise("remainder")
def remainder(x: Any, y: Any) -> Any:
    rest = fmod(x, y)
    return torch.where((rest != 0) & ((rest < 0) != (_tensor(y, x) < 0)), rest + y, rest)


@pointwise("floor_divide")
def floor_divide(x: Any, y: Any) -> Any:
    """As Python's //."""
    rest, plain = fmod(x, y), sb.divide(x, y)
    whole = sb.divide(x - rest, y) - ((rest != 0) & ((rest < 0) != (_tensor(y, x) < 0))).to(
        rest.dtype
    )
    whole = torch.where(whole - whole.floor() > 0.5, whole.ceil(), whole.floor())
    return torch.where(_tensor(y, x) == 0, plain, whole.copysign(plain))


@replaces("pow", integers_too=True)
def any_power(x: Any, y: Any) -> Any:
    if torch.result_type(x, y).is_floating_point:
        return evaluate(power, x, y)
    return STOCK if isinstance(x, torch.Tensor) else torch.pow(*with_numbers_beside(x, y))


def power(x: Any, y: Any) -> Any:
    if isinstance(y, float) and abs(y) == 0.5:  # PyTorch's roots, which differ at -0 and -inf
        return sb.sqrt(x) if y > 0 else sb.rsqrt(x)
    return sb.pow(x, y)


@pointwise("addcmul")
def add_product(x: Any, a: Any, b: Any, value: float = 1) -> Any:
    return sb.fma(a if value == 1 else a * value, b, x)


@pointwise("addcdiv")
def add_quotient(x: Any, a: Any, b: Any, value: float = 1) -> Any:
    return sb.fma(sb.divide(a, b), value, x)


@pointwise("lerp")
def interpolate(start: Any, end: Any, weight: Any) -> Any:
    """From the nearer end, so that both ends are met exactly."""
    if not isinstance(weight, torch.Tensor):
        base, share = (start, weight) if abs(weight) < 0.5 else (end, weight - 1)
        return sb.fma(end - start, share, base)
    near = weight.abs() < 0.5
    return sb.fma(end - start, torch.where(near, weight, weight - 1), torch.where(near, start, end))


@replaces("round")
def round_(x: Any, decimals: int = 0) -> Any:
    return NotImplemented if decimals else STOCK


@replaces("allclose")
def all_close(x: Any, y: Any, *args: Any, **options: Any) -> bool:
    return bool(torch.isclose(wide(x), wide(y), *args, **options).all())


@pointwise("logaddexp")
def log_add_exp(x: Any, y: Any) -> Any:
    gap = torch.where(x == y, 0, (x - y).abs())
    return maximum(x, y) + sb.log1p(sb.exp(-gap))


# The stock ones may give either of two equal zeros. These give x.


@pointwise("maximum", "clamp_min")
def maximum(x: Any, y: Any) -> Any:
    return torch.where((x >= y) | x.isnan(), x, y)


@pointwise("minimum", "clamp_max")
def minimum(x: Any, y: Any) -> Any:
    return torch.where((x <= y) | x.isnan(), x, y)


pointwise("fmax")(lambda x, y: torch.where((x >= y) | y.isnan(), x, y))
pointwise("fmin")(lambda x, y: torch.where((x <= y) | y.isnan(), x, y))


@pointwise("clamp")
def clamp(x: Any, low: Any = None, high: Any = None) -> Any:
    if low is None and high is None:
        raise RuntimeError("clamp needs min or max.")
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@pointwise("erfinv", integers_too=True)
def inverse_erf(x: Any) -> Any:
    """Three of Halley's steps in float64, from Winitzki's approximation."""
    y = x.double().abs()
    logarithm = sb.log1p(y) + sb.log1p(-y)
    middle, rest = 0.5 * logarithm + 4.33, -6.8 * logarithm
    z = sb.sqrt(sb.divide(rest, sb.sqrt(middle * middle + rest) + middle).abs())
    for _ in range(3):
        miss = torch.where(y > 0.5, (1 - y) - sb.erfc(z), sb.erf(z) - y)
        step = sb.divide(miss * sb.exp(z * z), TWO_OVER_ROOT_PI)
        z = z - sb.divide(step, z * step + 1)
    return torch.where(y == 1, math.inf, z).copysign(x)


def _float_type(dtype: Any, *numbers: Any) -> Any:
    if dtype is None:
        return torch.get_default_dtype() if any(isinstance(n, float) for n in numbers) else None
    return dtype if dtype.is_floating_point else None


@replaces("arange", integers_too=True)
def arange(*bounds: float, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    """fma(k, step, start) in float64, rounded to the result's type."""
    if (real := _float_type(dtype, *bounds)) is None:
        return STOCK
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    count = len(torch.arange(*bounds, dtype=torch.float64, device="meta"))
    return sb.convert(sb.fma(torch.arange(count, device=device).double(), step, start), real)


def _spaced(start: float, end: float, steps: int, device: Any) -> Any:
    """In float64. The first half count up from the start, and the others down from the end."""
    if steps < 0:
        raise RuntimeError(f"The number of steps must be non-negative, and is {steps}.")
    k, last = torch.arange(steps, device=device).double(), max(steps - 1, 1)
    step = (end - start) / last
    return torch.where(2 * k < last, sb.fma(k, step, start), sb.fma(k - last, step, end))


@replaces("linspace", integers_too=True)
def linspace(
    start: Any, end: Any, steps: int, dtype: Any = None, device: Any = None, **_: Any
) -> Any:
    """For an integer type the ends are truncated first, and then each result."""
    dtype = dtype or torch.get_default_dtype()
    if dtype is torch.bool:
        return NotImplemented
    if dtype.is_floating_point:
        return sb.convert(_spaced(float(start), float(end), steps, device), dtype)
    return _spaced(float(int(start)), float(int(end)), steps, device).to(dtype)


@replaces("logspace", integers_too=True)
def logspace(
    start: Any,
    end: Any,
    steps: int,
    base: float = 10.0,
    dtype: Any = None,
    device: Any = None,
    **_: Any,
) -> Any:
    """The base to the powers that `linspace` gives in float64."""
    dtype = dtype or torch.get_default_dtype()
    if dtype is torch.bool:
        return NotImplemented
    start, end = (float(x if dtype.is_floating_point else int(x)) for x in (start, end))
    powers = sb.pow(base, _spaced(start, end, steps, device))
    return sb.convert(powers, dtype) if dtype.is_floating_point else powers.to(dtype)
