"""How the rows of fft.txt call samebits. Complex inputs and results are pairs of real numbers."""

import functools
from collections.abc import Callable
from typing import Any

from samebits import fft
from samebits._arrays.parts import as_pairs, from_pairs, is_complex

NAMES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fftn", "rfftn", "irfftn")


def in_pairs(name: str, transform: Callable[..., Any], x: Any, norm: int = 0, **rest: Any) -> Any:
    operand = x if name.startswith(("rfft", "ihfft")) else from_pairs(x)
    result = transform(operand, norm=("backward", "ortho", "forward")[norm], **rest)
    return as_pairs(result) if is_complex(result) else result


OPERATIONS: dict[str, Callable[..., Any]] = {
    name: functools.partial(in_pairs, name, getattr(fft, name)) for name in NAMES
}
