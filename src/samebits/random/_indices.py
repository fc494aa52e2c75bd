"""Draws of indices: permutations, subsets, and samples by weight."""

from typing import Any

import numpy as np

from samebits._arrays import HostArray, to_numpy
from samebits._core.dtypes import INT64, DType, default_type
from samebits._core.layout import Axis, Layout, Shape, broadcast_strides, coalesce
from samebits._core.settings import cached_plan
from samebits._plans import Backend, BadStructure, Job, default_float_mode
from samebits._plans.work.codes import Method
from samebits._plans.work.draw import DistinctSample, Sample, Shuffle, Subset
from samebits._plans.work.window import MAX_TERMS
from samebits.random._address import (
    Address,
    AddressKey,
    check_rows,
    count_of,
    with_rows,
)


def index_type(name: str, length: int, x64: bool) -> DType:
    if not x64 and length > 2**31:
        raise ValueError(
            f"{name}() needs 64-bit indices here. "
            "Call jax.config.update('jax_enable_x64', True) first."
        )
    return default_type(INT64, x64)


def permutation(address: Address, n: Any) -> Any:
    if isinstance(n, list | tuple | range) or getattr(n, "ndim", 0) > 0:
        raise TypeError(
            "permutation() takes a length, not an array. Use x[rng.permutation(len(x))]."
        )
    length = count_of("permutation", "n", n)
    lead, views = address.bind("permutation", ())
    job = _plan_shuffle(lead.backend, address.key(views), length, lead.library.x64)
    return lead.library.run(job, lead, views)


@cached_plan
def _plan_shuffle(backend: Backend, key: AddressKey, length: int, x64: bool) -> Job:
    shape = (length,) if key.rows is None else (key.rows, length)
    dtype = index_type("permutation", length, x64)
    return backend.draw(Shuffle(shape, dtype, key.source(Method.PERMUTATION)))


def subset(address: Address, population: int, shape: Shape) -> Any:
    """Each row holds distinct integers below `population`."""
    lead, views = address.bind("choice", ())
    job = _plan_subset(lead.backend, address.key(views), population, shape, lead.library.x64)
    return lead.library.run(job, lead, views)


@cached_plan
def _plan_subset(
    backend: Backend, key: AddressKey, population: int, shape: Shape, x64: bool
) -> Job:
    dtype = index_type("choice", population, x64)
    return backend.draw(Subset(shape, dtype, key.source(Method.CHOICE), population))


def sample(address: Address, method: Method, weights: Any, n: Any, replace: bool) -> Any:
    name = "choice" if method is Method.CHOICE else "sample"
    draws = count_of(name, "n", n)
    lead, views = address.bind(name, (weights,))
    key, x64 = address.key(views), lead.library.x64
    job = _plan_sample(lead.backend, key, name, method, views[3].layout, draws, replace, x64)
    try:
        return lead.library.run(job, lead, views)
    except BadStructure:
        raise _bad_weights(name, to_numpy(weights), 1 if replace else max(draws, 1)) from None


@cached_plan
def _plan_sample(
    backend: Backend,
    key: AddressKey,
    name: str,
    method: Method,
    weights: Layout,
    draws: int,
    replace: bool,
    x64: bool,
) -> Job:
    shape, strides, weight_type = weights
    if not shape or shape[-1] == 0:
        raise ValueError(
            f"{name}() needs at least one weight along the last axis, and got shape {shape}."
        )
    batch, length = shape[:-1], shape[-1]
    if length > MAX_TERMS:
        raise ValueError(
            f"{name}() got rows of {length} weights, and handles 2^40. Draw a part first, by the "
            "parts' sums."
        )
    batch = with_rows(key.rows, batch)
    check_rows(name, "the shape of the weights", key.rows, (*batch, length))
    if not replace and draws > length:
        raise ValueError(
            f"{name}() cannot draw {draws} indices without replacement from rows of {length} "
            "weights. Draw fewer, or pass replace=True."
        )
    steps = zip(
        batch, broadcast_strides((shape[:-1], strides[:-1], weight_type), batch), strict=True
    )
    return backend.draw(
        (Sample if replace else DistinctSample)(
            (*batch, draws),
            index_type(name, length, x64),
            key.source(method),
            weight_type,
            length,
            strides[-1],
            coalesce(reversed([Axis(*step) for step in steps])),
        )
    )


def _bad_weights(name: str, weights: HostArray, needed: int) -> ValueError:
    with default_float_mode(), np.errstate(all="ignore"):
        invalid = ~np.isfinite(weights) | (weights < 0)
        positive = np.count_nonzero(weights > 0, axis=-1, keepdims=True)
    bad = invalid.any(axis=-1, keepdims=True) | (positive < needed)
    row = tuple(int(k) for k in np.unravel_index(np.argmax(bad), bad.shape)[:-1])
    where = f" in row {row[0] if len(row) == 1 else row}" if row else ""
    if invalid[row].any():
        index = (*row, int(np.argmax(invalid[row])))
        value = weights[index]
        kind = "a NaN" if value != value else "an infinite" if np.isinf(value) else "a negative"
        entry = f"{'p' if name == 'choice' else 'weights'}{list(index)}"
        return ValueError(
            f"{name}() got {kind} weight{where}: {entry} is {value!s}. Weights must "
            "be finite and not negative; turn logits into probabilities first."
        )
    if found := int(positive[row][0]):
        return ValueError(
            f"{name}() cannot draw {needed} indices without replacement from only {found} positive "
            f"weight{'s' * (found > 1)}{where}. Draw fewer, or pass replace=True."
        )
    return ValueError(f"{name}() got all-zero weights{where}. At least one must be positive.")
