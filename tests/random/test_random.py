"""Every distribution follows its documented formula, bit for bit, on every device."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import random_oracle
from checks import assert_bits
from random_checks import FLOAT_TYPES, check_draw, check_forced, check_seeded, forced_on, generator
from samples import generator as numpy_generator

import samebits as sb
from samebits._arrays import to_numpy
from samebits._core import settings
from samebits.random._forced import forced

each_float = pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)


def word_bits(dtype):
    return 64 if dtype == np.float64 else 32


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        (0, 0, 0x9B00DBD8_BC57AC4C_E169C58D_6627E8D5),
        (2**128 - 1, 2**64 - 1, 0x6D5451FD_A20BC7C6_41C83B0E_408F276D),
        (
            0x03707344_13198A2E_85A308D3_243F6A88,
            0x299F31D0_A4093822,
            0x24126EA1_5001E420_94FDCCEB_D16CFE09,
        ),
    ],
    ids=["zeros", "ones", "pi"],
)
def test_philox_gives_its_published_answers(counter, key, answer):
    """Every other test holds the kernels to this function.

    The answers are for philox4x32 with 10 rounds, from tests/kat_vectors of Random123 (D. E. Shaw
    Research). The first word is the lowest here.
    """
    assert random_oracle.philox(counter, key) == answer


def test_full_range_integers_are_philox_words(engine):
    derived = random_oracle.philox(2**127, 3)
    blocks = [random_oracle.philox(derived >> 64 << 64 | k, derived % 2**64) for k in range(40)]
    words = np.array([block >> shift & 2**64 - 1 for block in blocks for shift in (0, 64)], "u8")
    assert_bits(generator(engine, 2**63).integers(2**64, size=80, dtype=np.uint64), words)


@each_float
def test_float_draws_follow_the_formulas(engine, dtype):
    for size in ((), 1, 7, (3, 45)):
        check_seeded(engine, "random", size=size, dtype=dtype)
        check_seeded(engine, "uniform", -0.1, 700, size=size, dtype=dtype)
        check_seeded(engine, "normal", 0.1, 3, size=size, dtype=dtype)


def test_every_method_in_every_library(place):
    weights = np.array([[0.5, 0, 2], [1, 1, 0]], np.float32)
    check_seeded(place, "random", size=5, dtype=FLOAT_TYPES[1])
    check_seeded(place, "uniform", weights, 3.5, size=(2, 3))
    check_seeded(place, "normal", -1, weights, size=(2, 3), dtype=np.float32)
    check_seeded(place, "integers", -(2**63), 2**63, size=5)
    check_seeded(place, "bernoulli", 0.1, size=50)
    check_seeded(place, "permutation", 9)
    check_seeded(place, "sample", weights, 9)
    check_seeded(place, "sample", weights, 2, replace=False)
    ours, theirs = generator(place, 3), random_oracle.Draws(3, [7, 8], [2**64 - 1, -5])
    addressed = ours.at(streams=[2**64 - 1, -5], step=place(np.int16([7, 8])))
    check_draw(place, addressed, theirs, "normal", size=(2, 3))


@each_float
def test_parameters_broadcast(engine, dtype):
    low = np.array([-2, -1.5, 0.0], np.float16)[:, None, None]
    high = np.linspace(0.1, 9, 70).reshape(7, 10)[::-1, ::2]
    check_seeded(engine, "uniform", low, high, size=(2, 3, 7, 5), dtype=dtype)
    check_seeded(engine, "normal", np.arange(5, dtype=np.int8), high, size=(7, 5), dtype=dtype)
    assert generator(engine).normal(engine(low), engine(high)).shape == (3, 7, 5)


@each_float
def test_results_round_like_their_type(engine, dtype):
    """Scales from underflow to overflow, and a zero scale on the ties of 16-bit types."""
    info = ml_dtypes.finfo(dtype)
    scales = np.ldexp(
        1.0, np.linspace(info.minexp - info.nmant - 2, info.maxexp - 1, 150).astype(int)
    )
    check_seeded(
        engine, "normal", 0, np.concatenate([scales, scales[-1:].repeat(30)]), size=180, dtype=dtype
    )
    ties = np.outer(1 + np.arange(8) * float(info.eps) / 2, [1, -info.smallest_normal / 2, 32768])
    special = np.append(
        ties.astype(np.float64), [65519, 65520, np.inf, -np.inf, np.nan, -np.nan, -0.0]
    )
    check_seeded(engine, "normal", special, 0, size=special.shape, dtype=dtype)


@each_float
def test_uniform_stays_in_its_half_open_range(engine, dtype):
    bits, info = word_bits(dtype), ml_dtypes.finfo(dtype)
    words = [0, 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1]
    tiny, large = float(info.smallest_subnormal), float(info.max) / 2
    ranges = [(0, 1), (1, 2), (-2, -1), (-1, 0), (0, tiny), (-tiny, 0), (-large, large)]
    for low, high in [*ranges, (1, 1 + float(info.eps)), (100, 101.5)]:
        x = check_forced(engine, words, bits, "uniform", low, high, size=5, dtype=dtype)
        assert low == float(x[0]) <= float(x[-1]) < high
    x = check_forced(engine, words, bits, "random", size=5, dtype=dtype)
    assert (x[0], x[-1]) == (0, 1 - info.epsneg)
    assert_bits(generator(engine).uniform(3, 3, 2, dtype=dtype), np.full(2, 3, dtype))


@each_float
def test_normal_tails_have_no_end(engine, dtype):
    bits = word_bits(dtype)
    radii = [
        0,
        2**bits - 1,
        *(2**k + d for k in range(1, bits, 3) for d in (-1, 0)),
        511,
        4095,
        4096,
    ]
    words = [
        word for k, a in enumerate(radii) for word in (a, (0, 2**bits - 1, 2**bits // 7)[k % 3])
    ]
    z = check_forced(engine, words, bits, "normal", size=len(words), dtype=dtype)
    assert np.isfinite(z).all()
    assert z[0] > (8.49 if bits == 64 else 5.64)  # past the radius of u = 2^-52 or 2^-23


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normals_are_within_four_last_places_of_box_and_muller(dtype):
    gmpy2 = pytest.importorskip("gmpy2")
    bits, rng = word_bits(np.dtype(dtype)), numpy_generator("accuracy")
    words = rng.integers(2**bits, size=(4000, 2), dtype=np.uint64)
    words >>= rng.integers(0, bits - 15, words.shape, np.uint64) * (rng.random((4000, 2)) < 0.5)
    words[:, 0] = np.maximum(words[:, 0], 4096)
    words[::3, 0] = 2**bits - 1 - words[::3, 0] // 2  # next to u = 1
    words[:, 1] %= 2 ** (bits - 3)
    z = forced(words.ravel().tolist(), bits).normal(size=words.shape, dtype=dtype)
    with gmpy2.context(precision=150):
        for (a, b), pair in zip(words.tolist(), z, strict=True):
            r = gmpy2.sqrt(-2 * gmpy2.log(gmpy2.mpfr(2 * a + 1) / 2 ** (bits + 1)))
            angle = gmpy2.const_pi() * (2 * b + 1) / 2**bits
            for x, exact in zip(pair, (r * gmpy2.cos(angle), r * gmpy2.sin(angle)), strict=True):
                assert abs(float(x) - exact) < 4 * float(np.spacing(x))


def test_integers_of_every_type_and_range(engine):
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"):
        low, high = np.iinfo(name).min, np.iinfo(name).max
        check_seeded(engine, "integers", low, high + 1, size=33, dtype=name)
        check_seeded(engine, "integers", high - 2, high, size=33, dtype=name, endpoint=True)
    check_seeded(engine, "integers", 0, 2, size=33, dtype=bool)
    check_seeded(engine, "integers", -5, 2**63 - 1, size=301)  # half of the words are rejected
    low, high = np.int8([[-128], [5]]), np.array([6, 2**40, 2**63], np.uint64)
    check_seeded(engine, "integers", low, high, size=(9, 2, 3))


def test_integers_reject_exactly_the_surplus_words(engine):
    """2^64 leaves 1 over from 3, and word 0 is the one to go."""
    third = 2**64 // 3
    words = [1, third, third + 1, 2 * third, 2 * third + 1, 2**64 - 1]
    assert_bits(forced_on(engine, words, 64).integers(3, size=6), np.arange(3).repeat(2))
    assert set(check_forced(engine, [0] * 40, 64, "integers", 0, 3, size=40)) == {0, 1, 2}


def test_bernoulli_is_certain_at_the_ends_and_exact_between(engine):
    ends = [0, 2**32 - 1] * 20
    assert not check_forced(engine, ends, 32, "bernoulli", 0, size=40).any()
    assert check_forced(engine, ends, 32, "bernoulli", 1, size=40).all()
    assert not check_forced(engine, ends, 32, "bernoulli", 5e-324, size=40).any()
    for p in (2.0**-33, 1 - 2.0**-33, 0.3):
        tied = check_forced(
            engine, [math.floor(Fraction(p) * 2**32)] * 40, 32, "bernoulli", p, size=40
        )
        assert 0 < tied.sum() < 40
    p = np.float16([0, 0.25, 1])
    check_seeded(engine, "bernoulli", p, size=(50, 3))
    check_forced(engine, [2**30 - 1, 2**30] * 3, 32, "bernoulli", p, size=(2, 3))


@pytest.mark.parametrize("n", [0, 1, 2, 33, 512, 1537])
def test_permutations(engine, n):
    assert sorted(check_seeded(engine, "permutation", n)) == list(range(n))
    if n == 33:
        check_forced(engine, [0] * n, 64, "permutation", n)
        check_forced(engine, [1] * n, 64, "permutation", n)  # every partner is place 0
        check_forced(engine, [2**64 - 1] * n, 64, "permutation", n)


def test_large_draws_are_right_all_along(engine):
    """Large enough for threads, chunks and several blocks a thread."""
    size = 140_001 if engine.slow else 5_000_001
    places = [0, size - 1, *numpy_generator("places").integers(size, size=60).tolist()]
    elements = {"uniform": random_oracle.uniform, "normal": random_oracle.normal}
    for (method, element), dtype in zip(elements.items(), ("float32", "float64"), strict=True):
        x = to_numpy(getattr(generator(engine, 4), method)(1, 2, size, dtype=dtype))
        stream = random_oracle.Stream(method, 4, 0, 0, False)
        assert_bits(
            x[places], np.array([element(stream, i, 1.0, 2.0, dtype) for i in places], dtype)
        )


ROW_CALLS = {
    "random": lambda rng, rows: rng.random((rows, 5), np.float32),
    "uniform": lambda rng, rows: rng.uniform(-1, 1, (rows, 3, 7), dtype=np.float16),
    "normal": lambda rng, rows: rng.normal(size=(rows, 3)),
    "one normal a row": lambda rng, _: rng.normal(dtype=np.float32),
    "long rows": lambda rng, rows: rng.normal(size=(rows, 1027), dtype=np.float32),
    "integers": lambda rng, rows: rng.integers(-1, 2**63, (rows, 3)),
    "bernoulli": lambda rng, rows: rng.bernoulli([0.2, 0.5, 0.9], (rows, 3)),
    "permutation": lambda rng, _: rng.permutation(11),
    "sample": lambda rng, _: rng.sample([1, 0, 2, 3], 3),
    "distinct": lambda rng, _: rng.sample([1, 0, 2, 3], 2, replace=False),
}


@pytest.mark.parametrize("call", ROW_CALLS)
def test_a_row_does_not_change_with_its_batch(engine, call):
    count = 40 if engine.slow else 321
    streams, steps = numpy_generator("walkers").integers(2**40, size=(2, count))

    def draw(place, rows, step):
        rng = generator(place, 8).at(streams=place(streams[rows]), step=step)
        return to_numpy(ROW_CALLS[call](rng, len(streams[rows])))

    everyone = draw(engine, np.s_[:], engine(steps))
    with settings.override(simd="portable", threads=1):
        assert_bits(everyone, draw(np.asarray, np.s_[:], steps))
    assert_bits(draw(engine, np.s_[::-3], engine(steps[::-3])), everyone[::-3])
    assert_bits(draw(engine, np.s_[17:18], int(steps[17])), everyone[17:18])
    assert_bits(draw(engine, np.s_[:], int(steps[17]))[17], everyone[17])


def test_one_stream_gives_its_row_without_the_leading_axis():
    rng = sb.random.Generator(1)
    assert_bits(rng.at(5, 2).normal(size=(2, 3)), rng.at([4, 5], 2).normal(size=(2, 2, 3))[1])
    assert_bits(rng.at(5, [1, 2]).random()[1], rng.at(np.int8(5), np.array(2)).random())


def test_empty_draws(place):
    rng = generator(place)
    assert rng.normal(size=np.array([3, 0])).shape == (3, 0)
    assert rng.at([], 0).random().shape == (0,)
    assert rng.at([], 0).permutation(4).shape == (0, 4)
    for replace in (True, False):
        assert rng.sample(place(np.ones((0, 3))), 2, replace=replace).shape == (0, 2)
        assert rng.sample(place(np.ones((2, 3))), 0, replace=replace).shape == (2, 0)
