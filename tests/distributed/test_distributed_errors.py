"""A mistake on one rank raises a clear error on all, and leaves the group usable."""

import re
import types

import numpy as np
import pandas as pd
import pytest
import rank_tasks
import scipy.sparse
from rank_checks import on_ranks

import samebits as sb

X = np.ones((2, 3))
ROWS = scipy.sparse.csr_array(np.diag(np.arange(2.0, 8.0)) + 0.25)


def assert_all_raise(ranks, outcomes, kind, words):
    __tracebackhide__ = True
    for outcome in outcomes:
        assert isinstance(outcome, kind), repr(outcome)
        assert re.search(words, str(outcome)), str(outcome)
    assert ranks.call("sum", [[[1.0]]] * ranks.size) == [ranks.size] * ranks.size


def with_one_odd(ranks, usual, odd):
    """The last rank makes the odd call. A call is (name, operands, options)."""
    return ranks.outcomes(rank_tasks.call, [usual] * (ranks.size - 1) + [odd])


@on_ranks(2, 4)
def test_ranks_that_disagree(ranks):
    single, v = X.astype(np.float32), X[0]
    for name, operands, options, odd_operands, odd_options, kind, words in [
        ("sum", [X], {}, [single], {}, TypeError, "x's dtype.*float64.*float32"),
        ("sum", [X], {}, [X], {"dtype": "f4"}, TypeError, "result's dtype.*float64.*float32"),
        ("sum", [X], {"axis": 0}, [X.T], {}, ValueError, r"shape.*\(3,\).*\(2,\)"),
        ("mean", [X], {"axis": 0}, [X.T], {"axis": 1}, ValueError, r"axes.*\(0,\).*\(1,\)"),
        ("norm", [X], {}, [X], {"ord": 1}, ValueError, "norm 2.*norm 1"),
        ("dot", [v, v], {}, [v, single[0]], {}, TypeError, "dtypes.*float32"),
        ("all_reduce", [X], {}, [X.T], {}, ValueError, r"shape.*\(2, 3\).*\(3, 2\)"),
        ("all_reduce", [X], {}, [single], {}, TypeError, "dtype.*float64.*float32"),
        ("all_reduce", [X], {}, [X], {"op": "mean"}, ValueError, "op.*sum.*mean"),
        ("all_reduce", [X], {}, [sb.Accumulator(X.shape)], {}, TypeError, "Accumulator"),
        ("matmul", [X, X.T], {}, [X[:1], X.T], {}, ValueError, r"\(2, 2\).*\(1, 2\)"),
        ("matmul", [X, X.T], {}, [X, X.T], {"add": 1.0}, TypeError, "add's dtype.*None"),
    ]:
        odd = name, odd_operands, options | odd_options
        outcomes = with_one_odd(ranks, (name, operands, options), odd)
        assert_all_raise(ranks, outcomes, kind, words)
        assert all(f"rank {ranks.size - 1} has" in str(outcome) for outcome in outcomes)
    outcomes = with_one_odd(ranks, ("sum", [X], {}), ("all_reduce", [X], {}))
    assert_all_raise(ranks, outcomes, ValueError, "the function.*sum.*all_reduce")


@on_ranks(3)
def test_labels_must_agree_on_the_axes_that_are_not_cut(ranks):
    frame = pd.DataFrame([[1.0, 2.0]], columns=["u", "v"])
    turned, later, ones = frame[["v", "u"]], frame.set_axis([7]), np.ones((1, 1))
    for name, options, usual, odd, fine in [
        ("sum", {"axis": 0}, [frame], [turned], [later]),
        ("norm", {"axis": 0}, [frame], [turned], [frame.to_numpy()]),
        ("all_reduce", {}, [frame], [later], [frame.to_numpy()]),
        ("matmul", {}, [ones, frame], [ones, turned], [ones, later]),
        ("matmul", {}, [frame.T, ones], [turned.T, ones], [later.T, ones]),
    ]:
        outcomes = with_one_odd(ranks, (name, usual, options), (name, odd, options))
        assert_all_raise(ranks, outcomes, ValueError, "agree on the labels along.*rank 2 has")
        plain = name, [np.asarray(x) for x in usual], options
        sb.testing.assert_same_bits(
            with_one_odd(ranks, (name, usual, options), (name, fine, options)),
            with_one_odd(ranks, plain, plain),
        )
    v, w = frame.iloc[0], turned.iloc[0]
    for name, usual, odd in [
        ("dot", [v, v], [v, w]),
        ("matmul", [frame, v], [frame, w]),
        ("cg", [pd.DataFrame(np.ones((2, 6)), v.index), v], [pd.DataFrame(np.ones((2, 6))), v]),
    ]:
        outcomes = with_one_odd(ranks, (name, usual, {}), (name, odd, {}))
        assert_all_raise(ranks, outcomes, ValueError, "labels disagree")


@on_ranks(1, 3)
def test_bad_input_on_one_rank(ranks):
    v = X[0]
    for name, operands, odd_operands, odd_options, kind, words in [
        ("sum", [X], [None], {}, TypeError, "NoneType"),
        ("mean", [X], [X], {"axis": 5}, ValueError, "axis 5"),
        ("norm", [X], [X], {"ord": 3}, ValueError, "ord 1, 2 or inf"),
        ("dot", [v, v], [v, v[1:]], {}, ValueError, "one length, not 3 and 2"),
        ("dot", [v, v], [X, X], {}, ValueError, "1-D"),
        ("all_reduce", [X], ["text"], {}, TypeError, "samebits works on"),
        ("all_reduce", [X], [X], {"op": "max"}, ValueError, "op='sum' or op='mean'"),
        ("all_reduce", [X], [sb.Accumulator()], {"op": "mean"}, ValueError, "only adds"),
        ("matmul", [X, X.T], [X, X], {}, ValueError, "cannot multiply"),
        ("matmul", [X, X.T], [X, ROWS], {}, TypeError, "only on the left"),
    ]:
        outcomes = with_one_odd(ranks, (name, operands, {}), (name, odd_operands, odd_options))
        assert_all_raise(ranks, outcomes, kind, words)
        assert all(f"failed on rank {ranks.size - 1}" in str(other) for other in outcomes[:-1])


@on_ranks(2)
def test_what_cannot_be_recorded_is_refused_by_all(ranks):
    for of in ("sum", "a", "b", "add", "functional"):
        outcomes = ranks.outcomes(rank_tasks.with_gradient, [(None,), (of,)])
        words = "torch.func" if of == "functional" else "detach"
        assert_all_raise(ranks, outcomes, sb.UnsupportedOperation, words)
    outcomes = ranks.outcomes(rank_tasks.in_jax, [(np.float32([1]), True)] * 2)
    assert_all_raise(ranks, outcomes, sb.UnsupportedOperation, "under jit")


def solve_with(ranks, odd_rows=ROWS[4:], odd_b=X[0, :2], usual=None, **odd_options):
    calls = [("cg", [ROWS[k : k + 2], X[0, :2]], usual or {}) for k in (0, 2)]
    return ranks.outcomes(rank_tasks.call, [*calls, ("cg", [odd_rows, odd_b], odd_options)])


@on_ranks(3)
def test_mistakes_in_a_system(ranks):
    corrupt, hollow = ROWS[4:].copy(), ROWS[4:].copy()
    corrupt.indices[0], hollow.data[-1] = 99, 0
    for changes, kind, words in [
        ({"odd_b": X[0]}, ValueError, r"shape \(2, 6\) here, but b has 3"),
        ({"odd_b": X}, ValueError, "one right-hand side"),
        ({"odd_b": np.ones(2, np.float32)}, TypeError, "b's dtype"),
        ({"odd_rows": ROWS[4:, 4:]}, ValueError, "number of A's columns.*6.*2"),
        ({"odd_rows": ROWS[5:], "odd_b": X[0, :1]}, ValueError, "6 columns.*5 rows"),
        ({"odd_rows": ROWS[4:].toarray()}, ValueError, "form of A"),
        ({"odd_rows": corrupt}, ValueError, "column index 99"),
        ({"odd_rows": hollow, "usual": {"M": "jacobi"}, "M": "jacobi"}, ValueError, r"A\[5, 5\]"),
        ({"usual": {"M": "ilu"}, "M": "ilu"}, ValueError, "only preconditioner with a name"),
        ({"M": "jacobi"}, ValueError, "form of M"),
        ({"rtol": 1e-3}, ValueError, "rtol.*1e-05.*0.001"),
        ({"maxiter": 0}, ValueError, "at least 1"),
        ({"x0": X[0]}, ValueError, "x0 must have shape"),
        ({"callback": 3}, TypeError, "callback must be"),
    ]:
        assert_all_raise(ranks, solve_with(ranks, **changes), kind, words)


@on_ranks(3)
@pytest.mark.parametrize("argument", ["M", "callback"])
def test_an_error_in_the_users_code_during_a_solve(ranks, argument):
    usual = {"M": rank_tasks.Scaling(np.ones(2))}
    odd = usual | {argument: rank_tasks.Scaling(np.ones(2), fails_at=2)}
    *others, own = solve_with(ranks, usual=usual, **odd)
    assert isinstance(own, KeyError)
    assert_all_raise(ranks, others, RuntimeError, "rank 2 with KeyError.*own mistake")


@on_ranks(2)
@pytest.mark.parametrize("argument", ["A", "M", "callback"])
def test_an_error_in_code_that_calls_the_group_itself(ranks, argument):
    def solve(mistake):
        own = [(ROWS[:3], X[0], argument, (0, None)), (ROWS[3:], 2 * X[0], argument, mistake)]
        return ranks.outcomes(rank_tasks.cg_with_talker, own)

    for call in (1, 2, 3):  # A's are to find its type, for a residual, and in an iteration
        for what, kind in [("before", LookupError), ("after", RuntimeError)]:
            *others, own = solve((call, what))
            assert isinstance(own, rank_tasks.Unprintable)
            assert_all_raise(ranks, others, kind, "failed on rank 1 with Unprintable")
        assert_all_raise(ranks, solve((call, "inside")), LookupError, "wrapped.*samebits works on")
    assert all(isinstance(x, np.ndarray) for x in solve((0, None)))


@on_ranks(2)
def test_a_bad_operator_is_refused_before_the_others_call_theirs(ranks):
    for odd, kind, words in [
        (object(), TypeError, "A must be a dense or sparse matrix"),
        (types.SimpleNamespace(shape=(2, 4)), ValueError, r"shape \(2, 4\).*2 x 2"),
    ]:
        outcomes = ranks.outcomes(rank_tasks.cg_with_engines_own_messages, [(None,), (odd,)])
        assert_all_raise(ranks, outcomes, kind, words)


@on_ranks(4, engines=["gloo"])
def test_groups(ranks):
    assert ranks.run(rank_tasks.on_another_group, [("default",)] * 4) == [12] * 4
    for group, kind, words in [
        ("null", ValueError, "COMM_NULL"),
        ("outsider", ValueError, "not a member"),
        ("text", TypeError, "mpi4py communicator"),
    ]:
        outcomes = ranks.outcomes(rank_tasks.on_another_group, [(group,)])
        assert_all_raise(ranks, outcomes, kind, words)
