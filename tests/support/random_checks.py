"""Running one call on samebits and on the oracle."""

import numpy as np
import oracle
import random_oracle
from checks import assert_bits

import samebits as sb
from samebits.random._forced import forced

FLOAT_TYPES = [form.dtype for form in oracle.FORMATS.values()]

_answers = {}


def generator(place, seed=0):
    return sb.random.Generator(seed, like=place(np.zeros(1)))


def forced_on(place, words, bits):
    return forced(words, bits, place(np.zeros(1)))


def check_draw(place, ours, theirs, method, *arguments, **options):
    """`ours` and `theirs` are the two sources of draws. Arrays among the arguments are placed."""
    __tracebackhide__ = True
    placed = [place(x) if isinstance(x, np.ndarray) else x for x in arguments]
    result = getattr(ours, method)(*placed, **options)
    assert place.holds(result), f"{method} returned a {type(result)}"
    contents = [
        (x.dtype, x.shape, x.tobytes()) if isinstance(x, np.ndarray) else x for x in arguments
    ]
    key = repr((vars(theirs), method, contents, options))
    if key not in _answers:
        _answers[key] = getattr(theirs, method)(*arguments, **options)
    assert_bits(result, _answers[key], f"{method}({options})")
    return _answers[key]


def check_seeded(place, method, *arguments, seed=11, **options):
    __tracebackhide__ = True
    ours, theirs = generator(place, seed), random_oracle.Draws(seed)
    return check_draw(place, ours, theirs, method, *arguments, **options)


def check_forced(place, words, bits, method, *arguments, **options):
    __tracebackhide__ = True
    ours, theirs = forced_on(place, words, bits), random_oracle.forced(words, bits)
    return check_draw(place, ours, theirs, method, *arguments, **options)
