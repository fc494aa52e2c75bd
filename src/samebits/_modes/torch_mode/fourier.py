"""The three operators beneath torch.fft, torch.stft and torch.istft."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._modes.torch_mode import layouts, signal_grids  # noqa: F401
from samebits._modes.torch_mode.tables import STOCK, replaces
from samebits._plans.work.fourier import Form
from samebits.fft import _aten_steps as aten_steps
from samebits.fft._transform import Steps, transform

Order = list[int]  # of the axes in memory, outermost first
_CUFFT_RANK = 3  # the most axes that it takes at once


def _moved_last(order: Order, axes: Sequence[int]) -> Order:
    return [*(axis for axis in order if axis not in axes), *axes]


def _after_complex(order: Order, axes: Sequence[int], is_cuda: bool) -> Order:
    left = [axis for axis in order if axis in axes]
    while left:
        count = _CUFFT_RANK if is_cuda else len(left)
        order, left = _moved_last(order, left[-count:]), left[:-count]
    return order


def _stock_order(form: Form, x: Tensor, dim: list[int], is_whole: bool = False) -> Order:
    """Each call that stock PyTorch makes of MKL or cuFFT leaves its axes innermost."""
    plain, is_cuda = list(range(x.ndim)), x.is_cuda
    if not (is_cuda or torch.backends.mkl.is_available()):
        return plain
    order = sorted(plain, key=x.stride, reverse=True)
    if form is Form.COMPLEX:
        return _after_complex(order, dim, is_cuda)
    *others, last = dim
    at_once = is_cuda and len(dim) <= _CUFFT_RANK and dim[:2] != [0, 1]
    if form is Form.TO_REAL:
        if at_once:
            return _moved_last(plain, dim)
        return _moved_last(_after_complex(order, others, is_cuda), [last])
    if at_once:
        return _moved_last(order, dim)
    if not is_cuda:
        return _moved_last(_after_complex(order, others, is_cuda), [last])
    if is_whole and x.shape[last] > 2:
        return plain
    return _after_complex(_moved_last(order, [last]), others, is_cuda)


def _transformed(order: Order, x: Tensor, steps: Steps) -> Tensor:
    """Computed straight into that order, since no bit depends on it."""
    moved = tuple(along._replace(axis=order.index(along.axis)) for along in steps)
    result: Tensor = transform(x.permute(order), moved)
    return result.permute([order.index(axis) for axis in range(x.ndim)])


def _is_valid(x: Tensor, dim: list[int], normalization: int) -> bool:
    is_inside = all(0 <= axis < x.ndim and x.shape[axis] > 0 for axis in dim)
    return is_inside and 0 < len(dim) == len(set(dim)) and 0 <= normalization <= 2


@replaces("_fft_c2c", complex_too=True)
def complex_to_complex(x: Tensor, dim: list[int], normalization: int, forward: bool) -> Any:
    if not (dim and x.is_complex()):
        return STOCK  # a copy, or an error
    if not _is_valid(x, dim, normalization):
        return NotImplemented
    steps = aten_steps.complex_to_complex(x.shape, dim, normalization, forward)
    return _transformed(_stock_order(Form.COMPLEX, x, dim), x, steps)


@replaces("_fft_r2c", complex_too=True)
def real_to_complex(x: Tensor, dim: list[int], normalization: int, onesided: bool) -> Any:
    if x.dtype not in (torch.float32, torch.float64) or not _is_valid(x, dim, normalization):
        return NotImplemented
    steps = aten_steps.real_to_complex(x.shape, dim, normalization, onesided)
    return _transformed(_stock_order(Form.FROM_REAL, x, dim, not onesided), x, steps)


@replaces("_fft_c2r", complex_too=True)
def complex_to_real(x: Tensor, dim: list[int], normalization: int, last_dim_size: int) -> Any:
    if not (x.is_complex() and _is_valid(x, dim, normalization) and last_dim_size > 0):
        return NotImplemented
    steps = aten_steps.complex_to_real(x.shape, dim, normalization, last_dim_size)
    return _transformed(_stock_order(Form.TO_REAL, x, dim), x, steps)


def _layout(form: Form, _result: Tensor, args: Sequence[Any]) -> layouts.Order:
    return tuple(_stock_order(form, args[0], args[1], form is Form.FROM_REAL and not args[3]))


layouts.RULES["_fft_c2c"] = functools.partial(_layout, Form.COMPLEX)
layouts.RULES["_fft_r2c"] = functools.partial(_layout, Form.FROM_REAL)
layouts.RULES["_fft_c2r"] = functools.partial(_layout, Form.TO_REAL)
