"""The modified Bessel functions of the first kind, of orders 0 and 1."""

from typing import Any

from samebits._arrays.moves import is_zero, moves_of
from samebits._core.array import ArrayLike
from samebits._primitives import divide, multiply, subtract
from samebits.special._evaluation import evaluate, with_slope


def _signed(size: Any, x: Any) -> Any:
    """size sign(x). At the kink of e^-|x| it is zero, as the slope of abs is."""
    xp = moves_of(x).xp
    return xp.where(is_zero(x), 0, xp.where(xp.signbit(x), multiply(size, -1), size))


def _over(order_one: Any, x: Any) -> Any:
    """I1(x) / x, or the same of i1e. Below 2^-60 it is 1/2."""
    moves = moves_of(x)
    is_tiny = abs(moves.constant(x)) < 2.0**-60
    x = moves.xp.where(is_tiny, 1, x)
    return moves.xp.where(is_tiny, 0.5, divide(order_one(x), x))


def _gap_slope(x: Any) -> Any:
    return _signed(subtract(multiply(bessel_gap(x), -2), _over(i1e, x)), x)


@with_slope(_gap_slope, __name__)
def bessel_gap(x: ArrayLike, *, dtype: Any = None) -> Any:
    """i1e(|x|) - i0e(x)"""
    return evaluate("bessel_gap", x, dtype=dtype)


def _i0_slope(x: Any) -> Any:
    return i1(x)


@with_slope(_i0_slope)
def i0(x: ArrayLike, *, dtype: Any = None) -> Any:
    """I0(x). As in SciPy, it is NaN at infinity."""
    return evaluate("i0", x, dtype=dtype)


def _i0e_slope(x: Any) -> Any:
    return _signed(bessel_gap(x), x)


@with_slope(_i0e_slope)
def i0e(x: ArrayLike, *, dtype: Any = None) -> Any:
    """exp(-|x|) I0(x), which does not overflow."""
    return evaluate("i0e", x, dtype=dtype)


def _i1_slope(x: Any) -> Any:
    return subtract(i0(x), _over(i1, x))


@with_slope(_i1_slope)
def i1(x: ArrayLike, *, dtype: Any = None) -> Any:
    """I1(x). As in SciPy, it is NaN at infinity."""
    return evaluate("i1", x, dtype=dtype)


def _i1e_slope(x: Any) -> Any:
    return subtract(-bessel_gap(x), _over(i1e, x))


@with_slope(_i1e_slope)
def i1e(x: ArrayLike, *, dtype: Any = None) -> Any:
    """exp(-|x|) I1(x), which does not overflow."""
    return evaluate("i1e", x, dtype=dtype)
