"""A row's product depends on the rows around it, because each shape gets its own kernel."""

import math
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

# Each library builds the 11,111,111 rows from one block, so that memory holds them only once.
_BLOCK_ROWS, _BLOCKS = 152_207, 73
_TERMS, _COLUMNS = 20, 2
_REPORTED_START = 8_807_984
_LAST_ROWS = 1000
_LAYER_ROWS, _LAYER_WIDTH = 256, 1024
_SEED = 24016

_Floats = NDArray[np.float32]


def run(devices: list[str], libraries: list[Stock]) -> Report:
    inputs = Inputs(_SEED)
    return Report(
        title="a slice of the product is not the product of the slice",
        story="Reported in pytorch/pytorch#24016: on a GPU, (A @ B)[8807984:] differs from "
        "A[8807984:] @ B, for float32 A of 11,111,111 x 20 and B of 20 x 2.",
        comparisons=[
            _compare_slices(inputs, devices, libraries),
            _compare_batches(inputs, devices, libraries),
        ],
        failure="gave a row different answers in different batches",
    )


def _compare_slices(inputs: Inputs, devices: list[str], libraries: list[Stock]) -> Comparison:
    block, b = _bell(inputs, _BLOCK_ROWS, _TERMS), _bell(inputs, _TERMS, _COLUMNS)
    rows = _BLOCK_ROWS * _BLOCKS
    starts = (_REPORTED_START, rows - _LAST_ROWS, rows - 1)
    parts = [slice(start, None) for start in starts]

    def stock(library: Stock) -> Measurement:
        a = library.namespace.tile(library.put(block), (_BLOCKS, 1))
        return _measure(partial(_stock_product, library, a, library.put(b)), parts)

    def ours(device: str) -> Measurement:
        return _measure(partial(_our_product, device, np.tile(block, (_BLOCKS, 1)), b), parts)

    return Comparison(
        caption=f"Elements of (A @ B)[k:] that differ from A[k:] @ B, for A of {rows:,} rows:",
        columns=(*(f"k = {start:,}" for start in starts), "fingerprint"),
        rows=measure_all(libraries, stock, devices, ours),
    )


def _compare_batches(inputs: Inputs, devices: list[str], libraries: list[Stock]) -> Comparison:
    a, b = _bell(inputs, _LAYER_ROWS, _LAYER_WIDTH), _bell(inputs, _LAYER_WIDTH, _LAYER_WIDTH)
    parts = [slice(count) for count in (1, 2, 8)]

    def stock(library: Stock) -> Measurement:
        return _measure(partial(_stock_product, library, library.put(a), library.put(b)), parts)

    def ours(device: str) -> Measurement:
        return _measure(partial(_our_product, device, a, b), parts)

    return Comparison(
        caption=f"Elements that change when rows of a {_LAYER_ROWS} x {_LAYER_WIDTH} x "
        f"{_LAYER_WIDTH} product are computed alone:",
        columns=("1 row", "2 rows", "8 rows", "fingerprint"),
        rows=measure_all(libraries, stock, devices, ours),
    )


def _bell(inputs: Inputs, *shape: int) -> _Floats:
    """Nearly normal numbers, by IEEE operations alone."""
    u, v, w, x = (inputs.uniform(math.prod(shape)) for _ in range(4))
    return ((u + v - w - x) * math.sqrt(3)).astype(np.float32).reshape(shape)


def _stock_product(library: Stock, a: Any, b: Any, rows: slice) -> _Floats:
    return library.get((a if rows == slice(None) else a[rows]) @ b)


def _our_product(device: str, a: _Floats, b: _Floats, rows: slice) -> _Floats:
    return to_numpy(plain.matmul(place(a[rows], device), place(b, device)))


def _measure(product_of: Callable[[slice], _Floats], parts: list[slice]) -> Measurement:
    whole = product_of(slice(None))
    changes = [product_of(rows) != whole[rows] for rows in parts]
    digest = fingerprint(whole)
    cells = (*(percentage(int(changed.sum()), changed.size) for changed in changes), digest[:8])
    return Measurement(cells, any(changed.any() for changed in changes), digest)
