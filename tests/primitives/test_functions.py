"""The elementary functions give the results of MPFR, in every type and by every route."""

import itertools
import math
from pathlib import Path

import function_oracle
import gmpy2
import ml_dtypes
import numpy as np
import oracle
import pytest
from checks import assert_bits
from function_oracle import BINARY, FUNCTIONS, UNARY
from function_samples import arguments, check, neighbours
from places import PLACES
from samples import FLOATS, edge_values, generator, restrided, sample

import samebits as sb
from samebits._core import settings
from samebits._selftest import recipes

DTYPES = [form.dtype for form in oracle.FORMATS.values()]
UNPUBLISHED = ("log2", "sigmoid", "rsqrt")
ODD = ("tan", "asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf", "cbrt")


def narrowed(x, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(x, np.float64).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("name", UNARY)
def test_every_16_bit_input(name, dtype):
    """One test for all engines, so that MPFR runs once. The last stage takes every 13th input."""
    x = oracle.FORMATS[dtype].array(range(1 << 16))
    expected, function = function_oracle.evaluate(name, x), getattr(sb, name)
    for simd in settings.simd_levels():
        with settings.override(simd=simd):
            assert_bits(function(x), expected, simd)
    for gpu in PLACES.keys() & {"cuda", "emulated"}:
        assert_bits(function(PLACES[gpu](x)), expected, gpu)
    with settings.override(force_exact=True):
        assert_bits(function(x[::13]), expected[::13], "the last stage")


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_the_whole_range(engine, dtype):
    for name in FUNCTIONS:
        parts = enumerate(arguments(name, 200))
        operands = [[*narrowed(x, dtype), *sample("anything", dtype, 300, k)] for k, x in parts]
        check(engine, name, *np.array(operands, dtype))


def test_special_values(engine):
    for dtype in FLOATS:
        x = np.concatenate(
            [edge_values(dtype), narrowed([2, -2, 3, -3, 0.5, -2.5], oracle.FORMATS[dtype].dtype)]
        )
        for name in UNARY:
            check(engine, name, x)
        for name in BINARY:
            check(engine, name, x[:, None], x)


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("rsqrt", (-0.0,), -math.inf),
        ("log", (-0.0,), -math.inf),
        ("log", (1.0,), 0.0),
        ("log1p", (-1.0,), -math.inf),
        ("expm1", (-0.0,), -0.0),
        ("sigmoid", (-math.inf,), 0.0),
        ("sigmoid", (0.0,), 0.5),
        ("erfc", (-math.inf,), 2.0),
        ("pow", (math.nan, 0.0), 1.0),
        ("pow", (1.0, math.nan), 1.0),
        ("pow", (-1.0, math.inf), 1.0),
        ("pow", (-0.0, -3.0), -math.inf),
        ("pow", (-math.inf, 0.5), math.inf),
        ("pow", (-8.0, 1 / 3), math.nan),
        ("pow", (2.0, -1075.0), 0.0),
        ("exp2", (-1075.0,), 0.0),
        ("exp10", (23.0,), 1e23),
        ("log10", (1e22,), 22.0),
        ("tan", (math.inf,), math.nan),
        ("acos", (1.0,), 0.0),
        ("acosh", (1.0,), 0.0),
        ("acosh", (-2.0,), math.nan),
        ("atanh", (-1.0,), -math.inf),
        ("atan", (-math.inf,), -math.pi / 2),
        ("cbrt", (-27.0,), -3.0),
        ("hypot", (math.nan, -math.inf), math.inf),
        ("hypot", (-0.0, -0.0), 0.0),
        ("atan2", (-0.0, 0.0), -0.0),
        ("atan2", (0.0, -0.0), math.pi),
        ("atan2", (-1.0, math.inf), -0.0),
        ("atan2", (math.inf, math.inf), math.pi / 4),
    ],
)
def test_the_documented_special_cases(name, operands, expected):
    assert_bits(getattr(sb, name)(*operands), np.array(expected))


def test_the_hardest_float32_inputs(engine):
    lines = Path(__file__).with_name("hardest_float32.txt").read_text().splitlines()[1:]
    hardest = {name: words for name, _, *words in map(str.split, lines)}
    for name in UNARY:
        check(engine, name, oracle.FORMATS["float32"].array([int(w, 16) for w in hardest[name]]))


def test_published_hard_float64_inputs(engine, shared_data):
    for name in FUNCTIONS.keys() - UNPUBLISHED:
        lines = (shared_data / "hard_to_round" / f"{name}.txt").read_text().splitlines()
        x, *y = np.array([[float.fromhex(word) for word in line.split()] for line in lines]).T
        check(engine, name, np.concatenate([x, -x]) if name in ODD else x, *y)


def test_float64_results_that_crowd_around_ties(engine):
    """Near 0 or 1 the first terms of a series land on a tie, and a far smaller one decides."""
    x = np.ldexp(np.arange(-33, 34, 2.0)[:, None], np.arange(-56, -48)).ravel()
    for name in ("exp", "exp2", "sigmoid", "expm1", "log1p", "acos"):
        check(engine, name, neighbours(x, 1))
    for name in ("cos", "cosh"):
        check(engine, name, neighbours(np.sqrt(np.abs(x))))
    check(engine, "hypot", np.array(1.0), neighbours(np.sqrt(np.abs(x))))
    near_one = neighbours([1, 4], 100)
    for name in ("log", "log2", "log10", "rsqrt", "cbrt", "acos", "acosh", "atanh"):
        check(engine, name, near_one)
    check(engine, "pow", near_one[:, None], np.array([0.5, -0.5, 1.5, -1, 0.25, 2**52]))


@pytest.mark.parametrize("dtype", DTYPES, ids=FLOATS)
def test_the_edges_of_overflow_and_underflow(engine, dtype):
    info = ml_dtypes.finfo(dtype)
    least = info.minexp - info.nmant
    powers = np.array(
        [least - 1, least - 0.5, least, least + math.log2(1.5), info.minexp, info.maxexp]
    )
    powers = np.concatenate([neighbours(powers), np.linspace(least - 3, info.minexp + 1, 150)])
    for name in ("exp", "expm1", "sigmoid"):
        check(engine, name, powers * math.log(2), dtype=dtype)
    for name in ("sinh", "cosh"):
        check(engine, name, neighbours((info.maxexp + 1) * math.log(2), 9), dtype=dtype)
    check(engine, "exp2", powers, dtype=dtype)
    check(engine, "exp10", powers * math.log10(2), dtype=dtype)
    check(engine, "pow", np.array([[2.0], [0.5]]), np.array([powers, -powers]), dtype=dtype)
    roots = np.sqrt(-math.log(2) * np.array([info.minexp + 8, least - 1]))
    check(engine, "erfc", np.linspace(*roots, 150), dtype=dtype)
    check(engine, "erf", np.exp2(powers[powers < 0]), dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=FLOATS)
def test_powers_that_are_exact_or_ties(engine, dtype):
    """(m^(2^k))^(n / 2^k) = m^n, which is a tie if it is odd and has one bit too many."""
    info, rng = ml_dtypes.finfo(dtype), generator("ties")
    cases = []
    for n, k in itertools.product((1, 2, 3, 5, 7, 11, 34), range(6)):
        for m in {int(2 ** ((info.nmant + 1 + f) / n)) | 1 for f in rng.uniform(-0.5, 1, 12)}:
            if m ** (2**k) < 2**53:
                cases += [(m ** (2**k) * 2.0 ** (e << k), n / 2**k) for e in (0, -2, -3)]
    x, y = np.array(cases).T
    check(engine, "pow", np.array([x, -x, np.nextafter(x, 0)]), y, dtype=dtype)
    # Ties among the subnormals, down to half the least of them.
    half_least = info.minexp - info.nmant - 1
    for n in (n for n in range(2, 44) if half_least % n == 0):
        check(
            engine,
            "pow",
            np.ldexp(np.arange(-9.0, 10), half_least // n),
            np.array(n, float),
            dtype=dtype,
        )
    check(engine, "pow", neighbours(2.0**64), neighbours(half_least / 64)[:, None], dtype=dtype)
    check(engine, "rsqrt", neighbours(np.ldexp(1.0, np.arange(-1070, 1023, 10))), dtype=dtype)
    check(engine, "log2", neighbours(np.ldexp(1.0, np.arange(-1071, 1024, 4)), 1), dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=FLOATS)
def test_roots_and_fixed_bases_that_are_exact_or_ties(engine, dtype):
    info, rng = ml_dtypes.finfo(dtype), generator("roots")
    check(engine, "exp2", np.arange(-1080.0, 1030, 5), dtype=dtype)
    check(engine, "exp10", np.arange(-30.0, 40), dtype=dtype)
    check(engine, "log10", neighbours([float(10**n) for n in range(25)], 1), dtype=dtype)
    odd = 2.0 * rng.integers(1, 2**16, 40) + 1
    if info.nmant < 16:  # otherwise the cube of a tie has too many bits
        odd[:20] = 2.0 * rng.integers(2**info.nmant, 2 ** (info.nmant + 1), 20) + 1
    scales = np.array([0, -30, -1071, 3 * max(info.minexp - info.nmant - 1, -300)])[:, None]
    check(engine, "cbrt", neighbours(np.ldexp(-(odd**3), scales), 1), dtype=dtype)

    # Euclid's triples. Most of these hypotenuses are odd and have one bit too many.
    cases = []
    for angle, size in rng.uniform([0.4, 1], [0.75, 1.4], (60, 2)):
        radius = 2 ** ((info.nmant + 1) / 2) * size**0.5
        m, n = int(radius * math.cos(angle)) | 1, int(radius * math.sin(angle)) & ~1
        cases.append((float(m * m - n * n), float(2 * m * n)))
    x, y = np.array(cases).T
    for scale in (1, 2.0 ** (info.minexp - info.nmant), 2.0 ** (info.maxexp - info.nmant - 2)):
        check(engine, "hypot", np.array([x, np.nextafter(x, 0)]) * scale, y * -scale, dtype=dtype)
    # One leg is a tie by itself, and the other, however small, breaks it.
    tie = np.array([[2 ** (info.nmant + 1) + 1], [2 ** (info.nmant + 1) + 3]])
    check(engine, "hypot", tie, np.append(np.exp2(np.arange(-140.0, 9)), [0, 5e-324]), dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=FLOATS)
def test_angles_of_tiny_slopes(engine, dtype):
    """An angle is a little less than its slope, which may be a tie or subnormal."""
    info = ml_dtypes.finfo(dtype)
    half_least = info.minexp - info.nmant - 1
    odd = np.array([1, 3, 5, 7, 2 ** min(info.nmant + 1, 52) + 1, 2 ** min(info.nmant + 1, 52) + 3])
    exponents = np.array([-2, 0, 1, 30, -half_least - 200, -half_least - 130, -half_least - 70])
    y = np.ldexp(odd[:, None], exponents + half_least + 500).ravel()
    x = np.array([1, 3, -1, 1 + 2.0**-52])[:, None] * 2.0**500
    check(engine, "atan2", np.array([y, -3 * y])[:, None], x, dtype=dtype)
    check(engine, "atan2", x, y, dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES[:3], ids=FLOATS[:3])
def test_a_narrow_result_is_not_rounded_twice(engine, dtype):
    """Each exact value lies so near a tie of the narrow type that float64 would round it there."""
    ties = 1 + np.arange(1, 40, 2) * 2.0 ** -(ml_dtypes.finfo(dtype).nmant + 1)
    for name, x in {
        "exp": np.log(ties),
        "log": np.exp(ties),
        "log2": np.exp2(ties),
        "cos": np.arccos(ties / 2),
        "sigmoid": np.log(ties / (2 - ties)),
        "rsqrt": ties**-2,
        "tan": np.arctan(ties),
        "asin": np.sin(ties),
        "atan": np.tan(ties),
        "cosh": np.arccosh(ties),
        "asinh": np.sinh(ties),
        "exp10": np.log10(ties),
        "cbrt": ties**3,
    }.items():
        check(engine, name, neighbours(x), dtype=dtype)
    tiny = np.ldexp([[ties], [-ties]], np.array([-12, -30, -60, -79, -81, -120])[:, None])
    for name in ("expm1", "log1p", "sin", *ODD[:7]):
        check(engine, name, tiny, dtype=dtype)


def test_dtype_names_the_only_rounding(engine):
    for source, result in itertools.permutations(FLOATS, 2):
        x, y = (sample("argument", source, 40, seed) for seed in range(2))
        for name in UNARY:
            check(engine, name, x, dtype=oracle.FORMATS[result].dtype)
        for name in BINARY:
            check(
                engine,
                name,
                x if name == "atan2" else abs(x),
                y,
                dtype=oracle.FORMATS[result].dtype,
            )


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_library(place, dtype):
    x, y = (sample("argument", dtype, (3, 11), seed) for seed in range(2))
    for name in UNARY if dtype == "float32" else ("log",):
        check(place, name, x)
    check(place, "pow", abs(x), y[0])
    check(place, "atan2", x, y[0])
    tenth, three = oracle.from_fractions([0.1, 3], dtype)
    assert_bits(sb.pow(place(x), 3), function_oracle.evaluate("pow", x, three))
    assert_bits(sb.pow(0.1, place(x)), function_oracle.evaluate("pow", tenth, x))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_strides_and_sizes(engine, dtype):
    x, y = (sample("argument", dtype, (3, 5, 17), seed) for seed in range(2))
    for view in restrided(x).values():
        check(engine, "log", view)
        check(engine, "pow", abs(y[:, :1]), view)
    check(engine, "tanh", sample("argument", dtype, (3, 40)).T)
    # Whole blocks and a ragged end.
    long = sample("argument", dtype, 4200)
    for view in (long, long[::-1], long.reshape(40, 105)[:, :103]):
        check(engine, "rsqrt", view)


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_blocks_with_unsettled_results_in_every_position(engine, dtype):
    x = np.concatenate([sample("anything", dtype, 33), sample("argument", dtype, 34)])
    for name in UNARY:
        answer = np.tile(function_oracle.evaluate(name, x), 62)
        assert_bits(getattr(sb, name)(engine(np.tile(x, 62))), answer, name)


def test_an_unaligned_slice(place):
    if place.name in ("cuda", "emulated"):
        pytest.skip("these arrays cannot be sliced")
    x = sample("argument", "float32", 9000)
    assert_bits(sb.log(place(x)[1:]), function_oracle.evaluate("log", x[1:]))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0)])
def test_empty_and_zero_dimensional_input(place, shape):
    check(place, "exp", np.full(shape, 0.3))
    check(place, "pow", np.full(shape, 0.3), np.array(1.7))


@pytest.mark.parametrize("dtype", FLOATS)
def test_squaring_by_a_python_number(place, dtype):
    x = np.concatenate([edge_values(dtype), sample("anything", dtype, 200)])
    for result in (None, np.float32):
        expected = function_oracle.evaluate("pow", x, np.array(2), dtype=result)
        assert_bits(sb.pow(place(x), 2, dtype=result), expected)


def test_mixed_types_promote():
    for first, second, result in (("float16", "bfloat16", "f4"), ("float32", "float64", "f8")):
        x, y = abs(sample("argument", first, 50)), sample("argument", second, 50)
        assert_bits(sb.pow(x, y), function_oracle.evaluate("pow", x, y, dtype=result))


def test_integers_are_not_rounded_on_the_way_in(engine):
    for dtype in ("bool", "int8", "uint16", "int32", "int64", "uint64"):
        x = np.concatenate([recipes.build(f"{dtype} 30 plain", 1), np.arange(9).astype(dtype)])
        natural = np.exp(x[:0]).dtype
        for name in UNARY:
            expected = function_oracle.evaluate(name, x, dtype=natural)
            assert_bits(getattr(sb, name)(engine(x)), expected, f"{name} of {dtype}")
    long = np.array([2**53 + 1, -(2**53) - 1, 2**62 + 2, 2**63 - 1, -(2**63), (2**31 + 1) ** 2])
    bases = np.array([-1, -0.0, -np.inf, -1 - 2.0**-52, 1 - 2.0**-53])
    check(engine, "pow", bases[:, None], long)
    check(engine, "pow", long[:, None], np.array([1, 0.5, -3]), dtype=np.float64)
    for name in ("atan2", "hypot"):
        check(engine, name, long[:, None], np.append(long, [0, 1]), dtype=np.float64)


def test_powers_of_integers_wrap_like_numpys(engine):
    for first, second in (
        ("int8", "int8"),
        ("uint8", "int16"),
        ("int64", "int64"),
        ("bool", "bool"),
    ):
        x, y = recipes.build(f"{first} 20x1 plain", 2), np.arange(0, 120, 7).astype(second)
        assert_bits(sb.pow(engine(x), engine(y)), np.power(x, y))
    x, y = np.arange(-3, 4)[:, None], np.arange(-3, 3)
    assert_bits(sb.pow(engine(x), engine(y)), function_oracle.integer_power(x, y, x.dtype))
    check(engine, "pow", x, y, dtype=np.float32)
    unsigned = np.arange(9, dtype=np.uint8)
    expected = function_oracle.evaluate("pow", unsigned, np.array(-2), dtype=np.float64)
    assert_bits(sb.pow(engine(unsigned), -2, dtype=float), expected)


@pytest.mark.parametrize(
    ("call", "error", "advice"),
    [
        (lambda: sb.exp(np.ones(2), dtype=np.int32), TypeError, "must be a float type"),
        (lambda: sb.erf(np.ones(2, complex)), TypeError, "complex"),
        (lambda: sb.erf(np.ma.ones(2)), TypeError, "masked"),
        (lambda: sb.pow(np.ones(2), np.ones(3)), ValueError, r"pow.*\(2,\).*\(3,\)"),
        (lambda: sb.hypot(np.ones(2), np.ones(3)), ValueError, r"hypot.*\(2,\).*\(3,\)"),
        (lambda: sb.atan2(np.ones(2, complex), 1), TypeError, "atan2|complex"),
        (lambda: sb.pow(np.arange(3), -1), ValueError, "exponent -1.*dtype=float"),
        (lambda: sb.pow(2, -1), ValueError, "dtype=float"),
    ],
)
def test_bad_input(call, error, advice):
    with pytest.raises(error, match=advice):
        call()


@pytest.mark.parametrize("dtype", FLOATS[2:])
def test_a_large_array_has_no_seam_between_threads_or_blocks(hardware, dtype):
    x = sample("anything", dtype, 1009)
    for name in ("sin", "erfc"):
        expected = np.tile(function_oracle.evaluate(name, x), 301)
        assert_bits(getattr(sb, name)(hardware(np.tile(x, 301))), expected)


def test_the_callers_flushing_of_subnormals_is_ignored():
    torch = pytest.importorskip("torch")
    x = np.float32([-100, -90, 1e-40])
    expected = [function_oracle.evaluate(name, x) for name in ("exp", "log")]
    torch.set_flush_denormal(True)
    try:
        results = sb.exp(x), sb.log(x)
    finally:
        torch.set_flush_denormal(False)
    assert_bits(np.array(results), np.array(expected))


def test_pytorchs_hypot_under_the_mode():
    torch = pytest.importorskip("torch")
    x, y = (sample("anything", "float32", 200, seed) for seed in range(2))
    with sb.reproducible():
        found = torch.hypot(torch.tensor(x), torch.tensor(y))
    assert_bits(found, function_oracle.evaluate("hypot", x, y))


def test_under_jax_jit():
    jax = pytest.importorskip("jax")
    x = sample("argument", "float32", 50)
    expected = function_oracle.evaluate("pow", function_oracle.evaluate("sigmoid", x), x)
    assert_bits(jax.jit(lambda x: sb.pow(sb.sigmoid(x), x))(x), expected)


@pytest.mark.skipif("emulated" not in PLACES, reason="only the emulator counts waits")
def test_the_gpu_never_waits_even_for_the_last_stage():
    import emulator

    device, tie = emulator.backend().modules.device, emulator.place(np.float32([257]))
    sb.pow(tie, 3)  # the first call compiles
    before = device.waits
    result = sb.pow(tie, 3)
    assert device.waits == before
    assert_bits(result, np.float32([257**3 - 1]))


@pytest.mark.parametrize("name", ["exp", "tanh", "erfc"])
def test_the_oracle_agrees_with_mpfrs_own_rounding(name):
    (x,) = arguments(name, 100)
    with gmpy2.ieee(64):
        direct = [float(getattr(gmpy2, name)(value)) for value in x.tolist()]
    assert_bits(function_oracle.evaluate(name, x), np.array(direct))
