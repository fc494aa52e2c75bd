"""Generator, and the stateless draws that its at() returns."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

from samebits import _arrays
from samebits._core.dtypes import UINT64
from samebits._core.locks import ProcessLock
from samebits._plans.work.codes import Method
from samebits.random import _choice, _indices, _vectors
from samebits.random._address import WORD, Address, Number, labels, whole_number
from samebits.random._fill import fill
from samebits.random._state import read_state, write_state

Size = int | Sequence[int] | None

_STREAM_ZERO = Number(0, UINT64)


class Draws(abc.ABC):
    """The distributions. Parameters may be arrays, which broadcast as in NumPy."""

    @abc.abstractmethod
    def _draw(self, draw: Callable[..., Any], *arguments: Any) -> Any:
        """Call draw(address, *arguments)."""

    def random(self, size: Size = None, dtype: Any = None) -> Any:
        """Uniform in [0, 1), in float64 unless `dtype` names another float type."""
        return self._draw(fill, Method.RANDOM, (0.0, 1.0), size, dtype)

    def uniform(
        self, low: Any = 0.0, high: Any = 1.0, size: Size = None, *, dtype: Any = None
    ) -> Any:
        """Uniform in [low, high), with both rounded to `dtype`. Rounding never gives `high`.

        Equal bounds give that number, as in NumPy.
        """
        return self._draw(fill, Method.UNIFORM, (low, high), size, dtype)

    def normal(
        self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None, *, dtype: Any = None
    ) -> Any:
        """Normal, with no cut-off in the tails. It is a fixed formula, not correctly rounded."""
        return self._draw(fill, Method.NORMAL, (loc, scale), size, dtype)

    def standard_normal(self, size: Size = None, dtype: Any = None) -> Any:
        """Normal, with mean 0 and variance 1."""
        return self._draw(fill, Method.STANDARD_NORMAL, (0.0, 1.0), size, dtype)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Size = None,
        check_valid: str = "raise",
        tol: float | None = None,
        *,
        method: str = "cholesky",
        dtype: Any = None,
    ) -> Any:
        """Normal vectors, of shape size + (n,). `mean` and `cov` may have leading axes.

        `cov` may be singular. It must be symmetric and positive semidefinite to within `tol`,
        relative to its diagonal; by default that is the square root of its type's epsilon. Each of
        NumPy's values of `method` gets a Cholesky factor.
        """
        options = _vectors.read_options(check_valid, tol, method)
        return self._draw(_vectors.multivariate_normal, mean, cov, size, *options, dtype)

    def exponential(self, scale: Any = 1.0, size: Size = None, *, dtype: Any = None) -> Any:
        """Exponential with mean `scale`. A draw is finite, and positive unless `scale` is 0."""
        return self._draw(fill, Method.EXPONENTIAL, (scale, 0.0), size, dtype)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None, *, dtype: Any = None) -> Any:
        """Gamma. A draw is finite, and positive unless a parameter is 0, however small they are."""
        return self._draw(fill, Method.GAMMA, (shape, scale), size, dtype)

    def beta(self, a: Any, b: Any, size: Size = None, *, dtype: Any = None) -> Any:
        """Beta. A draw is never 0 or 1, whatever the parameters and the `dtype`."""
        return self._draw(fill, Method.BETA, (a, b), size, dtype)

    def dirichlet(self, alpha: Any, size: Size = None, *, dtype: Any = None) -> Any:
        """Points of a simplex, of shape size + (n,). `alpha` may have leading axes.

        A component is 0 only where alpha is, and 1 only if every other alpha is 0.
        """
        return self._draw(_vectors.dirichlet, alpha, size, dtype)

    def poisson(self, lam: Any = 1.0, size: Size = None, *, dtype: Any = None) -> Any:
        """Poisson counts, for any mean `lam` that the integer `dtype` has room for."""
        return self._draw(fill, Method.POISSON, (lam, 0.0), size, dtype)

    def binomial(self, n: Any, p: Any, size: Size = None, *, dtype: Any = None) -> Any:
        """The successes among n trials of probability p. The values do not depend on `dtype`."""
        return self._draw(fill, Method.BINOMIAL, (n, p), size, dtype)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Size = None,
        dtype: Any = None,
        endpoint: bool = False,
    ) -> Any:
        """Integers in [low, high), or in [0, low), all exactly as likely, whatever the `dtype`.

        With `endpoint`, the upper bound is included.
        """
        if high is None:
            low, high = 0, low
        if type(high) is int and high == WORD and not endpoint:
            high, endpoint = high - 1, True
        return self._draw(fill, Method.INTEGERS, (low, high), size, dtype, bool(endpoint))

    def bernoulli(self, p: Any = 0.5, size: Size = None) -> Any:
        """Booleans that are true with probability exactly p, however small it is."""
        return self._draw(fill, Method.BERNOULLI, (p, 0.0), size, None)

    def permutation(self, n: int) -> Any:
        """The integers below n, with every order exactly as likely."""
        return self._draw(_indices.permutation, n)

    def sample(self, weights: Any, n: int, *, replace: bool = True) -> Any:
        """Indices into the last axis of `weights`, of shape weights.shape[:-1] + (n,).

        A zero weight is never drawn, and weights need not sum to 1. With replacement, each
        probability is within 2^-64 of the weight's exact share. Without, the indices come in the
        order of their drawing.
        """
        method = Method.SAMPLE if replace else Method.SAMPLE_DISTINCT
        return self._draw(_indices.sample, method, weights, n, bool(replace))

    def choice(
        self,
        a: Any,
        size: Size = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        """Entries of `a` along `axis`, or integers below `a`; equally likely, or by the weights p.

        p need not sum to 1, and a zero is never drawn. The order is random whatever `shuffle` is.
        """
        return self._draw(_choice.choice, a, size, bool(replace), p, axis)


class AddressedDraws(Draws):
    """What Generator.at returns. The same call gives the same numbers every time."""

    def __init__(self, address: Address) -> None:
        self._address = address

    def _draw(self, draw: Callable[..., Any], *arguments: Any) -> Any:
        return draw(self._address, *arguments)


class FirstDraws(AddressedDraws):
    """Each call is the first of Generator(seed). `seed` is an array of one 64-bit integer and no
    axes, which the kernel reads when it runs; so it may change between replays of a CUDA graph.
    """

    def __init__(self, seed: Any, like: Any) -> None:
        super().__init__(Address(seed, Number(0, UINT64), _STREAM_ZERO, None, False, like))


def draw_seed(draws: Draws) -> Any:
    """For `streams_of`, by one draw. It stays in an array if the seed behind it is in one."""
    halves = draws.integers(2**31, size=2)  # JAX may have only 32 bits
    low, high = halves if isinstance(draws, FirstDraws) else halves.tolist()
    return high << 31 | low


def streams_of(seed: Any, streams: Any) -> AddressedDraws:
    """Generator(seed).at(streams, 0), for an array of streams."""
    return AddressedDraws(Address(seed, Number(0, UINT64), streams, len(streams), True, None))


class Generator(Draws):
    """Random numbers with the same bits on every device, from a seed in [0, 2^64).

    Draws take the library and device of `like`, or else of their array arguments. Each successful
    call is one step, whatever its size.

    >>> Generator(7).integers(1, 7, size=5).tolist()
    [6, 4, 4, 3, 3]
    """

    def __init__(self, seed: int, *, like: Any = None) -> None:
        self._seed = whole_number("Generator", "the seed", seed)
        if not 0 <= self._seed < WORD:
            raise ValueError(
                f"Generator() needs a seed from 0 to 2**64 - 1, not {seed}. Pass seed % 2**64."
            )
        if like is not None and not _arrays.is_array(like):
            raise TypeError(
                f"Generator() needs an array for like, not {like!r}. Pass any array of the "
                "library and device that the draws should have."
            )
        self._home = None if like is None else _arrays.token(like)
        self._step = 0
        self._lock = ProcessLock()

    @property
    def state(self) -> dict[str, Any]:
        """Plain JSON data, from which `from_state` resumes on any device."""
        return write_state(self._seed, self._step)

    @classmethod
    def from_state(cls, state: dict[str, Any], *, like: Any = None) -> "Generator":
        seed, step = read_state(state)
        generator = cls(seed, like=like)
        generator._step = step
        return generator

    def at(self, streams: Any, step: Any) -> AddressedDraws:
        """Draws whose row k depends only on the seed, streams[k] and its step, and on the call.

        `step` is one integer or one a row, and both may be traced by JAX. The leading axis of each
        draw runs over the streams; a single integer for both makes the whole draw one row.
        Different methods give independent numbers, and the generator's state plays no part.
        """
        given = labels("streams", streams), labels("step", step)
        counts = {one.shape[0] for one in given if type(one) is not Number and one.shape}
        if len(counts) > 1:
            raise ValueError(
                f"at() got {given[0].shape[0]} streams and {given[1].shape[0]} steps. "
                "Pass one step for all, or one for each stream."
            )
        rows = counts.pop() if counts else None
        return AddressedDraws(Address(self._seed, given[1], given[0], rows, True, self._home))

    def _draw(self, draw: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock():
            step = Number(self._step, UINT64)
            result = draw(
                Address(self._seed, step, _STREAM_ZERO, None, False, self._home), *arguments
            )
            self._step = (self._step + 1) % WORD
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.state, self._home)

    def __repr__(self) -> str:
        return f"<samebits.random.Generator with seed {self._seed}, at step {self._step}>"


def _restore(state: dict[str, Any], like: Any) -> Generator:
    return Generator.from_state(state, like=like)
