"""Complex sums, products and systems over ranks have the bits of one process."""

import complex_oracle
import numpy as np
import rank_tasks
import scipy.sparse
from checks import assert_bits
from complex_checks import complex_sample
from rank_checks import on_ranks

import samebits as sb

X = np.stack([complex_sample(kind, np.complex128, 12) for kind in ("plain", "cancel", "special")])
Y = complex_sample("echo", np.complex128, (2, 12)).T
LIBRARIES = ["numpy", "torch-cpu", "jax-cpu"]


def check(ranks, name, x, y=None, **options):
    parts = ranks.parts(12, seed=1)
    if scipy.sparse.issparse(x):
        shards = [[x.tocsc()[:, part], y[part]] for part in parts]
    else:
        shards = [[x[..., part]] + ([] if y is None else [y[part]]) for part in parts]
    right = getattr(complex_oracle, name)(*[x] + ([] if y is None else [y]), **options)
    for result in ranks.call(name, shards, LIBRARIES, **options):
        assert_bits(result, right, f"{name} {options}")


@on_ranks(3)
def test_sums_and_products(ranks):
    check(ranks, "sum", X, axis=-1)
    check(ranks, "mean", X[:2], keepdims=True, dtype=np.complex64)
    check(ranks, "sum", X.real, axis=1, dtype=np.complex64)
    for ord in (1, 2, np.inf):
        check(ranks, "norm", X, axis=1, ord=ord, keepdims=True)
    check(ranks, "dot", X[1], Y[:, 0])
    for a, b in ((X, Y), (X.real, Y), (X, Y.real), (scipy.sparse.coo_array(X), Y)):
        check(ranks, "matmul", a, b, add=Y[0])


@on_ranks(3)
def test_all_reduce(ranks):
    for result in ranks.call("all_reduce", [[row] for row in X], LIBRARIES, op="mean"):
        assert_bits(result, complex_oracle.mean(X, 0))
    terms = [X, X.real, X[:0].real]  # a rank with no complex term has a real accumulator
    whole = sb.Accumulator(12).add(X).add(X.real).to_bytes()
    assert ranks.run(rank_tasks.merge_accumulators, [(x, "numpy") for x in terms]) == [whole] * 3


@on_ranks(3)
def test_hermitian_cg(ranks):
    a = Y @ Y.conj().T
    a, b = (a + a.conj().T) + 100 * np.eye(12), X[0]
    alone, parts = sb.linalg.cg(a, b, M="jacobi", maxiter=4), ranks.parts(12, seed=1)
    for matrix in (a, scipy.sparse.csr_array(a)):
        shards = [[matrix[part], b[part]] for part in parts]
        results = ranks.call("cg", shards, LIBRARIES, M="jacobi", maxiter=4)
        assert_bits(np.concatenate([result.x for result in results]), alone.x)


@on_ranks(2)
def test_a_real_rank_among_complex_ones_is_an_error_on_all(ranks):
    pairs = np.stack([X.real, X.imag], -1)  # the very terms that the other rank adds
    for name, ours, theirs in [
        ("sum", [X], [pairs]),
        ("all_reduce", [X], [pairs]),
        ("dot", [X[0], X[0]], [X[0].real, X[0]]),
        ("matmul", [X, Y], [X.real, Y.real]),
        ("matmul", [X, Y], [X, X]),
    ]:
        outcomes = ranks.outcomes(rank_tasks.call, [(name, ours, {}), (name, theirs, {})])
        assert all(isinstance(outcome, TypeError | ValueError) for outcome in outcomes), name
