"""A Dask sum that no chunking changes: chunks give accumulators, and only the end is rounded."""

import dask.array as da
import numpy as np
from dask.core import flatten

import samebits as sb


def exact_sum(x, axis=None, split_every=None):
    def accumulate(chunk, axis, keepdims):
        terms_first = np.moveaxis(chunk, axis, range(len(axis)))
        return sb.Accumulator(terms_first.shape[len(axis) :]).add(terms_first)

    def combine(parts, axis, keepdims):
        return sum(flatten([parts]))

    def finish(parts, axis, keepdims):
        return combine(parts, axis, keepdims).result(x.dtype)

    return da.reduction(
        x,
        accumulate,
        finish,
        combine=combine,
        axis=axis,
        split_every=split_every,
        concatenate=False,
        dtype=x.dtype,
        meta=np.empty(0, x.dtype),
    )


if __name__ == "__main__":
    data = np.random.default_rng(0).standard_normal(1_000_000, np.float32)
    for chunks in (1_000_000, 300_000, 7_777):
        x = da.from_array(data, chunks)
        print(
            f"chunks of {chunks}: Dask {x.sum().compute()!s}, samebits {exact_sum(x).compute()!s}"
        )
