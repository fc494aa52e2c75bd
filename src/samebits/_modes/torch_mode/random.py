"""Random operators. Each takes one seed from PyTorch's CPU generator, whatever its device, so
manual_seed, get_rng_state, fork_rng and checkpointing keep their meaning.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from samebits import _primitives as sb
from samebits._core.errors import UnsupportedOperation
from samebits._frameworks.torch.graphs import replays_stock_draws
from samebits._frameworks.torch.state import is_capturing, unwatched
from samebits._modes.torch_mode.captured_draws import ADVICE, seeds_from
from samebits._modes.torch_mode.pointwise import result_type, wide
from samebits._modes.torch_mode.refusals import CUDA_GRAPHS
from samebits._modes.torch_mode.tables import DENSE, replaces
from samebits.random import Generator
from samebits.random._generator import Draws, FirstDraws
from samebits.random._slopes import slopes

draws = functools.partial(replaces, integers_too=True)

CUDA_STEP = 4  # a CUDA generator's offset moves in fours
MOST_TWINS = 64

_twins: dict[tuple[int, int], Any] = {}  # CPU generators, by their seed and their calls so far


def _seed_from(source: Any) -> int:
    return int(seeds_from(source, 1))


def _seed_after(seed: int, calls: int) -> int:
    """What a CPU generator gives after so many calls. Keeping it saves drawing them all again."""
    if (twin := _twins.pop((seed, calls), None)) is None:
        twin = torch.Generator().manual_seed(seed)
        seeds_from(twin, calls)
    drawn = _seed_from(twin)
    if len(_twins) >= MOST_TWINS:
        _twins.clear()
    _twins[seed, calls + 1] = twin
    return drawn


def _refuse_false_recomputation() -> None:
    """No policy lets this pass: it would be wrong, and not merely rounded otherwise."""
    if replays_stock_draws():
        raise UnsupportedOperation(
            "This backward pass recomputes a checkpoint whose forward pass drew its random numbers "
            "outside sb.reproducible(). It would draw others, and give a wrong gradient. Run the "
            "forward pass inside the block too."
        )


def _next_generator(source: Any, device: Any = None) -> Generator:
    """Its seed is fixed, so a CUDA graph cannot hold its draws."""
    _refuse_false_recomputation()
    if is_capturing():
        raise UnsupportedOperation(
            "Under sb.reproducible(), a CUDA graph renews only what it draws on the GPU from the "
            "default generator, when no other is being captured. This call "
            f"would draw the same random numbers at every replay. {ADVICE}"
        )
    with unwatched():
        if source is None or source.device.type == "cpu":
            seed = _seed_from(source)
        else:
            calls = source.get_offset() // CUDA_STEP
            source.set_offset((calls + 1) * CUDA_STEP)
            seed = _seed_after(source.initial_seed(), calls)
        return Generator(seed, like=torch.empty(0, device=device or "cpu"))


def _draws_of_graph(source: Any, device: Any) -> Any:
    """The seeds of the CUDA graph that is being captured, if it can renew this draw."""
    is_renewed = is_capturing() and source is None and torch.device(device or "cpu").type == "cuda"
    return CUDA_GRAPHS.draws() if is_renewed else None


def _next_draws(source: Any, device: Any) -> Draws:
    """For one draw."""
    if (captured := _draws_of_graph(source, device)) is None:
        return _next_generator(source, device)
    _refuse_false_recomputation()
    with unwatched():
        return FirstDraws(captured.stand_in_for(_seed_from(None)), torch.empty(0, device=device))


def attention_draws(device: Any) -> Draws:
    """Attention draws only a seed from them, which is quickest on the CPU."""
    return _next_draws(None, device if is_capturing() else "cpu")


@draws("uniform")
def uniform(x: Tensor, low: float = 0, high: float = 1, generator: Any = None) -> Any:
    return _next_draws(generator, x.device).uniform(low, high, x.shape, dtype=x.dtype)


def _standard(x: Tensor, generator: Any = None) -> Any:
    return _next_draws(generator, x.device).normal(size=x.shape, dtype=x.dtype)


@draws("normal_", "normal_functional")
def fill_normal(x: Tensor, mean: float = 0, deviation: float = 1, generator: Any = None) -> Any:
    return _next_draws(generator, x.device).normal(mean, deviation, x.shape, dtype=x.dtype)


@draws("normal")
def normal(
    mean: Any, deviation: Any = 1, size: Any = None, generator: Any = None, **options: Any
) -> Any:
    if size is not None:
        return fill_normal(torch.empty(size, **options), mean, deviation, generator)
    tensors = [x for x in (mean, deviation) if isinstance(x, torch.Tensor)]
    rng = _next_draws(generator, tensors[0].device)
    return rng.normal(mean, deviation, dtype=result_type(*tensors))


def _open_uniform(x: Tensor, generator: Any) -> Any:
    """In (0, 1), in float64."""
    steps = _next_draws(generator, x.device).integers(2**52, size=x.shape)
    return (steps.double() + 0.5) * 2.0**-52


def _require(condition: bool, name: str, need: str, got: float) -> None:
    if not condition:
        raise ValueError(f"{name}() needs {need}, and got {got}.")


def _finite(values: Tensor, dtype: Any, least: float = -math.inf) -> Any:
    """float64 draws in a float type, kept inside their support."""
    most = torch.finfo(dtype).max
    return sb.convert(values.clamp(max(least, -most), most), dtype)


@draws("exponential")
def exponential(x: Tensor, rate: float = 1, generator: Any = None) -> Any:
    return sb.convert(sb.divide(sb.log(_open_uniform(x, generator)), -rate), x.dtype)


@draws("cauchy")
def cauchy(x: Tensor, median: float = 0, sigma: float = 1, generator: Any = None) -> Any:
    _require(sigma > 0, "cauchy_", "sigma > 0", sigma)
    _require_floats("cauchy_", x)
    angle = (_open_uniform(x, generator) - 0.5) * math.pi
    return _finite(sb.tan(angle) * sigma + median, x.dtype)


@draws("log_normal")
def log_normal(x: Tensor, mean: float = 1, std: float = 2, generator: Any = None) -> Any:
    _require(std > 0, "log_normal_", "std > 0", std)
    _require_floats("log_normal_", x)
    logs = _next_draws(generator, x.device).normal(mean, std, x.shape)
    least = 2.0**-24 if x.dtype is torch.float16 else torch.finfo(x.dtype).tiny
    return _finite(sb.exp(logs), x.dtype, least)


def _require_floats(name: str, *tensors: Tensor) -> None:
    for x in tensors:
        if not x.is_floating_point():
            raise ValueError(f"{name}() needs a tensor of floats, not {x.dtype}. Convert it first.")


@draws("geometric")
def geometric(x: Tensor, p: float, generator: Any = None) -> Any:
    _require(0 < p < 1, "geometric_", "0 < p < 1", p)
    log_failure = float(sb.log1p(-p))
    trials = sb.divide(sb.log(_open_uniform(x, generator)), log_failure).ceil()
    if x.is_floating_point():
        return _finite(trials, x.dtype)
    most = 1 if x.dtype is torch.bool else min(torch.iinfo(x.dtype).max, 2**63 - 1024)
    return trials.clamp(max=most).to(x.dtype)


@replaces("_standard_gamma")
def gamma(shape: Tensor, generator: Any = None) -> Any:
    return _next_draws(generator, shape.device).gamma(shape, dtype=shape.dtype)


@replaces("_sample_dirichlet")
def dirichlet(alpha: Tensor, generator: Any = None) -> Any:
    return _next_draws(generator, alpha.device).dirichlet(alpha, dtype=alpha.dtype)


replaces("_standard_gamma_grad")(slopes)
replaces("_dirichlet_grad")(lambda x, alpha, total: slopes(alpha, x, total))


@replaces("poisson")
def poisson(rate: Tensor, generator: Any = None) -> Any:
    counts = _next_draws(generator, rate.device).poisson(rate)
    most = min(int(torch.finfo(rate.dtype).max), torch.iinfo(counts.dtype).max)
    return sb.convert(counts.clamp(max=most), rate.dtype)


@replaces("binomial")
def binomial(count: Tensor, prob: Tensor, generator: Any = None) -> Any:
    _require_floats("binomial", count, prob)
    return sb.convert(_next_draws(generator, count.device).binomial(count, prob), count.dtype)


@draws("bernoulli")
def bernoulli(x: Tensor, p: Any = None, generator: Any = None) -> Any:
    p = x if p is None else p.to(x.device) if isinstance(p, torch.Tensor) else p
    return _next_draws(generator, x.device).bernoulli(p, x.shape).to(x.dtype)


draws("bernoulli_")(lambda x, p=0.5, generator=None: bernoulli(x, p, generator))


@draws("random")
def integers(x: Tensor, *bounds: int | None, generator: Any = None) -> Any:
    if x.is_floating_point():
        most = round(2 / torch.finfo(x.dtype).eps)
    else:
        most = 1 if x.dtype is torch.bool else torch.iinfo(x.dtype).max
    low, high = (0, None, *bounds)[-2:] if len(bounds) != 1 else (0, bounds[0])
    last = most if high is None else high - 1
    return _next_draws(generator, x.device).integers(low, last, x.shape, endpoint=True).to(x.dtype)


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
    return _next_draws(generator, device).permutation(n).to(dtype or torch.int64)


@draws("multinomial")
def sample(weights: Tensor, n: int, replacement: bool = False, generator: Any = None) -> Any:
    return _next_draws(generator, weights.device).sample(weights, n, replace=replacement)


@draws("native_dropout")
def dropout(x: Tensor, p: float, train: bool | None) -> Any:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = _next_draws(None, x.device).bernoulli(1 - p, x.shape)
    return dropout_gradient(x, kept, 1 / (1 - p) if p < 1 else 0), kept


@replaces("native_dropout_backward")
def dropout_gradient(g: Tensor, kept: Any, scale: float) -> Any:
    return torch.where(kept, wide(g) * scale, 0).to(result_type(g))


@replaces("rrelu_with_noise")
def random_relu(
    x: Tensor,
    noise: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Any:
    _require_floats("rrelu", x)
    if not training:
        return DENSE["leaky_relu"].function(x, (lower + upper) / 2)
    drawn = _next_draws(generator, x.device).uniform(lower, upper, x.shape, dtype=x.dtype)
    return sb.multiply(x, noise.copy_(torch.where(x > 0, 1, drawn)))


@replaces("rrelu_with_noise_backward")
def random_relu_gradient(
    g: Tensor, x: Tensor, noise: Tensor, lower: float, upper: float, training: bool, is_result: bool
) -> Any:
    if training:
        return sb.multiply(g, noise)
    return DENSE["leaky_relu_backward"].function(g, x, (lower + upper) / 2, is_result)
