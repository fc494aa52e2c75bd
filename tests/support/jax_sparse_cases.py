"""The primitives of jax.experimental.sparse."""

import jax
import jax.ad_checkpoint
import jax.numpy as jnp
import numpy as np
import oracle
from jax.experimental import sparse
from jax_array_cases import normal
from jax_mode_tools import Case
from samples import generator


def sparse_products():
    """A 5 x 6 matrix with many duplicates, and three entries of padding."""
    rng, shape = generator("jax sparse"), (5, 6)
    rows, columns = np.sort(rng.integers(0, 5, 60)), rng.integers(0, 6, 60)
    indices = np.r_[np.c_[rows, columns], [shape] * 3].astype(np.int32)
    pointers = np.searchsorted(rows, np.arange(6)).astype(np.int32)
    data, b = normal(63), normal(6, 2)

    def coo(data):
        return sparse.BCOO((data, indices), shape=shape)

    def csr(data):
        return sparse.BCSR((data, indices[:, 1], pointers), shape=shape)

    def product(data, b):
        return oracle.sparse_product(shape, rows, columns, data[:60], b)

    def transposed(data, b):
        return oracle.sparse_product(shape[::-1], columns, rows, data[:60], b[:5])

    def in_a_batch(matrix):
        return lambda data, b: jax.vmap(lambda d: matrix(d) @ b)(jnp.stack([data, data[::-1]]))

    def twice(data, b):
        return np.stack([product(data, b), product(data[::-1], b)])

    blocks = normal(63, 6)
    return [
        Case("bcoo_dot_general", lambda d, b: coo(d) @ b, (data, b), product),
        Case(
            "bcoo_dot_general from the right",
            lambda d, b: (b[:5].T @ coo(d)).T,
            (data, b),
            transposed,
        ),
        Case("bcoo_dot_general in a batch", in_a_batch(coo), (data, b), twice),
        Case(
            "bcoo_dot_general of dense rows",
            lambda d, b: b[:5, 0] @ sparse.BCOO((d, indices[:, :1]), shape=shape),
            (blocks, b),
            lambda d, b: oracle.matmul(b[rows, 0], d[:60]),
        ),
        Case("bcsr_dot_general", lambda d, b: csr(d) @ b, (data, b), product),
        Case("bcsr_dot_general in a batch", in_a_batch(csr), (data, b), twice),
    ]


def sparse_conversions():
    x = np.where(normal(4, 5) > 0, normal(5, 4).T, 0)
    rows, columns = np.nonzero(x)
    count, indices = len(rows), np.c_[rows, columns].astype(np.int32)
    pointers = np.searchsorted(rows, np.arange(5)).astype(np.int32)

    def coo(x, order=slice(None)):
        return sparse.BCOO((x[rows, columns][order], indices[order]), shape=x.shape)

    def stored(x):
        return x[rows, columns]

    twice, product = np.tile(np.arange(count), 2), (([1], [0]), ([], []))
    return [
        Case("bcoo_fromdense", lambda x: sparse.BCOO.fromdense(x, nse=count).data, (x,), stored),
        Case("bcsr_fromdense", lambda x: sparse.BCSR.fromdense(x, nse=count).data, (x,), stored),
        Case("bcoo_todense", lambda x: coo(x, twice).todense(), (x,), lambda x: 2 * x),
        Case(
            "bcsr_todense",
            lambda x: sparse.BCSR((stored(x), indices[:, 1], pointers), shape=x.shape).todense(),
            (x,),
            lambda x: x,
        ),
        Case(
            "bcoo_extract",
            lambda x: sparse.bcoo_extract(coo(x), x, assume_unique=True).data,
            (x,),
            stored,
        ),
        Case(
            "bcsr_extract", lambda x: sparse.bcsr_extract(indices[:, 1], pointers, x), (x,), stored
        ),
        Case("bcoo_transpose", lambda x: coo(x).T.todense(), (x,), np.transpose),
        Case(
            "bcoo_sort_indices",
            lambda x: coo(x, slice(None, None, -1)).sort_indices().data,
            (x,),
            stored,
        ),
        Case(
            "bcoo_sum_duplicates",
            lambda x: coo(x, twice).sum_duplicates(count).data,
            (x,),
            lambda x: 2 * stored(x),
        ),
        Case(
            "bcoo_dot_general_sampled",
            lambda x: sparse.bcoo_dot_general_sampled(
                x[:, :4], x, indices, dimension_numbers=product
            ),
            (x,),
            lambda x: stored(oracle.matmul(x[:, :4], x)),
        ),
    ]
