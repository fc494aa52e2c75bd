"""Comparing samebits with the oracle. These compare raw bits, so NaN payloads count too."""

import contextlib
import hashlib
import resource

import numpy as np
import oracle

import samebits as sb
from samebits._arrays import describe
from samebits._arrays import to_numpy_any as to_numpy
from samebits._core import settings

_answers = {}


def bits(x):
    x = to_numpy(x)
    return x.view(f"u{x.itemsize}")


def assert_bits(actual, expected, context=""):
    __tracebackhide__ = True
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{context}: got {actual.dtype} {actual.shape}, expected {expected.dtype} {expected.shape}"
    )
    if actual.dtype.kind == "c":
        actual, expected = (np.stack([z.real, z.imag], -1) for z in (actual, expected))
    wrong = np.argwhere(np.atleast_1d(bits(actual) != bits(expected)))
    if len(wrong):
        at = tuple(wrong[0].tolist()[: actual.ndim])
        raise AssertionError(
            f"{context}: {len(wrong)} of {actual.size} differ; at {at} got {actual[at]} "
            f"({bits(actual)[at]:#x}), expected {expected[at]} ({bits(expected)[at]:#x})"
        )


def expected(operation, *inputs, **options):
    """The oracle's answer, remembered because every library and device asks for the same ones."""
    contents = [(x.dtype.name, x.shape, hashlib.sha1(x.tobytes()).digest()) for x in inputs]
    key = (operation, repr(options), *contents)
    if key not in _answers:
        _answers[key] = getattr(oracle, operation)(*inputs, **options)
    return _answers[key]


def count_repairs(place, call):
    """How many results of the call were summed again, term by term."""
    if place.device == "cuda" or place.slow:
        call()  # a new module's trial makes repairs of its own
    counter = place(np.zeros(1, np.int64))
    with settings.override(repair_counter=describe(counter).address):
        to_numpy(call())
    return int(to_numpy(counter)[0])


def check(place, operation, *inputs, **options):
    """Run one operation: right bits, in the caller's library and device, inputs left alone."""
    __tracebackhide__ = True
    placed = [place(x) for x in inputs]
    result = getattr(sb, operation)(*placed, **options)
    described = [f"{x.dtype}{x.shape} strides {x.strides}" for x in inputs]
    context = f"{operation}({', '.join(described)}, {options})"
    assert place.holds(result), f"{context} returned a {type(result)}"
    assert_bits(result, expected(operation, *inputs, **options), context)
    for before, after in zip(inputs, placed, strict=True):
        assert_bits(after, before, f"an input of {context}")
    return result


@contextlib.contextmanager
def files_limited_to(size):
    """Within the block, a write past this many bytes fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
