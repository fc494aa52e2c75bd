"""Seeded arguments for the elementary functions, and a check against MPFR."""

import hashlib
import math

import function_oracle
import numpy as np
from checks import assert_bits
from samples import generator

import samebits as sb
from samebits._primitives.registry import curves

_answers = {}

# Where each function's result is finite, nonzero and not yet at its limit in float64, if that is
# less than its domain.
DOMAINS = {
    "exp": (-745, 709.7),
    "expm1": (-40, 709.7),
    "exp2": (-1074, 1023.9),
    "exp10": (-323, 308.2),
    "sinh": (-710.4, 710.4),
    "cosh": (-710.4, 710.4),
    "tanh": (-20, 20),
    "sigmoid": (-745, 40),
    "erf": (-6, 6),
    "erfc": (-6, 27.2),
}


def check(place, name, *operands, dtype=None):
    """Right bits, in the caller's library and on the caller's device."""
    __tracebackhide__ = True
    contents = [(x.dtype.name, x.shape, hashlib.sha1(x.tobytes()).digest()) for x in operands]
    key = (name, dtype and np.dtype(dtype).name, *contents)
    if key not in _answers:
        _answers[key] = function_oracle.evaluate(name, *operands, dtype=dtype)
    result = getattr(sb, name)(*map(place, operands), dtype=dtype)
    assert place.holds(result)
    assert_bits(result, _answers[key], f"{name} of {[x.dtype.name for x in operands]} to {dtype}")


def neighbours(x, reach=2):
    """Each float64, and those up to `reach` places away."""
    bits = np.asarray(x, np.float64).reshape(-1, 1).view(np.int64)
    return (bits + np.arange(-reach, reach + 1)).view(np.float64).ravel()


def _scattered(rng, count, lowest, highest):
    return np.ldexp(
        rng.choice([-1, 1], count) * (1 + rng.random(count)), rng.integers(lowest, highest, count)
    )


def _seams(name, rng, count):
    """Where a reduction changes its step, or cancels most."""
    steps = rng.integers(-40, 40, count)

    def near_zero():
        return _scattered(rng, count, -53, -1)

    match name:
        case "sin" | "cos":
            turns = np.round(_scattered(rng, count, 0, 45))
            return [*(turns * (math.pi / 2)), *(steps * (math.pi / 2)), 6381956970095103 * 2.0**797]
        case "tan":
            turns = np.round(_scattered(rng, count, 0, 45))
            return [*(turns * (math.pi / 4)), *(steps * (math.pi / 4)), 6381956970095103 * 2.0**797]
        case "asin" | "acos":
            return np.sign(steps + 0.5) * (rng.choice([0.5, 1], (2, count)) + near_zero()).clip(
                0, 1
            )
        case "atan":
            return rng.choice([0.25, 0.5, 0.75, 1, 4 / 3, 2, 4], (2, count)) * (1 + near_zero())
        case "asinh":
            return np.sinh([*(steps * (math.log(2) / 2)), *(math.log(2) / 2 + near_zero())])
        case "acosh":
            return [*np.cosh(steps * (math.log(2) / 2)), *(1 + abs(near_zero()))]
        case "atanh":
            return [*np.tanh(steps * (math.log(2) / 4)), *(1 - abs(near_zero()))]
        case "exp2":
            return [*(steps / 2), *(rng.integers(-1074, 1023, count) + 0.5)]
        case "exp10":
            return [*steps, *((rng.integers(-1074, 1023, count) + 0.5) * math.log10(2))]
        case "log" | "log2" | "log10" | "rsqrt" | "cbrt":
            return [*np.exp2(steps / 2), *(1 + near_zero())]
        case "log1p":
            return [*(np.exp2(steps / 2) - 1), *(near_zero() - 1)]
        case "erf" | "erfc":
            return rng.integers(-96, 436, 2 * count) / 16
    return [*(steps * (math.log(2) / 4)), *((rng.integers(-1075, 1024, count) + 0.5) * math.log(2))]


def _points(rng, count):
    """At any distance from the origin, with slopes of every size, ordinary, and on seams."""
    seams = rng.choice([0.25, 0.5, 0.75, 1, -1], count) * (1 + _scattered(rng, count, -53, -1))
    slopes = [*_scattered(rng, count, -400, 0), *_scattered(rng, count, -60, 0), *seams]
    long = np.array([*_scattered(rng, 2 * count, -1074, 1022), *_scattered(rng, count, -9, 9)])
    points = np.array([long, long * rng.permutation(slopes)])
    points = np.concatenate([rng.permuted(points, axis=0), rng.standard_normal((2, count))], 1)
    return tuple(np.ascontiguousarray(points[:, points.all(axis=0)]))


def arguments(name, count, seed=0):
    """About 5 `count` float64 operands inside the domain: of every size, ordinary, and on seams."""
    rng = generator(name, count, seed)
    if name == "pow":
        near_one = 1 + _scattered(rng, count, -52, -2)
        x = np.abs(
            [*_scattered(rng, count, -1074, 1023), *_scattered(rng, 2 * count, -4, 4), *near_one]
        )
        x = x[x != 1]
        z = rng.uniform(-1, 1, len(x)) * rng.choice([1e-9, 1, 85, 709], len(x))
        negative, whole = -rng.uniform(0.1, 9, count), rng.integers(1, 30, count)
        return np.concatenate([x, negative]), np.concatenate([z / np.log(x), whole])
    if name in ("atan2", "hypot"):
        return _points(rng, count)
    curve = curves()[name]
    low, high = DOMAINS.get(name) or (max(curve.least, -1.7e308), min(curve.most, 1.7e308))
    x = np.concatenate(
        [
            _scattered(rng, count, -1074, 1023),
            _scattered(rng, count, -110, 10),
            rng.uniform(max(low, -800), min(high, 800), count),
            rng.standard_normal(count),
            neighbours(_seams(name, rng, count // 5), 1),
        ]
    )
    return (x[(low < x) & (x < high) & (x != 0) & (x != 1)],)
