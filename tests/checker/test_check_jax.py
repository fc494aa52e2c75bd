"""`check` on JAX: compiled functions, donated arrays and long loops."""

import subprocess
import sys

import numpy as np
import pytest
from checks import assert_bits
from test_check import names, normal

import samebits as sb
from samebits._arrays import to_numpy


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


def test_a_compiled_gradient_is_taken_apart_and_its_result_kept(jax):
    def loss(kernel, x):
        y = jax.lax.conv(x, kernel, (1, 1), "SAME")
        y = jax.lax.reduce_window(y, -np.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
        total, _ = jax.lax.scan(lambda total, row: (total * 0.5 + row, None), y[0], y)
        return jax.nn.logsumexp(jax.lax.cond(x[0, 0, 0, 0] > 0, jax.nn.relu, jax.lax.sin, total))

    step, kept = jax.jit(jax.grad(loss), donate_argnums=0), []

    def inputs():
        return jax.numpy.array(normal(2, 3, 3, 3)), jax.numpy.array(normal(2, 3, 4, 4))

    report = sb.check(
        lambda *args: kept.append(step(*args)) or kept[-1], *inputs(), allow="tf32", devices=[]
    )
    assert (report.verdict, report.unchecked_share) == ("rounding", 0)
    assert {"conv_general_dilated", "select_and_scatter_add", "exp"} <= names(report)
    (exp,) = [finding for finding in report.findings if finding.operation == "jax.exp"]
    assert exp.line == loss.__code__.co_firstlineno + 4
    assert_bits(kept[0], to_numpy(step(*inputs())))


def test_a_faulty_primitive_and_a_faulty_fusion(jax, monkeypatch, tmp_path):
    from test_checker_faults import run

    from samebits._checker.watching import jax_stepping, jax_watch

    def spoiling(name):
        def spoiled(primitive, params, *args):
            results = real(primitive, params, *args)
            return [np.asarray(x) * 1.01 for x in results] if primitive.name == name else results

        monkeypatch.setattr(
            jax_watch, "run_plainly", lambda *args: list(map(placed, spoiled(*args)))
        )
        return sb.check(
            jax.jit(lambda x: jax.lax.sin(jax.lax.dot(x, x, precision="highest"))),
            x,
            repeats=0,
            devices=[],
        )

    def placed(x):
        with jax_stepping.plainly():
            return jax.device_put(x)

    real, x = jax_stepping.run_plainly, jax.numpy.array(normal(9, 9))
    (finding,) = [
        f for f in spoiling("dot_general").findings if f.operation.startswith("jax") and not f.ok
    ]
    assert finding.operation == "jax.dot_general"
    assert "it should be" in run(finding.save_reproducer(tmp_path)).stdout
    assert [f.operation for f in spoiling("jit").findings if not f.ok] == ["the compiled <lambda>"]


def test_donated_state_takes_one_step_and_stays_alive(jax):
    state, double = {"w": jax.numpy.ones(3)}, jax.jit(lambda w: w + w, donate_argnums=0)

    def step():
        state["w"] = double(state["w"])
        return state["w"]

    assert sb.check(step, devices=[]).ok
    assert state["w"].tolist() == [2, 2, 2]


def test_the_rest_of_a_long_loop_is_unchecked(jax):
    report = sb.check(
        lambda x: jax.lax.fori_loop(0, 1024, lambda _, y: y * 0.5, x),
        jax.numpy.full(3, 2.0**127),
        allow="flushed_subnormals",
    )
    assert (report.verdict, report.unchecked_share) == ("unchecked", 0.75)


OLD_JAX = """
import sys, jax, jax.numpy as jnp, numpy as np, samebits as sb

x = jnp.ones(3)
jnp.sum(x)
jax.__version__, jax.__version_info__ = "0.4.38", (0, 4, 38)
sys.modules["samebits._frameworks.jax.watching"] = None  # it needs this version's private names
print(sb.check(np.sum, np.ones(3)).verdict)
print(sb.check(jnp.sum, x).summary)
for total in (sb.sum, jax.jit(sb.sum)):
    try:
        total(x)
    except sb.UnsupportedOperation as refusal:
        print(refusal)
"""


def test_on_an_old_jax_only_its_own_work_is_unchecked_or_refused(jax):
    output = subprocess.check_output([sys.executable, "-c", OLD_JAX], text=True)
    of_numpy, of_jax, *refusals = output.splitlines()
    assert (of_numpy, of_jax.partition(":")[0], len(refusals)) == ("exact", "Unchecked", 2)
    assert all("JAX 0.4.38" in text and "JAX 0.10 to 0.12" in text for text in (of_jax, *refusals))


@pytest.mark.parametrize("gives", ["floats", "indices"])
@pytest.mark.parametrize("way", ["pmap", "shard_map", "jit of shard_map", "jit of a callback"])
def test_work_that_cannot_be_stepped_through_is_unchecked(jax, way, gives):
    def work(x):
        y = jax.lax.lgamma(x)
        return y if gives == "floats" else y.argsort()

    x, whole = jax.numpy.array([[0.5, 1.5, 4.0]]), jax.sharding.PartitionSpec()
    mesh = jax.sharding.Mesh(jax.devices()[:1], "devices")
    mapped = jax.shard_map(work, mesh=mesh, in_specs=whole, out_specs=whole)
    right = np.asarray(work(x))
    function = {
        "pmap": jax.pmap(work),
        "shard_map": mapped,
        "jit of shard_map": jax.jit(mapped),
        "jit of a callback": jax.jit(lambda x: jax.pure_callback(lambda _: right, right, x)),
    }[way]
    kept = []
    report = sb.check(lambda x: kept.append(function(x)) or (kept[0], x * 2), x, repeats=0)
    assert report.verdict == "unchecked"
    assert ("pure_callback" if "callback" in way else "shard_map") in str(report)
    np.testing.assert_array_equal(kept[0], right)
