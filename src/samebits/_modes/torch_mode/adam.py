"""Adam's step in four kernels, where PyTorch calls eight operators.

Each formula joins neighbouring operators of PyTorch's step. In float32 and float64 every step of a
formula rounds as the operator would have, so the bits are the same. Anything else is left to them.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import has_torch_function

from samebits._formulas.arithmetic import maximum, moved_by_share, nearer_end
from samebits._formulas.fusing import fused
from samebits._formulas.namespace import Formula, Value, f
from samebits._frameworks.torch.state import as_kernel, thread
from samebits._frameworks.torch.tensors import are_unobserved, end_to_end, split_like
from samebits._modes import session
from samebits._modes.torch_mode.dense_lists import WIDE_FLOATS, are_dense, is_number, write_on_cpu
from samebits._modes.torch_mode.foreach import MOST_JOINED

CPU_PIECE = 1 << 19  # elements, which stay in the cache from one kernel to the next

_NUMBERS = "lr", "beta1", "beta2", "eps", "weight_decay"
_FLAGS = "amsgrad", "maximize", "decoupled_weight_decay"

Run = Callable[..., Tensor]  # of a tensor that the result may replace, a formula, and its operands


class _Settings(NamedTuple):
    lr: float
    beta1: float
    beta2: float
    eps: float
    weight_decay: float
    amsgrad: bool
    maximize: bool
    decoupled_weight_decay: bool


def _mean_square(v: Value, g: Value, beta: float, rest: float) -> Value:
    return f.fma(g * rest, g, v * beta)


def _denominator(v: Value, correction: float, eps: float) -> Value:
    return f.sqrt(v) / correction + eps


def _stepped(p: Value, m: Value, denominator: Value, decay: float, step_size: float) -> Value:
    return f.fma(m / denominator, step_size, p * decay)


def _step(run: Run, given: _Settings, count: float, spare: Any, *tensors: Tensor) -> list[Tensor]:
    """The new weights and moments, from the gradient and the old ones."""
    g, p, m, v, *largest = tensors
    decay = 1 - given.lr * given.weight_decay if given.decoupled_weight_decay else 1
    if given.maximize:
        g = run(spare, operator.neg, g)
    if given.weight_decay != 0 and not given.decoupled_weight_decay:
        g = run(spare, f.fma, p, float(given.weight_decay), g)
    m = run(m, moved_by_share, m, g, *nearer_end(m, g, float(1 - given.beta1)))
    v = run(v, _mean_square, v, g, float(given.beta2), float(1 - given.beta2))
    largest = [run(x, maximum, x, v) for x in largest]
    correction = float((1 - given.beta2**count) ** 0.5)
    below = run(spare, _denominator, largest[0] if largest else v, correction, float(given.eps))
    step_size = -float(given.lr / (1 - given.beta1**count))
    return [run(p, _stepped, p, m, below, float(decay), step_size), m, v, *largest]


def _step_each(given: _Settings, counts: list[float], lists: Sequence[list[Tensor]]) -> None:
    """In place, a piece at a time."""
    for count, *tensors in zip(counts, *lists, strict=True):
        pieces: Any = [tensors]
        if (size := tensors[0].numel()) > CPU_PIECE:
            flat = (x.as_strided((size,), (1,)).split(CPU_PIECE) for x in tensors)
            pieces = zip(*flat, strict=True)
        for piece in pieces:
            _step(write_on_cpu, given, count, torch.empty_like(piece[0]), *piece)


def _runs(counts: list[float], weights: list[Tensor]) -> Iterator[slice]:
    start = size = 0
    for k, x in enumerate(weights):
        size += x.numel()
        if k > start and (counts[k] != counts[start] or size > MOST_JOINED):
            yield slice(start, k)
            start, size = k, x.numel()
    yield slice(start, len(weights))


def _computed(_: Any, formula: Formula, *operands: Any) -> Any:
    return fused(formula, *operands)


def _step_joined(given: _Settings, counts: list[float], lists: Sequence[list[Tensor]]) -> None:
    """Neighbours are taken as one long vector, which saves most of the launches."""
    for run in _runs(counts, lists[0]):
        joined = [end_to_end(tensors[run]) for tensors in lists]
        results = _step(_computed, given, counts[run.start], None, *joined)
        torch._foreach_copy_(
            [x for tensors in lists[1:] for x in tensors[run]],
            [x for vector in results for x in split_like(vector, lists[0][run])],
        )


def _settings_of(options: dict[str, Any]) -> _Settings | None:
    """None if any other option is set, be it one that a later PyTorch adds."""
    others = options.keys() - {*_NUMBERS, *_FLAGS}
    if any(options[name] is not None and options[name] is not False for name in others):
        return None
    if not all(is_number(options.get(name)) for name in _NUMBERS):
        return None
    return _Settings(*(options.get(name, False) for name in (*_NUMBERS, *_FLAGS)))


def adam_step(by_operators: Callable[..., None], *args: Any, **options: Any) -> None:
    if thread.runs_stock or len(args) != 6 or not (given := _settings_of(options)):
        return by_operators(*args, **options)
    weights, gradients, means, squares, largest, steps = map(list, args)
    changed = [weights, means, squares, *[largest] * bool(given.amsgrad)]
    written = [x for tensors in changed for x in tensors]
    if (
        has_torch_function(written + gradients)
        or not are_unobserved(written + gradients)
        or not are_dense([*changed, gradients], len(changed))
        or weights[0].dtype not in WIDE_FLOATS
        or len(steps) != len(weights)
        or any(map(Tensor.is_inference, written + steps))
        or not all(x.is_cpu and x.dtype in WIDE_FLOATS and x.numel() == 1 for x in steps)
    ):
        return by_operators(*args, **options)
    with as_kernel(stock=True):
        counts = [x.fill_(x.item() + 1).item() for x in steps]  # an addition would enter Python
        (_step_each if weights[0].is_cpu else _step_joined)(given, counts, [gradients, *changed])
    torch.autograd.graph.increment_version(written + steps)
    session.note_replaced()
    return None
