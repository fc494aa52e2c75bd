"""Elementwise work on permuted arrays, which the CPU cuts into slabs and a GPU first transposes."""

import itertools

import function_oracle
import numpy as np
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb
from samebits._core import settings
from samebits._formulas.fusing import fused
from samebits._plans.cuda import plan_transposes
from samebits._primitives.elementwise import write

GPUS = sorted(PLACES.keys() & {"cuda", "emulated"})


def permuted(x):
    """The same values, with their axes in each order in memory."""
    for order in itertools.permutations(range(x.ndim)):
        yield x.transpose(order).copy().transpose(np.argsort(order))


def whole_numbers(shape, dtype):
    return generator(shape).integers(0, 100, shape).astype(dtype)


@pytest.mark.parametrize("simd", settings.simd_levels())
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64"])
def test_slabs_of_every_shape(simd, dtype):
    shapes = [(3, 701, 2), (37, 3, 45), (2, 9, 2100), (131, 170), (5, 4, 19, 4), (400, 9, 3)]
    with settings.override(simd=simd, threads=3):
        for shape in shapes:
            x = whole_numbers(shape, dtype)
            column, right = x[..., :1], x.astype("f4") - x[..., :1].astype("f4")
            for turned in permuted(x):
                assert_bits(sb.subtract(turned, column, dtype="f4"), right, turned.strides)
                assert_bits(sb.add(x[..., ::-1], turned), x[..., ::-1] + x, turned.strides)
                assert_bits(write("add", (turned, x), turned), x + x, turned.strides)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_results_that_the_first_stage_leaves_reach_their_places(dtype):
    table = np.array([0, -1, 0.3, 7, np.inf], dtype)
    picks = whole_numbers((21, 3, 70), int) % len(table)
    for turned in permuted(table[picks]):
        assert_bits(sb.log(turned), function_oracle.evaluate("log", table)[picks], turned.strides)


@pytest.fixture(params=GPUS)
def gpu(request, monkeypatch):
    monkeypatch.setattr(plan_transposes, "LEAST_ELEMENTS", 1)
    with PLACES[request.param].activated(), settings.override():
        yield PLACES[request.param]


def _scaled(x, y, z):
    return x * y + z


@pytest.mark.parametrize("shape", [(67, 2, 65), (4, 3, 600), (290, 8)])
def test_a_gpu_transposes_what_lies_across_the_result(gpu, shape, monkeypatch):
    planner, tiled = plan_transposes.TransposePlanner, []
    transpose = planner._transpose
    monkeypatch.setattr(planner, "_transpose", lambda *a: tiled.append(a[0]) or transpose(*a))
    x = whole_numbers(shape, "float32")
    sheet = np.asfortranarray(x[..., :1, :] if x.ndim == 3 else x)[::-1]
    for turned in permuted(x):
        assert_bits(sb.fma(gpu(turned), 2, gpu(sheet)), 2 * x + sheet, turned.strides)
    turned = np.asfortranarray(x)
    assert_bits(sb.pow(gpu(turned), 3), x * x * x)
    assert_bits(fused(_scaled, gpu(x), gpu(turned.astype("f2")), gpu(sheet)), x * x + sheet)
    assert_bits(write("add", (gpu(x), 1), gpu(turned)), x + 1)
    assert sum(not each._on_trial for each in tiled) >= 5
