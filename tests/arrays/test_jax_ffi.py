"""The handlers by which XLA runs our plans: their declarations, and the life of a plan."""

import ctypes
import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from types import SimpleNamespace

import emulator
import numpy as np
import pytest
from checks import assert_bits
from places import PLACES

import samebits as sb
from samebits import _native
from samebits._core import settings
from samebits._core.dtypes import UINT8
from samebits._core.observation import hooked
from samebits._plans import CPU, Job
from samebits._plans.cuda.compiler import KERNELS
from samebits._plans.identity import digest

jax = pytest.importorskip("jax")

from jax.experimental.serialize_executable import serialize  # noqa: E402

from samebits._arrays import jax_plans  # noqa: E402

# Our struct, XLA's, and then our name and XLA's for each field.
STRUCTS = """
Extension Link size=struct_size kind=type next=next
Version XLA_FFI_Api_Version major=major_version minor=minor_version
Metadata XLA_FFI_Metadata size=struct_size version=api_version traits=traits
MetadataQuery XLA_FFI_Metadata_Extension extension=extension_base answer=metadata
ErrorRequest XLA_FFI_Error_Create_Args message=message status=errc
StreamRequest XLA_FFI_Stream_Get_Args context=ctx stream=stream
Api XLA_FFI_Api make_error=XLA_FFI_Error_Create get_stream=XLA_FFI_Stream_Get
Buffer XLA_FFI_Buffer data=data
Buffers XLA_FFI_Args count=size items=args
Buffers XLA_FFI_Rets count=size items=rets
Text XLA_FFI_ByteSpan data=ptr length=len
Attributes XLA_FFI_Attrs count=size kinds=types names=names values=attrs
CallFrame XLA_FFI_CallFrame api=api context=ctx stage=stage operands=args results=rets
CallFrame XLA_FFI_CallFrame attributes=attrs head.size=struct_size head.extension=extension_start
"""
FACTS = """
kMajorVersion == XLA_FFI_API_MAJOR && kMinorVersion <= XLA_FFI_API_MINOR
kMetadataExtension == XLA_FFI_Extension_Metadata && kStringKind == XLA_FFI_AttrType_STRING
kExecuteStage == XLA_FFI_ExecutionStage_EXECUTE && kInternal == XLA_FFI_Error_Code_INTERNAL
kSuitsCommandBuffers == XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE
kCancelled == XLA_FFI_Error_Code_CANCELLED
kInvalidArgument == XLA_FFI_Error_Code_INVALID_ARGUMENT
kResourceExhausted == XLA_FFI_Error_Code_RESOURCE_EXHAUSTED
kFailedPrecondition == XLA_FFI_Error_Code_FAILED_PRECONDITION
offsetof(ErrorRequest, status) + sizeof(Status) == XLA_FFI_Error_Create_Args_STRUCT_SIZE
offsetof(Version, minor) + sizeof(int) == XLA_FFI_Api_Version_STRUCT_SIZE
sizeof(StreamRequest) == XLA_FFI_Stream_Get_Args_STRUCT_SIZE
"""


def test_our_declarations_agree_with_jaxlibs_header():
    facts = FACTS.strip().splitlines()
    for ours, theirs, *fields in map(str.split, STRUCTS.strip().splitlines()):
        for own, their in (field.split("=") for field in fields):
            facts.append(f"offsetof({ours}, {own}) == offsetof({theirs}, {their})")
            facts.append(f"sizeof({ours}{{}}.{own}) == sizeof({theirs}{{}}.{their})")
    source = [
        '#include "runner/xla_abi.h"',
        '#include "xla/ffi/api/c_api.h"',
        "using namespace sb::xla;",
        "using Link = decltype(XLA_FFI_Metadata_Extension::extension_base);",
        *(f"static_assert({fact});" for fact in facts),
    ]
    # GCC objects to the header's fields that share a name with their types.
    flags = ["-std=c++17", "-fsyntax-only", "-fpermissive", "-w", f"-I{KERNELS}"]
    command = [os.environ.get("CXX", "c++"), *flags, f"-I{jax.ffi.include_dir()}", "-xc++", "-"]
    subprocess.run(command, input="\n".join(source), text=True, check=True)


def test_a_program_outlives_the_caches_and_serves_many_threads_without_python():
    terms = np.random.default_rng(0).integers(-99, 99, (8, 128, 128))
    with sb.reproducible():
        lowered = jax.jit(lambda a: (a @ a).sum(0) * 2.0**-149).lower(np.float32(terms[0]))
    program = lowered.compile()
    assert "callback" not in lowered.as_text()
    with settings.override():  # which forgets the plans
        jax_plans._program.cache_clear()
        gc.collect(0)
    with ThreadPoolExecutor(4) as threads:
        found = list(threads.map(lambda a: np.asarray(program(np.float32(a))), [*terms] * 4))
    assert_bits(np.stack(found), np.float32(np.ldexp([*(terms @ terms).sum(1)] * 4, -149)))


def last_job(function, *arguments):
    heard = []
    with hooked(lambda _, work, *given: heard.append(given[0]) or work(*given)):
        function(*arguments)
    return heard[-1]


def test_only_calls_that_never_wait_may_be_captured():
    place = PLACES.get("cuda") or PLACES["emulated"]
    x = place(np.ones(8, np.float32))
    captured = [
        jax_plans.target_of(last_job(*call)) == jax_plans.CAPTURED_TARGET
        for call in (
            (sb.sum, x),
            (sb.sum, np.ones(8)),
            (sb.index_add, x, place(np.arange(8)), x),
        )
    ]
    assert captured == [True, False, False]
    plan = last_job(sb.sum, x).plan
    surveyed = _native.choice(plan, [0.5], [plan, plan], 0, [])
    assert not _native.only_launches(_native.sequence([plan, surveyed]))


def test_a_captured_loop_follows_its_inputs(place):
    if not place.name.startswith("jax"):
        pytest.skip("only JAX")

    def steps(x):
        for _ in range(4):
            x = sb.add(sb.sin(x), sb.sum(x))
        return x

    with jax.default_device(place.target):
        program = jax.jit(lambda x: jax.lax.fori_loop(0, 5, lambda _, y: steps(y / 64), x))
        starts = np.random.default_rng(0).standard_normal((20, 50), np.float32)
        for x, found in zip(starts, [program(place(x)) for x in starts], strict=True):
            for _ in range(5):
                x = steps(x / 64)
            assert_bits(found, x)


def test_the_digest_follows_all_of_a_plan_and_nothing_else():
    def plans():
        one, two = _native.zero(_native.OUT, 1), _native.zero(_native.OUT, 2)
        yield from (one, two, _native.zero(_native.WORK, 1))
        for a, b in ((one, two), (two, one)):
            yield _native.sequence([a, b])
            yield _native.staging(a, b)
            yield from (_native.rebind(a, [(0, 1, offset)]) for offset in (0, 8))
            yield from (_native.loop(a, 0, 2, [0, 0, 0, stride]) for stride in (1, 2))
            yield from (_native.scratch(a, 8, zeroed, False) for zeroed in (0, 8))
            yield from (_native.choice(a, [limit], [a, b], 0, []) for limit in (0.25, 0.5))
        exp, log = (_native.outline(last_job(f, np.ones(3)).plan)[1][0] for f in (sb.exp, sb.log))
        for kernel, grid, byte in ((exp, 1, b"0"), (log, 1, b"0"), (exp, 2, b"0"), (exp, 1, b"1")):
            yield _native.launch_kernel(kernel, grid, 1, byte, 0)

    work = SimpleNamespace(shape=(8,), dtype=UINT8)
    first, again = ([digest(Job(CPU, work, plan)) for plan in plans()] for _ in range(2))
    assert first == again
    assert len(set(first)) == len(first)


def call_handler(on_host, key, operands, results, stream=0x77):
    """Stands in for XLA, with each struct as a row of words. Returns the error's text, if any."""
    kept, errors = [], []

    def words(*values):
        kept.append((c_size_t * len(values))(*values))
        return ctypes.addressof(kept[-1])

    def text(string):
        kept.append(ctypes.create_string_buffer(string.encode() + b"not part of it"))
        return words(ctypes.addressof(kept[-1]), len(string))

    def buffers(arrays):
        return 40, 0, len(arrays), 0, words(*[words(48, 0, 0, x.ctypes.data) for x in arrays])

    @ctypes.CFUNCTYPE(c_size_t, POINTER(c_char_p))
    def make_error(request):
        errors.append(request[2].decode())
        return 1

    @ctypes.CFUNCTYPE(c_size_t, POINTER(c_size_t))
    def get_stream(request):
        request[3] = stream if request[2] == 0x55 else 0
        return 0

    first, second = (ctypes.cast(f, c_void_p).value for f in (make_error, get_stream))
    api = words(0, 0, 0, 0, 0, 0, first, 0, 0, 0, second)
    attributes = 48, 0, 1, words(4), words(text("job")), words(text(key))
    frame = words(168, 0, api, 0x55, 3, *buffers(operands), *buffers(results), *attributes)
    pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)
    handler = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(
        _native.xla_handler(on_host, False), None
    )
    assert ctypes.CFUNCTYPE(c_int, c_void_p)(handler)(frame) == len(errors)
    return "".join(errors)


def test_the_handler_for_cuda_on_the_emulator(monkeypatch):
    device, streams = emulator.backend().modules.device, set()
    bins, index, values = np.float32([1, 2, 3]), np.int32([2, 0, 2]), np.float32([10, 20, 30])
    job = last_job(sb.index_add, *map(emulator.place, (bins, index, values)))
    operands = [values, values, bins, index]
    results = [np.zeros(3, np.float32), np.full(job.workspace, 0xA5, np.uint8)]
    monkeypatch.setattr(device, "_queue", lambda _, stream: streams.add(stream))
    key, waiting = (jax_plans.register(job, 4, waits) for waits in (False, True))

    assert call_handler(False, key, operands, results) == ""
    assert (results[0].tolist(), streams) == ([21, 2, 43], {0x77})
    assert "for cuda:emulated, but JAX runs it" in call_handler(True, key, operands, results)
    assert "does not fit" in call_handler(False, key, operands, results[:1])
    assert "has not made" in call_handler(False, key[:-1], operands, results)
    index[1] = 3
    assert "an index out of range under jit" in call_handler(False, key, operands, results)
    assert call_handler(False, waiting, operands, results) == ""
    assert [_native.take_xla_fault(waiting) for _ in range(2)] == [1, 0]
    monkeypatch.setattr(device, "failing", {"cuLaunchKernel": 2})
    assert "CUDA_ERROR_OUT_OF_MEMORY" in call_handler(False, key, operands, results)


READER = """
import pickle, sys, jax, numpy as np, samebits as sb
from jax.experimental.serialize_executable import deserialize_and_load

x = np.float32([0, 4])
jax.jit(sb.exp).lower(x)  # so that another plan is the first
program = deserialize_and_load(*pickle.load(sys.stdin.buffer), execution_devices=jax.devices()[:1])
try:
    print(program(x))
except Exception as error:
    print(error)
jax.jit(sb.sqrt).lower(x)
print(program(x))

mesh, by_row = jax.make_mesh((2,), "i", axis_types=(jax.sharding.AxisType.Auto,)), jax.P("i")
spread = jax.device_put(np.float32([[2**24, 1, 1], [1, 2, 3]]), jax.NamedSharding(mesh, by_row))
norms = jax.shard_map(lambda x: sb.sum(x * x, 1), mesh=mesh, in_specs=by_row, out_specs=by_row)
gradient = jax.jit(jax.grad(lambda x: norms(x)[1]))(spread)
print(int(jax.jit(sb.sum)(spread)), np.asarray(gradient)[1])
"""


def test_a_stored_program_in_another_process_and_sharded_arrays():
    with jax.default_device(jax.devices("cpu")[0]):
        stored = pickle.dumps(serialize(jax.jit(sb.sqrt).lower(np.float32([0, 1])).compile()))
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    output = subprocess.check_output([sys.executable, "-c", READER], input=stored, env=environment)
    refusal, *results = output.decode().splitlines()
    assert "a plan of samebits that this process has not made" in refusal
    assert results == ["[0. 2.]", f"{2**24 + 8} [2. 4. 6.]"]
