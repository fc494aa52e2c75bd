"""The gradient of max pooling."""

from typing import NamedTuple

from samebits._core.dtypes import DType
from samebits._core.layout import Shape
from samebits._plans.work.convolution import Run, Slide


class MaxPoolGradient(NamedTuple):
    """A run's x steps through the gradients of the windows, and its kernel through their indices.
    The slides' images are the result's axes.
    """

    shape: Shape
    dtype: DType
    planes: tuple[Run, ...]
    slides: tuple[Slide, ...]
