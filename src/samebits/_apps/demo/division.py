"""z / z is not 1: some GPU back ends divide and take square roots approximately."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._apps.demo.inputs import Inputs
from samebits._apps.demo.report import Comparison, Measurement, Report, measure_all, percentage
from samebits._apps.demo.stock import Stock
from samebits._arrays import place, to_numpy
from samebits._arrays.fingerprint import fingerprint
from samebits._primitives import plain

_REPORTED = (0.0526315718889236, 0.987654321, 1e-13)
_COUNT = 1_000_000
_SEED = 24807

_Floats = NDArray[np.float32]


def run(devices: list[str], libraries: list[Stock]) -> Report:
    inputs = Inputs(_SEED)
    x, y = inputs.positive_float32(_COUNT), inputs.positive_float32(_COUNT)
    x[: len(_REPORTED)] = _REPORTED

    def stock(library: Stock) -> Measurement:
        return _measure(x, y, library.put, library.get, operator.truediv, library.namespace.sqrt)

    def ours(device: str) -> Measurement:
        return _measure(x, y, partial(place, device=device), to_numpy, plain.divide, plain.sqrt)

    comparison = Comparison(
        caption=f"Results that are not IEEE 754's, for the three z and {_COUNT:,} float32 x and y:",
        columns=("z / z", "x / x", "x / y", "x / 3", "sqrt(x)", "fingerprint"),
        rows=measure_all(libraries, stock, devices, ours),
    )
    return Report(
        title="a number over itself is not 1",
        story="Reported in jax-ml/jax#24807: on a GPU, float32 z / z is not 1 for z = "
        + ", ".join(map(str, _REPORTED))
        + ".",
        comparisons=[comparison],
        failure="departed from IEEE 754",
    )


def _measure(
    x: _Floats,
    y: _Floats,
    put: Callable[[_Floats], Any],
    get: Callable[[Any], NDArray[Any]],
    quotient: Callable[[Any, Any], Any],
    root: Callable[[Any], Any],
) -> Measurement:
    u, v = put(x), put(y)
    # Two copies of x, so that no compiler can see that the answer is 1.
    results = np.stack(
        [get(r) for r in (quotient(u, put(x)), quotient(u, v), quotient(u, 3.0), root(u))]
    )
    # float64 has over twice float32's precision, so for these operations rounding twice is safe.
    wide = x.astype(np.float64)
    expected = np.stack([np.ones_like(wide), wide / y, wide / 3, np.sqrt(wide)]).astype(np.float32)
    wrong = results != expected
    reported_wrong = int(wrong[0, : len(_REPORTED)].sum())
    digest = fingerprint(results)
    cells = (
        f"{reported_wrong} of {len(_REPORTED)}",
        *(percentage(int(count), len(x)) for count in wrong.sum(axis=1)),
        digest[:8],
    )
    return Measurement(cells, bool(wrong.any()), digest)
