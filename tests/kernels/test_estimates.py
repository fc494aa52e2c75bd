"""The two kernels' steps of a sum over ranks, on every body of kernel code, in one process."""

import functools
from fractions import Fraction

import numpy as np
import oracle
import pytest
from checks import assert_bits, bits, expected
from places import PLACES
from samples import FLOATS, every_kind, factors, generator, sample, sparse_matrix

from samebits._arrays import describe, to_numpy
from samebits._core import settings
from samebits._core.dtypes import resolve
from samebits._plans.product_routes import ROUTES, plan_product
from samebits._plans.work.codes import Finish
from samebits._primitives.matrix_products import product_work
from samebits.distributed import _ladder, _matmul, _reductions
from samebits.distributed._share import plan_first_pass


def assert_enclosed(estimates, terms):
    """The written bound: |exact - (hi + lo)| <= 1.5 slack, and hi is finite if the terms are."""
    __tracebackhide__ = True
    exact = terms.summed(lambda parts: parts.sum(axis=-1))
    special = np.where(exact.nan, np.nan, np.where(exact.negative, -np.inf, np.inf)).ravel()
    is_finite = ~(exact.nan | exact.infinite).ravel()
    estimates = to_numpy(estimates).view(np.float64)
    np.testing.assert_array_equal(estimates[~is_finite, 0], special[~is_finite])
    for (hi, lo, slack), integer in zip(
        estimates[is_finite], exact.integers.ravel()[is_finite], strict=True
    ):
        error = Fraction(2) ** exact.exponent * integer - Fraction(hi) - Fraction(lo)
        assert slack == np.inf or abs(error) <= Fraction(3, 2) * Fraction(slack)


def types_for(engine):
    return ("float32", "float64") if engine.slow else FLOATS


@pytest.mark.parametrize("length", [5, 700])
def test_estimates_of_reductions_keep_their_bound(engine, length):
    for dtype in types_for(engine):
        x, y = every_kind(dtype, 1, length), factors(dtype, 1, length)
        for layout in (x, np.asfortranarray(x)):
            share = _reductions._share("sum", describe(engine(layout)), 1, None, False, layout)
            assert_enclosed(share.first_pass(), oracle.exact(x))
        for row, partner in zip(x, y, strict=True):
            share = _reductions.dot_share(engine(row), engine(partner), None)
            assert_enclosed(share.first_pass(), oracle.exact(row) * oracle.exact(partner))
            share = _reductions.norm_share(engine(row), None)
            assert_enclosed(share.first_pass(), oracle.exact(row) * oracle.exact(row))


def test_estimates_of_split_sums_keep_their_bound(engine):
    for kind in ("plain", "cancel", "overflow"):
        x = sample(kind, "float64", 70_000)
        share = _reductions._share("sum", describe(engine(x)), None, None, False, x)
        assert_enclosed(share.first_pass(), oracle.exact(x))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_estimates_of_every_product_route_keep_their_bound(engine, dtype):
    a = np.concatenate([every_kind(dtype, 1, 20), sample("plain", dtype, (5, 20))])
    b = factors(dtype, 1, 20)[1:]
    terms = oracle.exact(a[:, None]) * oracle.exact(b[None])
    views = [describe(engine(x)) for x in (a, b.T)]
    lead, (_, work) = views[0], product_work(None, True, *(view.layout for view in views))
    planned = 0
    for route in ["blocked", "uncut", "integer_12"] if engine.slow else ROUTES:
        if job := plan_first_pass(functools.partial(plan_product, lead.backend, route=route), work):
            assert_enclosed(lead.library.run(job, lead, views), terms)
            planned += 1
    assert planned >= 2

    rows, columns = np.indices(a.shape).reshape(2, -1)
    sparse = engine.sparse(sparse_matrix("csr", a.shape, a.ravel(), rows, columns))
    assert_enclosed(_matmul._share(sparse, engine(b.T), None, None, True).first_pass(), terms)
    column = _matmul._share(sparse, engine(b[0]), None, None, True)
    assert_enclosed(column.first_pass(), oracle.exact(a) * oracle.exact(b[:1]))


def settle(place, estimates, finish, dtype, divisor=1.0):
    """From (ranks, results, 3): the results, and which of them are settled."""
    view = describe(place(np.ascontiguousarray(estimates).view(np.int32)))
    job = _ladder.plan_settling(view.backend, view.layout, finish, resolve(dtype), divisor)
    results = to_numpy(view.library.run(job, view, [view]))
    return results, ~bits(results) != 0


@pytest.mark.parametrize("dtype", FLOATS)
def test_what_the_merged_estimates_settle_is_right(engine, dtype):
    x, form = every_kind(dtype, 2, 24), oracle.FORMATS[dtype]
    for name, formula in {"sum": "sum", "mean": "mean", "norm": "norm 2"}.items():
        shares = [
            _reductions._share(formula, describe(part), 1, None, False, part)
            for part in np.split(x, [7, 7, 8], axis=1)
        ]
        estimates = np.stack([share.first_pass() for share in shares])
        results, settled = settle(engine, estimates, shares[0].work.finish, form.dtype, 24.0)
        assert_bits(results[settled], expected(name, x, axis=1)[settled], name)
        assert (settled.mean() > 0.4) != settings.current().force_exact


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("where", sorted(PLACES.keys() & {"numpy", "cuda", "emulated"}))
def test_a_tie_within_the_summed_slack_is_left_open(where, dtype):
    """The slack of 1,000 ranks reaches the tie only all together, and counted 1.5 times."""
    form = oracle.FORMATS[dtype]
    half = 2.0 ** -(form.fraction_bits + 1)
    gap = half / 1024
    estimates = np.zeros((1000, 3, 3))
    estimates[0, :, 0], estimates[1, :, 1] = 1, [half - gap, half - gap, half]
    estimates[:, 0, 2], estimates[:, 1, 2] = gap / 1499, gap / 4000
    results, settled = settle(PLACES[where], generator().permutation(estimates), Finish.SUM, dtype)
    assert settled.tolist() == [False, True, True]
    assert_bits(results[1:], np.ones(2, form.dtype))
