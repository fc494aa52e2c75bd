"""Arrays of independent draws."""

import functools
import math
from typing import Any

from samebits._core.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    DType,
    resolve,
    result_type,
)
from samebits._core.layout import Axis, Shape, broadcast_strides, coalesce
from samebits._core.settings import cached_plan
from samebits._plans import Backend, BadStructure, Job
from samebits._plans.work.codes import Method
from samebits._plans.work.draw import Argument, Dirichlet, Fill
from samebits._primitives.shapes import broadcast_shape, check_broadcasts_to
from samebits.random import _parameters
from samebits.random._address import (
    Address,
    AddressKey,
    Number,
    Signature,
    check_rows,
    count_of,
    shape_of,
    signatures,
    values_of,
    with_rows,
)

_ZERO = Number(0, FLOAT64)  # stands in for an array of loc


def fill(
    address: Address,
    method: Method,
    values: tuple[Any, Any],
    size: Any,
    dtype: Any,
    endpoint: bool = False,
) -> Any:
    name = method.call
    operands = [
        _parameters.read(method, what, _parameters.plain(value))
        for what, value in zip(_parameters.NAMES[method.formula], values, strict=True)
    ]
    if size is not None:
        size = shape_of(name, size)
    lead, views = address.bind(name, operands)
    first, second = operands
    # The scale alone can make a normal distribution invalid.
    known = type(second) is Number and (type(first) is Number or method is Method.NORMAL)
    job = _plan(
        lead.backend,
        address.key(views),
        method,
        signatures(views[3:]),
        size,
        None if dtype is None else resolve(dtype),
        endpoint,
        not known,
        lead.library.x64,
    )
    if known:
        _check_numbers(
            method, first if type(first) is Number else _ZERO, second, job.dtype, endpoint
        )
    try:
        return lead.library.run(job, lead, views)
    except BadStructure:
        pass
    low, high = map(values_of, operands)
    _parameters.check(method, low, high, job.dtype, endpoint)
    raise ValueError(f"{name}() got invalid parameters, which changed during the call.")


@functools.lru_cache(maxsize=512)
def _check_numbers(
    method: Method, first: Number, second: Number, dtype: DType, endpoint: bool
) -> None:
    _parameters.check(method, values_of(first), values_of(second), dtype, endpoint)


def _result_type(method: Method, dtype: DType | None, x64: bool) -> DType:
    name = method.call
    if method is Method.BERNOULLI:
        return BOOL
    if method.formula not in (Method.INTEGERS, Method.POISSON, Method.BINOMIAL):
        return result_type(name, FLOAT64, dtype, x64)
    if not (dtype is None or dtype.is_integer or (dtype is BOOL and method is Method.INTEGERS)):
        raise TypeError(f"{name}() needs an integer dtype, not {dtype}. Convert its result.")
    return result_type(name, BOOL if dtype is BOOL else INT64, dtype, x64)


@cached_plan
def _plan(
    backend: Backend,
    key: AddressKey,
    method: Method,
    parameters: tuple[Signature, ...],
    size: Shape | None,
    dtype: DType | None,
    endpoint: bool,
    validates: bool,
    x64: bool,
) -> Job:
    name = method.call
    layouts = [layout for layout, _ in parameters]
    if size is None:
        size = with_rows(key.rows, broadcast_shape(name, *(layout[0] for layout in layouts)))
    count_of(name, "the number of elements", math.prod(size))
    check_rows(name, "the shape of the result", key.rows, size)
    for what, layout in zip(_parameters.NAMES[method.formula], layouts, strict=True):
        check_broadcasts_to(name, what, layout[0], size)
    steps = zip(size, *(broadcast_strides(layout, size) for layout in layouts), strict=True)
    axes = coalesce(reversed([Axis(*step) for step in steps]))
    first, second = (Argument(layout[2], immediate) for layout, immediate in parameters)
    return backend.draw(
        (Dirichlet if method is Method.DIRICHLET else Fill)(
            size,
            _result_type(method, dtype, x64),
            key.source(method),
            endpoint,
            (first, second),
            axes if any(axis.reach for axis in axes) else (),
            validates,
        )
    )
