"""The native runner: tile loops, surveys, streams, failures and the choice of BLAS."""

import ctypes
import signal
import sys
import threading
import time

import emulator
import numpy as np
import pytest
from checks import assert_bits

import samebits as sb
from samebits import _native
from samebits._arrays import describe
from samebits._core import settings
from samebits._plans import CPU, tiled_product
from samebits._plans.cpu import blas
from samebits._plans.cuda import cublas
from samebits._plans.work.product import Gemm
from samebits._primitives.matrix_products import dense_product

PLACES = {"cpu": np.asarray, "emulated": emulator.place}


def integers(*shape, seed=0):
    """NumPy multiplies these exactly."""
    return np.random.default_rng(seed).integers(-99, 99, shape).astype(float)


@pytest.fixture
def device():
    device = emulator.backend().modules.device
    yield device
    device.log, device.capturing, device.failing = None, False, {}
    assert (device.thread.contexts, device.thread.capture_mode) == ([], 0)


@pytest.fixture
def small_tiles(monkeypatch):
    def extents(work, precision, *_):
        return [7, 5, 1 if precision.method is tiled_product.Residues else 2]

    monkeypatch.setattr(tiled_product, "tile_extents", extents)
    with settings.override():  # which forgets the plans, before and after
        yield


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("route", ["one_cut", "surveyed", "integer"])
@pytest.mark.parametrize("b_shape", [(2, 3, 9, 16), (2, 1, 9, 7)])
@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_tiles_with_a_remainder_along_every_axis(place, b_shape, route):
    a, b, c = integers(2, 3, 12, 9), integers(*b_shape, seed=1), integers(3, 1, b_shape[-1], seed=2)
    assert_bits(dense_product(*map(place, (a, b, c)), route=route), a @ b + c)


def test_a_repeated_choice_begins_beside_its_survey(device):
    a, b = integers(9, 40), integers(40, 11, seed=1)
    logs = []
    for _ in range(4):
        operands = emulator.place(a), emulator.place(b)
        device.log = log = []
        product = dense_product(*operands, route="integer")
        logs.append(log[: log.index(("gemm", "main"))])
        assert_bits(product, a @ b)
    survey = [("survey_elements", "side"), ("pick_moduli", "side"), ("wait", "side")]
    unguessed, guessed = logs[1], logs[3]
    stage = unguessed[5:]
    assert unguessed[:5] == [("fork", "side"), *survey, ("join", "main")]
    assert guessed == [("fork", "side"), *stage, *survey, ("join", "main")]


@pytest.mark.parametrize("route", ["surveyed", "integer"])
def test_a_captured_product_neither_waits_nor_forks(device, route):
    a = integers(10, 10)
    dense_product(x := emulator.place(a), x, route=route)  # compiles
    device.capturing, device.log = True, []
    product = dense_product(x, x, route=route)
    assert {stream for _, stream in device.log} == {"main"}
    assert_bits(product, a @ a)


@pytest.mark.parametrize("capturing", [False, True])
def test_many_gemms_take_turns_on_two_streams(device, capturing):
    panels = integers(7, 4, 4)
    gemms = [Gemm(1, 4, 4, 4, 0, 4, 128, 4, 128 * k) for k in range(2, 7)]
    step = cublas.gemms(device.cublas, gemms)
    work = np.empty(step.workspace, np.uint8)
    device.capturing, device.log = capturing, []
    device.runner.run(step.plan, (), (0, 0, 0, panels.ctypes.data), work.ctypes.data, 1, 0)
    turns = [("gemm", "main"), ("gemm", "side")] * 2 + [("gemm", "main")]
    forked = [("fork", "side"), *turns, ("join", "main")]
    assert device.log == ([("gemm", "main")] * 5 if capturing else forked)
    assert (panels[2:] == panels[0] @ panels[1].T).all()


@pytest.mark.parametrize(
    ("entry", "status", "message"),
    [
        ("cuLaunchKernel", 2, "cuLaunchKernel failed with CUDA_ERROR_OUT_OF_MEMORY. Free some"),
        ("cuStreamSynchronize", 999, "CUDA_ERROR_UNKNOWN. The error may come from earlier"),
        ("cuEventRecord", 12345, "cuEventRecord failed with status 12345"),
        ("cublasGemmStridedBatchedEx", 13, "cuBLAS failed with status 13"),
    ],
)
def test_a_failed_call_is_named_and_the_next_works(device, entry, status, message):
    a = integers(6, 6)
    dense_product(x := emulator.place(a), x, route="integer")
    device.failing = {entry: status}
    with pytest.raises(sb.DeviceError, match=message):
        dense_product(x, x, route="integer")
    device.failing = {}
    assert_bits(dense_product(x, x, route="integer"), a @ a)


def test_the_number_of_python_calls_does_not_grow_with_the_tiles(request):
    def calls(a):
        dense_product(a, a, route="surveyed")
        events = []
        sys.setprofile(lambda *event: events.append(event[1]))
        dense_product(a, a, route="surveyed")
        sys.setprofile(None)
        return len(events)

    whole = calls(integers(50, 50))
    request.getfixturevalue("small_tiles")
    assert calls(integers(50, 50)) == whole


def endless_gemms():
    panels = integers(3, 64, 64)
    gemm = blas.gemms([Gemm(1, 64, 64, 64, 0, 64, 8 << 12, 64, 16 << 12)]).plan
    plan = _native.loop(gemm, 0, 1 << 40, [0] * 4)
    CPU.runner.run(plan, (), (0, 0, 0, describe(panels).address), 0, 0, 0)


def test_other_threads_run_during_a_plan_and_ctrl_c_ends_it():
    def interrupt():
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            endless_gemms()
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("route", ["one_cut", "integer"])
def test_scipys_blas_serves_where_numpys_is_not_found(monkeypatch, route):
    monkeypatch.setattr(blas, "SPELLINGS", ("no_such_{}",))
    monkeypatch.setattr(blas, "_library", blas._library.__wrapped__)
    a, b = integers(30, 2100), integers(2100, 20, seed=1)
    with settings.override():
        assert_bits(dense_product(a, b, route=route), a @ b)


@pytest.mark.skipif(sys.platform != "linux", reason="names libm")
def test_flags_raised_inside_blas_reach_nobody():
    libm, every_flag = ctypes.CDLL("libm.so.6"), 0xFF
    panels = np.full((3, 8, 8), 1e200)
    plan = blas.gemms([Gemm(1, 8, 8, 8, 0, 8, 512, 8, 1024)]).plan
    libm.feclearexcept(every_flag)
    CPU.runner.run(plan, (), (0, 0, 0, panels.ctypes.data), 0, 0, 0)
    assert libm.fetestexcept(every_flag) == 0
    assert np.isinf(panels[2]).all()
