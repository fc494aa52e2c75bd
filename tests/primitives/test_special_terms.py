"""Sums with infinities and NaNs, which those terms alone decide."""

import functools

import numpy as np
import oracle
import pytest
from checks import assert_bits, check, count_repairs
from places import PLACES
from samples import FLOATS, across, generator

import samebits as sb
from samebits._core import settings

NUMPY = PLACES["numpy"]


@pytest.fixture(params=settings.simd_levels())
def level(request):
    with settings.override(simd=request.param, threads=3):
        yield


def sprinkled(dtype, runs, length):
    """Runs with none, with either infinity, with both, and with NaN, anywhere along them."""
    rng = generator(runs, length)
    x = rng.standard_normal((runs, length))
    kinds = [(), (np.inf,), (-np.inf, -np.inf), (np.inf, -np.inf), (-np.nan,), (np.inf, np.nan)]
    for k, run in enumerate(x):
        values = kinds[k % len(kinds)]
        run[rng.choice(length, len(values), replace=False)] = values
    return x.astype(oracle.FORMATS[dtype].dtype)


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [3, 133])
def test_runs_with_specials_need_no_repair(dtype, length):
    x = sprinkled(dtype, 19, length)
    y = np.where(np.arange(length) % 5 == 1, 0, x[0]).astype(x.dtype)
    special = x[np.arange(19) % 6 != 0]
    for arrange in (np.asarray, across):
        for name in ("sum", "mean", "std", "norm", "cumsum"):
            check(NUMPY, name, arrange(x), axis=1)
            call = functools.partial(getattr(sb, name), arrange(special), axis=1)
            assert count_repairs(NUMPY, call) == 0, name
        check(NUMPY, "vecdot", arrange(x), y)
        check(NUMPY, "matmul", arrange(x), np.stack([y, -y], axis=1))
        assert count_repairs(NUMPY, functools.partial(sb.matmul, arrange(special), y)) == 0


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_long_runs_that_threads_share(dtype):
    """The finite runs and prefixes are those of the exact route, which other tests vouch for."""
    x = sprinkled(dtype, 12, 40_000)
    for runs, name in ((runs, name) for runs in (*x[:6], across(x)) for name in ("sum", "cumsum")):
        with settings.override(force_exact=True):
            right = getattr(sb, name)(runs, axis=-1)
        assert_bits(getattr(sb, name)(runs, axis=-1), right, name)
    long = np.tile(x[1], 5)
    assert sb.mean(long) == np.inf
    assert count_repairs(NUMPY, functools.partial(sb.mean, long)) == 0


@pytest.mark.usefixtures("level")
def test_overflow_is_no_special_term():
    x = np.tile([1e308, 1e308, -1e308, -1e308, 5.0], (9, 30))
    x[1::3, -1] = -np.inf
    for runs in (x, across(x)):
        check(NUMPY, "sum", runs, axis=1)
        check(NUMPY, "cumsum", runs, axis=1)
        check(NUMPY, "vecdot", runs, abs(x[0]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("length", [3, 133, 5000])
def test_narrow_runs_need_no_repair_on_a_gpu(dtype, length):
    gpu, x = PLACES.get("cuda") or PLACES["emulated"], sprinkled(dtype, 6, length)
    x[2, 0] = x[2, -1] = 3e38
    for arrange in (np.asarray, across):
        for name in ("sum", "mean", "std", "norm"):
            check(gpu, name, arrange(x), axis=1)
            call = functools.partial(getattr(sb, name), gpu(arrange(x[1:])), axis=1)
            assert count_repairs(gpu, call) == 0, name
        check(
            gpu, "vecdot", arrange(x), np.where(np.arange(length) % 5 == 1, 0, x[0]).astype(x.dtype)
        )
        check(gpu, "cumsum", arrange(x), axis=1)
        assert count_repairs(gpu, functools.partial(sb.cumsum, gpu(arrange(x[3:])), axis=1)) == 0
