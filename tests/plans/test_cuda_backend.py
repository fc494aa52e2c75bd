"""The CUDA back end's cache, trials, waits and workspace, on the emulator."""

import shutil
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import emulator
import numpy as np
import pytest
from checks import assert_bits
from samples import sample

import samebits as sb
from samebits._arrays.own_arrays import upload
from samebits._core.dtypes import BY_NAME
from samebits._core.layout import contiguous_strides
from samebits._plans.cuda import CudaBackend, Modules, ahead, compiler
from samebits._primitives.prefix_sums import plan_scan
from samebits._primitives.reductions import plan_reduction


class CountingDevice(emulator.EmulatedDevice):
    compiles = 0

    def compile(self, module):
        self.compiles += 1
        return super().compile(module)


def third_on_a_new_device():
    """Divide, as a fresh process would, and say how many modules that compiled."""
    device = CountingDevice()
    assert_bits(sb.divide(upload(np.ones(1), CudaBackend(Modules(device))), 3), np.array([1 / 3]))
    return device.compiles


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEBITS_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_cache_is_reused_and_a_damaged_entry_is_replaced(cache):
    assert [third_on_a_new_device(), third_on_a_new_device()] == [1, 0]
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert [third_on_a_new_device(), third_on_a_new_device()] == [1, 0]


def test_modules_compiled_ahead_are_kept_and_still_tried(cache, monkeypatch):
    def compile_ahead():
        device = CountingDevice()
        device.idle_cores = 1
        ahead.CompilerAhead(device).image(compiler.Module("shuffle"))
        for thread in threading.enumerate():
            if thread.name == "samebits compiler":
                thread.join()
        return device.compiles

    def in_child(module, device):
        ahead.untried(module, device.target).write(device.compile(module))

    tried = []
    monkeypatch.setattr(ahead, "compile_in_child", in_child)
    monkeypatch.setattr(
        ahead, "likely_after", lambda _: [compiler.Module("elementwise", "float64")]
    )
    monkeypatch.setattr("samebits._selftest.put_on_trial", lambda _, module: tried.append(module))
    assert [compile_ahead(), compile_ahead()] == [2, 1]
    assert third_on_a_new_device() == 0
    assert tried == [compiler.Module("elementwise", "float64")]
    assert len(list(cache.glob("*.bin"))) == 1
    assert compile_ahead() == 1

    shutil.rmtree(cache), cache.mkdir()
    hold = "import fcntl, sys; fcntl.lockf(f := open(sys.argv[1], 'a'), 2); print(); input()"
    command = sys.executable, "-uc", hold, cache / "compiling.lock"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert compile_ahead() == 1
        other.communicate(b"\n")


def test_a_child_process_leaves_its_image_for_us(cache):
    pytest.importorskip("cuda.bindings")
    module = compiler.Module("absolute")
    ahead.compile_in_child(module, types.SimpleNamespace(architecture=90))
    image = ahead.untried(module, compiler.target_of(90)).take()
    assert image == compiler.compile_module(module, 90)


def test_only_a_slow_module_sets_off_others_and_they_exist():
    likely = ahead.likely_after(compiler.Module("fused", "bfloat16"))
    assert set(likely) < set(compiler.all_modules())
    assert {module.element for module in likely} == {"bfloat16", "float32", "any"}
    assert not ahead.likely_after(compiler.Module("values", "float32"))


def test_an_unusable_cache_only_costs_a_compile(cache):
    cache.write_text("a file where the folder should be")
    assert third_on_a_new_device() == 1


def test_an_entry_is_whole_while_others_write_it(cache):
    entry = compiler.CacheEntry(next(iter(compiler.all_modules())), "any")
    images = [bytes([k]) * 300_000 for k in range(4)]
    entry.write(images[0])

    def rewrite_and_read(image):
        entry.write(image)
        return entry.read()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(rewrite_and_read, images * 50)) <= set(images)
    assert list(cache.iterdir()) == [entry.path]


def test_spare_blocks_make_way_when_memory_runs_out():
    class Small(emulator.EmulatedDevice):
        def allocate(self, size):
            if sum(held.values()) + size > 1 << 20:
                raise sb.DeviceError("full")
            held[address := super().allocate(size)] = size
            return address

        def free(self, address):
            del held[address]
            super().free(address)

    held, backend = {}, CudaBackend(Modules(Small()))
    upload(np.ones(100_000), backend)
    with pytest.raises(sb.DeviceError, match="full"):
        upload(np.ones(200_000), backend)
    assert_bits(upload(np.ones(50_000), backend), np.ones(50_000))


def test_a_miscompiled_module_is_refused_and_not_cached(cache, monkeypatch):
    # A fast-math compiler deletes the error terms of two-sum.
    monkeypatch.setattr(
        emulator,
        "FLAGS",
        [*emulator.FLAGS, "-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"],
    )
    x = upload(np.ones(3), CudaBackend(Modules(emulator.EmulatedDevice())))
    for _ in range(2):
        with pytest.raises(sb.DeviceError, match="is refused"):
            sb.sum(x)
    assert not list(cache.glob("values-*"))


def test_editing_a_header_changes_the_cache_key(tmp_path, monkeypatch):
    def entry():
        compiler._source_digest.cache_clear()
        return compiler.CacheEntry(compiler.Module("grouping"), "target").path

    before = entry()
    with monkeypatch.context() as patch:
        patch.setattr(compiler, "KERNELS", shutil.copytree(compiler.KERNELS, tmp_path / "kernels"))
        assert entry() == before
        with (compiler.KERNELS / "arith" / "estimate.h").open("a") as header:
            header.write("\n")
        assert entry() != before
    assert entry() == before


def test_only_validation_waits_for_the_device():
    device = emulator.backend().modules.device
    x = emulator.place(sample("cancel", "float64", (3, 9000)))
    index, accumulator = emulator.place(np.arange(3)), sb.Accumulator().add(x)
    calls = [sb.sum, sb.var, sb.norm, sb.cumsum, sb.sqrt, accumulator.add]
    for call, waits in [*((call, 0) for call in calls), (lambda x: sb.index_add(x, index, x), 1)]:
        call(x)  # the first call compiles
        before = device.waits
        call(x)
        assert device.waits - before == waits, call


def test_a_bad_index_under_graph_capture_is_raised_at_the_next_wait(monkeypatch):
    bins, good, bad = map(emulator.place, (np.zeros(3), np.array([0, 1]), np.array([0, 3])))
    sb.index_add(bins, good, 1.0)
    with monkeypatch.context() as patch:
        patch.setattr(emulator.backend().modules.device, "capturing", True)
        assert_bits(sb.index_add(bins, bad, 1.0), np.array([1.0, 0, 0]))
    with pytest.raises(ValueError, match="CUDA graph"):
        sb.index_add(bins, good, 1.0)
    assert_bits(sb.index_add(bins, good, 1.0), np.array([1.0, 1, 0]))


def test_a_tie_after_a_wide_prefix_stays_on_the_fast_pass():
    """Long scans of ordinary data meet such ties, and must not pay for the exact route."""
    x = np.float32([2**20, 2**-40, -(2**-40), 2**-4])
    job = plan_scan(emulator.backend(), (x.shape, x.strides, BY_NAME["float32"]), 0, None, True)
    out, unsettled = np.zeros_like(x), np.ones(job.workspace, np.uint8)
    job.run([out.ctypes.data], [x.ctypes.data], unsettled.ctypes.data)
    assert_bits(out, np.float32([2**20] * 4))
    assert unsettled[0] == 0


class LargeDevice(emulator.EmulatedDevice):
    multiprocessors = 192

    def resident_blocks(self, function, block, shared):
        return self.multiprocessors * 2048 // block


@pytest.mark.parametrize("formula", ["sum", "var"])
def test_workspace_is_of_the_order_of_the_output(formula):
    modules = Modules(emulator.EmulatedDevice())
    plan_reduction(CudaBackend(modules), formula, ((9,), (8,), BY_NAME["float64"]), 0, None, True)
    modules.device = LargeDevice()
    backend = CudaBackend(modules)
    for rows in range(0, 34, 3):
        for axis in (0, 1):
            shape = (2**rows, 2 ** (33 - rows))
            layout = (shape, contiguous_strides(shape, 8), BY_NAME["float64"])
            job = plan_reduction(backend, formula, layout, axis, None, True)
            assert job.workspace <= 4 * 8 * job.shape[0] + (64 << 20), (shape, axis)
