"""Conjugate gradients with the rows cut over the ranks: linalg's own solver on a shared system."""

from collections.abc import Callable
from functools import partial
from typing import Any

from samebits._arrays import View, describe_any, gather_any, is_array, reshape
from samebits._arrays.labels import check_labels, is_labelled
from samebits._arrays.parts import as_pairs, is_complex
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT64
from samebits._primitives.sparse.formats import is_sparse
from samebits._primitives.sparse.prepared import csr_of
from samebits._primitives.sparse.product import Csr
from samebits.distributed._groups import link_of
from samebits.distributed._handshake import COUNT, Handshake
from samebits.distributed._ladder import scalar_total
from samebits.distributed._link import Link
from samebits.distributed._reductions import dot_share, norm_share
from samebits.distributed._rows import DenseRows, Halo, SparseRows
from samebits.distributed._share import refuse_recording
from samebits.linalg._cg import CG
from samebits.linalg._operators import ZeroDiagonalError, as_operator
from samebits.linalg._options import check_callback, count_option, tolerance_option
from samebits.linalg._restarts import Callbacks, solve
from samebits.linalg._result import SolveResult
from samebits.linalg._system import System, right_side


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    group: Any,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
) -> SolveResult:
    """`samebits.linalg.cg` with the rows cut over the ranks, and its bits however they are cut.

    Each rank holds m consecutive rows of the n, in rank order; m may be zero.

    Args:
        A: This rank's rows, sparse or dense, of shape (m, n) with the whole matrix's column
            numbers. Or an operator from its part of a vector to its part of the product.
        b: This rank's part of the right-hand side, of shape (m,) or (m, 1).
        x0: Its part of the first guess; zeros by default.
        group: The ranks, which must agree on `rtol`, `atol` and `maxiter`.
        M: An approximate inverse of A in any form that A may take, or "jacobi".
        callback: Called with this rank's part of x after each iteration. Some ranks may omit it.

    Returns:
        The result of `samebits.linalg.cg`, the same on every rank, except that `x` is its own part.
    """
    link = link_of(group)
    with Handshake(link, "cg") as handshake:
        check_callback(callback)
        given = right_side(b)
        refuse_recording("cg", given)
        check_labels("cg", (A, b, M), lambda *_: [["rows", "A"], ["rows"], ["rows", "M"]])
        carrier = link.near(given)
        operands = {"A": _rows_of("A", A, given), "M": _rows_of("M", M, given)}
        handshake.header[COUNT] = given.shape[0]
        handshake.facts |= {
            "b's dtype": given.dtype,
            **_facts("A", operands["A"]),
            **_facts("M", operands["M"]),
            "rtol": tolerance_option("rtol", rtol) + 0.0,
            "atol": tolerance_option("atol", atol) + 0.0,
            "maxiter": None if maxiter is None else count_option("maxiter", maxiter),
            "the engine for their device": carrier.engine,
        }
    counts = handshake.counts
    for name, rows in operands.items():
        if isinstance(rows, Csr | View) and rows.shape[1] != sum(counts):
            raise ValueError(
                f"{name} has {rows.shape[1]} columns, but the ranks hold {sum(counts)} rows in "
                "all. Give each rank its rows of a square matrix, with all of their columns."
            )
    halos = {
        name: Halo(carrier, rows, counts)
        for name, rows in operands.items()
        if isinstance(rows, Csr)
    }

    with Handshake(link, "cg") as handshake:
        for name, rows in operands.items():
            if isinstance(rows, Csr):
                operands[name] = SparseRows(carrier, rows, halos.pop(name))
            elif isinstance(rows, View):
                operands[name] = DenseRows(carrier, rows, counts)
        system = _SharedSystem(link, counts, operands["A"], b, x0, operands["M"])
        handshake.facts["the working dtype"] = system.dtype
        handshake.header[COUNT] = callback is not None
    callbacks = Callbacks(partial(_call_back, link, callback) if any(handshake.counts) else None)
    return solve(CG, system, rtol=rtol, atol=atol, maxiter=maxiter, callbacks=callbacks)


def _call_back(link: Link, callback: Callable[[Any], object] | None, x: Any) -> None:
    """A halo may come next, which a failure cannot stand in for, so all ranks meet here."""
    with Handshake(link, "cg"):
        if callback is not None:
            callback(x)


def _rows_of(name: str, operand: Any, b: View) -> Any:
    """A matrix as checked arrays, and anything else as it is."""
    rows: Csr | View
    if is_sparse(operand):
        rows = csr_of(operand)
    elif is_array(operand) or is_labelled(operand) or isinstance(operand, list | tuple):
        rows = describe_any(operand)
    else:
        if not (name == "M" and isinstance(operand, str | None)):
            _check_operator(name, operand, b.shape[0])
        return operand
    if len(rows.shape) != 2 or rows.shape[0] != b.shape[0]:
        raise ValueError(
            f"{name} has shape {rows.shape} here, but b has {b.shape[0]} elements. Give each rank "
            f"the same rows of {name} as of b."
        )
    gather_any("cg", (rows.values if isinstance(rows, Csr) else rows, b))  # refuses mixed devices
    return rows


def _check_operator(name: str, operand: Any, size: int) -> None:
    """Before any rank calls its own, which may wait for the others."""
    if tuple(getattr(operand, "shape", (size, size))) != (size, size):
        raise ValueError(
            f"{name} is an operator of shape {tuple(operand.shape)}, but b has {size} elements "
            f"here. An operator takes and gives only this rank's part, so it is {size} x {size}."
        )
    as_operator(name, operand, size)


def _facts(name: str, operand: Any) -> dict[str, Any]:
    form = f"the form of {name}"
    if not isinstance(operand, Csr | View):
        return {form: repr(operand) if isinstance(operand, str | None) else "an operator"}
    return {
        form: "a sparse matrix" if isinstance(operand, Csr) else "a dense matrix",
        f"{name}'s dtype": (operand.values if isinstance(operand, Csr) else operand).dtype,
        f"the number of {name}'s columns": operand.shape[1],
    }


class _SharedSystem(System):
    """Vectors are this rank's parts, and scalars are those of the whole vectors.

    An inner product follows every step, so a rank whose step fails can tell the others there.
    """

    def __init__(self, link: Link, counts: list[int], A: Any, b: Any, x0: Any, M: Any) -> None:
        try:
            super().__init__(A, b, x0, M)
        except ZeroDiagonalError as error:
            raise ZeroDiagonalError(sum(counts[: link.rank]) + error.row) from None
        self.unknowns = sum(counts)
        self._link = link

    def multiply(self, v: Array) -> Any:
        with Handshake(self._link, "cg", quiet=True):
            return super().multiply(v)

    def precondition(self, v: Array) -> Any:
        with Handshake(self._link, "cg", quiet=True):
            return super().precondition(v)

    def residual(self, x: Any) -> Any:
        with Handshake(self._link, "cg", quiet=True):
            return super().residual(x)

    def dot(self, u: Array, v: Array) -> float:
        return scalar_total(
            self._link, "cg", lambda: dot_share(_reals(u), _reals(v), FLOAT64, x64=True)
        )

    def norm(self, v: Array) -> float:
        return scalar_total(self._link, "cg", lambda: norm_share(_reals(v), FLOAT64))


def _reals(v: Array) -> Any:
    return reshape(as_pairs(v), (2 * v.shape[0],)) if is_complex(v) else v
