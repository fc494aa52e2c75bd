"""Complex data, and comparing what samebits makes of it with the oracle."""

import hashlib

import complex_oracle
import numpy as np
from checks import assert_bits
from samples import edge_values, sample

from samebits._primitives import PRIMITIVES

COMPLEX = (np.complex64, np.complex128)

_answers = {}


def complex_sample(kind, dtype, shape, seed=0):
    part = np.finfo(dtype).dtype.name
    return complex_oracle.joined(*(sample(kind, part, shape, 2 * seed + k) for k in (0, 1)))


def complex_edges(dtype, step=1):
    """Every pair of some values at the edges of the type."""
    edges = edge_values(np.finfo(dtype).dtype.name)[::step]
    return complex_oracle.joined(edges[:, None], edges).ravel()


def check_complex(place, operation, *inputs, **options):
    __tracebackhide__ = True
    arrays = {name: x for name, x in options.items() if isinstance(x, np.ndarray)}
    placed = {name: place(x) for name, x in arrays.items()}
    result = PRIMITIVES[operation].function(*map(place, inputs), **options | placed)
    given = [*inputs, *arrays.values()]
    contents = [(x.dtype.name, x.shape, hashlib.sha1(x.tobytes()).digest()) for x in given]
    key = (operation, repr(options | dict.fromkeys(arrays)), *contents)
    if key not in _answers:
        _answers[key] = getattr(complex_oracle, operation.replace("abs", "absolute"))(
            *inputs, **options
        )
    context = f"{operation}({[f'{x.dtype}{x.shape}{x.strides}' for x in given]}, {key[1]})"
    assert place.holds(result), f"{context} returned a {type(result)}"
    assert_bits(result, _answers[key], context)
