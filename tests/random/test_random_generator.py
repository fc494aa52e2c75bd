"""A generator's state, its place among the libraries, and bad arguments."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_oracle
from checks import assert_bits
from places import PLACES
from random_checks import check_draw, generator

import samebits as sb
from samebits._selftest import check_module
from samebits.random import Generator

SAVED = (
    '{"format": "samebits.random.Generator", "version": 1, '
    '"seed": "18446744073709551615", "step": "2"}'
)


def test_each_call_is_one_step(place):
    rng = generator(place, 5)
    for step, method in enumerate(["normal", "normal", "random"]):
        check_draw(place, rng, random_oracle.Draws(5, step), method, size=3)
        rng.at([1], 0).random()


def test_a_saved_state_resumes_on_any_device(place):
    rng = Generator(2**64 - 1)
    rng.random(1000), rng.permutation(3)
    assert json.dumps(rng.state) == SAVED
    resumed = Generator.from_state(json.loads(SAVED), like=place(np.zeros(1)))
    check_draw(place, resumed, random_oracle.Draws(2**64 - 1, 2), "random", size=4)


@pytest.mark.parametrize("name", ["numpy", "torch-cpu", "jax-cpu"])
def test_copies_carry_on_alone(name):
    with PLACES[name].activated():
        rng = generator(PLACES[name], 3)
        rng.random()
        for twin in (copy.copy(rng), copy.deepcopy(rng)):
            answer = check_draw(PLACES[name], twin, random_oracle.Draws(3, 1), "random", size=2)
        assert_bits(pickle.loads(pickle.dumps(rng)).random(2), answer)


def test_threads_never_share_a_step():
    rng, alone = Generator(1), Generator(1)
    with ThreadPoolExecutor(4) as pool:
        firsts = list(pool.map(lambda _: rng.random(20_000)[0], range(200)))
    assert sorted(firsts) == sorted(alone.random() for _ in range(200))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": "PCG64"}, "not the state of a samebits generator"),
        ({"version": 2}, "version 2.*Upgrade"),
        ({"version": True}, "its version is True"),
        ({"version": None}, "its version is None"),
        ({"seed": 1.8446744073709552e19}, "its seed is 1.8"),
        ({"seed": str(2**64)}, "its seed is '1844"),
        ({"step": "-1"}, "its step is '-1'"),
        ({"step": "1_0"}, "its step is '1_0'"),
        ({"step": "1\n"}, "its step is"),
        ({"step": None}, "its step is missing"),
        ({"stream": "1"}, "unknown key 'stream'"),
    ],
)
def test_a_damaged_state_is_refused(changes, message):
    state = {
        key: value for key, value in (json.loads(SAVED) | changes).items() if value is not None
    }
    with pytest.raises(ValueError, match=message):
        Generator.from_state(state)


BAD_CALLS = [
    (lambda _: Generator(None), TypeError, "an integer for the seed"),
    (lambda _: Generator(1.0), TypeError, "an integer for the seed"),
    (lambda _: Generator(-1), ValueError, r"from 0 to 2\*\*64 - 1"),
    (lambda _: Generator(2**64), ValueError, r"from 0 to 2\*\*64 - 1"),
    (lambda _: Generator(0, like="cuda"), TypeError, "an array for like"),
    (lambda _: Generator.from_state(SAVED), TypeError, "json.loads"),
    (lambda rng: rng.random(-1), ValueError, "size to be 0 or more"),
    (lambda rng: rng.random((2, 1.5)), TypeError, "an integer for size"),
    (lambda rng: rng.random(2, int), TypeError, "must be a float type"),
    (lambda rng: rng.random(2, complex), TypeError, "complex"),
    (lambda rng: rng.uniform(2, 1), ValueError, "low must not exceed high"),
    (lambda rng: rng.uniform(0, np.inf), ValueError, "must be finite"),
    (lambda rng: rng.uniform(np.nan, 1), ValueError, "must be finite"),
    (lambda rng: rng.uniform(-1e308, 1e308), ValueError, "overflows float64"),
    (lambda rng: rng.uniform(0, 1e5, dtype="float16"), ValueError, "overflows float16"),
    (lambda rng: rng.uniform(1, 1 + 1e-9, dtype="float32"), ValueError, "one number in float32"),
    (lambda rng: rng.uniform("0", 1), TypeError, "a real number or an array for low"),
    (lambda rng: rng.uniform(1j, 1), TypeError, "a real number or an array for low"),
    (lambda rng: rng.normal(0, -1), ValueError, "scale must not be negative"),
    (lambda rng: rng.normal([1, 2], -1), ValueError, "scale must not be negative"),
    (lambda rng: rng.normal([1, 2], size=3), ValueError, r"loc of shape \(3,\)"),
    (lambda rng: rng.normal([1, 2], [1, 2, 3]), ValueError, "cannot broadcast"),
    (lambda rng: rng.integers(0), ValueError, "range is empty"),
    (lambda rng: rng.integers(3, 2, endpoint=True), ValueError, "range is empty"),
    (lambda rng: rng.integers(2**63 + 1), ValueError, "does not fit int64"),
    (lambda rng: rng.integers(-1, 3, dtype="uint8"), ValueError, "does not fit uint8"),
    (lambda rng: rng.integers(2**65), ValueError, "fit in 64 bits"),
    (lambda rng: rng.integers(2.5), TypeError, "integers for high"),
    (lambda rng: rng.integers(5, dtype=float), TypeError, "an integer dtype"),
    (lambda rng: rng.bernoulli(1.0000001), ValueError, "p must be from 0 to 1"),
    (lambda rng: rng.bernoulli(np.float32("nan")), ValueError, "p = nan"),
    (lambda rng: rng.permutation(-1), ValueError, "0 or more"),
    (lambda rng: rng.permutation(np.arange(3)), TypeError, "a length, not an array"),
    (lambda rng: rng.sample([], 1), ValueError, "at least one weight"),
    (lambda rng: rng.sample(1.0, 1), ValueError, "at least one weight"),
    (lambda rng: rng.sample([1, 2], 3, replace=False), ValueError, "rows of 2 weights"),
    (lambda rng: rng.sample([1, 2], (2, 2)), TypeError, "an integer for n"),
    (lambda rng: rng.sample([1j], 1), TypeError, "complex"),
    (lambda rng: rng.at(np.ones(2), 0), TypeError, "integers for streams"),
    (lambda rng: rng.at([1], 0.5), TypeError, "an integer for step"),
    (lambda rng: rng.at([2**64], 0), ValueError, "fit in 64 bits"),
    (lambda rng: rng.at(np.ones((2, 2), int), 0), ValueError, "one a row"),
    (lambda rng: rng.at([1, 2], [1, 2, 3]), ValueError, "2 streams and 3 steps"),
    (lambda rng: rng.at([1, 2], 0).random((3, 2)), ValueError, "must start with 2"),
    (lambda rng: rng.at([1, 2], 0).sample(np.ones((3, 2)), 1), ValueError, "must start with 2"),
]


@pytest.mark.parametrize(("call", "error", "message"), BAD_CALLS)
def test_bad_arguments_are_explained_and_cost_no_step(call, error, message):
    rng = Generator(0)
    with pytest.raises(error, match=message):
        call(rng)
    assert rng.state == Generator(0).state


@pytest.mark.parametrize(
    ("method", "arguments", "dtype", "message"),
    [
        ("uniform", ([0, 3.0], 2), "float32", r"low = 3.0 and high = 2.0 at \[1\]"),
        ("uniform", ([0, np.nan], 2), "float64", "must be finite"),
        ("uniform", (0, [1, 7e4]), "float16", "overflows float16"),
        ("uniform", ([0, 1.999], 2), "bfloat16", "one number in bfloat16"),
        ("normal", (0, [[1, 1], [1, -1e-300]]), "float32", r"at \[1, 1\]. scale"),
        ("integers", ([1, 2], 2), "int64", "range is empty"),
        ("integers", (0, [128, 129]), "int8", r"high = 129 at \[1\]. That range does not fit int8"),
        ("bernoulli", ([0.5, -0.1],), None, r"p = -0.1 at \[1\]"),
        ("bernoulli", ([0.5, np.nan],), None, "p = nan"),
    ],
)
def test_bad_elements_of_array_parameters_are_found(engine, method, arguments, dtype, message):
    rng, options = generator(engine), {"dtype": dtype} if dtype else {}
    placed = [engine(np.array(x)) if isinstance(x, list) else x for x in arguments]
    with pytest.raises(ValueError, match=message):
        getattr(rng, method)(*placed, **options)
    assert rng.state == generator(engine).state


def test_without_like_a_draw_follows_its_arrays(place):
    rng, ones = Generator(0), place(np.ones(3))
    assert place.holds(rng.sample(ones, 2))
    assert place.holds(rng.normal(ones))
    assert place.holds(rng.at(place(np.arange(3)), 0).random())
    assert place.holds(rng.at(np.arange(3), [4, 5, 6]).sample(ones, 2))
    assert isinstance(rng.random(), float)


def test_weights_are_never_moved_to_the_generator():
    device = PLACES.get("cuda") or PLACES["emulated"]
    with pytest.raises(TypeError, match="on one device"):
        generator(device).sample(np.ones(3), 1)


def test_like_may_be_a_trainable_tensor():
    torch = pytest.importorskip("torch")
    x = Generator(0, like=torch.ones(2, requires_grad=True)).random(3, torch.bfloat16)
    assert (x.dtype, x.requires_grad) == (torch.bfloat16, False)


@pytest.mark.skipif("emulated" not in PLACES, reason="a real GPU is present")
def test_waits_and_graph_capture(monkeypatch):
    import emulator

    device, place = emulator.backend().modules.device, PLACES["emulated"]
    rng, good, bad = generator(place), place(np.ones(3)), place(np.zeros(3))
    calls = [rng.random, lambda: rng.normal(good, 2), lambda: rng.permutation(5)]
    for call, waits in [*((call, 0) for call in calls), (lambda: rng.sample(good, 9), 1)]:
        call()  # the first call compiles
        before = device.waits
        call()
        assert device.waits - before == waits
    with monkeypatch.context() as patch:
        patch.setattr(device, "capturing", True)
        with pytest.raises(sb.UnsupportedOperation, match="repeat its numbers"):
            rng.random()
        assert_bits(rng.at(0, 0).sample(bad, 2), np.array([-1, -1]))
    with pytest.raises(ValueError, match="CUDA graph, met weights that cannot be drawn from"):
        rng.sample(good, 1)


def test_jax_traces_streams_and_steps_without_64_bit_types():
    jax = pytest.importorskip("jax")
    seed, streams = 2**63 + 1, np.int32([3, -1])
    rng, weights = Generator(seed), np.float32([[1, 0, 2], [0, 1, 1]])

    def walk(streams, weights):
        def move(_, step):
            draws = rng.at(streams=streams, step=step)
            indices = draws.sample(weights, 2), draws.sample(weights, 2, replace=False)
            return None, (draws.normal(0.1, 2, (2, 3)), draws.bernoulli(0.3, (2, 9)), *indices)

        return jax.lax.scan(move, None, jax.numpy.arange(3))[1]

    for step, results in enumerate(zip(*jax.jit(walk)(streams, weights), strict=True)):
        theirs = random_oracle.Draws(seed, step, streams)
        assert_bits(results[0], theirs.normal(0.1, 2, (2, 3), np.float32))
        assert_bits(results[1], theirs.bernoulli(0.3, (2, 9)))
        assert_bits(results[2], theirs.sample(weights, 2).astype(np.int32))
        assert_bits(results[3], theirs.sample(weights, 2, replace=False).astype(np.int32))

    theirs = random_oracle.Draws(seed, 7, [3, 2**40]).integers(0, 1000, (2, 4), np.int32)
    traced_step = jax.jit(lambda step: rng.at([3, 2**40], step).integers(1000, size=(2, 4)))
    assert_bits(traced_step(7), theirs)
    from_a_list = jax.jit(lambda step: rng.at(3, step).sample([0.1, 1e-60, 0.3], 9))
    wide = random_oracle.Draws(seed, 7, 3).sample(np.array([0.1, 1e-60, 0.3]), 9)
    assert_bits(from_a_list(7), wide.astype(np.int32))
    mapped = jax.vmap(lambda stream: rng.at(stream, 7).integers(1000, size=4))
    assert_bits(mapped(np.int32([3, 4]))[0], theirs[0])
    with pytest.raises(Exception, match="weights that cannot be drawn from under jit"):
        jax.block_until_ready(jax.jit(walk)(streams, -weights))


def test_a_new_gpu_module_passes_its_trial_under_jit():
    jax, device = pytest.importorskip("jax"), PLACES.get("cuda") or PLACES["emulated"]
    jax.make_jaxpr(lambda: check_module("shuffle", "any", device))()


def test_a_stateful_draw_under_jit_is_refused():
    jax = pytest.importorskip("jax")
    for rng in (Generator(0), Generator(0, like=jax.numpy.ones(1))):
        with pytest.raises(sb.UnsupportedOperation, match=r"rng\.at\("):
            jax.jit(lambda x, rng=rng: x + rng.normal())(1.0)
        assert rng.state == Generator(0).state
        slope = jax.grad(lambda x, rng=rng: x * rng.random(dtype=np.float32))(1.0)
        assert_bits(slope, random_oracle.Draws(0).random(dtype=np.float32))


def test_a_stateful_draw_under_vmap_is_refused():
    jax, torch = pytest.importorskip("jax"), pytest.importorskip("torch")
    for vmap, x in ((jax.vmap, jax.numpy.zeros(3)), (torch.vmap, torch.zeros(3))):
        rng = sb.random.Generator(1, like=x)
        with pytest.raises(sb.UnsupportedOperation, match="every lane"):
            vmap(lambda lane, rng=rng: lane + rng.normal())(x)


def test_labels_that_changed_shape_are_not_read():
    ids = np.arange(4)
    draws = sb.random.Generator(1).at(ids, 0)
    ids.resize(2, refcheck=False)
    with pytest.raises(ValueError, match="Call at"):
        draws.random()


def test_sizes_past_any_memory_are_named():
    rng = sb.random.Generator(1)
    for draw in (lambda: rng.random((2**32, 2**32)), lambda: rng.permutation(2**63)):
        with pytest.raises(ValueError, match="no memory holds"):
            draw()
