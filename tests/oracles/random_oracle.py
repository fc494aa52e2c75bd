"""docs/random.md in plain Python, one element at a time. It shares no code with samebits."""

import bisect
import functools
import itertools
import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import oracle
import sampler_formulas as formulas

METHODS = (
    "random",
    "uniform",
    "normal",
    "integers",
    "bernoulli",
    "permutation",
    "sample",
    "distinct",
    "standard_normal",
    "exponential",
    "gamma",
    "beta",
    "dirichlet",
    "poisson",
    "binomial",
    "choice",
    "multivariate_normal",
)
MASK = 2**32 - 1


@functools.lru_cache(maxsize=4096)
def philox(counter, key):
    """Philox4x32-10 on integers of 128 and 64 bits, whose first words are their lowest."""
    x = [counter >> 32 * k & MASK for k in range(4)]
    key0, key1 = key & MASK, key >> 32
    for _ in range(10):
        p, q = 0xD2511F53 * x[0], 0xCD9E8D57 * x[2]
        x = [q >> 32 ^ x[1] ^ key0, q & MASK, p >> 32 ^ x[3] ^ key1, p & MASK]
        key0, key1 = (key0 + 0x9E3779B9) & MASK, (key1 + 0xBB67AE85) & MASK
    return sum(word << 32 * k for k, word in enumerate(x))


class Stream:
    """The words of one row. `forced` holds 32-bit words that stand in for the first blocks."""

    def __init__(self, method, seed, step, stream, addressed, forced=()):
        derived = philox(step % 2**64 | seed << 64, METHODS.index(method) | addressed << 32)
        self.key, self.id = derived % 2**64, derived >> 64 ^ stream % 2**64
        self.forced = forced

    def word(self, bits, index, attempt=0):
        block, offset = divmod(index * bits, 128)
        if attempt == 0 and 4 * block < len(self.forced):
            value = sum(int(w) << 32 * k for k, w in enumerate(self.forced[4 * block :][:4]))
        else:
            value = philox(block | attempt << 48 | self.id << 64, self.key)
        return value >> offset & (1 << bits) - 1


def rounded(value, dtype):
    """A Fraction or float, rounded once, as a Python float."""
    if isinstance(value, float) and (value == 0 or not math.isfinite(value)):
        return value
    if isinstance(value, float) and dtype == "float64":
        return value
    form = oracle.FORMATS[dtype]
    return float(form.array(form.round_ratio(*value.as_integer_ratio())))


class Working:
    """The working type of a result type. Rounding a float64 sum, product, quotient or root of
    float32 numbers to float32 gives the correctly rounded result.
    """

    def __init__(self, dtype):
        wide = dtype == "float64"
        self.name = "float64" if wide else "float32"
        self.bits, self.fraction, self.terms = (64, 52, 9) if wide else (32, 23, 4)

    def round(self, value):
        return rounded(value, self.name)

    def fma(self, a, b, c):
        if not all(map(math.isfinite, (a, b, c))) or a == 0 or b == 0:
            return a * b + c
        (a, p), (b, q), (c, r) = (x.as_integer_ratio() for x in (a, b, c))
        return self.round(Fraction(a * b * r + c * p * q, p * q * r))

    @functools.cache  # noqa: B019
    def coefficients(self, series):
        divisors = {
            "atanh": lambda j: 2 * j + 1,
            "cos": lambda j: (-1) ** j * math.factorial(2 * j),
            "sin": lambda j: (-1) ** j * math.factorial(2 * j + 1),
        }[series]
        return [self.round(Fraction(1, divisors(j))) for j in range(self.terms, 0, -1)]

    def horner(self, series, q):
        return functools.reduce(lambda total, c: self.fma(total, q, c), self.coefficients(series))


working = functools.cache(Working)


def uniform(stream, index, low, high, dtype):
    w = working(dtype)
    u = (stream.word(w.bits, index) >> w.bits - w.fraction - 1) / 2 ** (w.fraction + 1)
    low, high = rounded(low, dtype), rounded(high, dtype)
    if low == high:
        return low
    scalar = oracle.FORMATS[dtype].dtype.type
    greatest = float(np.nextafter(scalar(high), scalar(-math.inf)))
    x = w.fma(w.round(high - low), u, low)
    return rounded(x if x < greatest else greatest, dtype)


def squared_radius(stream, index, w):
    attempt = next(
        t for t in itertools.count() if stream.word(w.bits, index, t) >> w.bits - w.fraction
    )
    u = Fraction(2 * stream.word(w.bits, index, attempt) + 1, 2 ** (w.bits + 1))
    nearest = w.round(u)
    k = next(k for k in itertools.count() if nearest * 2**k >= 181 / 256)
    f = w.round(u * 2**k - 1)
    s = w.round(f / w.round(2 + f))
    q = w.round(s * s)
    half_log = w.fma(w.round(s * q), w.horner("atanh", q), s)
    two_log_2 = w.round(float.fromhex("0x1.62e42fefa39efp0"))
    return w.fma(float(k + attempt * w.fraction), two_log_2, -4 * half_log)


@functools.lru_cache(maxsize=1)
def normal_pair(stream, first, w):
    r, b = w.round(math.sqrt(squared_radius(stream, first, w))), stream.word(w.bits, first + 1)
    octant, rest = divmod(b, 2 ** (w.bits - 3))
    angle = w.round(w.round(Fraction(2 * rest + 1, 2 ** (w.bits - 2))) * w.round(math.pi / 4))
    q = w.round(angle * angle)
    x = w.round(r * w.fma(q, w.horner("cos", q), 1.0))
    y = w.round(r * w.fma(w.round(angle * q), w.horner("sin", q), angle))
    if octant & 1:
        x, y = y, x
    return (-x if octant & 4 else x, -y if octant & 2 else y)


def normal(stream, index, loc, scale, dtype):
    w = working(dtype)
    z = normal_pair(stream, index - index % 2, w)[index % 2]
    x = w.fma(w.round(scale), z, w.round(loc))
    return math.nan if math.isnan(x) else rounded(x, dtype)


def inside(x, dtype, below_one=False):
    info = ml_dtypes.finfo(oracle.FORMATS[dtype].dtype)
    least = info.smallest_subnormal if dtype == "float16" else info.smallest_normal
    greatest = 1 - float(info.epsneg) if below_one else float(info.max)
    return rounded(min(max(x, float(least)), greatest), dtype)


def exponential(stream, index, scale, dtype):
    w = working(dtype)
    x = w.round(w.round(scale) * (squared_radius(stream, index, w) / 2))
    return inside(x, dtype) if scale else 0.0


def gamma(stream, index, shape, scale, dtype):
    return inside(formulas.gamma(stream, index, shape, scale), dtype) if shape and scale else 0.0


def simplex(stream, first, alpha, dtype):
    several = sum(a > 0 for a in alpha) > 1
    shares = formulas.shares(stream, first, alpha)
    return [inside(x, dtype, several) if a else 0.0 for a, x in zip(alpha, shares, strict=True)]


def beta(stream, index, a, b, dtype):
    return simplex(stream, 2 * index, (a, b), dtype)[0]


def below(stream, index, count):
    for attempt in itertools.count():
        result, rest = divmod(stream.word(64, index, attempt) * count, 2**64)
        if rest >= 2**64 % count:
            return result


def bernoulli(stream, index, p):
    least, width = Fraction(0), Fraction(1)  # U lies in [least, least + width)
    for attempt in itertools.count():
        if not least < p < least + width:
            return least < p
        width /= 2**32
        least += stream.word(32, index, attempt) * width


def permutation(stream, n):
    order = list(range(n))
    for i in reversed(range(n)):
        j = below(stream, i, i + 1)
        order[i], order[j] = order[j], order[i]
    return order


def subset(stream, population, n):
    moved = {}
    for i in range(n):
        j = i + below(stream, i, population - i)
        moved[i], moved[j] = moved.get(j, j), moved.get(i, i)
    return [moved[i] for i in range(n)]


def transposed_factor(cov, dtype, tol=None):
    """Of each matrix, rounded to a working type."""
    if tol is None:
        kind = cov.dtype if cov.dtype.name in oracle.FORMATS else np.float64
        tol = math.sqrt(ml_dtypes.finfo(kind).eps)
    matrices = cov.astype(np.float64).reshape(-1, *cov.shape[-2:]).tolist()
    factors = [formulas.factor(a, tol, working("float64").fma) for a in matrices]
    return np.array(factors).reshape(cov.shape).astype(dtype)


def slopes(*operands):
    """Of gamma draws, from shapes and draws; or of Dirichlet draws, with the totals too."""
    formula = formulas.gamma_slope if len(operands) == 2 else formulas.dirichlet_slope
    dtype, operands = operands[0].dtype, np.broadcast_arrays(*operands)
    columns = [x.astype(np.float64).ravel().tolist() for x in operands]
    values = [rounded(formula(*own), dtype.name) for own in zip(*columns, strict=True)]
    return np.array(values, dtype).reshape(operands[0].shape)


def prefix_sums(weights):
    """Exact, as integers in some unit."""
    return list(itertools.accumulate(oracle.exact(weights).integers.flat))


def with_replacement(stream, line, weights, n):
    sums = prefix_sums(weights)
    words = (stream.word(64, line * (n + n % 2) + j) for j in range(n))
    return [bisect.bisect_right(sums, sums[-1] * r >> 64) for r in words]


POINT = 200


def fixed_log(a, b):
    """2^POINT log(a / b), to about a hundred units, as 2 atanh((a - b) / (a + b))."""
    term = (abs(a - b) << POINT) // (a + b)
    square, total, divisor = term * term >> POINT, 0, 1
    while term:
        total, term, divisor = total + term // divisor, term * square >> POINT, divisor + 2
    return 2 * total if a > b else -2 * total


LOG_2 = fixed_log(2, 1)


def log(x):
    """Correctly rounded: no float64 logarithm comes within 2^-120 of a tie."""
    m, e = math.frexp(x)
    m, e = (2 * m, e - 1) if m < 0.7 else (m, e)
    return (fixed_log(*m.as_integer_ratio()) + e * LOG_2) / 2**POINT  # this division rounds once


def without_replacement(stream, line, weights, n):
    keys, first = {}, line * (len(weights) + len(weights) % 2)
    for i, weight in enumerate(weights):
        if weight > 0:
            u = (stream.word(64, first + i) >> 11 | 1) / 2**53
            keys[i] = log(float(weight)) - log(-log(u))
    return sorted(keys, key=lambda i: (-keys[i], i))[:n]


class Draws:
    """One call, with samebits' arguments. Without `streams`, it is a Generator's at `step`."""

    def __init__(self, seed, step=0, streams=None, forced=()):
        self.seed, self.forced, self.addressed = seed, forced, streams is not None
        labels = np.broadcast_arrays(
            *(np.array(x, object) for x in (step, 0 if streams is None else streams))
        )
        self.rows = labels[0].shape
        self.labels = [(int(a), int(b)) for a, b in zip(*(x.flat for x in labels), strict=True)]

    def _streams(self, method):
        return [Stream(method, self.seed, *at, self.addressed, self.forced) for at in self.labels]

    def _fill(self, method, element, parameters, size, dtype):
        columns = [np.broadcast_to(x, size).ravel().tolist() for x in parameters]
        streams = self._streams(method)
        length = len(columns[0]) // len(streams)
        values = [
            element(streams[k // length], k % length, *own)
            for k, own in enumerate(zip(*columns, strict=True))
        ]
        return np.array(values, dtype).reshape(size)

    def _floats(self, method, element, parameters, size, dtype):
        dtype = np.dtype(dtype)
        reals = [np.asarray(x).astype(np.float64) for x in parameters]
        return self._fill(method, functools.partial(element, dtype=dtype.name), reals, size, dtype)

    def random(self, size=(), dtype=np.float64):
        return self._floats("random", uniform, (0, 1), size, dtype)

    def uniform(self, low=0, high=1, size=(), dtype=np.float64):
        return self._floats("uniform", uniform, (low, high), size, dtype)

    def normal(self, loc=0, scale=1, size=(), dtype=np.float64):
        return self._floats("normal", normal, (loc, scale), size, dtype)

    def standard_normal(self, size=(), dtype=np.float64):
        return self._floats("standard_normal", normal, (0, 1), size, dtype)

    def exponential(self, scale=1, size=(), dtype=np.float64):
        return self._floats("exponential", exponential, (scale,), size, dtype)

    def gamma(self, shape, scale=1, size=(), dtype=np.float64):
        return self._floats("gamma", gamma, (shape, scale), size, dtype)

    def beta(self, a, b, size=(), dtype=np.float64):
        return self._floats("beta", beta, (a, b), size, dtype)

    def dirichlet(self, alpha, size=(), dtype=np.float64):
        alpha, streams = np.asarray(alpha).astype(np.float64), self._streams("dirichlet")
        n = alpha.shape[-1]
        rows = np.broadcast_to(alpha, (*size, n)).reshape(len(streams), -1, n).tolist()
        points = [
            simplex(stream, line * n, own, np.dtype(dtype).name)
            for stream, row in zip(streams, rows, strict=True)
            for line, own in enumerate(row)
        ]
        return np.array(points, dtype).reshape(*size, n)

    def poisson(self, lam=1, size=(), dtype=np.int64):
        element = functools.partial(formulas.poisson, most=min(np.iinfo(dtype).max, 2**63 - 1))
        return self._fill("poisson", element, [np.asarray(lam).astype(np.float64)], size, dtype)

    def binomial(self, n, p, size=(), dtype=np.int64):
        parameters = n, np.asarray(p).astype(np.float64)
        return self._fill("binomial", formulas.binomial, parameters, size, dtype)

    def multivariate_normal(self, mean, cov, size=(), tol=None, dtype=np.float64):
        name, n = np.dtype(dtype).name, np.shape(cov)[-1]
        w = working(name)
        factors = np.broadcast_to(transposed_factor(np.asarray(cov), w.name, tol), (*size, n, n))
        means = np.broadcast_to(np.asarray(mean).astype(w.name), (*size, n))
        z = self._floats("multivariate_normal", normal, (0, 1), (*size, n), w.name)
        exact = np.vectorize(lambda x: Fraction(float(x)), otypes=[object])
        totals = exact(means) + (exact(z)[..., None] * exact(factors)).sum(axis=-2)
        return np.array([rounded(x, name) for x in totals.flat], dtype).reshape(*size, n)

    def choice(self, a, size=(), replace=True, p=None, axis=0):
        population, streams = np.shape(a)[axis] if np.ndim(a) else a, self._streams("choice")
        n = math.prod(size) // len(streams)
        if p is not None:
            draw = with_replacement if replace else without_replacement
            lines = np.broadcast_to(p, (len(streams), population))
            rows = [draw(stream, 0, own, n) for stream, own in zip(streams, lines, strict=True)]
        elif replace:
            rows = [[below(stream, i, population) for i in range(n)] for stream in streams]
        else:
            rows = [subset(stream, population, n) for stream in streams]
        indices = np.array(rows, np.int64).reshape(size)
        return np.take(a, indices, axis) if np.ndim(a) else indices

    def integers(self, low, high, size=(), dtype=np.int64, endpoint=False):
        def element(stream, index, low, high):
            return low + below(stream, index, high + endpoint - low)

        return self._fill("integers", element, (low, high), size, dtype)

    def bernoulli(self, p, size=()):
        return self._fill("bernoulli", bernoulli, [np.asarray(p).astype(np.float64)], size, bool)

    def permutation(self, n):
        orders = [permutation(stream, n) for stream in self._streams("permutation")]
        return np.array(orders, np.int64).reshape(*self.rows, n)

    def sample(self, weights, n, replace=True):
        if self.rows:
            weights = np.broadcast_to(weights, (*self.rows, *weights.shape[weights.ndim > 1 :]))
        streams = self._streams("sample" if replace else "distinct")
        rows = weights.reshape(len(streams), -1, weights.shape[-1])
        draw = with_replacement if replace else without_replacement
        indices = [
            draw(stream, line, own, n)
            for stream, row in zip(streams, rows, strict=True)
            for line, own in enumerate(row)
        ]
        return np.array(indices, np.int64).reshape(*weights.shape[:-1], n)


def forced(words, bits):
    """The twin of samebits.random._forced.forced."""
    halves = [word >> shift & MASK for word in words for shift in range(0, bits, 32)]
    return Draws(0, 0, 0, halves)
