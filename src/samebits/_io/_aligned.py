"""A quick route for rows printed in one fixed format, where each digit has its own position.

The digits make an integer, and one correctly rounded division by an exact power of ten gives the
nearest float64 (Clinger, 1990). So the results are those of any correct parser.
"""

import re

import numpy as np
from numpy.typing import NDArray

from samebits import _ops

_NUMBER = r"([-+ ]?)(\d+)(?:{mark}(\d*))?(?:[eEdD]([-+])(\d{{1,3}}))?"
_MAX_DIGITS = 19  # that fit 64 bits
_EXACT_POWERS = np.array([float(10**k) for k in range(23)])
_PLACES = np.array([10**k for k in reversed(range(_MAX_DIGITS))], np.uint64)
_ZERO, _NINE, _PLUS, _MINUS, _SPACE = b"09+- "


def parse_aligned(text: str, count: int, decimal_mark: str) -> NDArray[np.float64] | None:
    """The numbers, if each line is the first with other digits and signs; otherwise None.

    The caller must know that the first line is a row of `count` numbers.
    """
    width = text.find("\n") + 1
    if not width or len(text) % width or not text.isascii():
        return None
    fields = list(re.finditer(_NUMBER.format(mark=re.escape(decimal_mark)), text[:width]))
    grid = np.frombuffer(text.encode(), np.uint8).reshape(-1, width)
    if len(fields) != count or not _follows_first_row(grid, fields):
        return None

    numbers = np.empty((count, len(grid)))
    for column, field in zip(numbers, fields, strict=True):
        decimals = _positions(field, 3)
        digits = _positions(field, 2) + decimals
        if len(digits) > _MAX_DIGITS:
            return None
        exponents = _integers(grid, _positions(field, 5)).astype(np.int64)
        shifts = len(decimals) - np.where(_is_minus(grid, field, 4), -exponents, exponents)
        column[:] = _ops.divide(_integers(grid, digits), _EXACT_POWERS.take(shifts, mode="clip"))
        beyond = np.flatnonzero((shifts < 0) | (shifts >= len(_EXACT_POWERS)))
        integers = _integers(grid[beyond], digits).tolist()
        pairs = zip(integers, shifts[beyond].tolist(), strict=True)
        column[beyond] = [float(f"{integer}e{-shift}") for integer, shift in pairs]
        np.negative(column, out=column, where=_is_minus(grid, field, 1))
    return numbers.T


def _follows_first_row(grid: NDArray[np.uint8], fields: list[re.Match[str]]) -> bool:
    low, high = grid.min(axis=0), grid.max(axis=0)
    fits = low == high
    digits = [k for field in fields for group in (2, 3, 5) for k in _positions(field, group)]
    fits[digits] = (low[digits] >= _ZERO) & (high[digits] <= _NINE)
    ends = {field.end() for field in fields}  # a sign there would join two numbers
    for group, blank in ((1, _SPACE), (4, _PLUS)):
        signs = [k for field in fields for k in _positions(field, group) if k not in ends]
        found = grid[:, signs]
        fits[signs] = ((found == _MINUS) | (found == _PLUS) | (found == blank)).all(axis=0)
    return bool(fits.all())


def _positions(field: re.Match[str], group: int) -> list[int]:
    return list(range(*field.span(group)))


def _integers(grid: NDArray[np.uint8], digits: list[int]) -> NDArray[np.uint64]:
    places = _PLACES[len(_PLACES) - len(digits) :]
    integers: NDArray[np.uint64] = np.einsum("ij,j->i", grid[:, digits] - _ZERO, places)
    return integers


def _is_minus(grid: NDArray[np.uint8], field: re.Match[str], group: int) -> NDArray[np.bool_]:
    signs: NDArray[np.bool_] = (grid[:, _positions(field, group)] == _MINUS).any(axis=1)
    return signs
