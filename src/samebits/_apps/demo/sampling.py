"""An index of weight zero is drawn: rounded prefix sums give empty bins a little room."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._apps.demo.inputs import Inputs
from samebits._apps.demo.report import Comparison, Measurement, Report, measure_all
from samebits._apps.demo.stock import Stock
from samebits._arrays import place, to_numpy
from samebits._arrays.fingerprint import fingerprint
from samebits._primitives import plain
from samebits.random import Generator

_DRAWS = 1_000_000
_MANY = 2**22
_HEAD, _TAIL = 5_000_000, 2_000_000
_SEED = 4858

_Weights = NDArray[np.float32]


def run(devices: list[str], libraries: list[Stock]) -> Report:
    inputs = Inputs(_SEED)
    cases = {
        "50, zero at both ends": _like_the_reported(inputs),
        f"{_MANY:,}, half zero": _normalised(inputs.uniform(_MANY) * (inputs.uniform(_MANY) < 0.5)),
        f"{_HEAD + _TAIL:,}, zero tail": _normalised(np.repeat([1.0, 0.0], [_HEAD, _TAIL])),
    }

    def stock(library: Stock) -> Measurement:
        return _measure(cases, lambda w: library.get(library.sample(library.put(w), _DRAWS, _SEED)))

    def ours(device: str) -> Measurement:
        rng = Generator(_SEED)
        return _measure(cases, lambda w: to_numpy(rng.sample(place(w, device), _DRAWS)))

    comparison = Comparison(
        caption=f"Draws of weight zero, in {_DRAWS:,} draws from each set of float32 weights:",
        columns=(*cases, "fingerprint"),
        rows=measure_all(libraries, stock, devices, ours),
    )
    return Report(
        title="an index of weight zero is drawn",
        story="Reported in pytorch/pytorch#4858: on a GPU, sampling from 50 float32 weights drew "
        "an index of weight zero about once in 4 million. PyTorch has since mended its sampler.",
        comparisons=[comparison],
        failure="drew an index of weight zero",
    )


def _normalised(weights: NDArray[Any]) -> _Weights:
    shares: _Weights = plain.divide(weights, plain.sum(weights), dtype=np.float32)
    return shares


def _like_the_reported(inputs: Inputs) -> _Weights:
    """A peak with zeros at both ends and inside, whose float32 running sum stops short of 1."""
    while True:
        weights = inputs.uniform(50) / (1 + (np.arange(50) - 16) ** 2)
        weights[:9] = weights[41] = weights[44:] = 0
        shares = _normalised(weights)
        if np.cumsum(shares)[-1] < 1:
            return shares


def _measure(cases: dict[str, _Weights], draw: Callable[[_Weights], NDArray[Any]]) -> Measurement:
    drawn = [draw(weights) for weights in cases.values()]
    # An index past the end counts as one of weight zero.
    forbidden = [
        int(np.count_nonzero(np.append(weights, 0).take(indices, mode="clip") == 0))
        for weights, indices in zip(cases.values(), drawn, strict=True)
    ]
    digest = fingerprint(drawn)
    cells = (*(f"{count:,}" if count else "none" for count in forbidden), digest[:8])
    return Measurement(cells, any(forbidden), digest)
