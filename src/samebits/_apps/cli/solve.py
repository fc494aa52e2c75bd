"""``samebits solve``: a linear system from files."""

import io
import textwrap
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from samebits import linalg
from samebits._apps.cli.destinations import check_destinations, printing_beside
from samebits._apps.cli.exits import FINDING
from samebits._apps.cli.output import JsonFlag, print_json, printing_warnings
from samebits._apps.cli.plot_files import check_plot_format, save_plot
from samebits._apps.cli.progress import busy, solver_progress
from samebits._arrays import place, to_numpy_any
from samebits._arrays.fingerprint import fingerprint
from samebits._core.outputs import is_stream, write_whole
from samebits._core.printable import printable
from samebits._primitives.scalars import norm
from samebits._primitives.sparse.prepared import prepare_on
from samebits.linalg._operators import ZeroDiagonalError
from samebits.linalg._options import tolerance_option

_LABEL_WIDTH = 15
_LINE_WIDTH = 80


class Method(StrEnum):
    CG = "cg"
    BICGSTAB = "bicgstab"
    GMRES = "gmres"


class Preconditioner(StrEnum):
    JACOBI = "jacobi"
    NONE = "none"


def solve(
    matrix: Annotated[
        Path, typer.Argument(help="A: Matrix Market (.mtx, .mtx.gz), SciPy's .npz, or .npy.")
    ],
    rhs: Annotated[
        Path | None, typer.Option(help="b: .mtx, .npy or plain text.", show_default="ones")
    ] = None,
    method: Annotated[
        Method,
        typer.Option(
            help="cg needs a symmetric or Hermitian positive definite matrix.", case_sensitive=False
        ),
    ] = Method.CG,
    precond: Annotated[
        Preconditioner, typer.Option(help="The preconditioner.", case_sensitive=False)
    ] = Preconditioner.JACOBI,
    rtol: Annotated[float, typer.Option(help="Tolerance relative to norm(b).")] = 1e-5,
    atol: Annotated[float, typer.Option(help="Absolute tolerance.")] = 0.0,
    maxiter: Annotated[
        int | None,
        typer.Option(min=1, help="Most iterations; for gmres, cycles.", show_default="10 n"),
    ] = None,
    restart: Annotated[
        int | None, typer.Option(min=1, help="Iterations in a cycle of gmres.", show_default="20")
    ] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")] = "cpu",
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="Save x in this .npy file.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the residuals in this .png, .svg or .pdf file.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Solve A x = b in float64 or complex128, with the same bits on every device and thread count.

    The exit status is 0 if the true residual meets the tolerance, 1 if not, and 2 for bad input.
    """
    options: dict[str, Any] = {
        "rtol": tolerance_option("--rtol", rtol),
        "atol": tolerance_option("--atol", atol),
        "maxiter": maxiter,
        "M": "jacobi" if precond is Preconditioner.JACOBI else None,
    }
    if restart is not None:
        if method is not Method.GMRES:
            raise ValueError(
                "--restart applies only to gmres. Add --method gmres, or leave it out."
            )
        options["restart"] = restart
    _check_formats(output, plot)
    outputs = {"--output": output, "--plot": plot}
    check_destinations(outputs, [matrix, rhs], as_json)

    with printing_warnings(), busy(f"Reading {matrix}"):
        a, b = _read_system(matrix, rhs)
        b_on_device, a_on_device = place(b, device), prepare_on(a, device)
    start = time.perf_counter()
    try:
        with solver_progress(method.value):
            result = getattr(linalg, method.value)(a_on_device, b_on_device, **options)
    except ZeroDiagonalError as error:
        raise ValueError(
            f"{printable(matrix)}: the Jacobi preconditioner divides by the diagonal, which is "
            f"zero in row {error.row + 1}. Use --precond none, with --method gmres or bicgstab."
        ) from None
    seconds = time.perf_counter() - start

    x, b_norm = to_numpy_any(result.x), norm(b)
    report = {
        "matrix": str(matrix),
        "rows": len(b),
        "entries": int(a.nnz),
        "method": method.value,
        "preconditioner": precond.value,
        "device": device,
        "status": result.status.value,
        "iterations": result.iterations,
        "restarts": len(result.restarts),
        "true_residual": result.true_residual,
        "relative_residual": result.true_residual / (b_norm or 1.0),
        "tolerance": result.tolerance,
        "fingerprint": fingerprint(x),
        "seconds": seconds,
        "advice": result.advice,
    }
    if output is not None:
        np.save(saved := io.BytesIO(), x)
        write_whole(output, saved.getvalue())
    if plot is not None:
        _save_plot(plot, result, b_norm, f"{printable(matrix.name)}, {_method_text(report)}")
    if as_json:
        print_json(report)
    else:
        with printing_beside(outputs.values()):
            _print_summary(report | {"matrix": printable(matrix)})
    if result.status is not linalg.Status.CONVERGED:
        raise typer.Exit(FINDING)


def _check_formats(output: Path | None, plot: Path | None) -> None:
    if output is not None and output.suffix != ".npy" and not is_stream(output):
        raise ValueError(
            f"{printable(output)}: the solution is saved in NumPy's format. End the name in .npy."
        )
    if plot is not None:
        check_plot_format(plot)


def _read_system(matrix: Path, rhs: Path | None) -> tuple[Any, NDArray[Any]]:
    from samebits._io import read_matrix, read_vector

    a = read_matrix(matrix)
    height, width = a.shape
    if height != width:
        hint = " If this is the right-hand side, pass it with --rhs." if width == 1 else ""
        raise ValueError(
            f"{printable(matrix)}: the matrix must be square, but is {height} x {width}.{hint}"
        )
    return a, np.ones(height) if rhs is None else read_vector(rhs, height)


def _save_plot(path: Path, result: linalg.SolveResult, b_norm: float, subject: str) -> None:
    from samebits._apps.cli.residual_plot import draw_residuals

    title = f"{subject}\n{result.status} after {result.iterations:,} iterations"
    save_plot(draw_residuals(result, b_norm, title), path)


def _method_text(report: dict[str, Any]) -> str:
    jacobi = report["preconditioner"] == Preconditioner.JACOBI
    return f"{report['method']} with {'the Jacobi' if jacobi else 'no'} preconditioner"


def _print_summary(report: dict[str, Any]) -> None:
    lines = {
        "matrix": "{matrix}, {rows:,} x {rows:,}, {entries:,} entries",
        "method": _method_text(report) + ", on {device}",
        "status": "{status}",
        "iterations": "{iterations:,} in {seconds:.2f} s",
        "true residual": "{true_residual:.3e} ({relative_residual:.3e} of norm(b))",
        "tolerance": "{tolerance:.3e}",
        "fingerprint": "{fingerprint}",
    }
    for label, template in lines.items():
        print(label.ljust(_LABEL_WIDTH) + template.format(**report))
    if report["advice"]:
        label, indent = "advice".ljust(_LABEL_WIDTH), " " * _LABEL_WIDTH
        advice = report["advice"]
        print(textwrap.fill(advice, _LINE_WIDTH, initial_indent=label, subsequent_indent=indent))
