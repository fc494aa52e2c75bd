"""What an operation should give, and how far honest code may be from it."""

import abc
import enum
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from samebits._checker import array_ops as ops
from samebits._core.array import Array
from samebits._core.dtypes import DType

GOOD_ROUNDINGS = 16  # what a good algorithm's sum stays within, in units of u sum|terms|
USUAL_DEVIATIONS = 4  # times sqrt(n), as in Higham and Mary's probabilistic bound (2019)


class Orders(enum.Enum):
    """Which evaluations a bound covers. The first three nest."""

    GOOD = enum.auto()
    USUAL = enum.auto()
    ANY = enum.auto()
    NARROW_INPUTS = enum.auto()  # typical errors when the factors are rounded to `Model.working`
    NARROW_STEPS = enum.auto()  # or when everything is


class Model(NamedTuple):
    """The arithmetic that the code under judgement is held to."""

    result: DType
    working: DType
    orders: Orders = Orders.GOOD
    truncates: bool = False  # as tensor cores' adders do
    flushes: bool = False
    coarseness: float = 1.0  # of a format that has the working type's range and fewer digits

    @property
    def unit(self) -> float:
        return ops.unit_of(self.working) * (1 + self.truncates) * self.coarseness

    @property
    def underflow(self) -> float:
        """The absolute error of one step on tiny numbers."""
        return ops.smallest_normal(self.working) if self.flushes else 2.0**self.working.low

    @property
    def is_narrowed(self) -> bool:
        return self.orders in (Orders.NARROW_INPUTS, Orders.NARROW_STEPS)


class Expected(NamedTuple):
    """Before its last rounding, an honest result is within scale radius + floor of the value."""

    value: Any
    radius: Any
    scale: float = 1.0
    floor: Any = 0.0
    may_reach: tuple[Any, Any] | None = None  # where a step may overflow: downward, and upward


class Claim(abc.ABC):
    has_products = False  # of matrices, which TF32 could serve
    hides_precision = False  # its bound can be too wide to show a reduced precision
    is_normwise = False
    is_elementwise = False
    is_scaled = False  # the sum is divided by its number of terms
    is_strict = True  # a NaN or infinity of the exact result must come out as such
    is_comparison = False  # the expected value is only another computation's
    is_long = False  # so many terms that even the usual bound says little
    replay_terms = 0  # the most terms of a result, if integers would come out exact
    ulps = 0  # a result that is nearer than this to the right one needs no closer look
    degree = 1  # how many factors make a term
    beyond_all = "No rounding explains it."
    # Why some elements may be off without a fault, and from the result's type to their places.
    excuse: tuple[str, Callable[[DType], Any]] | None = None

    def right(self, dtype: DType) -> Any:
        """The result as samebits gives it, or None where that is not at hand."""
        return None

    @abc.abstractmethod
    def expected(self, model: Model) -> Expected: ...

    @abc.abstractmethod
    def inputs(self) -> Iterator[Any]:
        """The float arrays that `mapped` changes."""

    @abc.abstractmethod
    def mapped(self, change: Callable[[Any], Any], *, addend_too: bool = False) -> "Claim":
        """The same operation on changed inputs."""

    def sampled(self, result: Array) -> "tuple[Claim, Any] | None":
        """A claim on a small part of a large result, and that part."""
        return None

    def terms(self, index: tuple[int, ...]) -> tuple[Any, float] | None:
        """One result's terms as float64 on the host, and the factor of their sum.

        The index is into the shape that `expected` gives.
        """
        return None


def roundings(count: Any, orders: Orders) -> Any:
    """The error of a sum of `count` terms, in units of u sum|terms|.

    For any order that is n - 1 (Jeannerod and Rump, 2013). The rest is for forming the terms, and
    for a factor applied to their sum.
    """
    worst = count + 2
    if orders is Orders.ANY:
        return worst
    most = GOOD_ROUNDINGS + 0 * count
    if orders is not Orders.GOOD:
        most = most + USUAL_DEVIATIONS * count**0.5
    return ops.xp_of(worst).minimum(worst, most)
