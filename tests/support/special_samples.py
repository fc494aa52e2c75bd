"""Arguments that reach every formula of each special function, and the bounds that they keep."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import special_oracle

import samebits as sb
from samebits.special._incomplete import gammainc_slope


class Region(NamedTuple):
    name: str
    text: str
    draw: Callable  # takes a Draws, and gives the operands
    bound: float = 1  # in ulps
    floor: float = 0  # the error is in ulps of this, where the result is smaller
    cost: int = 1  # how much slower than usual the oracle is


class Draws:
    def __init__(self, seed, count):
        self.rng, self.count = np.random.default_rng(seed), count

    def even(self, low, high):
        return self.rng.uniform(low, high, self.count)

    def sizes(self, low, high):
        return np.exp(self.even(np.log(low), np.log(high)))

    def signed(self, low, high):
        return self.sizes(low, high) * self.rng.choice([-1, 1], self.count)

    def whole(self, low, high):
        return np.floor(self.sizes(low, high))

    def mixed(self, *choices):
        return np.choose(self.rng.integers(len(choices), size=self.count), choices)

    def line(self, reach, far=1e308):
        """Of both signs, out to `reach` and now and then to `far`."""
        ranges = self.even(-reach, reach), self.signed(1e-3, reach), self.signed(1e-323, far)
        return self.mixed(*ranges)

    def near(self, *points):
        return self.rng.choice(points, self.count) * (1 + self.signed(1e-15, 0.1))

    def unit(self):
        return self.mixed(self.even(0, 1), self.sizes(1e-323, 1), 1 - self.sizes(2e-16, 1))


def _positive(d):
    return [d.mixed(abs(d.line(180)), d.even(0, 20), d.near(1, 2, 1.4616321449683622))]


def _negative(d):
    return [-d.mixed(abs(d.line(180, 1e8)), d.even(0, 20), d.near(1, 2, 3, 2.4570247382208006))]


def _below_zero(d):
    return d.mixed(d.even(-40, 0), d.near(-0.5, -1.5, -7.5, -3))


def _hurwitz(d):
    s = d.mixed(1 + d.sizes(1e-15, 300), d.even(1, 12), d.whole(2, 40))
    return [s, d.mixed(d.sizes(1e-2, 1e3), d.even(0, 3), d.sizes(1e-300, 1e300))]


def _polygamma(d):
    n = d.whole(1, 3000)
    return [n, d.mixed(d.sizes(1e-3, 1e3), n * d.even(0.3, 0.45), d.sizes(1e-200, 1e200))]


def _gamma_body(low, high):
    def draw(d):
        a = d.sizes(low, high)
        spread = d.mixed(d.even(-1, 1), d.even(-3, 3), d.even(-40, 40)) / np.sqrt(a + 1)
        return [a, np.maximum(a, d.even(0, 2)) * np.exp(spread)]

    return draw


def _beta_body(of_a, of_b):
    def draw(d):
        a, b = d.sizes(*of_a), d.sizes(*of_b)
        a, b = np.where(d.even(0, 1) < 0.5, (a, b), (b, a))
        spread = d.mixed(d.even(-1, 1), d.even(-3, 3), d.even(-35, 35)) * np.sqrt(
            1 / (a + 1) + 1 / (b + 1)
        )
        odds = (a + d.even(0, 1)) / (b + d.even(0, 1)) * np.exp(spread)
        return [a, b, np.minimum(odds / (1 + odds), 1 - 2.0**-53)]

    return draw


INCOMPLETE = 32
REGIONS = [
    Region("gammaln", "x > 0", _positive),
    Region("gammaln", "x < 0", _negative, floor=1),
    Region("gamma", "x > 0", _positive),
    Region("gamma", "x < 0", _negative),
    Region("digamma", "x > 0", _positive),
    Region("digamma", "x < 0", _negative, floor=1),
    Region("polygamma", "x > 0, n = 1", lambda d: [d.whole(1, 1), *_positive(d)], cost=4),
    Region("polygamma", "x > 0, n < 3000", _polygamma, cost=20),
    Region("polygamma", "x < 0, n < 30", lambda d: [d.whole(1, 30), _below_zero(d)], 4, 1, 20),
    Region("zeta", "Riemann's", lambda d: [d.mixed(d.line(300, 300), d.near(1, -2, -8))], cost=10),
    Region("zeta", "q > 0", _hurwitz, cost=20),
    Region("zeta", "q < 0", lambda d: [d.whole(2, 30), _below_zero(d)], 1, 1, 20),
    Region("erfinv", "all", lambda d: [d.unit() * np.sign(d.even(-1, 1))], 2, cost=10),
    Region("erfcx", "all", lambda d: [d.mixed(d.line(40, 1e3), d.sizes(1, 1e308))]),
    Region("ndtr", "all", lambda d: [d.line(40, 1e3)]),
    Region("ndtri", "all", lambda d: [d.mixed(d.unit(), d.near(0.5, 0.25))], cost=20),
    Region("log_ndtr", "all", lambda d: [d.mixed(d.line(50, 1e3), -d.sizes(1, 1e200))]),
    *(
        Region(name, "all", lambda d: [d.mixed(d.line(40), d.even(-720, 720))], cost=3)
        for name in ("i0", "i0e", "i1", "i1e")
    ),
    *(
        Region(name, text, _gamma_body(*sizes), INCOMPLETE, cost=cost)
        for name in ("gammainc", "gammaincc", "gammainc_slope")
        for text, sizes, cost in (
            ("a from 1e-30 to 0.01", (1e-30, 0.01), 30),
            ("a from 0.01 to 2000", (0.01, 2000), 10),
            ("a from 2000 to 1e30", (2000, 1e30), 50),
        )
    ),
    *(
        Region("betainc", text, _beta_body(*sizes), INCOMPLETE, cost=cost)
        for text, sizes, cost in (
            ("a and b from 0.01 to 2000", [(0.01, 2000)] * 2, 10),
            ("one from 1e-30 to 0.01, one from 1e-30 to 1e12", [(1e-30, 0.01), (1e-30, 1e12)], 30),
            ("one from 0.01 to 2000, one from 2000 to 1e30", [(0.01, 2000), (2000, 1e30)], 30),
            ("a and b from 2000 to 1e30", [(2000, 1e30)] * 2, 50),
        )
    ),
]


def function_of(name):
    return gammainc_slope if name == "gammainc_slope" else getattr(sb.special, name)


def worst_error(region, count, seed):
    """In ulps of float64, with the arguments that give it."""
    operands = region.draw(Draws(seed, count))
    results = function_of(region.name)(*operands)
    errors = special_oracle.errors(region.name, results, *operands, floor=region.floor)
    return errors.max(), [float(x[errors.argmax()]) for x in operands]
