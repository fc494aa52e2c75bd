"""The float64 formulas of docs/random.md, in Python's own arithmetic. random_oracle.py gives them
their words, and rounds their results.
"""

import functools
import math
from fractions import Fraction

MOST_TRIES = 128
BERNOULLI = [Fraction(x) for x in ("1/6", "-1/30", "1/42", "-1/30", "5/66", "-691/2730")]
LOG_2 = sum(Fraction(1, k << k) for k in range(1, 130))
LOG_2_HIGH = math.floor(LOG_2 * 2**32) / 2**32
LOG_2_LOW = float(LOG_2 - Fraction(LOG_2_HIGH))


def polynomial(coefficients):
    backwards = [float(c) for c in coefficients][::-1]
    return lambda x: functools.reduce(lambda total, c: total * x + c, backwards)


_atanh = polynomial(Fraction(1, 2 * j + 1) for j in range(1, 10))
_exp = polynomial(Fraction(1, math.factorial(j)) for j in range(14))
_sin = polynomial(Fraction((-1) ** j, math.factorial(2 * j + 1)) for j in range(11))
_stirling = polynomial(b / (2 * j * (2 * j - 1)) for j, b in enumerate(BERNOULLI[:5], 1))
_digamma = polynomial(b / (2 * j) for j, b in enumerate(BERNOULLI, 1))


def atanh_excess(s):
    return s * s * _atanh(s * s)


def twice_atanh(s):
    return 2 * (s + s * atanh_excess(s))


def log(x):
    m, k = math.frexp(x)
    m, k = (2 * m, k - 1) if m < 181 / 256 else (m, k)
    return k * float(LOG_2) + twice_atanh((m - 1) / (m + 1))


def exp(x):
    if x < -708:
        return 0.0
    k = round(x * (1 / float(LOG_2)))
    return _exp((x - k * LOG_2_HIGH) - k * LOG_2_LOW) * 2.0**k


def sin(x):
    return x * _sin(x * x)


def tries(stream, cell, words):
    for attempt in range(MOST_TRIES):
        own = (stream.word(64, cell * words + k, attempt) for k in range(words))
        yield [((word >> 12) + 0.5) / 2**52 for word in own]


def tilted(stream, cell, shape):
    if shape == 0:
        return 0.0, -math.inf
    d = (shape + 1 if shape < 1 else shape) - 1 / 3
    c = 1 / (3 * math.sqrt(d))
    for u0, u1, u2, u3 in tries(stream, cell, 4):
        if shape == 1:
            return -log(u0), 0.0
        w = 1 + c * (math.sqrt(-2 * log(u0)) * sin((u1 - 0.5) * math.pi))
        y = w - 1
        q = y * y
        if w > 0 and (
            0.75 * (d * q * q) < (1 - u2) * min(w, 1)
            or log(u2) < d * (3 * (log(w) - y) + q * (1.5 - y))
        ):
            return d * (w * w * w), log(u3) / (shape * 2.0**64) if shape < 1 else 0.0
    return d, 0.0


def gamma(stream, index, shape, scale):
    g, t = tilted(stream, index, shape)
    half = exp(t * 2.0**63)
    return (g * half) * (scale * half)


def shares(stream, first, alpha):
    parts = [tilted(stream, first + k, shape) for k, shape in enumerate(alpha)]
    top_g, top_t = map(max, zip(*parts, strict=True))
    weights = [g / top_g * exp((t - top_t) * 2.0**64) for g, t in parts]
    total = functools.reduce(lambda x, y: x + y, weights)  # sum() compensates, from Python 3.12
    return [weight / total for weight in weights]


def poisson_chance(k, mean, excess):
    """The probability is exp(-first) / second."""
    if k < 16:
        return mean, math.factorial(int(k)) / math.prod([mean] * int(k), start=1.0)
    s, r = excess / (k + mean), 1 / k
    near = abs(s) <= 11 / 64
    deviance = s * (excess + 2 * k * atanh_excess(s)) if near else k * log(k / mean) - excess
    return deviance + r * _stirling(r * r), math.sqrt(2 * math.pi * k)


def binomial_chance(n, k, mean, excess):
    d1, f1 = poisson_chance(float(k), mean, excess)
    d2, f2 = poisson_chance(float(n - k), float(n) - mean, -excess)
    d3, f3 = poisson_chance(float(n), float(n), 0.0)
    return (d1 + d2) - d3, f1 * f2 / f3


def hat(mean, p):
    """a, b, the height and the squeeze."""
    b = 1.15 + 2.53 * math.sqrt(mean * (1 - p))
    return (0.0248 * b - 0.0873) + 0.01 * p, b, 1.13 + 2 * (1 / b), 0.92 - 4.2 * (1 / b)


def by_inversion(stream, index, mean, at_zero, growth, odds):
    for u, _ in tries(stream, index, 2):
        chance = at_zero
        for k in range(64):
            if u < chance:
                return k
            u, chance = u - chance, chance * ((growth - k * odds) / (k + 1))
    return int(mean)


def by_rejection(stream, index, mean, p, most, chance):
    (a, b, height, squeeze), rest = hat(mean, p), mean % 1
    for u0, v in tries(stream, index, 2):
        u = u0 - 0.5
        edge = 0.5 - abs(u)
        x = (2 * (a / edge) + b) * u + (rest + 0.5)
        k = int(mean) + math.floor(x)
        if abs(x) >= 2**40 or not 0 <= k <= most:
            continue
        if edge >= 0.07 and v <= squeeze:
            return k
        exponent, divisor = chance(k, mean, math.floor(x) - rest)
        if v * height * divisor < exp(-exponent) * (a / edge / edge + b):
            return k
    return int(mean)


def poisson(stream, index, lam, most):
    if lam < 10:
        return by_inversion(stream, index, lam, exp(-lam), lam, 0.0)
    return by_rejection(stream, index, lam, 0.0, most, lambda k, *x: poisson_chance(float(k), *x))


def binomial(stream, index, n, p):
    n = int(n)
    if p > 0.5:
        return n - binomial(stream, index, n, 1 - p)
    if (mean := n * p) >= 10:
        return by_rejection(stream, index, mean, p, n, functools.partial(binomial_chance, n))
    log_q, odds = -twice_atanh(p / (2 - p)) if p <= 0.25 else log(1 - p), p / (1 - p)
    return by_inversion(stream, index, mean, exp(n * log_q), n * odds, odds)


def factor(a, tol, fma):
    """The columns of L."""
    n = len(a)

    def rest(i, j):
        left = a[max(i, j)][min(i, j)]
        for column in columns:
            left = fma(-column[i], column[j], left)
        return left

    def is_small(i, j):
        floor = (min(tol, 256 * tol * tol) + noise) * max(own)
        return abs(rest(i, j)) <= tol * (math.sqrt(own[i]) * math.sqrt(own[j])) + floor

    own, noise = [max(a[i][i], 0.0) for i in range(n)], n * 2.0**-50
    for pivots, v in ((False, own), (True, own), (True, [max(own)] * n)):
        columns, rows, cut = [], list(range(n)), noise + 4 * tol * tol if pivots else noise
        while candidates := [i for i in (rows if pivots else rows[:1]) if v[i] > 0]:
            j = max(candidates, key=lambda i, v=v: rest(i, i) / v[i])
            if not rest(j, j) > cut * v[j]:
                break
            rows.remove(j)
            root = math.sqrt(rest(j, j))
            columns.append(
                [root if i == j else rest(i, j) / root if i in rows else 0.0 for i in range(n)]
            )
        if not rows or (pivots and all(is_small(i, j) for i in rows for j in rows)):
            break
    return columns + [[0.0] * n] * len(rows)


class Sloped:
    """A number and its derivative. Steps with a plain number have no terms for its zero slope."""

    def __init__(self, value, slope=0.0):
        self.value, self.slope = value, slope

    def __add__(self, y):
        return Sloped(self.value + y, self.slope)

    def __mul__(self, y):
        if not isinstance(y, Sloped):
            return Sloped(self.value * y, self.slope * y)
        return Sloped(self.value * y.value, self.slope * y.value + self.value * y.slope)

    def __truediv__(self, y):
        quotient = self.value / y.value
        return Sloped(quotient, (self.slope - quotient * y.slope) / y.value)


def digamma(x):
    skipped = 0.0
    while x < 12:
        skipped, x = skipped + 1 / x, x + 1
    r = 1 / x
    return (log(x) - (r / 2 + r * r * _digamma(r * r))) - skipped


def fraction_slope(c, odd, even):
    ratio, change, total = Sloped(1.0), Sloped(1.0), c
    for m in map(float, range(1024)):
        for term in [even(m), odd(m)] if m else [odd(m)]:
            product = term * ratio
            ratio = Sloped(1.0) / (product + 1)
            change = change * (product * ratio) * -1
            total += c * change.value + change.slope
        if not abs(c * change.value) + abs(change.slope) > 2**-36 * abs(total):
            break
    return total


def expanded_slope(a, mean, u):
    first = 2 * (1 + atanh_excess(u / (2 + u))) / (2 + u)
    rho = 1 / 6 - u * (1 / 12 - u * (1 / 20 - u * (1 / 30)))
    return (first + ((1 - mean) * rho + mean * (0.5 - u * rho)) / a) / a


def positive_gamma_slope(a, x):
    if a >= 4096 and abs(x / a - 1) <= 1 / 8:
        return x * expanded_slope(a, 0.0, x / a - 1)
    s = Sloped(a, 1.0)
    if x < a + 1:
        total = fraction_slope(
            log(x) - digamma(a + 1),
            lambda m: (s + m) / (s + 2 * m) * (Sloped(-x) / (s + (2 * m + 1))),
            lambda m: Sloped(m) / (s + 2 * m) * (Sloped(x) / (s + (2 * m - 1))),
        )
        return -total * (x / a)
    return fraction_slope(
        log(x) - digamma(a), lambda m: Sloped(((m + 1) - a) / x, -1 / x), lambda m: Sloped(m / x)
    )


def beta_slope(a, b, x):
    b = max(b, 2**-26 * a)
    n = a + b
    if a >= 4096 and abs(x / (a / n) - 1) <= 1 / 8:
        return x * expanded_slope(a, a / n, x / (a / n) - 1)

    def total(last, p, q, y):
        return fraction_slope(
            log(x) + digamma(n) - digamma(last),
            lambda m: (p + m) / (p + 2 * m) * (Sloped(n + m, 1.0) * -y / (p + (2 * m + 1))),
            lambda m: Sloped(m) / (p + 2 * m) * ((q + -m) * y / (p + (2 * m - 1))),
        )

    if x < (a + 1) / (n + 2):
        return -total(a + 1, Sloped(a, 1.0), Sloped(b), x) * (x / a)
    if x < 2**-26:
        return positive_gamma_slope(a, n * x) / n
    return total(a, Sloped(b), Sloped(a, 1.0), 1 - x) * (x / b)


def gamma_slope(a, x):
    if not (0 <= a < math.inf and 0 <= x < math.inf):
        return math.nan
    return 0.0 if min(a, x) < 2.0**-1022 else positive_gamma_slope(a, x)


def dirichlet_slope(a, x, total):
    if not (0 <= a < math.inf and 0 <= total < math.inf and 0 <= x <= 1):
        return math.nan
    return 0.0 if min(a, x) < 2.0**-1022 else beta_slope(a, total - a, x)
