"""Nothing passes the mode silently, and leaving it restores everything."""

import inspect
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax_mode_tools import mode

import samebits as sb
from samebits._modes.jax_mode import install
from samebits._modes.session import Session

TERMS = np.float32([2**24, 1, 2**-24])
STOCK, EXACT = 2**24, 2**24 + 2  # their sum in any order, and rounded once
ONES = np.ones(3, np.float32)


def test_a_function_jitted_before_the_block_follows_it_in_and_out():
    total = jax.jit(jnp.sum)
    with jax.default_device(jax.devices("cpu")[0]):
        assert [total(TERMS), total(TERMS), jnp.sum(TERMS)] == [STOCK] * 3
        with mode():
            assert [total(TERMS), total(TERMS), jnp.sum(TERMS)] == [EXACT] * 3
            with ThreadPoolExecutor(1) as thread:
                assert thread.submit(total, TERMS).result() == EXACT
        assert [total(TERMS), jnp.sum(TERMS)] == [STOCK] * 2
        assert lax.lgamma(ONES).shape == (3,)


def test_the_session_hears_of_replacements_only():
    session = Session(strict=True)
    undo = install(session)
    try:
        jnp.asarray(ONES).reshape(3, 1), jnp.arange(3) + 1
        assert not session.replaced_any
        jnp.sum(ONES)
        assert session.replaced_any
    finally:
        undo()


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit, lambda f: jax.jit(jax.vmap(f))])
def test_a_refusal_names_the_primitive_and_the_line(transform):
    def program(x):
        return jax.scipy.special.i0e(x)

    line = f"{__file__}:{inspect.getsourcelines(program)[1] + 1}"
    with mode(), pytest.raises(sb.UnsupportedOperation) as refusal:
        transform(program)(ONES)
    assert f"JAX's bessel_i0e, called at {line}," in str(refusal.value)


def test_without_strict_it_warns_once_and_replaces_the_rest():
    with mode(strict=False), pytest.warns(RuntimeWarning, match="bessel_i0e") as warnings:
        results = [
            jax.jit(lambda x: (lax.bessel_i0e(x - x), x.sum()))(x) for x in (TERMS, ONES[:2])
        ]
    assert len(warnings) == 1
    np.testing.assert_allclose(results[0][0], 1, 1e-6)
    assert results[0][1] == EXACT


def _new_primitive(x):
    primitive = Primitive("homemade")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, lambda _, x: [x])
    return primitive.bind(x)


REFUSED = {
    "homemade": _new_primitive,
    "cholesky": lambda x: jnp.linalg.cholesky(jnp.diag(x)),
    "mul of complex64": lambda _: lax.mul(*[np.ones(2, np.complex64)] * 2),
    "convert_element_type of float8_e5m2": lambda x: x.astype(jnp.float8_e5m2),
    "scatter-mul without unique_indices": lambda x: x.at[np.array([0, 0])].multiply(2),
    "scatter with a function": lambda x: x.at[np.array([0, 0])].apply(jnp.exp),
    "pure_callback": lambda x: jax.pure_callback(np.exp, x, x),
    "rng_bit_generator": lambda _: jax.random.bits(jax.random.key(0, impl="rbg"), (4,)),
    "platform_index": lambda x: lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
    "bessel_i0e": lambda x: lax.scan(lambda c, _: (lax.bessel_i0e(c), ()), x, length=2)[0],
}


def test_forms_without_a_replacement_are_refused():
    with mode():
        for words, program in REFUSED.items():
            with pytest.raises(sb.UnsupportedOperation, match=f"JAX's {words}"):
                jax.jit(program)(ONES)


def test_a_branch_on_the_platform_is_refused_in_eager_code_too():
    with mode():
        with pytest.raises(sb.UnsupportedOperation, match=r"lax\.platform_dependent"):
            REFUSED["platform_index"](ONES)
        assert lax.platform_dependent(ONES, tpu=jnp.prod, default=jnp.sum) == 3


def test_programs_built_ahead_of_time_outside_the_block_are_refused():
    lowered = jax.jit(jnp.sum).lower(TERMS)
    compiled = lowered.compile()
    exported = jax.export.export(jax.jit(lambda n: jnp.sin(n).astype(int)))(np.int32(1))
    compiled(TERMS)
    with mode(jax.default_backend()):
        for older in (compiled, lowered.compile()):
            with pytest.raises(sb.UnsupportedOperation, match="ahead of time outside the block"):
                older(TERMS)
        with pytest.raises(sb.UnsupportedOperation, match="call_exported"):
            exported.call(np.int32(1))
        assert jax.jit(jnp.sum).lower(TERMS).compile()(TERMS) == EXACT
    compiled(TERMS)


def test_strict_settings_of_jax_do_not_reach_the_replacements():
    with mode(), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert lax.rem(np.float32([7.5]), np.float32(2)) == 1.5
        assert lax.reduce_window(np.ones(20, np.float32), 0.0, lax.add, (20,), (1,), "VALID") == 20


def test_logging_callbacks_run():
    seen = []
    with mode():
        jax.jit(lambda x: jax.experimental.io_callback(seen.append, None, x.sum()))(TERMS)
        jax.effects_barrier()
    assert seen == [EXACT]


FRESH_PROCESS = """
import jax, jax.numpy as jnp, numpy as np, samebits as sb

x = np.float32([2**24, 1, 2**-24, 0])
print(int(jnp.sum(x)))
sb.enable()
print(int(jnp.sum(x)))
for function in (jnp.exp, jnp.cos, jnp.expm1):  # one program, around different callbacks
    print(jax.jit(lambda x: function(x))(x[3]))
spread = jax.sharding.NamedSharding(jax.make_mesh((2,), "i"), jax.P("i"))
try:
    jnp.sum(jax.device_put(x, spread))
except sb.UnsupportedOperation as refusal:
    print(refusal)
"""


def test_the_persistent_cache_and_several_devices(tmp_path):
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-c", FRESH_PROCESS]
    *values, refusal = subprocess.check_output(
        command, env=os.environ | settings, text=True
    ).splitlines()
    assert any(tmp_path.iterdir())
    assert values == [str(STOCK), str(EXACT), "1.0", "1.0", "0.0"]
    assert "spread over several devices" in refusal
