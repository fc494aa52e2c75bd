"""Assertions for test suites."""

import typing as _typing

from samebits._arrays.diff import diff as _diff
from samebits._checker.judge import judge as _judge

__all__ = ["assert_rounding", "assert_same_bits"]


def assert_same_bits(a: object, b: object, /) -> None:
    """Raise AssertionError unless a and b have the same structure, shapes, dtypes and bits.

    They may be arrays of different libraries and devices, or nested containers of arrays. All NaNs
    count as one value; -0 and +0 differ. The message is the report of `samebits.diff`: how many
    elements differ, and the first of them in hexadecimal with its distance in ulps.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    if difference := _diff(a, b):
        raise AssertionError(str(difference))


def assert_rounding(result: object, op: object, /, *args: object, **options: _typing.Any) -> None:
    """Raise AssertionError unless `result` is `op(*args)` up to rounding, as `samebits.judge` says.

    A result that cannot be judged fails too. The message is the finding.
    """
    __tracebackhide__ = True
    if not (finding := _judge(result, op, *args, **options)).ok:
        raise AssertionError(str(finding))
