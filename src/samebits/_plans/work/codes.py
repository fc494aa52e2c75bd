"""The enumerations that Python shares with the kernels, in the kernels' order."""

import enum

from samebits._core.locks import made_once

NO_TYPE = -1


class Terms(enum.IntEnum):
    VALUES = 0
    MAGNITUDES = 1
    SQUARES = 2
    PRODUCTS = 3
    MOMENTS = 4  # values and squares
    LARGEST = 5


class Finish(enum.IntEnum):
    SUM = 0
    MEAN = 1
    ROOT = 2
    VARIANCE = 3
    DEVIATION = 4
    WORDS = 5
    ESTIMATE = 6


class Grade(enum.IntEnum):
    ROUGH = 0
    COMPENSATED = 1
    CAREFUL = 2


class Operation(enum.IntEnum):
    CONVERT = 0
    SQRT = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5
    FMA = 6


class Fault(enum.IntEnum):
    BAD_INDEX = 1
    BAD_POINTERS = 2
    BAD_PARAMETERS = 3
    BAD_WEIGHTS = 4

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

    @made_once
    def call(self) -> str:
        return self.name.lower()
