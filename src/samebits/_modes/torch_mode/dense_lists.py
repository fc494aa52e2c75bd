"""Formulas on lists of dense tensors, with little Python for each tensor and no copies."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import DType, resolve, scalar_bits, working_type
from samebits._core.observation import hooks
from samebits._core.settings import cached_plan
from samebits._formulas.fusing import launch_of
from samebits._formulas.namespace import Formula
from samebits._frameworks.torch.tensors import PLAIN_TYPES, dense_kind
from samebits._modes import session
from samebits._plans import Job

WIDE_FLOATS = torch.float32, torch.float64
FLOATS = *WIDE_FLOATS, torch.bfloat16, torch.float16


def is_number(x: Any) -> bool:
    """One that a float holds exactly, so that it is rounded once on any way to a tensor's type."""
    return isinstance(x, float) or (type(x) is int and abs(x) <= 2**53)


def _fills_its_memory(x: Tensor) -> Any:
    return x.is_contiguous() or x.is_contiguous(
        memory_format=torch.channels_last if x.ndim == 4 else torch.channels_last_3d
    )


def are_dense(lists: Sequence[Sequence[Tensor]], written: int) -> bool:
    """Whether the lists can be worked through as plain memory, in any order.

    All their tensors must have one float type and one device, and those at one position one layout
    with no gaps. The first `written` lists are to be changed.
    """
    if hooks or session.REPLACEMENTS or len({*map(len, lists)}) != 1 or not lists[0]:
        return False
    dtype, device = lists[0][0].dtype, lists[0][0].get_device()
    if dtype not in FLOATS:
        return False
    for tensors in zip(*lists, strict=True):
        first = tensors[0]
        for x in tensors:
            is_plain = type(x) in PLAIN_TYPES and dense_kind(x)
            if not is_plain or x.dtype is not dtype or x.get_device() != device:
                return False
        if not _fills_its_memory(first):
            return False
        shape, strides = first.shape, first.stride()
        for x in tensors[1:]:
            if x.shape != shape or (x.stride() != strides and not _is_c_order(x, first)):
                return False
    return are_apart(lists, written)


def are_apart(lists: Sequence[Sequence[Tensor]], written: int) -> bool:
    """Whether no tensor of the first `written` lists shares memory with another. None has gaps."""
    if not written:
        return True
    spans = [(x.data_ptr(), x.nbytes, k < written) for k, some in enumerate(lists) for x in some]
    reach = reach_of_written = 0
    for start, size, is_written in sorted(spans):
        if size and start < (reach if is_written else reach_of_written):
            return False
        if start + size > reach:
            reach = start + size
            reach_of_written = reach if is_written else reach_of_written
    return True


def _is_c_order(x: Tensor, y: Tensor) -> Any:
    """Strides may differ along an axis of one element."""
    return x.is_contiguous() and y.is_contiguous()


def write_on_cpu(into: Tensor, formula: Formula, *operands: Any) -> Tensor:
    """The operands are floats, and tensors that lie in memory as `into` does, or are it."""
    are_numbers = tuple([type(x) is float for x in operands])
    job, working = _plan(formula, into.numel(), into.dtype, are_numbers)
    inputs = [scalar_bits(x, working) if type(x) is float else x.data_ptr() for x in operands]
    job.run((into.data_ptr(),), inputs)
    return into


@cached_plan
def _plan(
    formula: Formula, count: int, dtype: Any, are_numbers: tuple[bool, ...]
) -> tuple[Job, DType]:
    vector = torch.empty(count, dtype=dtype, device="cpu")
    launch = launch_of(formula, [0.0 if flag else vector for flag in are_numbers], dtype)
    assert launch
    assert launch[0].in_place or not count
    assert len(launch[2]) == len(are_numbers), "the plan holds for these very numbers only"
    return launch[0], working_type(resolve(dtype))
