"""The enumerations that Python shares with the kernels."""

import enum

from samebits._core.locks import made_once
from samebits._core.schema import constant

NO_TYPE = constant("arith/element.h", "kAny")


class _Code(enum.IntEnum):
    @staticmethod
    def _generate_next_value_(name: str, *_: object) -> int:
        return constant("jobs/elementwise.h", "k" + name.title().replace("_", ""))


class Terms(_Code):
    VALUES = enum.auto()
    MAGNITUDES = enum.auto()
    SQUARES = enum.auto()
    PRODUCTS = enum.auto()
    MOMENTS = enum.auto()  # values and squares
    LARGEST = enum.auto()


class Finish(_Code):
    SUM = enum.auto()
    MEAN = enum.auto()
    ROOT = enum.auto()
    VARIANCE = enum.auto()
    DEVIATION = enum.auto()
    WORDS = enum.auto()
    ESTIMATE = enum.auto()


class Grade(_Code):
    ROUGH = enum.auto()
    COMPENSATED = enum.auto()
    CAREFUL = enum.auto()


class Operation(_Code):
    CONVERT = enum.auto()
    SQRT = enum.auto()
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    FMA = enum.auto()


class Fault(_Code):
    BAD_INDEX = enum.auto()
    BAD_POINTERS = enum.auto()
    BAD_PARAMETERS = enum.auto()
    BAD_WEIGHTS = enum.auto()

    @property
    def description(self) -> str:
        return (
            "an index out of range",
            "corrupt row pointers",
            "invalid parameters of a distribution",
            "weights that cannot be drawn from",
        )[self - 1]


class Method(enum.IntEnum):
    """Each method of a generator has Philox keys of its own. These numbers are frozen."""

    RANDOM = 0
    UNIFORM = 1
    NORMAL = 2
    INTEGERS = 3
    BERNOULLI = 4
    PERMUTATION = 5
    SAMPLE = 6
    SAMPLE_DISTINCT = 7
    STANDARD_NORMAL = 8
    EXPONENTIAL = 9
    GAMMA = 10
    BETA = 11
    DIRICHLET = 12
    POISSON = 13
    BINOMIAL = 14
    CHOICE = 15
    MULTIVARIATE_NORMAL = 16

    @made_once
    def call(self) -> str:
        return self.name.lower()

    @made_once
    def formula(self) -> "Method":
        """The method whose formula fills an array from this one's words."""
        return {
            Method.RANDOM: Method.UNIFORM,
            Method.STANDARD_NORMAL: Method.NORMAL,
            Method.MULTIVARIATE_NORMAL: Method.NORMAL,
            Method.CHOICE: Method.INTEGERS,
        }.get(self, self)
