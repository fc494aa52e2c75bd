"""Drawing by weight: exactly the documented index, and never a zero weight."""

import ml_dtypes
import numpy as np
import pytest
import random_oracle
from checks import assert_bits
from random_checks import FLOAT_TYPES, check_draw, check_forced, check_seeded, forced_on, generator
from samples import generator as numpy_generator
from samples import sample

import samebits as sb
from samebits._arrays import to_numpy

each_float = pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)
both_ways = pytest.mark.parametrize("replace", [True, False])


def with_zeros(weights):
    """Zeros at both ends, and for about half of the rest."""
    weights = abs(weights)
    weights[numpy_generator("zeros").random(weights.shape) < 0.5] = 0
    weights[..., [0, -1]] = 0
    return weights


def edge_words(weights):
    """0, the maximum, and the words on both sides of each edge between two bins."""
    sums = random_oracle.prefix_sums(weights)
    edges = {-(-(total << 64) // sums[-1]) for total in sums}
    near = {edge + step for edge in edges for step in (-2, -1, 0, 1)}
    return sorted({0, 2**64 - 1} | {word for word in near if 0 <= word < 2**64})


def check_edges(place, weights):
    words = edge_words(weights)
    drawn = check_forced(place, words, 64, "sample", weights, len(words))
    assert (weights[drawn] > 0).all()
    for start in (0, len(words) // 2, max(len(words) - 4, 0)):  # so few that no table is built
        few = words[start : start + 4]
        assert_bits(forced_on(place, few, 64).sample(place(weights), len(few)), drawn[start:][:4])
    return drawn


def test_every_edge_of_the_reported_weights(engine, shared_data):
    weights = np.loadtxt(shared_data / "sampling_weights.txt", np.float32)
    assert set(check_edges(engine, weights)) == set(np.flatnonzero(weights))


@each_float
@pytest.mark.parametrize("kind", ["plain", "tiny", "wide", "subnormal", "overflow"])
def test_every_edge(engine, dtype, kind):
    info = ml_dtypes.finfo(dtype)
    if kind == "subnormal":
        weights = (np.arange(60) % 4).astype(f"u{dtype.itemsize}").view(dtype)
    elif kind == "overflow":
        weights = np.resize(np.array([info.max, info.max / 2, info.smallest_subnormal], dtype), 300)
    else:
        weights = sample(kind, dtype.name, 600 if kind == "plain" else 70)
    check_edges(engine, with_zeros(weights))


def test_the_least_weight_beside_the_largest_decides_an_edge(engine):
    tiny, huge = 5e-324, np.finfo(np.float64).max
    for weights, drawn in (([huge, huge], 1), ([huge, tiny, huge], 1), ([tiny, huge, huge], 1)):
        assert check_forced(engine, [2**63], 64, "sample", np.array(weights), 1) == drawn
    assert check_forced(engine, [2**63 - 1], 64, "sample", np.array([huge, huge, tiny]), 1) == 0
    assert check_forced(engine, [0], 64, "sample", np.array([0, -0.0, tiny, huge]), 1) == 2


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "uint64"])
def test_counts_are_weights(engine, dtype):
    largest = 1 if dtype == "bool" else np.iinfo(dtype).max
    weights = np.array([0, largest, 1, 0, largest - 1, largest // 3, 0], dtype)
    check_edges(engine, weights)
    check_seeded(engine, "sample", weights, 2, replace=False)


def test_the_zero_tail_of_seven_million_weights(hardware):
    weights = np.zeros(7_000_000, np.float32)
    weights[:5_000_000] = 2e-7
    words = [2**64 - 1, 2**63 - 1, 2**63, 0]
    drawn = forced_on(hardware, words, 64).sample(hardware(weights), 4)
    assert_bits(drawn, np.array([4_999_999, 2_499_999, 2_500_000, 0]))
    stream = sb.random.Generator(1, like=hardware(weights[:1]))
    assert to_numpy(stream.sample(hardware(weights), 10**6)).max() < 5_000_000


def test_edges_among_four_million_weights_half_of_them_zero(hardware):
    counts = with_zeros(numpy_generator("many").integers(1, 2**24, 2**22))
    weights, sums = np.ldexp(counts, -30).astype(np.float32), np.cumsum(counts)
    edges = [(int(total) << 64) // int(sums[-1]) for total in sums[1000:-1000:29]]
    words = [edge + step for edge in edges for step in (0, 1)]
    targets = [int(sums[-1]) * word >> 64 for word in words]
    drawn = forced_on(hardware, words, 64).sample(hardware(weights), len(words))
    assert_bits(drawn, np.searchsorted(sums, targets, side="right"))
    assert (weights[to_numpy(drawn)] > 0).all()


@both_ways
@pytest.mark.parametrize("length", [3, 32, 33, 256, 257, 4500])
def test_batches_of_any_layout(engine, length, replace):
    weights = np.abs(sample("plain", "float32", (2, 3, length) if length < 300 else (2, length)))
    weights[..., 1] = 0
    for n in {1, min(length - 1, 301)}:
        check_seeded(engine, "sample", np.asfortranarray(weights)[..., ::-1], n, replace=replace)
    if length < 300:
        ours, theirs = generator(engine).at([9, 4], [1, 2]), random_oracle.Draws(0, [1, 2], [9, 4])
        for shared in (
            weights,
            weights[:1],
            weights[0, 0],
            np.broadcast_to(weights[0, 0], weights.shape),
        ):
            check_draw(engine, ours, theirs, "sample", shared, 2, replace=replace)


@each_float
@pytest.mark.parametrize("kind", ["tiny", "wide", "huge"])
def test_without_replacement_every_positive_weight_comes_once(engine, dtype, kind):
    weights = with_zeros(sample(kind, dtype.name, 150))
    positive = np.flatnonzero(weights)
    order = check_seeded(engine, "sample", weights, len(positive), replace=False)
    assert sorted(order) == list(positive)
    assert_bits(generator(engine, 11).sample(engine(weights), 3, replace=False), order[:3])


def test_without_replacement_ties_go_to_the_lower_index(engine):
    weights = np.resize([0, 1.0, 1.0, 2.0], 200)
    order = [*range(3, 200, 4), *np.flatnonzero(weights == 1)]
    for word in (0, 2**63, 2**64 - 1):
        for n in (150, 7):
            drawn = forced_on(engine, [word] * 200, 64).sample(engine(weights), n, replace=False)
            assert_bits(drawn, np.array(order[:n]))


def test_without_replacement_a_narrow_lead_is_not_skipped(engine):
    """With u next to 1, the CPU's shortcut is at its tightest."""
    for scale in (1e-250, 1e-12, 2.0**-39 * 1.0001, 1, 1e290):
        weights = scale * (1 + np.arange(40) * 2.0**-36)
        words = [2**64 - 2**25] * 40
        assert check_forced(engine, words, 64, "sample", weights, 1, replace=False) == 39


@both_ways
@pytest.mark.parametrize("n", [0, 2, 40])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (-1e-40, r"a negative weight in row 2: weights\[2, 299\] is -1e-40"),
        (np.nan, r"a NaN weight in row 2: weights\[2, 299\] is nan"),
        (np.inf, r"an infinite weight in row 2: weights\[2, 299\] is inf"),
        (None, "all-zero weights in row 2"),
    ],
)
def test_bad_weights_are_named(engine, bad, message, n, replace):
    weights = np.ones((4, 300), np.float32)
    if bad is None:
        weights[2:] = -0.0
    else:
        weights[2:, -1] = bad
    rng = generator(engine)
    with pytest.raises(ValueError, match=message):
        rng.sample(engine(weights), n, replace=replace)
    assert rng.state == generator(engine).state


def test_bad_weights_in_every_library(place):
    weights = np.ones((2, 3, 200), ml_dtypes.bfloat16)
    weights[1, 2, 3:] = 0
    with pytest.raises(ValueError, match=r"4 indices .* only 3 positive weights in row \(1, 2\)"):
        generator(place).sample(place(weights), 4, replace=False)
    with pytest.raises(ValueError, match=r"a negative weight: weights\[1\] is -2"):
        generator(place).sample(place(np.int8([1, -2])), 4)
