"""Accumulator as the combine step of a Dask reduction."""

import pickle

import numpy as np
import pytest
from checks import assert_bits, expected
from samples import FLOATS, every_kind, sample

import samebits as sb

da = pytest.importorskip("dask.array")
exact_sum = pytest.importorskip("dask_sum").exact_sum


@pytest.mark.parametrize("dtype", FLOATS)
def test_no_chunking_or_tree_changes_a_bit(dtype):
    x = every_kind(dtype, 1, 41)
    for chunks, split_every in [(-1, None), ((5, 7), 2), (((12,), (0, 40, 0, 1)), 3)]:
        total = exact_sum(da.from_array(x, chunks), 1, split_every)
        assert_bits(total.compute(), expected("sum", x, axis=1), chunks)


def test_a_total_that_dasks_own_sum_gives_in_several_ways():
    x = sample("buried_tie", "float64", 600).reshape(20, 30)
    arrays = [da.from_array(x, chunks) for chunks in (-1, (3, 30), (7, 4))]
    assert len({float(array.sum().compute()) for array in arrays}) > 1
    for array in arrays:
        assert_bits(exact_sum(array, split_every=4).compute(), expected("sum", x))


def test_accumulators_travel_between_processes_in_their_versioned_form():
    x = sample("buried_tie", "float32", 99)
    assert b"SBACC\x01" in pickle.dumps(sb.Accumulator().add(x))
    total = exact_sum(da.from_array(x, 10), split_every=2)
    options = {"scheduler": "processes", "num_workers": 1, "chunksize": 1}
    assert_bits(total.compute(**options), expected("sum", x))


def test_pythons_sum_merges_accumulators_and_leaves_them_alone():
    parts = [sb.Accumulator().add([term]) for term in (1e100, 1.0, -1e100)]
    assert_bits(sum(parts).result(), np.float64(1))
    sum(parts[:1]).add([-1e100])
    assert_bits(parts[0].result(), np.float64(1e100))
    with pytest.raises(TypeError):
        sum(parts, 1)
