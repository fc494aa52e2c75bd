"""BiCGSTAB: van der Vorst's stabilised biconjugate gradients, preconditioned on the right."""

from collections.abc import Callable, Iterator
from typing import Any

from samebits._primitives import plain
from samebits._primitives.scalars import inner, norm
from samebits.linalg._method import Method, Step, divisor
from samebits.linalg._options import check_callback
from samebits.linalg._restarts import Callbacks, solve
from samebits.linalg._result import SolveResult
from samebits.linalg._scalars import over, times
from samebits.linalg._system import System


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
) -> SolveResult:
    """Solve A x = b for any square A, with the same bits on every device.

    An iteration applies A and M twice each, and memory does not grow. The residual may jump about,
    and the method can break down where `gmres` would not. The arguments, the guarantees and the
    result are those of `cg`.

    >>> x, info = bicgstab([[4.0, 1.0], [2.0, 3.0]], [6.0, 8.0])
    >>> x.round(12).tolist(), info
    ([1.0, 2.0], 0)
    """
    check_callback(callback)
    callbacks = Callbacks(x_each_iteration=callback)
    system = System(A, b, x0, M)
    return solve(_BICGSTAB, system, rtol=rtol, atol=atol, maxiter=maxiter, callbacks=callbacks)


def _steps(system: System, r: Any) -> Iterator[Step]:
    d = system.zeros()
    shadow = p = r
    rho = divisor(inner(shadow, r))
    while True:
        y = system.precondition(p)
        v = system.multiply(y)
        alpha = over(rho, divisor(inner(shadow, v)))
        s = plain.fma(-alpha, v, r)
        z = system.precondition(s)
        t = system.multiply(z)
        t_norm = norm(t)  # not dot(t, t), which overflows for a matrix of large entries
        # t is zero when the half step has solved the system, which is no breakdown.
        omega = over(over(inner(t, s), t_norm), t_norm) if t_norm != 0 else 0.0
        d = plain.fma(omega, z, plain.fma(alpha, y, d))
        r = plain.fma(-omega, t, s)
        yield Step.of(norm(r), d)

        previous_rho, rho = rho, divisor(inner(shadow, r))
        beta = times(over(rho, previous_rho), over(alpha, divisor(omega)))
        p = plain.fma(beta, plain.fma(-omega, v, p), r)


_BICGSTAB = Method(
    _steps,
    when_slow="gmres is slower by the iteration, but its residual does not grow.",
    when_broken="Use gmres, which breaks down only on a singular system.",
)
