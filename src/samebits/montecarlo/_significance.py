"""Whether two means differ: Welch's t test, with Holm's correction for the number of tests."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from samebits.montecarlo._columns import Series
from samebits.montecarlo._estimate import Estimate

# An error bar is itself noisy, and more so when autocorrelations are summed into it. Both numbers
# were chosen on simulated series, to hold false alarms at the stated rate.
_SAMPLES_PER_DEGREE = 3
_MAX_SHORT_RUN_TIME = 4

ROUNDING = 1e-6  # a few last places of float32
_MIN_CONSTANT_ROWS = 3
_JITTER = 2.0**-40  # what averaging many equal numbers may add to them
_SAME_CONSTANT = 1e-12
_MIN_PRINTED_DIGITS = 6
_PRINTED_ROWS = 8


class Test(NamedTuple):
    """Between equal runs, difference / scale follows Student's t."""

    difference: float
    scale: float
    degrees: float

    @property
    def p_value(self) -> float:
        from scipy.special import stdtr

        return float(2 * stdtr(self.degrees, -abs(self.difference) / self.scale))

    def least_difference(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(-stdtrit(self.degrees, level / 2) * self.scale)


def welch(a: Estimate, b: Estimate) -> Test | None:
    """None if neither run shows any noise to judge by."""
    (scale_a, degrees_a), (scale_b, degrees_b) = _uncertainty(a), _uncertainty(b)
    scale = math.hypot(scale_a, scale_b)
    if not 0 < scale < math.inf or (is_constant(a) and is_constant(b)):
        return None
    degrees = 1 / ((scale_a / scale) ** 4 / degrees_a + (scale_b / scale) ** 4 / degrees_b)
    return Test(b.mean - a.mean, scale, degrees)


def row_by_row(differences: Estimate, a: Estimate) -> Test:
    """For runs along one path, whose noise cancels. Mere rounding is not held against them."""
    scale, degrees = _uncertainty(differences)
    return Test(differences.mean, max(scale, ROUNDING * (abs(a.mean) + a.std)), degrees)


def _uncertainty(run: Estimate) -> tuple[float, float]:
    if run.reliable:
        return run.error, (run.independent_rows - 1) / _SAMPLES_PER_DEGREE
    # A short run may be no better than one row, and shows less than the full spread of rows.
    degrees = max(run.count - 1, 1)
    widening = min(run.autocorrelation_time, _MAX_SHORT_RUN_TIME) * run.count / degrees
    return run.std * math.sqrt(widening), degrees


def holm_levels(tests: Mapping[str, Test], alpha: float) -> dict[str, float]:
    """The p-value that each test must stay under, for a chance of alpha that any does by luck."""
    levels, remaining = {}, len(tests)
    for name in sorted(tests, key=lambda name: tests[name].p_value):
        levels[name] = alpha / remaining
        remaining -= tests[name].p_value < levels[name]
    return levels


def is_constant(run: Estimate) -> bool:
    return run.count >= _MIN_CONSTANT_ROWS and run.std <= _JITTER * abs(run.mean)


def rounding_of(constant: float, neighbours: Sequence[Series]) -> float:
    """How far saving may have moved a number: as float32, or as decimals of few digits.

    Zeros at its end are lost, so the noisy columns beside it show how many digits were printed.
    """
    size = abs(constant)
    if size == 0:
        return 0.0
    digits, exponent = _digits_and_exponent(size)
    last_place = exponent - max(digits, _MIN_PRINTED_DIGITS) + 1
    seen = [_digits_and_exponent(x) for values in neighbours for x in values[:_PRINTED_ROWS] if x]
    if len(seen) >= _PRINTED_ROWS and (finest := min(e - d + 1 for d, e in seen)) < 0:
        as_printed = max(finest, exponent - max(d for d, _ in seen) + 1)  # by %f or by %g
        last_place = max(last_place, min(as_printed, exponent - digits + 1))
    is_float32 = (math.frexp(size)[0] * 2**24).is_integer()
    relative = 2.0**-24 if is_float32 else _SAME_CONSTANT
    return max(0.5 * 10.0**last_place, relative * size)


def _digits_and_exponent(value: float) -> tuple[int, int]:
    mantissa, exponent = np.format_float_scientific(abs(value)).split("e")
    return len(mantissa) - 1, int(exponent)
