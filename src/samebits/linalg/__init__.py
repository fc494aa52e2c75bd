"""Krylov solvers with SciPy's interface and the same bits on every device.

Each solver is one fixed formula of correctly rounded primitives, so its result is portable, but it
is not the correctly rounded solution. "Converged" always refers to the true residual.
"""

from samebits.linalg._bicgstab import bicgstab
from samebits.linalg._cg import cg
from samebits.linalg._gmres import gmres
from samebits.linalg._result import SolveResult, Status

__all__ = ["SolveResult", "Status", "bicgstab", "cg", "gmres"]
