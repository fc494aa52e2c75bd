"""An exact running sum that can be merged, stored and rounded at any time."""

import dataclasses
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from samebits._arrays import HostArray, View, describe, gather, gather_any, to_numpy
from samebits._arrays.labels import AxisLabels, broadcasting, check_axes, check_labels, labels_of
from samebits._core.dtypes import (
    COMPLEX128,
    FLOAT64,
    INT32,
    DType,
    default_type,
    resolve_any,
    result_type,
)
from samebits._core.layout import Axis, Layout, Shape
from samebits._core.locks import ProcessLock
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Finish, Terms
from samebits._plans.work.reduction import Reduction
from samebits._plans.work.window import STATE_WINDOW
from samebits._primitives import accumulator_format
from samebits._primitives.complex_forms.products import real_factors
from samebits._primitives.complex_forms.views import pairs, relabelled
from samebits._primitives.shapes import broadcast_shape, dense_reduction

ENTRY_BYTES = 8 * STATE_WINDOW.words

_UNLABELLED = AxisLabels(None, None)


class Accumulator:
    """Exact sums of everything added so far, in any order and any grouping.

    Each element of `shape` takes 1,120 bytes, or twice that once a term has been complex. The state
    follows the latest input to its library and device, and `result` comes back there. Threads may
    share an accumulator.

    >>> total = Accumulator().add([1e100, 1.0]) + Accumulator().add([-1e100])
    >>> float(total.result())
    1.0
    """

    __module__ = "samebits"

    def __init__(self, shape: int | Sequence[int] = ()) -> None:
        try:
            extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
        except TypeError:
            raise TypeError(f"Accumulator() needs a shape of integers, not {shape!r}.") from None
        if any(extent < 0 for extent in extents):
            raise ValueError(f"Accumulator() needs sizes of 0 or more, not {extents}.")
        self._shape = extents
        self._merging = ProcessLock()
        # Never changed in place. Pairs of int32, because JAX may have no int64.
        # A complex state has a middle axis, for the two parts.
        self._state: Any = np.zeros(_state_shape(extents, False), np.int32)
        self._labels = [_UNLABELLED] * len(extents)  # of the pandas and xarray terms so far

    @property
    def shape(self) -> Shape:
        return self._shape

    # Dask asks these of whatever a reduction makes of a chunk.

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that `result` rounds to by default."""
        state = describe(self._state)
        return default_type(_natural_type(state), state.library.x64).numpy

    def add(self, x: Any) -> Self:
        """Add x, summed over its axes ahead of `shape`. Returns this accumulator."""
        return self._absorb("add", (x,))

    def add_products(self, x: Any, y: Any) -> Self:
        """Add the exact products x * y, which broadcast, like `add`."""
        return self._absorb("add_products", (x, y))

    def __add__(self, other: "Accumulator") -> "Accumulator":
        if not isinstance(other, Accumulator):
            return NotImplemented
        if other._shape != self._shape:
            raise ValueError(
                f"Accumulators of shapes {self._shape} and {other._shape} cannot merge."
            )
        states = sorted((self._state, other._state), key=lambda s: describe(s).library.precedence)
        total = Accumulator(self._shape)
        total._labels = _joined("add", self._labels, other._labels)
        total._state = _merge(states[0], describe(states[1]))
        return total

    def __radd__(self, other: int) -> "Accumulator":
        """Lets Python's `sum`, which starts from 0, merge accumulators."""
        if type(other) is not int or other != 0:
            return NotImplemented
        return Accumulator(self._shape) + self

    def result(self, dtype: Any = None) -> Any:
        """The sums rounded once, to float64 or complex128 by default. The state stays exact."""
        requested = None if dtype is None else resolve_any(dtype)
        state = describe(self._state)
        if requested and requested.is_complex:
            state = describe(as_complex_state(state))
        rounded = result_type("result", _natural_type(state), requested, state.library.x64)
        job = _plan_rounding(state.backend, self._shape, rounded)
        return state.library.run(job, state, (state,))

    def to_bytes(self) -> bytes:
        """A versioned form that opens on any machine. Equal sums give equal bytes."""
        state = self._state
        return accumulator_format.encode(self._shape, _words(state), is_complex_state(state))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        shape, words, is_complex = accumulator_format.decode(data)
        accumulator = cls(shape)
        accumulator._state = words.view(np.int32).reshape(_state_shape(shape, is_complex))
        return accumulator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"Accumulator(shape={self._shape})"

    def _absorb(self, name: str, operands: tuple[Any, ...]) -> Self:
        lead, views = gather_any(name, operands)
        ahead = _axes_ahead(name, self._shape, *(view.shape for view in views))
        is_complex = any(view.dtype.is_complex for view in views)
        if is_complex and len(views) == 2:
            views = list(real_factors(lead, *views))
        elif is_complex:
            views = [views[0].relaid(pairs(views[0].layout))]
        state_shape = _state_shape(self._shape, is_complex)
        job = _plan_terms(lead.backend, ahead, state_shape, *(view.layout for view in views))
        terms = describe(lead.library.run(job, lead, views))
        check_labels(name, operands)
        with self._merging():
            labels = self._labels
            for own in filter(None, map(labels_of, operands)):
                labels = _joined(name, labels, own)
            self._state, self._labels = _merge(self._state, terms), labels
        return self


def state_of(accumulator: Accumulator) -> Any:
    """One row of words an element or part. Those of up to 2^30 accumulators add as plain int64s."""
    return accumulator._state


def from_state(shape: Shape, state: Any) -> Accumulator:
    accumulator = Accumulator(shape)
    accumulator._state = _merge(accumulator._state, describe(state))  # which carries
    return accumulator


def labels_kept(accumulator: Accumulator) -> list[AxisLabels]:
    return accumulator._labels


def _joined(name: str, kept: list[AxisLabels], new: list[AxisLabels]) -> list[AxisLabels]:
    """What is known of the accumulator's axes, once those of a new term agree with it."""
    check_axes(name, (kept, new), broadcasting(len(kept), len(new)))
    last = ([_UNLABELLED] * len(kept) + new)[len(new) :]
    return [
        AxisLabels(*(theirs if ours is None else ours for ours, theirs in zip(a, b, strict=True)))
        for a, b in zip(kept, last, strict=True)
    ]


def _state_shape(shape: Shape, is_complex: bool) -> Shape:
    return math.prod(shape), *[2] * is_complex, ENTRY_BYTES // INT32.size


def is_complex_state(state: Any) -> bool:
    return len(state.shape) == 3


def as_complex_state(state: View) -> Any:
    """A real one goes through the host, to gain imaginary parts of zero."""
    if is_complex_state(state):
        return state.array
    real = to_numpy(state.array)
    return state.library.upload(np.stack([real, np.zeros_like(real)], 1), state)


def _natural_type(state: View) -> DType:
    return COMPLEX128 if is_complex_state(state) else FLOAT64


def _words(state: Any) -> HostArray:
    return np.ascontiguousarray(to_numpy(state)).view(np.int64).reshape(-1, STATE_WINDOW.words)


def _merge(state: Any, other: View) -> Any:
    """The sum of two states, where `other` is."""
    own = describe(state)
    if is_complex_state(own) != is_complex_state(other):
        own, other = describe(as_complex_state(own)), describe(as_complex_state(other))
    if own.library.name != other.library.name or own.backend is not other.backend:
        own = other.library.adopt(describe(to_numpy(own.array)), other)
    lead, views = gather("add", (other, own))
    return lead.library.run(_plan_merging(lead.backend, own.shape), lead, views)


@functools.lru_cache(maxsize=512)
def _axes_ahead(name: str, shape: Shape, *operands: Shape) -> int:
    full = broadcast_shape(name, *operands)
    ahead = len(full) - len(shape)
    if ahead < 0 or full[ahead:] != shape:
        raise ValueError(
            f"{name}() got shape {full}, which must end in the accumulator's shape, {shape}."
        )
    return ahead


@cached_plan
def _plan_terms(backend: Backend, ahead: int, state_shape: Shape, *operands: Layout) -> Job:
    full = broadcast_shape("add", *(layout[0] for layout in operands))
    is_product = len(operands) == 2
    last = [len(full) - 1] * (is_product and len(state_shape) == 3)  # see `real_factors`
    work = dense_reduction(
        Terms.PRODUCTS if is_product else Terms.VALUES,
        full,
        [*range(ahead), *last],
        INT32,
        *operands,
        item_size=ENTRY_BYTES,
        finish=Finish.WORDS,
        fixed_window=STATE_WINDOW,
    )
    return backend.reduce(dataclasses.replace(work, shape=state_shape))


@cached_plan
def _plan_rounding(backend: Backend, shape: Shape, dtype: DType) -> Job:
    entries = Axis(math.prod(shape) * (1 + dtype.is_complex), out=dtype.part.size)
    return relabelled(_each_entry(backend, "round_states", entries, dtype.part), shape, dtype)


@cached_plan
def _plan_merging(backend: Backend, state_shape: Shape) -> Job:
    entries = Axis(math.prod(state_shape[:-1]), out=ENTRY_BYTES)
    return relabelled(_each_entry(backend, "merge_states", entries, INT32), state_shape, INT32)


def _each_entry(backend: Backend, kernel: str, entries: Axis, dtype: DType) -> Job:
    work = Reduction(
        (entries.extent,),
        dtype,
        kept=(entries,),
        summed=(Axis(1),),
        terms=Terms.VALUES,
        x_type=FLOAT64,
        y_type=FLOAT64,
        fixed_window=STATE_WINDOW,
    )
    return backend.each_state(kernel, work)
