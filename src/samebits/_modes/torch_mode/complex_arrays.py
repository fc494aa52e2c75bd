"""Reductions, scans, ranges and random draws of complex tensors.

Products and scatters are beside their real forms.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._arrays.parts import as_pairs, from_pairs, join, split
from samebits._formulas.activations import ROOT_HALF
from samebits._formulas.products import cumprod, prod
from samebits._modes.torch_mode import random, spatial  # noqa: F401 (their entries serve here)
from samebits._modes.torch_mode.reductions import axes
from samebits._modes.torch_mode.tables import COMPLEX, DENSE, STOCK, replaces
from samebits._primitives import plain

on_complex = functools.partial(replaces, table=COMPLEX)


def _typed(name: str) -> Callable[[Callable[..., Any]], None]:
    """With dtype=, PyTorch converts first, and what is then real is a real operator's."""

    def register(function: Callable[..., Any]) -> None:
        @on_complex(name)
        def replacement(x: Tensor, *args: Any, dtype: Any = None) -> Any:
            if dtype is None or dtype.is_complex:
                return function(x.to(dtype or x.dtype), *args)
            return DENSE[name].function(x.to(dtype), *args) if dtype.is_floating_point else STOCK

    return register


def _total(function: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    return function(x, axes(x, dim), keepdims=keepdim)


_typed("sum")(functools.partial(_total, plain.sum))
_typed("mean")(functools.partial(_total, plain.mean))
_typed("cumsum")(lambda x, dim: plain.cumsum(x, dim).view(x.shape))
on_complex("trace")(lambda x: plain.sum(x.diagonal()) if x.ndim == 2 else STOCK)


_typed("prod")(functools.partial(_total, prod))
_typed("cumprod")(lambda x, dim: cumprod(x, dim).view(x.shape))


@on_complex("linalg_vector_norm", "norm")
def norm(x: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    if not (x.is_complex() and (dtype or x.dtype).is_complex) or isinstance(ord, complex):
        return NotImplemented
    x = x.to(dtype or x.dtype)
    if ord in (None, 1, 2, math.inf):
        return plain.norm(x, ord=ord or 2, axis=axes(x, dim), keepdims=keepdim)
    return DENSE["norm"].function(plain.abs(x), ord, dim, keepdim)


def _spaced(start: Any, end: Any, steps: int, device: Any) -> list[Tensor]:
    """The parts, in float64."""
    start, end = complex(start), complex(end)
    ends = (start.real, end.real), (start.imag, end.imag)
    return [DENSE["linspace"].function(*pair, steps, torch.float64, device) for pair in ends]


def _range_type(dtype: Any) -> Any:
    return dtype or torch.promote_types(torch.get_default_dtype(), torch.complex64)


@on_complex("linspace")
def linspace(
    start: Any, end: Any, steps: int, dtype: Any = None, device: Any = None, **_: Any
) -> Any:
    if not (dtype := _range_type(dtype)).is_complex:
        return NotImplemented
    return join(*_spaced(start, end, steps, device)).to(dtype)


@on_complex("logspace")
def logspace(
    start: Any,
    end: Any,
    steps: int,
    base: float = 10.0,
    dtype: Any = None,
    device: Any = None,
    **_: Any,
) -> Any:
    if not (dtype := _range_type(dtype)).is_complex:
        return NotImplemented
    return plain.pow(base, join(*_spaced(start, end, steps, device))).to(dtype)


def _drawn(name: str, x: Tensor, *args: Any, generator: Any = None) -> Any:
    """The parts are drawn as a real tensor with a last axis of two, as PyTorch's are."""
    return from_pairs(DENSE[name].function(as_pairs(x), *args, generator=generator))


def _normal(x: Tensor, mean: float = 0, deviation: float = 1, generator: Any = None) -> Any:
    return _drawn("normal_", x, mean, deviation * ROOT_HALF, generator=generator)


_uniform = functools.partial(_drawn, "uniform")


def _new(name: str, fill: Any, size: Any, generator: Any = None, **options: Any) -> Any:
    x = (torch.empty_like if name.endswith("_like") else torch.empty)(size, **options)
    if not x.is_complex():
        return DENSE[name].function(size, generator=generator, **options)
    return x.copy_(fill(x, generator=generator))


@on_complex("normal")
def _new_normal(
    mean: Any, deviation: Any = 1, size: Any = None, generator: Any = None, **options: Any
) -> Any:
    """PyTorch has no complex form with tensors for parameters."""
    if size is None:
        return NotImplemented
    return _normal(torch.empty(size, **options), mean, deviation, generator)


on_complex("normal_")(_normal)
on_complex("uniform")(_uniform)
for _name, _fill in (("rand", _uniform), ("randn", _normal)):
    for _form in (_name, f"{_name}_like"):
        on_complex(_form)(functools.partial(_new, _form, _fill))


def _on_each_part(name: str, count: int, *args: Any) -> Any:
    """For an operator that only adds elements of its first argument."""
    parts = zip(*map(split, args[:count]), strict=True)
    return join(*(DENSE[name].function(*own, *args[count:]) for own in parts))


for _name in ("col2im", "unfold_backward", "embedding_dense_backward"):
    on_complex(_name)(functools.partial(_on_each_part, _name, 1))
for _rank in (1, 2, 3):
    for _name in (f"reflection_pad{_rank}d_backward", f"replication_pad{_rank}d_backward"):
        on_complex(_name)(functools.partial(_on_each_part, _name, 2))
