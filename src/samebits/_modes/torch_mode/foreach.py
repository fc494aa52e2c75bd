"""Operators on lists of tensors. Each gives the bits that a loop over the tensors would."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from samebits._frameworks.torch.state import as_kernel
from samebits._frameworks.torch.tensors import end_to_end, split_like

REDUCING = ("max", "norm")
POINTWISE = (
    "abs",
    "add",
    "addcdiv",
    "addcmul",
    "clamp_max",
    "clamp_min",
    "copy",
    "div",
    "exp",
    "lerp",
    "log",
    "maximum",
    "minimum",
    "mul",
    "neg",
    "pow",
    "reciprocal",
    "rsqrt",
    "sign",
    "sqrt",
    "sub",
    "zero",
)
FOREACH = frozenset(f"_foreach_{name}" for name in (*REDUCING, *POINTWISE))
MOST_JOINED = 1 << 23  # elements


def _is_list(x: Any) -> bool:
    return isinstance(x, list | tuple)


def _is_tensors(x: Any) -> bool:
    return _is_list(x) and isinstance(x[0], torch.Tensor)


def _on_one(name: str, in_place: bool, kwargs: Any) -> Callable[..., Any]:
    name = {"maximum": "clamp_min", "minimum": "clamp_max"}.get(name, name)
    function = getattr(torch.Tensor, f"{name}_") if in_place else getattr(torch, name)
    if name == "norm":
        return lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype)
    if name.startswith("addc"):
        return lambda x, a, b, value=1: function(x, a, b, value=value)
    return lambda *args: function(*args, **kwargs)


def _are_alike(tensors: Any) -> bool:
    kinds = {(x.shape, x.dtype, x.device) for x in tensors}
    return len(kinds) == 1 and all(x.layout is torch.strided and x.is_contiguous() for x in tensors)


def _runs(args: Any, joins: bool) -> Iterator[range]:
    """Neighbours that can be taken as one long vector, which saves most of the calls."""
    lists = [x for x in args if _is_tensors(x)]
    numbers = [x for x in args if _is_list(x) and not _is_tensors(x)]
    start, size, before = 0, 0, None
    for k, tensors in enumerate(zip(*lists, strict=True)):
        first = tensors[0]
        kind: Any = k
        if joins and _are_alike(tensors):
            kind = first.dtype, first.device, first.ndim == 0, *(repr(x[k]) for x in numbers)
        size += first.numel()
        if k > start and (kind != before or size > MOST_JOINED):
            yield range(start, k)
            start, size = k, first.numel()
        before = kind
    yield range(start, len(lists[0]))


def _with_listed_numbers(name: str, args: Any) -> Any:
    packed = "addc" in name and len(args) == 4 and isinstance(args[3], torch.Tensor)
    return (*args[:3], args[3].tolist()) if packed else args


def arguments_of_each(name: str, args: Any) -> list[list[Any]]:
    args = _with_listed_numbers(name, args)
    count = len(next(x for x in args if _is_list(x)))
    return [[x[k] if _is_list(x) else x for x in args] for k in range(count)]


def for_each(name: str, in_place: bool, args: Any, kwargs: Any) -> Any:
    name, args = name.removeprefix("_foreach_"), _with_listed_numbers(name, args)
    function, results = _on_one(name, in_place, kwargs), []
    lead = next(x for x in args if _is_list(x))
    # A tensor that appears twice must see its first change.
    places = {x.data_ptr() for x in lead if x.layout is torch.strided}
    others = (
        x for tensors in args if tensors is not lead and _is_tensors(tensors) for x in tensors
    )
    joins = (
        name in POINTWISE
        and len(places) == len(lead)
        and not any(x.layout is not torch.strided or x.data_ptr() in places for x in others)
    )
    for run in _runs(args, joins):
        if len(run) == 1:
            results.append(function(*(x[run.start] if _is_list(x) else x for x in args)))
            continue
        part = slice(run.start, run.stop)
        joined = [
            end_to_end(x[part]) if _is_tensors(x) else x[run.start] if _is_list(x) else x
            for x in args
        ]
        pieces = split_like(function(*joined), lead[part])
        if in_place:
            with as_kernel(stock=True):
                torch._foreach_copy_(lead[part], pieces)
        else:
            results += pieces
    if not in_place:
        return results
    torch.autograd.graph.increment_version([x for x in lead if not x.is_inference()])
    return None
