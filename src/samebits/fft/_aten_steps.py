"""From the arguments of PyTorch's three operators to the steps of a transform."""

from collections.abc import Sequence

from samebits._plans.work.fourier import Along, Form
from samebits.fft._transform import Steps, in_order

Ints = Sequence[int]


def _steps(shape: Ints, dim: Ints, last: Along) -> Steps:
    others = [last._replace(axis=k, length=shape[k], form=Form.COMPLEX) for k in dim[:-1]]
    return in_order([*others, last])


def complex_to_complex(shape: Ints, dim: Ints, normalization: int, forward: bool) -> Steps:
    last = Along(dim[-1], shape[dim[-1]], Form.COMPLEX, not forward, normalization)
    return _steps(shape, dim, last)


def real_to_complex(shape: Ints, dim: Ints, normalization: int, onesided: bool) -> Steps:
    """The whole spectrum of real numbers is that of sb.fft.fft."""
    form = Form.FROM_REAL if onesided else Form.COMPLEX
    return _steps(shape, dim, Along(dim[-1], shape[dim[-1]], form, False, normalization))


def complex_to_real(shape: Ints, dim: Ints, normalization: int, last_dim_size: int) -> Steps:
    return _steps(shape, dim, Along(dim[-1], last_dim_size, Form.TO_REAL, True, normalization))
