"""Order, layout and batch never move a bit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from samples import FLOATS, every_kind, generator, restrided, sample

import samebits as sb
from samebits._arrays import to_numpy

REDUCTIONS = ("sum", "mean", "var", "std", "norm")


@pytest.mark.parametrize("dtype", FLOATS)
def test_permuting_the_terms(engine, dtype):
    x = every_kind(dtype, 1, 300)
    shuffled = generator(dtype).permuted(x, axis=1)
    for operation in REDUCTIONS:
        function = getattr(sb, operation)
        assert_bits(function(engine(shuffled), axis=1), function(engine(x), axis=1), operation)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_restriding(place, dtype):
    x = sample("plain", dtype, (3, 10, 35))
    views = [*restrided(x).values(), *(np.broadcast_to(y, x.shape) for y in (x[0], x[..., :1]))]
    for view in views[:1] if place.compiles_each_shape else views:
        for axis in (None, 0, 2):
            check(place, "sum", view, axis=axis)
            check(place, "cumsum", view, axis=axis)
        check(place, "std", view, axis=1)
        check(place, "vecdot", view, x)
        check(place, "subtract", x, view[::-1])


def test_every_alignment_and_tail(engine):
    x = sample("plain", "float32", 300)
    for start in range(18):
        check(engine, "sum", x[start : 300 - 2 * start], dtype=np.float64)
        check(engine, "dot", x[start : start + 200], x[1:201])


def test_an_offset_view_of_a_library_array(place):
    if place.name in ("cuda", "emulated"):
        pytest.skip("our own array cannot be sliced")
    x = sample("plain", "float16", 5000)
    placed = place(x)
    for start in (1, 3):
        assert_bits(sb.sum(placed[start:], dtype=np.float64), oracle.sum(x[start:], dtype="f8"))
        assert_bits(sb.cumsum(placed[start:]), oracle.cumsum(x[start:]))
        assert_bits(sb.add(placed[start:], placed[:-start]), oracle.add(x[start:], x[:-start]))


def test_a_row_alone_or_in_any_batch(hardware):
    x = sample("plain", "float32", (1100, 700))
    for operation in (*REDUCTIONS, "cumsum"):
        function = getattr(sb, operation)
        whole = to_numpy(function(hardware(x), axis=1))
        for rows in (5, slice(0, 2), slice(7, 40), slice(843, None)):
            assert_bits(function(hardware(x[rows]), axis=-1), whole[rows], operation)


def test_concurrent_calls_on_one_device(hardware):
    inputs = [hardware(sample("cancel", "float64", 50_000, seed)) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(sb.sum, inputs * 10))
    sb.testing.assert_same_bits(together, [sb.sum(x) for x in inputs] * 10)
