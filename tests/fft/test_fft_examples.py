"""The spectral solvers of examples/ end on one fingerprint, wherever they run."""

import functools
from pathlib import Path

import kuramoto_sivashinsky
import numpy as np
import pytest
import schrodinger

import samebits as sb
from samebits._core import settings

EXAMPLES = pytest.mark.parametrize("example", [schrodinger, kuramoto_sivashinsky])


@functools.cache
def in_numpy(example, steps):
    return sb.fingerprint(example.evolve(np.asarray, steps))


@EXAMPLES
def test_every_library_and_device_ends_alike(place, example):
    steps = 2 if place.slow else 1500 if place.device == "cuda" else 100
    result = example.evolve(place, steps)
    assert place.holds(result)
    assert sb.fingerprint(result) == in_numpy(example, steps)


@EXAMPLES
def test_every_simd_level_ends_alike(example):
    expected = in_numpy(example, 100)
    for simd in settings.simd_levels():
        with settings.override(simd=simd):
            assert sb.fingerprint(example.evolve(np.asarray, 100)) == expected


def test_this_machine_gives_the_published_fingerprints():
    page = (Path(__file__).parents[2] / "docs" / "fft.md").read_text("utf-8")
    assert f"`{in_numpy(schrodinger, 1500)[:16]}`" in page
    assert f"`{in_numpy(kuramoto_sivashinsky, 4000)[:16]}`" in page


def test_the_packet_keeps_its_probability_and_moves_with_its_momentum():
    density = abs(schrodinger.evolve(np.asarray, 250)) ** 2
    x = (np.arange(len(density)) - len(density) // 2) * (schrodinger.WIDTH / len(density))
    assert density.sum() == pytest.approx(1, abs=1e-12)
    assert density @ x == pytest.approx(-30 + schrodinger.MOMENTUM * 5, abs=1e-3)


def test_one_changed_bit_gives_another_flame():
    u, nudged = (kuramoto_sivashinsky.evolve(np.asarray, 4000, nudge) for nudge in (False, True))
    assert 1 < u.std() < 2
    assert (u - nudged).std() > 0.5
