"""Advice promises only what following it does."""

import itertools

import numpy as np
import pytest
from test_check import normal

import samebits as sb


def test_no_bits_are_promised_for_code_that_samebits_cannot_reach():
    factors = itertools.cycle([1, 1 + 2.0**-23])

    def unseen(x):
        return np.asarray(x) * np.float32(next(factors))

    report = sb.check(unseen, normal(99), reference=lambda x: x)
    assert (report.ok, report.varies_with) == (True, {"run"})
    assert "bits" not in report.summary
    assert "samebits" not in report.summary.rpartition(";")[2]


def test_numpys_advice_names_a_function_that_mends_it():
    x = np.full((100_000, 2), 0.1, "f4")
    assert sb.check(lambda x: x.mean(0), x).summary.endswith(
        "; call sb.mean in its place, or compute it in a wider type."
    )
    assert sb.check(lambda x: sb.mean(x, 0), x).verdict == "exact"
    assert sb.check(lambda x: np.einsum("ij->j", x), x).summary.endswith(
        "; compute it in a wider type."
    )
    x = np.full((100_000, 2), 0.1)
    assert sb.judge(x.sum(0), sb.sum, x, 0).advice == "call sb.sum in its place"


@pytest.mark.parametrize(("name", "is_replaced"), [("sum", True), ("deg2rad", False)])
def test_the_mode_is_advised_only_where_it_serves(name, is_replaced):
    torch = pytest.importorskip("torch")
    import faults

    def jittering(operator, *args, **kwargs):
        result = operator(*args, **kwargs)
        return result.nextafter(result * 2) if next(turns) else result

    turns, x = itertools.cycle([False, True]), torch.rand(9, 9, dtype=torch.float64)
    program = {"sum": lambda x: x.sum(1), "deg2rad": lambda x: x.deg2rad()}[name]
    with faults.Injected(faults.Fault(name, jittering, program, ())):
        report = sb.check(program, x, devices=[])
    assert (report.ok, "run" in report.varies_with) == (True, True)
    assert ("sb.reproducible()" in report.summary) == is_replaced
    if is_replaced:
        assert sb.check(sb.reproducible()(program), x).verdict == "exact"


def test_tf32_against_the_calls_request(monkeypatch):
    jax = pytest.importorskip("jax")
    from samebits._checker.watching import jax_watch

    def with_tf32(primitive, params, *args):
        if primitive.name == "dot_general":
            args = [(np.asarray(x).view("i4") & -0x2000).view("f4") for x in args]
        return real(primitive, params, *args)

    real, x = jax_watch.run_plainly, jax.numpy.array(normal(20, 20))
    monkeypatch.setattr(jax_watch, "run_plainly", with_tf32)
    for precision, said in ((None, "pass precision='highest'"), ("highest", "ignores the call's")):
        report = sb.check(jax.lax.dot, x, x, kwargs={"precision": precision}, devices=[])
        assert (report.verdict, said in report.summary) == ("reduced_precision", True)


def test_a_reproducer_is_advised_only_where_there_is_one(tmp_path):
    torch = pytest.importorskip("torch")
    import faults

    def doubled(operator, *args):
        results = operator(*args)
        return [x * 2 for x in results] if isinstance(results, list) else results * 2

    for name, program in (("exp", torch.exp), ("_foreach_exp", lambda x: torch._foreach_exp([x]))):
        with faults.Injected(faults.Fault(name, doubled, program, ())):
            (finding,) = sb.check(program, torch.rand(5), devices=[], repeats=0).findings
        assert finding.verdict == "wrong"
        if "reproducer" in finding.advice:
            assert finding.save_reproducer(tmp_path).exists()
        else:
            with pytest.raises(ValueError, match="no reproducer"):
                finding.save_reproducer(tmp_path / "none")
