"""Draws whose last axis is one vector: Dirichlet and multivariate normal."""

import math
import numbers
import warnings
from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, describe, like, reshape, to_numpy
from samebits._arrays.labels import check_labels
from samebits._core.dtypes import FLOAT32, FLOAT64, DType, resolve, result_type
from samebits._core.layout import Axis, Layout, Shape, coalesce
from samebits._core.settings import cached_plan
from samebits._plans import Backend, BadStructure, Job, default_float_mode
from samebits._plans.work.codes import Method
from samebits._plans.work.draw import Covariance
from samebits._primitives import plain
from samebits._primitives.shapes import broadcast_shape, check_broadcasts_to
from samebits.random._address import Address, check_rows, shape_of, with_rows
from samebits.random._fill import fill

NAME = Method.MULTIVARIATE_NORMAL.call
MOST_TOLERANCE = 0.125


def _leading_shape(name: str, address: Address, size: Any, **leading: Shape) -> Shape:
    """Of the result, from the axes of the parameters that lie before their vectors or matrices."""
    if size is None:
        shape = with_rows(address.rows, broadcast_shape(name, *leading.values()))
    else:
        shape = shape_of(name, size)
    check_rows(name, "the shape before the last axis", address.rows, shape)
    for what, own in leading.items():
        check_broadcasts_to(name, f"the leading axes of {what}", own, shape)
    return shape


def dirichlet(address: Address, alpha: Any, size: Any, dtype: Any) -> Any:
    shape = describe(alpha).shape
    if shape[-1:] in ((), (0,)):
        raise ValueError(
            f"dirichlet() needs components along the last axis of alpha, and got shape {shape}."
        )
    leading = _leading_shape("dirichlet", address, size, alpha=shape[:-1])
    return fill(address, Method.DIRICHLET, (alpha, 0.0), (*leading, shape[-1]), dtype)


def read_options(check_valid: Any, tol: Any, method: Any) -> tuple[str, float | None]:
    for what, value, allowed in (
        ("check_valid", check_valid, ("raise", "warn", "ignore")),
        ("method", method, ("cholesky", "svd", "eigh")),
    ):
        if not isinstance(value, str) or value not in allowed:
            raise ValueError(f"{NAME}() needs {what} to be one of {allowed}, not {value!r}.")
    if tol is not None and not (
        isinstance(tol, numbers.Real) and 0 <= float(tol) <= MOST_TOLERANCE
    ):
        raise ValueError(f"{NAME}() needs tol to be from 0 to {MOST_TOLERANCE}, not {tol!r}.")
    return check_valid, None if tol is None else float(tol)


def multivariate_normal(
    address: Address, mean: Any, cov: Any, size: Any, check: str, tol: float | None, dtype: Any
) -> Any:
    lead, (*_, means, matrices) = address.bind(NAME, (mean, cov))
    order = means.shape[-1] if means.shape else 0
    if not order or matrices.shape[-2:] != (order, order):
        raise ValueError(
            f"{NAME}() needs a mean of shape (..., n) and a cov of shape (..., n, n), with n at "
            f"least 1, and got {means.shape} and {matrices.shape}."
        )
    check_labels(NAME, (mean, cov), lambda n, m: (range(-n, 0), range(1 - m, 1)))
    leading = _leading_shape(NAME, address, size, mean=means.shape[:-1], cov=matrices.shape[:-2])
    result = result_type(NAME, FLOAT64, None if dtype is None else resolve(dtype), lead.library.x64)
    working = FLOAT64 if result is FLOAT64 else FLOAT32
    try:
        factor = transposed_factor(cov, working, tol, check != "ignore")
    except NotCovariance as error:
        if check == "raise":
            raise
        warnings.warn(str(error), RuntimeWarning, stacklevel=4)
        factor = transposed_factor(cov, working, tol, False)
    address = address._replace(home=lead.array)
    noise = fill(address, Method.MULTIVARIATE_NORMAL, (0.0, 1.0), (*leading, order), working)
    mean, factor = (
        like(noise, x) if isinstance(x, np.ndarray) and not isinstance(noise, np.ndarray) else x
        for x in (plain.astype(mean, working), factor)
    )
    if len(matrices.shape) == 2:
        return plain.matmul(noise, factor, add=mean, dtype=result)
    noise, mean = (reshape(x, (*x.shape[:-1], 1, order)) for x in (noise, mean))
    return reshape(plain.matmul(noise, factor, add=mean, dtype=result), (*leading, order))


class NotCovariance(ValueError):
    """A finite matrix that is not symmetric, or not positive semidefinite."""


def transposed_factor(cov: Any, dtype: DType, tol: float | None = None, checks: bool = True) -> Any:
    view = describe(cov)
    if tol is None:
        tol = math.sqrt(2.0 ** (1 - (view.dtype if view.dtype.is_float else FLOAT64).precision))
    if (factor := _factor_or_none(view, dtype, tol, checks)) is None:
        raise _bad_covariance(to_numpy(cov), tol)
    return factor


def _factor_or_none(cov: View, dtype: DType, tol: float, checks: bool) -> Any:
    job = _plan_factor(cov.backend, cov.layout, dtype, tol, checks)
    try:
        return cov.library.run(job, cov, [cov])
    except BadStructure:
        return None


@cached_plan
def _plan_factor(backend: Backend, cov: Layout, dtype: DType, tol: float, checks: bool) -> Job:
    shape, strides, matrix_type = cov
    axes = coalesce(reversed([Axis(*step) for step in zip(shape[:-2], strides, strict=False)]))
    return backend.draw(Covariance(shape, dtype, matrix_type, strides[-2:], axes, tol, checks))


def _bad_covariance(cov: HostArray, tol: float) -> ValueError:
    with default_float_mode(), np.errstate(all="ignore"):
        cov = cov.astype(np.float64)
        variances, order = np.maximum(np.diagonal(cov, 0, -2, -1), 0)[..., None], cov.shape[-1]
        floor = (min(tol, 256 * tol * tol) + order * 2.0**-50) * variances.max(-2, keepdims=True)
        allowed = tol * (np.sqrt(variances) * np.sqrt(variances).swapaxes(-1, -2)) + floor
        is_lopsided = abs(cov - cov.swapaxes(-1, -2)) > allowed
        is_negative = (cov < -floor) & np.eye(order, dtype=bool)

    def first(where: Any) -> str:
        index = tuple(np.argwhere(where)[0].tolist())
        return f"{NAME}() got cov{list(index)} = {cov[index]}"

    if not np.isfinite(cov).all():
        return ValueError(f"{first(~np.isfinite(cov))}. A covariance must be finite.")
    if is_negative.any():
        return NotCovariance(f"{first(is_negative)}. A variance must not be negative.")
    if is_lopsided.any():
        return NotCovariance(
            f"{first(is_lopsided)}, which is not its mirror image to within tol = {tol:.2g}. "
            "A covariance is symmetric: pass (cov + cov.mT) / 2, or a greater tol."
        )
    where = ""
    if cov.ndim > 2:
        views = ((k, describe(cov[k])) for k in np.ndindex(cov.shape[:-2]))
        refused = (k for k, view in views if _factor_or_none(view, FLOAT64, tol, True) is None)
        where = f" at {list(next(refused, ()))}"
    return NotCovariance(
        f"{NAME}() got a cov{where} that is not positive semidefinite to within tol = {tol:.2g}. "
        "If it was computed with less precision than its type has, pass a greater tol; or add a "
        "little to its diagonal."
    )
