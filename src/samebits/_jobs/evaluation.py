"""An elementary function over broadcast operands."""

import dataclasses

from samebits._dtypes import DType
from samebits._jobs.layout import Shape


@dataclasses.dataclass(frozen=True)
class Evaluation:
    shape: Shape
    dtype: DType
