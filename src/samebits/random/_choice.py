"""NumPy's `choice`: a draw of indices, and the entries that they pick."""

import math
import reprlib
from typing import Any

import numpy as np

from samebits._arrays import describe, is_array, like, reshape, token
from samebits._arrays.labels import check_labels
from samebits._arrays.moves import moves_of
from samebits._core.layout import Shape
from samebits._plans.work.codes import Method
from samebits.random import _indices
from samebits.random._address import (
    Address,
    check_rows,
    count_of,
    shape_of,
    whole_number,
    with_rows,
)
from samebits.random._fill import fill


def choice(address: Address, a: Any, size: Any, replace: bool, p: Any, axis: Any) -> Any:
    given = a, p
    if not is_array(a) and (isinstance(a, list | tuple | range) or hasattr(a, "__array__")):
        a = np.asarray(a)
    if not (is_array(a) and a.shape):
        return _draw_indices(address, _population(a), size, replace, p)
    axis = whole_number("choice", "axis", axis)
    if not -a.ndim <= axis < a.ndim:
        raise ValueError(f"choice() got axis={axis} for an array of shape {tuple(a.shape)}.")
    if p is not None:
        check_labels("choice", given, lambda n, m: (range(-(axis % n), n), range(1 - m, 1)))
    if isinstance(a, np.ndarray):
        indices = _draw_indices(address, a.shape[axis], size, replace, p)
        if not isinstance(indices, np.ndarray | np.generic):
            a = like(indices, a)
    else:
        home = token(a)
        address.bind("choice", (home,))  # which refuses a second device
        indices = _draw_indices(address._replace(home=home), a.shape[axis], size, replace, p)
    return moves_of(a).take(a, indices, axis)


def _population(a: Any) -> int:
    try:
        population = whole_number("choice", "a", a)
    except TypeError:
        raise TypeError(
            f"choice() needs an integer, a list or an array for a, not {reprlib.repr(a)}."
        ) from None
    if not 0 <= population <= 2**63:
        raise ValueError(f"choice() needs an integer a to be from 0 to 2**63, not {population}.")
    return population


def _draw_indices(address: Address, population: int, size: Any, replace: bool, p: Any) -> Any:
    shape = with_rows(address.rows, ()) if size is None else shape_of("choice", size)
    check_rows("choice", "size", address.rows, shape)
    in_row = math.prod(shape[address.rows is not None :])
    if in_row and not population:
        raise ValueError("choice() has nothing to draw from, as a is empty.")
    if not replace and in_row > population:
        raise ValueError(
            f"choice() cannot draw {in_row} of {population} entries without replacement. "
            "Draw fewer, or pass replace=True."
        )
    count_of("choice", "the number of elements", math.prod(shape))
    if p is not None:
        _check_weights(describe(p).shape, population, address.rows)
        return reshape(_indices.sample(address, Method.CHOICE, p, in_row, replace), shape)
    if not replace:
        return _indices.subset(address, population, shape)
    _indices.index_type("choice", population, address.bind("choice", ())[0].library.x64)
    return fill(address, Method.CHOICE, (0, max(population, 1)), shape, None)


def _check_weights(shape: Shape, population: int, rows: int | None) -> None:
    allowed = [(population,)] if rows is None else [(population,), (rows, population)]
    if shape not in allowed:
        raise ValueError(
            f"choice() needs p of shape {' or '.join(map(str, allowed))}, not {shape}. "
            "For many lines of weights, use sample()."
        )
