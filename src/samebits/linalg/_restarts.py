"""The loop that all methods share: iterate, check the true residual, restart from it.

This is iterative refinement. A cycle solves A d = r from d = 0 and adds d to x once, so a late
cycle's small steps are not lost in the rounding of x. Every constant here decides bits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes

from samebits._plans import default_float_mode
from samebits._primitives import plain
from samebits.linalg._method import Halt, Method, Step
from samebits.linalg._monitor import current_monitor
from samebits.linalg._options import count_option, tolerance_option
from samebits.linalg._result import SolveResult, Status
from samebits.linalg._system import System

_PATIENCE = 10  # restarts without progress before giving up
_PROGRESS = 0.999  # progress is a true residual below this share of the last one that was progress
_MAX_DEMAND = 16  # a recurrence that passed too early must beat the tolerance by 2, 4, ... this
_INFO_BREAKDOWN = -10  # SciPy's code
_INFO_NOT_FINITE = -1


@dataclass(frozen=True)
class Callbacks:
    """The user's hooks, by what they receive and when."""

    x_each_iteration: Callable[[Any], object] | None = None
    x_each_cycle: Callable[[Any], object] | None = None
    relative_residual: Callable[[float], object] | None = None


def solve(
    method: Method,
    system: System,
    *,
    rtol: float,
    atol: float,
    maxiter: int | None,
    callbacks: Callbacks,
) -> SolveResult:
    maxiter = count_option("maxiter", max(10 * system.unknowns, 1) if maxiter is None else maxiter)
    with default_float_mode():
        rtol, atol = tolerance_option("rtol", rtol), tolerance_option("atol", atol)
        return _Solve(method, system, rtol, atol, maxiter, callbacks).run()


class _Solve:
    """The state of one call of a solver."""

    def __init__(
        self,
        method: Method,
        system: System,
        rtol: float,
        atol: float,
        maxiter: int,
        callbacks: Callbacks,
    ) -> None:
        self.method = method
        self.system = system
        self.callbacks = callbacks
        self.monitor = current_monitor.get()
        self.maxiter = maxiter
        self.iteration_limit = maxiter * method.iterations_per_count
        self.float_info = ml_dtypes.finfo(system.dtype.part.numpy)
        self.b_norm = system.norm(system.b)
        self.tolerance = max(rtol * self.b_norm, atol)
        self.tolerance_underflows = 0 < self.tolerance < system.least_residual
        self.residuals: list[float] = []
        self.cycle_starts: list[int] = []
        self.move_to(system.zeros() if system.x0 is None or self.b_norm == 0 else system.x0)
        self.residuals.append(self.r_norm)

    @property
    def iterations(self) -> int:
        return len(self.residuals) - 1

    def move_to(self, x: Any) -> None:
        self.x = x
        self.r = self.system.residual(x)
        self.r_norm = self.system.norm(self.r)

    def run(self) -> SolveResult:
        best_x, best_norm = self.x, self.r_norm
        last_progress = self.r_norm
        idle_cycles = 0
        demand = 1
        ending: Status | None = None
        while (status := self.verdict(ending, idle_cycles)) is None:
            ending = self.cycle(self.tolerance / demand)
            if ending is Status.CONVERGED:
                demand = min(2 * demand, _MAX_DEMAND)
            if self.r_norm < best_norm:
                best_x, best_norm = self.x, self.r_norm
            if self.r_norm < _PROGRESS * last_progress:
                last_progress, idle_cycles = self.r_norm, 0
            else:
                idle_cycles += 1
        if status is Status.STAGNATED:
            return self.result(status, best_x, best_norm)
        return self.result(status, self.x, self.r_norm)

    def verdict(self, ending: Status | None, idle_cycles: int) -> Status | None:
        """Why to stop, given how the last cycle ended; None to go on."""
        if not (math.isfinite(self.r_norm) and math.isfinite(self.b_norm)):
            return Status.NOT_FINITE
        if self.r_norm <= self.tolerance:
            return Status.STAGNATED if self.tolerance_underflows else Status.CONVERGED
        if ending is Status.NOT_FINITE:
            return ending
        # A restart cures most breakdowns, but one at the first step would only repeat.
        if ending is Status.BREAKDOWN and (
            self.cycle_starts[-1] == self.iterations or idle_cycles >= _PATIENCE
        ):
            return ending
        if idle_cycles >= _PATIENCE:
            return Status.STAGNATED
        if self.iterations >= self.iteration_limit:
            return Status.MAX_ITERATIONS
        return None

    def cycle(self, goal: float) -> Status | None:
        """Run the recurrence once and move x. Returns the recurrence's own view of the ending."""
        self.cycle_starts.append(self.iterations)
        # Below one rounding error of its starting residual, a recurrence tells nothing about x.
        goal = max(goal, float(self.float_info.eps) * self.r_norm)
        scale = self.residual_scale()
        r = plain.multiply(self.r, 1 / scale, dtype=self.system.dtype)
        last: Step | None = None
        ending = None
        try:
            for step in self.method.steps(self.system, r):
                estimate = step.residual * scale
                if not math.isfinite(estimate):
                    raise Halt(Status.NOT_FINITE)
                last = step
                self.record(estimate, step, scale)
                if estimate <= goal:
                    ending = Status.CONVERGED
                    break
                if self.iterations >= self.iteration_limit:
                    break
        except Halt as halt:
            ending = halt.status
        if last is not None:
            self.move_to(plain.fma(scale, last.correction(), self.x))
            self.residuals[-1] = self.r_norm
            if self.callbacks.x_each_cycle is not None:
                self.callbacks.x_each_cycle(self.system.copy_of(self.x))
        return ending

    def residual_scale(self) -> float:
        """A power of two near norm(r). Dividing by it keeps inner products in range for any b."""
        limit = -int(self.float_info.minexp)  # the scale and its reciprocal stay normal numbers
        exponent = math.frexp(self.r_norm)[1]
        return math.ldexp(1.0, max(-limit, min(exponent, limit)))

    def record(self, estimate: float, step: Step, scale: float) -> None:
        self.residuals.append(estimate)
        if self.monitor is not None:
            self.monitor(self.iterations, estimate, self.tolerance)
        if self.callbacks.relative_residual is not None:
            self.callbacks.relative_residual(estimate / self.b_norm)
        if self.callbacks.x_each_iteration is not None:
            self.callbacks.x_each_iteration(plain.fma(scale, step.correction(), self.x))

    def result(self, status: Status, x: Any, true_residual: float) -> SolveResult:
        info = {
            Status.CONVERGED: 0,
            Status.MAX_ITERATIONS: self.maxiter,
            Status.STAGNATED: max(self.iterations, 1),
            Status.BREAKDOWN: _INFO_BREAKDOWN,
            Status.NOT_FINITE: _INFO_NOT_FINITE,
        }[status]
        return SolveResult(
            x=self.system.shaped_like_b(x),
            info=info,
            status=status,
            iterations=self.iterations,
            true_residual=true_residual,
            tolerance=self.tolerance,
            residuals=tuple(self.residuals),
            restarts=tuple(self.cycle_starts[1:]),
            advice=self.advice(status, true_residual),
        )

    def advice(self, status: Status, true_residual: float) -> str:
        dtype = self.system.dtype.name
        match status:
            case Status.CONVERGED:
                return ""
            case Status.MAX_ITERATIONS if true_residual >= self.residuals[0]:
                return (
                    f"The residual is no smaller than at the start. {self.method.when_slow} "
                    "If the method suits the matrix, raise maxiter or use a better preconditioner."
                )
            case Status.MAX_ITERATIONS:
                return f"Raise maxiter, or use a better preconditioner. {self.method.when_slow}"
            case Status.STAGNATED if self.tolerance_underflows:
                return "A residual this small underflows, so it cannot be checked. Scale b up."
            case Status.STAGNATED:
                return (
                    f"The true residual stopped falling at {true_residual / self.b_norm:.1e} times "
                    f"norm(b). If that is small, it is about the best that {dtype} can do for this "
                    "system: raise rtol. If not, the matrix may be singular or need a better "
                    f"preconditioner. {self.method.when_slow}"
                )
            case Status.BREAKDOWN:
                return f"The method had to divide by zero. {self.method.when_broken}"
            case Status.NOT_FINITE:
                return (
                    "A NaN or an infinity appeared. Look for one in the matrix, the right-hand "
                    "side, the first guess and the preconditioner. If there is none, the iteration "
                    f"overflowed {dtype}: rescale the system, or check that it is not singular."
                )
