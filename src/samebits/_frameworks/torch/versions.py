"""The releases of PyTorch whose private interface we know."""

import warnings

import torch

from samebits._core.errors import UnsupportedOperation

OLDEST, NEWEST = (2, 6), (2, 13)


def check_version() -> None:
    version = tuple(int(part) for part in str(torch.__version__).split(".")[:2])
    supported = " to ".join(f"{major}.{minor}" for major, minor in (OLDEST, NEWEST))
    if version < OLDEST:
        raise UnsupportedOperation(
            f"samebits reaches into PyTorch {supported}, and this is {torch.__version__}. "
            "Upgrade it with: pip install --upgrade torch"
        )
    if version > NEWEST:
        warnings.warn(
            f"samebits is tested with PyTorch {supported}, and this is {torch.__version__}. "
            "Operators that it does not know are refused; a newer samebits may cover them.",
            RuntimeWarning,
            stacklevel=2,
        )
