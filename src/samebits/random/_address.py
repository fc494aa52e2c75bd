"""The seed, steps and streams of one draw, and how they reach a kernel."""

import operator
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samebits._arrays import (
    HostArray,
    View,
    describe,
    gather,
    is_array,
    is_recording,
    to_numpy,
)
from samebits._arrays.own_arrays import OWN
from samebits._core.dtypes import INT64, UINT64, DType
from samebits._core.errors import UnsupportedOperation
from samebits._core.layout import Layout, Shape
from samebits._frameworks.transformations import is_vectorising
from samebits._plans.work.codes import Method
from samebits._plans.work.draw import Argument, Source

WORD = 1 << 64


class Number(NamedTuple):
    """An operand that is known on the host."""

    bits: int
    dtype: DType


Signature = tuple[Layout, bool]  # an operand's layout, and whether it is passed by value


def whole_number(name: str, what: str, value: Any) -> int:
    if not isinstance(value, bool | np.bool_):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{name}() needs an integer for {what}, not {reprlib.repr(value)}.")


def count_of(name: str, what: str, value: Any) -> int:
    count = value if type(value) is int else whole_number(name, what, value)
    if count < 0:
        raise ValueError(f"{name}() needs {what} to be 0 or more, not {count}.")
    if count >= WORD // 16:
        raise ValueError(f"{name}() got {count} for {what}, which no memory holds. Draw in parts.")
    return count


def shape_of(name: str, size: Any) -> Shape:
    several = isinstance(size, (tuple, list)) or getattr(size, "ndim", 0) > 0
    return tuple([count_of(name, "size", extent) for extent in (size if several else (size,))])


def with_rows(rows: int | None, shape: Shape) -> Shape:
    """The shape of a draw that was given no size, from that of its parameters."""
    return (rows, *shape[1:]) if rows is not None and shape[:1] in ((), (1,)) else shape


def check_rows(name: str, what: str, rows: int | None, shape: Shape) -> None:
    if rows is not None and shape[:1] != (rows,):
        raise ValueError(
            f"{name}() draws a row for each of the {rows} streams of at(), so {what} must "
            f"start with {rows}, and it is {shape}."
        )


def integer_number(name: str, what: str, value: int) -> Number:
    if not -WORD // 2 <= value < WORD:
        raise ValueError(f"{name}() needs {what} to fit in 64 bits, and got {value}.")
    return Number(value % WORD, INT64 if value < 0 else UINT64)


def labels(what: str, value: Any) -> Any:
    """The streams or steps of at(): a Number, or an array of up to one axis."""
    if not is_array(value) and not isinstance(value, list | tuple | range):
        return integer_number("at", what, whole_number("at", what, value))
    if not is_array(value):
        numbers = [integer_number("at", what, whole_number("at", what, one)) for one in value]
        return np.array([number.bits for number in numbers], np.uint64)
    view = describe(value)
    if not view.dtype.is_integer:
        raise TypeError(f"at() needs integers for {what}, not {view.dtype}. Convert them first.")
    if len(view.shape) > 1:
        raise ValueError(
            f"at() needs one integer for {what}, or one a row, not shape {view.shape}. "
            "Flatten them, and reshape the draws."
        )
    if view.library.name == "numpy" and not view.shape:
        return integer_number("at", what, int(view.array))
    return value


class Address(NamedTuple):
    seed: Any  # an integer, or an array that holds one
    step: Any  # like `streams`, as `labels` returns it
    streams: Any
    rows: int | None  # None if the whole draw is one row
    addressed: bool
    home: Any  # an array that stands for the generator's library and device, or None
    forced: HostArray | None = None  # for tests: uint32 words, in whole blocks, to use first

    def bind(self, name: str, operands: Sequence[Any]) -> tuple[View, list[View]]:
        """The view whose library gets the result, and a kernel's inputs.

        Numbers, lists and NumPy's labels go to the device of the draw. Other arrays never move.
        """
        is_fixed = type(self.seed) is int
        inputs = [
            Number(self.seed, UINT64) if is_fixed else self.seed,
            self.step,
            self.streams,
            *operands,
        ]
        placed = [
            k
            for k, one in enumerate(inputs)
            if not isinstance(one, _HOMELESS) and (k > 2 or not isinstance(one, np.ndarray))
        ]
        arrays = [inputs[k] for k in placed]
        lead, views = gather(
            name, (arrays or [_HOST]) if self.home is None else [self.home, *arrays]
        )
        if is_fixed and not self.addressed and is_recording(lead):
            raise UnsupportedOperation(
                f"Under jit or CUDA graph capture, {name}() would repeat its numbers at every "
                "replay. Draw from rng.at(streams=..., step=...), with the step in an array."
            )
        if not self.addressed and lead.library is not OWN and is_vectorising():
            raise UnsupportedOperation(
                f"Under vmap, {name}() would give every lane the same numbers. Draw outside it, "
                "or from rng.at(streams=..., step=...) with a stream for each lane."
            )
        for k, view in zip(reversed(placed), reversed(views), strict=False):
            inputs[k] = view
        if self.forced is not None:
            inputs[0] = self.forced
        return lead, [_as_input(one, lead, k == 0) for k, one in enumerate(inputs)]

    def key(self, views: Sequence[View]) -> "AddressKey":
        blocks = 0 if self.forced is None else self.forced.size // 4
        return AddressKey(self.rows, self.addressed, blocks, signatures(views[:3]))


_HOMELESS = (Number, list, tuple, range)
_HOST = describe(np.zeros(1, np.uint8))


def values_of(operand: Any) -> HostArray:
    if type(operand) is Number:
        return np.array(operand.bits, np.uint64).view(operand.dtype.numpy)
    return to_numpy(operand)


def _as_input(operand: Any, lead: View, is_first: bool) -> View:
    if type(operand) is View:
        return operand
    library = lead.library
    if library.takes_immediates:
        if type(operand) is Number:
            return View(None, operand.bits, ((), (), operand.dtype), library, lead.backend)
        return library.adopt(describe(operand), lead)
    # JAX may lack 64-bit types, so it carries bytes.
    host = np.array(values_of(operand), order="C")
    layout, raw = describe(host).layout, host.reshape(-1).view(np.uint8)
    # One array on the device is enough to run the draw there.
    array = library.upload(raw, lead) if is_first else raw
    return View(array, 0, layout, library, lead.backend)


def signatures(views: Sequence[View]) -> tuple[Signature, ...]:
    return tuple([(view.layout, view.array is None) for view in views])


class AddressKey(NamedTuple):
    """All that a plan knows of an address."""

    rows: int | None
    addressed: bool
    forced_blocks: int
    operands: tuple[Signature, ...]

    def source(self, method: Method) -> Source:
        for (shape, _, dtype), _ in self.operands[1:]:
            if dtype.is_float or shape not in ((), (self.rows,)):
                raise ValueError(
                    f"A label of at() has become {dtype} of shape {shape} since that call. "
                    "Call at() again."
                )
        operands = [
            Argument(dtype, immediate, strides[0] if shape else 0)
            for (shape, strides, dtype), immediate in self.operands
        ]
        rows = 1 if self.rows is None else self.rows
        return Source(method, self.addressed, rows, self.forced_blocks, *operands)
