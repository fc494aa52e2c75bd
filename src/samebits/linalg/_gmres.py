"""Restarted GMRES: Saad and Schultz's method, with modified Gram-Schmidt and Givens rotations.

It is preconditioned on the right, so the residual that it minimises is that of A x = b itself.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal

from samebits._primitives import plain
from samebits._primitives.scalars import inner, norm
from samebits.linalg._method import Halt, Method, Step, divisor
from samebits.linalg._options import check_callback, count_option
from samebits.linalg._restarts import Callbacks, solve
from samebits.linalg._result import SolveResult, Status
from samebits.linalg._scalars import over, times
from samebits.linalg._system import System

_DEFAULT_RESTART = 20


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = _DEFAULT_RESTART,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: Literal["pr_norm", "x"] | None = None,
) -> SolveResult:
    """Solve A x = b for any square A, with the same bits on every device.

    The guarantees, the result and the other arguments are those of `cg`.

    Args:
        restart: Iterations between restarts, and so the number of vectors kept.
        maxiter: As in SciPy, it counts restart cycles: at most ``maxiter * restart`` iterations
            are done. 10 n by default.
        callback_type: What the callback gets. "pr_norm", the default: the residual norm over
            ``norm(b)``, after each iteration. "x": the current x, after each cycle.

    >>> x, info = gmres([[0.0, 1.0], [2.0, 3.0]], [2.0, 8.0])
    >>> x.round(12).tolist(), info
    ([1.0, 2.0], 0)
    """
    check_callback(callback)
    if callback_type == "x":
        callbacks = Callbacks(x_each_cycle=callback)
    elif callback_type in ("pr_norm", None):
        callbacks = Callbacks(relative_residual=callback)
    else:
        raise ValueError(f"callback_type must be 'pr_norm' or 'x', but got {callback_type!r}.")
    restart = count_option("restart", _DEFAULT_RESTART if restart is None else restart)
    system = System(A, b, x0, M)
    restart = max(min(restart, system.size), 1)
    method = Method(
        partial(_steps, restart=restart),
        when_slow=f"gmres may need a restart length above {restart}."
        if restart < system.size
        else "A longer restart cannot help, since this one spans the whole space.",
        when_broken="The matrix or the preconditioner is singular; there may be no solution.",
        iterations_per_count=restart,
    )
    return solve(method, system, rtol=rtol, atol=atol, maxiter=maxiter, callbacks=callbacks)


def _steps(system: System, r: Any, *, restart: int) -> Iterator[Step]:
    basis: list[Any] = []
    triangle: list[list[complex]] = []  # the Hessenberg matrix after the rotations, by columns
    rotations: list[tuple[complex, float]] = []
    w, w_norm = r, norm(r)
    g: list[complex] = [w_norm]  # the least-squares right-hand side; its last entry is the residual
    for j in range(restart):
        basis.append(plain.divide(w, divisor(w_norm)))
        w = system.multiply(system.precondition(basis[j]))
        h = []
        for v in basis:
            h.append(inner(v, w))
            w = plain.fma(-h[-1], v, w)
        w_norm = norm(w)
        if not math.isfinite(w_norm):
            raise Halt(Status.NOT_FINITE)

        for i, (c, s) in enumerate(rotations):
            upper = times(c.conjugate(), h[i]) + times(s, h[i + 1])
            h[i], h[i + 1] = upper, times(c, h[i + 1]) - times(s, h[i])
        length = _hypotenuse(h[j], w_norm)
        c, s = over(h[j], length), w_norm / length
        h[j] = length
        rotations.append((c, s))
        triangle.append(h)
        g[j:] = times(c.conjugate(), g[j]), -s * g[j].real
        yield Step(abs(g[-1]), partial(_correction, system, basis, triangle, g[:-1]))


def _hypotenuse(h: complex, w: float) -> float:
    """sqrt(|h|^2 + w^2) without overflow. The bits of math.hypot vary with the Python version."""
    largest = divisor(max(abs(h.real), abs(h.imag), abs(w)))
    a, b, c = h.real / largest, h.imag / largest, w / largest
    return largest * math.sqrt(a * a + b * b + c * c)


def _correction(
    system: System, basis: list[Any], triangle: list[list[complex]], g: list[complex]
) -> Any:
    """M V y, where y solves the leading len(g) rows of the triangular system."""
    y = list(g)
    combination = system.zeros()
    for j in reversed(range(len(y))):
        y[j] = over(y[j], triangle[j][j])
        for i in range(j):
            y[i] -= times(triangle[j][i], y[j])
        combination = plain.fma(y[j], basis[j], combination)
    return system.precondition(combination)
