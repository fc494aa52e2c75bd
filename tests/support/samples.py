"""Seeded data on which rounding hurts."""

import zlib

import ml_dtypes
import numpy as np
import oracle
import scipy.sparse
from hypothesis import strategies as st

from samebits._selftest import recipes

FLOATS = tuple(oracle.FORMATS)
BFLOAT16 = oracle.BFLOAT16
_SELFTEST_PATTERNS = ("plain", "wide", "tiny", "huge", "offset", "cancel", "tie", "special")
KINDS = (*_SELFTEST_PATTERNS, "coarse", "buried_tie", "overflow", "zeros")


def generator(*labels):
    return np.random.default_rng(zlib.crc32(repr(labels).encode()))


def sample(kind, dtype, shape, seed=0):
    """An array in which each run along the last axis is of the given kind."""
    form, rng = oracle.FORMATS[dtype], generator(kind, dtype, shape, seed)
    shape = (shape,) if isinstance(shape, int) else shape
    signs = rng.choice([-1.0, 1.0], shape)
    match kind:
        case "coarse":  # a few bits on either side of the last place: many ties and exact zeros
            scales = rng.choice([4, 3 - form.fraction_bits, 2 - form.fraction_bits], shape)
            return np.ldexp(signs * rng.integers(0, 4, shape), scales).astype(form.dtype)
        case "buried_tie":  # on or just beside a tie, under large terms that cancel in any order
            pairs = max(0, (shape[-1] - 3) // 2)
            noise = sample("wide", dtype, (*shape[:-1], pairs), seed)
            tie = sample("tie", dtype, (*shape[:-1], shape[-1] - 2 * pairs), seed)
            return rng.permuted(np.concatenate([noise, tie, -noise], axis=-1), axis=-1)
        case "overflow":  # partial sums overflow, and some totals do
            largest = float(ml_dtypes.finfo(form.dtype).max)
            halves = np.where(np.arange(shape[-1]) < shape[-1] // 2, largest, -largest)
            return (halves * rng.choice([1.0] * 7 + [0.5], shape)).astype(form.dtype)
        case "zeros":
            return np.where(rng.random((*shape[:-1], 1)) < 0.5, -0.0, 0.0 * signs).astype(
                form.dtype
            )
    recipe = f"{dtype} {'x'.join(map(str, shape))} {kind}"
    return recipes.build(recipe, int(rng.integers(1 << 32)))


def every_kind(dtype, runs, length, seed=0):
    """A matrix with `runs` rows of each kind, interleaved so that neighbouring outputs differ."""
    blocks = [sample(kind, dtype, (runs, length), seed) for kind in KINDS]
    return np.stack(blocks, axis=1).reshape(runs * len(KINDS), length)


def factors(dtype, runs, length):
    """Partners for `every_kind`: random numbers, or else one power of two, which keeps the ties."""
    y = sample("echo", dtype, (runs * len(KINDS), length))
    y[len(y) // 2 :] = 0.5
    return y


def across(x):
    """The same matrix, stored so that its rows run across the contiguous axis."""
    return np.asfortranarray(x)


def edge_values(dtype):
    """Both signs of: zero, the ends of the subnormal and normal ranges, about 1, infinity, NaNs."""
    form = oracle.FORMATS[dtype]
    normal, one = 1 << form.fraction_bits, form.bias << form.fraction_bits
    magnitudes = [0, 1, 3, normal - 1, normal, one - normal, one - 1, one, one + 1]
    magnitudes += [form.infinity - 1, form.infinity, form.infinity + 1, form.nan + 1]
    return form.array([sign | m for m in magnitudes for sign in (0, form.sign)])


def float_arrays(dtype, min_size=0, max_size=24):
    """A Hypothesis strategy for vectors of any bit patterns, rich in repeats and negations."""
    form = oracle.FORMATS[dtype]
    edges = edge_values(dtype).view(form.unsigned).tolist()
    magnitudes = st.integers(0, form.infinity - 1) | st.sampled_from(edges)

    def vectors(pool):
        element = st.builds(int.__xor__, st.sampled_from(pool), st.sampled_from([0, 1, form.sign]))
        return st.lists(element, min_size=min_size, max_size=max_size).map(form.array)

    return st.lists(magnitudes, min_size=1, max_size=8).flatmap(vectors)


def restrided(x):
    """Views that equal x, by name."""
    padded = np.full([2 * n + 3 for n in x.shape], 77, x.dtype)  # reading a gap changes the result
    spaced = padded[tuple(slice(1, 2 * n + 1, 2) for n in x.shape)]
    spaced[...] = x
    window = np.full_like(padded, 77)[tuple(slice(1, n + 1) for n in x.shape)]
    window[...] = x
    return {
        "fortran": np.asfortranarray(x),
        "reversed": np.flip(np.flip(x).copy()),
        "last axis reversed": x[..., ::-1].copy()[..., ::-1],
        "spaced": spaced,
        "window": window,
    }


def sparse_matrix(form, shape, values, rows, columns, index=np.int32):
    """A SciPy matrix with exactly these entries: duplicates stay, and nothing gets sorted."""
    rows, columns = np.asarray(rows, index), np.asarray(columns, index)
    if form == "coo":
        return scipy.sparse.coo_array((values, (rows, columns)), shape=shape)
    major, minor = (rows, columns) if form == "csr" else (columns, rows)
    order = np.argsort(major, kind="stable")
    counts = np.bincount(major, minlength=shape[form == "csc"])
    pointers = np.concatenate([[0], np.cumsum(counts)]).astype(index)
    build = getattr(scipy.sparse, f"{form}_array")
    return build((values[order], minor[order], pointers), shape=shape)
