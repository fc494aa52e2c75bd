"""Random operators. Each takes one seed from PyTorch's CPU generator, whatever its device, so
manual_seed, get_rng_state, fork_rng and checkpointing keep their meaning.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._core.errors import UnsupportedOperation
from samebits._frameworks.torch.graphs import replays_stock_draws
from samebits._frameworks.torch.state import is_capturing, unwatched
from samebits._modes.torch_mode.pointwise import result_type, wide
from samebits._modes.torch_mode.tables import replaces
from samebits.random import Generator

draws = functools.partial(replaces, integers_too=True)

CUDA_STEP = 4  # a CUDA generator's offset moves in fours
MOST_TWINS = 64

_twins: dict[tuple[int, int], Any] = {}  # CPU generators, by their seed and their calls so far


def _seed_from(source: Any) -> int:
    return int(torch.empty((), dtype=torch.int64, device="cpu").random_(generator=source))


def _seed_after(seed: int, calls: int) -> int:
    """What a CPU generator gives after so many calls. Keeping it saves drawing them all again."""
    if (twin := _twins.pop((seed, calls), None)) is None:
        twin = torch.Generator().manual_seed(seed)
        torch.empty(calls, dtype=torch.int64, device="cpu").random_(generator=twin)
    drawn = _seed_from(twin)
    if len(_twins) >= MOST_TWINS:
        _twins.clear()
    _twins[seed, calls + 1] = twin
    return drawn


def _refuse_false_repeats() -> None:
    """No policy lets these pass: they would be wrong, and not merely rounded otherwise."""
    if replays_stock_draws():
        raise UnsupportedOperation(
            "This backward pass recomputes a checkpoint whose forward pass drew its random numbers "
            "outside sb.reproducible(). It would draw others, and give a wrong gradient. Run the "
            "forward pass inside the block too."
        )
    if is_capturing():
        raise UnsupportedOperation(
            "Under sb.reproducible(), a CUDA graph would draw the same random numbers at every "
            "replay. Draw them outside the graph, and copy them into a tensor that it reads."
        )


def next_generator(source: Any, device: Any = None) -> Generator:
    _refuse_false_repeats()
    with unwatched():
        if source is None or source.device.type == "cpu":
            seed = _seed_from(source)
        else:
            calls = source.get_offset() // CUDA_STEP
            source.set_offset((calls + 1) * CUDA_STEP)
            seed = _seed_after(source.initial_seed(), calls)
        return Generator(seed, like=torch.empty(0, device=device or "cpu"))


@draws("uniform")
def uniform(x: Tensor, low: float = 0, high: float = 1, generator: Any = None) -> Any:
    return next_generator(generator, x.device).uniform(low, high, x.shape, dtype=x.dtype)


def _standard(x: Tensor, generator: Any = None) -> Any:
    return next_generator(generator, x.device).normal(size=x.shape, dtype=x.dtype)


@draws("normal_")
def fill_normal(x: Tensor, mean: float = 0, deviation: float = 1, generator: Any = None) -> Any:
    return next_generator(generator, x.device).normal(mean, deviation, x.shape, dtype=x.dtype)


@draws("normal")
def normal(
    mean: Any, deviation: Any = 1, size: Any = None, generator: Any = None, **options: Any
) -> Any:
    if size is not None:
        return fill_normal(torch.empty(size, **options), mean, deviation, generator)
    tensors = [x for x in (mean, deviation) if isinstance(x, torch.Tensor)]
    rng = next_generator(generator, tensors[0].device)
    return rng.normal(mean, deviation, dtype=result_type(*tensors))


@draws("exponential")
def exponential(x: Tensor, rate: float = 1, generator: Any = None) -> Any:
    u = next_generator(generator, x.device).integers(2**52, size=x.shape).double() + 0.5
    return sb.convert(sb.divide(sb.log(u * 2.0**-52), -rate), x.dtype)


@draws("bernoulli")
def bernoulli(x: Tensor, p: Any = None, generator: Any = None) -> Any:
    p = x if p is None else p.to(x.device) if isinstance(p, torch.Tensor) else p
    return next_generator(generator, x.device).bernoulli(p, x.shape).to(x.dtype)


draws("bernoulli_")(lambda x, p=0.5, generator=None: bernoulli(x, p, generator))


@draws("random")
def integers(x: Tensor, *bounds: int | None, generator: Any = None) -> Any:
    if x.is_floating_point():
        most = round(2 / torch.finfo(x.dtype).eps)
    else:
        most = 1 if x.dtype is torch.bool else torch.iinfo(x.dtype).max
    low, high = (0, None, *bounds)[-2:] if len(bounds) != 1 else (0, bounds[0])
    last = most if high is None else high - 1
    return (
        next_generator(generator, x.device).integers(low, last, x.shape, endpoint=True).to(x.dtype)
    )


for _name, _fill in (("rand", uniform), ("randn", _standard)):
    draws(_name)(
        lambda size, generator=None, fill=_fill, **options: _filled(
            torch.empty(size, **options), fill, generator
        )
    )
    draws(f"{_name}_like")(
        lambda x, generator=None, fill=_fill, **options: _filled(
            torch.empty_like(x, **options), fill, generator
        )
    )


def _filled(x: Tensor, fill: Any, generator: Any, *args: Any) -> Any:
    return x.copy_(fill(x, *args, generator=generator))


@draws("randint")
def new_integers(
    *args: Any, generator: Any = None, dtype: Any = torch.int64, **options: Any
) -> Any:
    return _filled(torch.empty(args[-1], dtype=dtype, **options), integers, generator, *args[:-1])


@draws("randint_like")
def integers_like(x: Tensor, *bounds: Any, generator: Any = None, **options: Any) -> Any:
    return _filled(torch.empty_like(x, **options), integers, generator, *map(int, bounds))


@draws("randperm")
def permutation(
    n: int, generator: Any = None, dtype: Any = torch.int64, device: Any = None, **_: Any
) -> Any:
    return next_generator(generator, device).permutation(n).to(dtype or torch.int64)


@draws("multinomial")
def sample(weights: Tensor, n: int, replacement: bool = False, generator: Any = None) -> Any:
    return next_generator(generator, weights.device).sample(weights, n, replace=replacement)


@draws("native_dropout")
def dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = next_generator(None, x.device).bernoulli(1 - p, x.shape)
    return dropout_gradient(x, kept, 1 / (1 - p) if p < 1 else 0), kept


@replaces("native_dropout_backward")
def dropout_gradient(g: Tensor, kept: Any, scale: float) -> Any:
    return torch.where(kept, wide(g) * scale, 0).to(result_type(g))
