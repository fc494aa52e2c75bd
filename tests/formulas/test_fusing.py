"""A fused kernel has the bits of its formula's separate steps."""

import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb
from samebits._core import settings
from samebits._formulas import activations, attention, fusing, normalization
from samebits._formulas.fusing import fused

GPUS = sorted(PLACES.keys() & {"cuda", "emulated", "torch-cuda"})


def values(shape, dtype="float32", seed=0):
    rng = generator(shape, seed)
    x = rng.standard_normal(shape) * 2.0 ** rng.choice([0, 0, 3, -130, 126], shape)
    x.flat[:: 17 + seed] = rng.choice([0, -0.0, np.inf, -np.inf, np.nan], x.flat[:: 17 + seed].size)
    with np.errstate(over="ignore"):
        return x.astype(oracle.FORMATS[dtype].dtype)


@pytest.fixture(params=GPUS)
def compare(request, monkeypatch):
    gpu = PLACES[request.param]

    def run(formula, *operands, dtype="float32"):
        dtype = oracle.FORMATS[dtype].dtype
        separate = fused(formula, *operands, dtype=dtype)
        placed = [gpu(x) if isinstance(x, np.ndarray) else x for x in operands]
        fused(formula, *placed, dtype=dtype)  # its trial takes the separate steps
        with monkeypatch.context() as patch:
            patch.delattr(fusing, "run")
            assert_bits(fused(formula, *placed, dtype=dtype), separate)

    with gpu.activated():
        yield run


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("width", [1, 7, 9, 64, 257, 2100])
def test_five_operands_of_any_types_and_strides(compare, dtype, width):
    x, mean = values((3, 5, 2 * width), dtype)[:, ::-1, ::2], values((3, 5, 1), seed=1)
    gain, weight = values((5, 3, 1), seed=2).swapaxes(0, 1), values(width, "bfloat16", 3)
    compare(normalization._normalized, x, mean, gain, weight, values(width, dtype, 4), dtype=dtype)


def test_masks_and_numbers(compare):
    products = values((2, 3, 5, 40))
    seen = generator().random((2, 1, 5, 40)) < 0.5
    for added in (0.0, values((3, 1, 40), seed=1)):
        compare(attention._scores, products, 0.1, added, seen)


@pytest.mark.parametrize("force_exact", [False, True])
def test_functions_by_every_stage(compare, force_exact):
    with settings.override(force_exact=force_exact):
        compare(activations._gelu_gradient, values((3, 99)), values((3, 99), "float16", 1))


@pytest.mark.parametrize("name", GPUS)
def test_what_the_kernel_cannot_take_goes_step_by_step(name):
    def formula(x, y):
        return (x + y) * y

    deep = values((2, 3, 2, 3, 2, 3))
    with PLACES[name].activated():
        for x, y in [(deep, deep.T.copy().T), (deep.astype("f8"), deep), (deep, deep > 0)]:
            right = sb.multiply(sb.add(x, y), y)
            assert_bits(fused(formula, PLACES[name](x), PLACES[name](y)), right)


def test_a_kernel_that_differs_from_the_cpu_is_refused():
    def two_faced(x):
        return x + (1 if x.steps is fusing.PLAIN else 2)

    with pytest.raises(sb.DeviceError, match=r"two_faced.* is refused"):
        fused(two_faced, PLACES[GPUS[0]](values(5)))
