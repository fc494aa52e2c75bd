"""Seeded inputs. `xp` is NumPy or CuPy, so that large ones are built where they are used."""

import numpy as np


def stencil(xp, side, points):
    """CSR arrays of the 7- or 27-point Laplacian on a cube."""
    steps = [(i, j, k) for i in (-1, 0, 1) for j in (-1, 0, 1) for k in (-1, 0, 1)]
    steps = xp.array([step for step in steps if points == 27 or sum(map(abs, step)) <= 1], np.int32)
    cells = xp.arange(side**3, dtype=np.int32)[:, None]
    inside, columns = True, 0
    for axis, scale in enumerate((side * side, side, 1)):
        position = cells // scale % side + steps[:, axis]
        inside, columns = inside & (position >= 0) & (position < side), columns + position * scale
    values = xp.where(columns == cells, points - 1.0, -1.0)
    return values[inside], columns[inside].astype(np.int32), _pointers(xp, inside.sum(1))


def scattered(xp, lengths):
    """CSR arrays of a square matrix with these row lengths, uniform columns and normal values."""
    rng, pointers = xp.random.default_rng(1), _pointers(xp, xp.asarray(lengths))
    entries = int(pointers[-1])
    return rng.standard_normal(entries), rng.integers(0, len(lengths), entries, np.int32), pointers


def power_law_lengths(rows):
    """Pareto with a tail index of 1.2: most rows are short, and a few hold a good share of all."""
    return np.minimum(3 * (1 + np.random.default_rng(2).pareto(1.2, rows)), rows).astype(np.int64)


def few_long_lengths(rows):
    lengths = np.full(rows, 5)
    lengths[:: rows // 4] = rows
    return lengths


def cancelling(xp, shape, dtype):
    """Rows of terms over 200 binades (float32) or 600 that cancel, which defeats the fast pass."""
    rng, half = xp.random.default_rng(3), (*shape[:-1], shape[-1] // 2)
    reach = 300 if dtype == np.float64 else 100
    terms = rng.standard_normal(half, dtype) * xp.exp2(rng.integers(-reach, reach, half)).astype(
        dtype
    )
    return xp.concatenate([terms, -terms[..., ::-1]], axis=-1)


def cancelling_rows(xp, rows, length):
    """CSR arrays of a band matrix whose product with ones cancels in every row."""
    columns = (xp.arange(rows, dtype=np.int32)[:, None] + xp.arange(length, dtype=np.int32)) % rows
    values = cancelling(xp, (rows, length), np.float64)
    return values.ravel(), columns.ravel(), _pointers(xp, xp.full(rows, length))


def _pointers(xp, lengths):
    return xp.concatenate([xp.zeros(1, np.int32), xp.cumsum(lengths).astype(np.int32)])
