"""What a Krylov method owes the restart loop."""

import cmath
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

from samebits.linalg._result import Status
from samebits.linalg._system import System

Scalar = TypeVar("Scalar", float, complex)


class Step(NamedTuple):
    """The state after one iteration on A d = r."""

    residual: float  # the recurrence's estimate of norm(r - A d)
    correction: Callable[[], Any]  # gives d; deferred because GMRES pays to form it

    @classmethod
    def of(cls, residual: float, correction: Any) -> Self:
        return cls(residual, lambda: correction)


@dataclass(frozen=True)
class Method:
    """A recurrence, and the advice that is particular to it."""

    steps: Callable[[System, Any], Iterator[Step]]  # iterates on A d = r from d = 0
    when_slow: str
    when_broken: str
    iterations_per_count: int = 1  # what one unit of maxiter allows


class Halt(Exception):
    """Raised by a recurrence that cannot take its next step."""

    def __init__(self, status: Status) -> None:
        super().__init__(status)
        self.status = status


def divisor(value: Scalar) -> Scalar:
    """Return a value that the recurrence will divide by, or halt if it cannot."""
    if value == 0:
        raise Halt(Status.BREAKDOWN)
    if not cmath.isfinite(value):
        raise Halt(Status.NOT_FINITE)
    return value
