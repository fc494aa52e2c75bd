"""Order, layout, batch, threads and the caller's floating-point mode never move a bit."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from samples import FLOATS, every_kind, generator, restrided, sample, sparse_matrix

import samebits as sb
from samebits import _settings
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


def everything(x):
    """One result of each operation, for a vector whose length is a multiple of 100."""
    matrix, bins = x.reshape(-1, 100), np.arange(len(x)) % 100
    a = sparse_matrix("coo", (100, len(x)), x, bins, np.arange(len(x)))
    results = {
        (operation, str(axis)): getattr(sb, operation)(matrix, axis=axis)
        for operation in (*REDUCTIONS, "cumsum")
        for axis in (None, 0, 1)
    }
    ones = np.ones_like(x)
    return results | {
        "largest": sb.norm(x, ord=np.inf),
        "widened": sb.sum(x, dtype=np.float64),
        "dot": sb.dot(x, ones),
        "index_add": sb.index_add(x[:100], bins, x),
        "sparse": sb.matmul(a, ones),
        "accumulator": sb.Accumulator().add(x).result(x.dtype),
        "fma": sb.fma(x, 0.75, x[::-1]),
        "scalar": sb.multiply(ones, 1e-40),
        "sqrt": sb.sqrt(x),
    }


@pytest.mark.parametrize("kind", ["plain", "cancel"])
def test_thread_counts(kind):
    x = sample(kind, "float64", 400_000)
    with _settings.override(threads=1):
        alone = everything(x)
    for threads in (2, 7):
        with _settings.override(threads=threads):
            sb.testing.assert_same_bits(everything(x), alone)


def test_calls_from_several_python_threads():
    inputs = [sample("plain", "float32", 200_000, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(everything, inputs))
    sb.testing.assert_same_bits(together, [everything(x) for x in inputs])


def test_concurrent_calls_on_one_device(hardware):
    inputs = [hardware(sample("cancel", "float64", 50_000, seed)) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(sb.sum, inputs * 10))
    sb.testing.assert_same_bits(together, [sb.sum(x) for x in inputs] * 10)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_computes_with_threads():
    script = """
import os, signal, numpy as np, samebits as sb
x = np.arange(2_000_000.0)
before = sb.sum(x)
if os.fork() == 0:
    signal.alarm(30)
    os._exit(int(sb.sum(x) != before))
print(before, os.wait()[1])
"""
    environment = os.environ | {"SAMEBITS_NUM_THREADS": "3"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == ["1999999000000.0", "0"]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_callers_flush_to_zero_mode(dtype):
    torch = pytest.importorskip("torch")
    x = sample("tiny", dtype, 200_000)
    least = oracle.FORMATS[dtype].array([1])
    usual = everything(x)
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor has no flush-to-zero mode")
    try:
        flushing = everything(x)
        still_flushing = not (least + least).view(np.uint8).any()
    finally:
        torch.set_flush_denormal(False)
    sb.testing.assert_same_bits(flushing, usual)
    assert still_flushing, "the caller's mode was not restored"
