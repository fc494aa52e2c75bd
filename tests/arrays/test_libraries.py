"""Every operation takes every type and array library, and answers in kind."""

import itertools
import subprocess
import sys

import numpy as np
import oracle
import pytest
from checks import assert_bits, check
from samples import BFLOAT16, FLOATS, KINDS, every_kind, factors, generator, sample

import samebits as sb

INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
UNARY = ("sum", "mean", "var", "std", "norm", "cumsum")
BINARY = ("add", "subtract", "multiply", "divide", "vecdot")


def integers(dtype, shape, seed=0):
    limits = np.iinfo(dtype)
    x = generator(dtype, seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x.flat[:3] = limits.min, limits.max, 0
    return x


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_operation(place, dtype):
    x, y = every_kind(dtype, 1, 37), factors(dtype, 1, 37)
    for operation in UNARY:
        check(place, operation, x, axis=1)
    for operation in BINARY:
        check(place, operation, x, y)
    check(place, "dot", x[0], y[0])
    check(place, "sqrt", x)
    check(place, "fma", x, y, x)
    check(place, "index_add", y, np.arange(len(KINDS)) % 5, x)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_and_integer_results_wrap(engine, dtype):
    x, y = integers(dtype, (5, 140)), integers(dtype, (5, 140), seed=1)
    for operation in UNARY:
        check(engine, operation, x, axis=1)
    for operation in BINARY:
        check(engine, operation, x, y)
    check(engine, "norm", x, ord=1)
    check(engine, "norm", x, ord=np.inf)
    check(engine, "sum", x, dtype=np.float32)
    check(engine, "cumsum", x, dtype=np.float64)
    check(engine, "fma", x, y, x)
    check(engine, "index_add", x, np.array([0, 3, 3, 0, 3]), y)


@pytest.mark.parametrize("dtype", [*INTEGERS, "bool"])
def test_integer_and_boolean_input_gives_numpys_result_type(dtype):
    x = np.array([1, 0, 1, 1], dtype)
    for name in ("sum", "mean", "var", "std", "cumsum", "sqrt"):
        assert_bits(getattr(sb, name)(x), getattr(np, name)(x), name)
    assert_bits(sb.norm(x), np.linalg.norm(x))
    for name in ("add", "multiply", "dot"):
        assert_bits(getattr(sb, name)(x, x), getattr(np, name)(x, x), name)
    assert_bits(sb.divide(x, x[:1]), x / x[:1])


def test_integers_in_each_library(place):
    x = integers("int32", 50)
    check(place, "sum", x)
    check(place, "mean", x)
    check(place, "cumsum", x > 0)
    check(place, "sum", x, dtype=np.int8)


def test_integers_beside_floats_are_not_rounded_first(engine):
    whole, real = integers("int64", 300), sample("plain", "float64", 300)
    for operation in BINARY:
        check(engine, operation, whole, real)
    check(engine, "subtract", whole, whole.astype(np.float64))
    check(engine, "sqrt", whole)


@pytest.mark.parametrize(("a", "b"), list(itertools.permutations(FLOATS, 2)))
def test_mixed_floats_promote_to_the_wider(engine, a, b):
    wider = "float64" if "float64" in (a, b) else "float32"
    x, y = sample("plain", a, 200), sample("plain", b, 200)
    assert sb.add(np.ones(1, x.dtype), np.ones(1, y.dtype)).dtype == wider
    check(engine, "dot", x, y)
    check(engine, "index_add", x[:9], np.arange(200) % 7, y)


def test_lists_and_scalars_are_read_as_numpy_reads_them():
    assert_bits(sb.sum([0.1] * 10), np.float64(1))
    assert_bits(sb.sum([[1, 2], [3, 4]], axis=0), np.array([4, 6]))
    assert_bits(sb.sum(range(5)), np.int64(10))
    assert_bits(sb.mean(2.5), np.float64(2.5))
    assert_bits(sb.divide(1, 3), np.float64(1 / 3))
    assert_bits(sb.add(np.float32([1]), np.float64(0.1)), np.array([1.1]))
    assert_bits(sb.add(np.int8([1]), 2), np.int8([3]))
    assert_bits(sb.add(np.int8([1]), 0.1), np.array([1.1]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_swapped_unaligned_and_read_only_numpy_arrays(dtype):
    x = sample("plain", dtype, 300)
    records = np.zeros(300, [("tag", "u1"), ("value", dtype)])
    records["value"] = x
    unaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1)
    for odd in (x.astype(x.dtype.newbyteorder()), records["value"], unaligned):
        assert_bits(sb.sum(odd), oracle.sum(x))
        assert_bits(sb.cumsum(odd), oracle.cumsum(x))
        assert_bits(sb.multiply(odd, x), oracle.multiply(x, x))


def test_ways_to_name_a_dtype():
    x = np.float32([1, 2])
    for name in (np.float64, np.dtype("f8"), "float64", float):
        assert sb.sum(x, dtype=name).dtype == np.float64
    for name in (BFLOAT16, BFLOAT16.type, "bfloat16"):
        assert sb.sum(x, dtype=name).dtype == BFLOAT16


def test_torch_dtypes_and_lazily_negated_tensors():
    torch = pytest.importorskip("torch")
    assert sb.sum(torch.ones(3), dtype=torch.bfloat16).dtype == torch.bfloat16
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag  # memory holds 2 and 4
    assert_bits(sb.sum(negated), np.float32(-6))


def test_jax_without_x64_gives_32_bit_results(place):
    if not place.name.startswith("jax"):
        pytest.skip("only JAX has this mode")
    import jax

    jax.config.update("jax_enable_x64", False)  # the fixture restores it
    x, whole = sample("cancel", "float32", 99), integers("int32", 99)
    check(place, "sum", x)
    check(place, "index_add", x, np.arange(99, dtype=np.int32) % 5, x)
    assert_bits(sb.sum(place(whole)), oracle.sum(whole, dtype=np.int32))
    assert_bits(sb.cumsum(place(whole)), oracle.cumsum(whole, dtype=np.int32))
    assert_bits(sb.mean(place(whole)), oracle.mean(whole, dtype=np.float32))


def test_work_is_queued_on_the_callers_stream(place):
    if place.name != "torch-cuda":
        pytest.skip("needs PyTorch's streams")
    import torch

    x = torch.zeros(1 << 20, device="cuda")
    sb.sum(x)  # compile first
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        sb.sum(x)  # and let the allocator take its memory for this stream
        torch.cuda._sleep(1_000_000_000)
        total = sb.sum(x.fill_(1))
        assert not stream.query(), "the reduction waited for the device"
        assert total.item() == 1 << 20


def test_importing_and_computing_loads_no_framework():
    script = "import sys, samebits; samebits.sum([1.0]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    heavy = {"torch", "jax", "cupy", "cuda", "scipy", "typer", "rich", "matplotlib"}
    assert "samebits" in loaded
    assert not heavy & {name.partition(".")[0] for name in loaded}
