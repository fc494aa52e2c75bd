"""PyTorch's selections under `reproducible` pick entries of the stable order."""

import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb

torch = pytest.importorskip("torch")

LENGTH = 9001


@pytest.fixture(params=sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def put(request):
    with sb.reproducible():
        yield PLACES[request.param]


def rows_of(dtype):
    """Rows with no ties, with a few that lie far apart, and with little else."""
    rng = generator("selection")
    x = rng.standard_normal((9, LENGTH)) * 20
    if dtype == "int16":
        return (x * np.arange(1, 10)[:, None] ** 2 / 20).astype(dtype)
    specials = [0.0, -0.0], [np.nan, -np.nan], [-np.inf], [np.inf, np.nan], [1e-40, 0.0, -0.0]
    for row, special in zip(x, specials, strict=False):
        chosen = rng.random(LENGTH) < 0.997
        row[chosen] = rng.choice(special, chosen.sum())
    x[5] = x[5].round()
    x[6, -90:], x[6, rng.choice(LENGTH, 90)] = -999, 999
    x[7, ::1000] = np.nan
    return x.astype(oracle.FORMATS[dtype].dtype)


def stable_order(x, descending=False):
    with np.errstate(invalid="ignore"):
        x = x.astype(np.float64)
    sign = -1 if descending else 1
    return np.lexsort((sign * np.where(np.isnan(x), 0, x), sign * np.isnan(x)))


def assert_picks(found, x, index):
    assert_bits(found.indices, index)
    assert sb.fingerprint(found.values) == sb.fingerprint(np.take_along_axis(x, index, 1))


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int16"])
def test_topk(put, dtype):
    x = rows_of(dtype)
    for largest in (True, False):
        order = stable_order(x, largest)
        for k in (0, 1, 50, 2900, 5000):
            assert_picks(put(x).topk(k, largest=largest), x, order[:, :k])
        across = put(np.ascontiguousarray(x.T))[None].topk(50, 1, largest)
        assert_bits(across.indices[0].T, order[:, :50])
        assert across.indices.is_contiguous()


@pytest.mark.parametrize("dtype", ["float32", "float16", "int16"])
def test_kthvalue_and_medians(put, dtype):
    x = rows_of(dtype)
    order, nans = stable_order(x), x != x
    for k in (1, 40, 4000, LENGTH - 3, LENGTH):
        assert_picks(put(x).kthvalue(k, keepdim=True), x, order[:, k - 1 : k])
    middle = np.where(nans.any(1), nans.argmax(1), order[:, LENGTH // 2])
    assert_picks(put(x).median(1, True), x, middle[:, None])
    of_numbers = np.take_along_axis(order, ((~nans).sum(1, keepdims=True) - 1).clip(0) // 2, 1)
    assert_picks(put(x).nanmedian(1, True), x, of_numbers)
    assert_bits(put(x).T.nanmedian(0).indices, of_numbers[:, 0])
