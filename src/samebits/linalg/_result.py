"""What a solver returns."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """Why a solver stopped. Each member equals its string."""

    CONVERGED = "converged"
    MAX_ITERATIONS = "max_iterations"
    STAGNATED = "stagnated"
    BREAKDOWN = "breakdown"
    NOT_FINITE = "not_finite"


@dataclass(frozen=True, eq=False)
class SolveResult:
    """A solution and the evidence for it. Unpacks as SciPy's ``(x, info)``.

    Attributes:
        x: The last iterate, in b's library, device and shape. After stagnation, the best one.
        info: 0 if converged; positive if the tolerance was not reached (``maxiter``, or the
            iteration count after stagnation); negative after a breakdown, a NaN or an infinity.
        status: Why the solver stopped.
        iterations: Iterations done. For gmres these are the inner ones.
        true_residual: ``norm(b - A x)``, computed from x itself.
        tolerance: ``max(rtol * norm(b), atol)``, which the true residual had to meet.
        residuals: The residual norm after 0, 1, ..., ``iterations`` iterations. It is the true one
            at both ends and at each restart, and the recurrence's estimate in between.
        restarts: The iteration counts at which the method began again from the true residual.
        advice: What to try next; empty if converged.
    """

    x: Any = field(repr=False)
    info: int = field(repr=False)
    status: Status
    iterations: int
    true_residual: float
    tolerance: float
    residuals: tuple[float, ...] = field(repr=False)
    restarts: tuple[int, ...] = field(repr=False)
    advice: str

    def __iter__(self) -> Iterator[Any]:
        return iter((self.x, self.info))

    def __getitem__(self, index: int) -> Any:
        return (self.x, self.info)[index]

    def __len__(self) -> int:
        return 2
