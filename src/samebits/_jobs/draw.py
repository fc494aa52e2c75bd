"""One step of a random draw."""

import dataclasses

from samebits._dtypes import DType
from samebits._jobs.layout import Shape


@dataclasses.dataclass(frozen=True)
class Draw:
    shape: Shape
    dtype: DType
