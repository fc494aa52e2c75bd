"""From NumPy's arguments to the steps of a transform."""

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal, cast

from samebits._arrays import describe_any, is_array, to_numpy_any
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT32, FLOAT64, DType, default_type, resolve_any
from samebits._core.layout import Shape
from samebits._plans.work.fourier import Along, Form
from samebits._primitives.fitting import convert
from samebits._primitives.shapes import as_axis, check_axis
from samebits.fft._transform import Steps, in_order, transform

Norm = Literal["backward", "ortho", "forward"] | None
Lengths = Sequence[int | None] | None
Axes = Sequence[int] | None

LONGEST = 1 << 32  # the square of an index must fit 64 bits
_HALVES = {None: 0, "backward": 0, "ortho": 1, "forward": 2}  # for a forward transform

# Each transform's form, and whether it is an inverse.
KINDS = {
    "fft": (Form.COMPLEX, False),
    "ifft": (Form.COMPLEX, True),
    "rfft": (Form.FROM_REAL, False),
    "irfft": (Form.TO_REAL, True),
}
KINDS |= {name + rank: kind for name, kind in KINDS.items() for rank in "2n"}
KINDS |= {"hfft": (Form.TO_REAL, False), "ihfft": (Form.FROM_REAL, True)}


def as_length(name: str, length: Any) -> int:
    if isinstance(length, bool) or not hasattr(length, "__index__"):
        raise TypeError(f"{name}() needs a whole number for a length, not {length!r}.")
    return operator.index(length)


def _as_tuple(name: str, what: str, entries: Any) -> tuple[Any, ...]:
    if isinstance(entries, str) or not hasattr(entries, "__iter__"):
        raise TypeError(
            f"{name}() needs a sequence for {what}, not {entries!r}. Write {what}=({entries!r},)."
        )
    return tuple(entries)


def _as_norm(name: str, norm: Any) -> Norm:
    if not (norm is None or isinstance(norm, str)) or norm not in _HALVES:
        raise ValueError(f'{name}() needs the norm "backward", "ortho" or "forward", not {norm!r}.')
    return cast(Norm, norm)


@functools.lru_cache(maxsize=512)
def _steps(
    name: str, shape: Shape, lengths: tuple[int | None, ...], axes: tuple[int, ...], norm: Norm
) -> Steps:
    """The last axis that is named is the real one."""
    form, is_inverse = KINDS[name]
    if not axes:
        if form is not Form.COMPLEX:
            raise ValueError(f"{name}() needs an axis to transform, and has none. Name one.")
        return ()
    halves = 2 - _HALVES[norm] if is_inverse else _HALVES[norm]
    steps = []
    for position, (length, named) in enumerate(zip(lengths, axes, strict=True)):
        axis = check_axis(name, named, len(shape))
        own = form if position == len(axes) - 1 else Form.COMPLEX
        if length is None:
            length = 2 * (shape[axis] - 1) if own is Form.TO_REAL else shape[axis]
            if length < 1:
                raise ValueError(
                    f"{name}() has no points to transform along axis {named} of an array of shape "
                    f"{shape}. Give the length of the result, or pass a longer array."
                )
        if not 1 <= length <= LONGEST:
            raise ValueError(
                f"{name}() got the length {length} for axis {named}. Give one from 1 to 2**32."
            )
        steps.append(Along(axis, length, own, is_inverse, halves))
    return in_order(steps)


def _operand(name: str, a: Any) -> Any:
    x = a if is_array(a) else to_numpy_any(a)
    dtype: DType = resolve_any(x.dtype)
    if dtype.is_complex and KINDS[name][0] is Form.FROM_REAL:
        raise TypeError(
            f"{name}() takes real numbers, and got {dtype}. Pass its .real, or use fft or fftn."
        )
    if dtype.part in (FLOAT32, FLOAT64):
        return x
    if dtype.is_float:
        return convert(x, FLOAT32)
    return convert(x, default_type(FLOAT64, describe_any(x).library.x64))


def _delivered(name: str, result: Array, out: Any) -> Any:
    if out is None:
        return result
    made = describe_any(result)
    if not is_array(out) or not describe_any(out).library.writes_in_place:
        raise TypeError(f"{name}() cannot write into a {type(out).__name__}. Leave out unset.")
    given = describe_any(out)
    facts = [(view.library.name, view.device, view.shape, view.dtype) for view in (made, given)]
    if facts[0] != facts[1]:
        wanted, got = ("{} on {} of shape {} and type {}".format(*fact) for fact in facts)
        raise ValueError(f"{name}() needs an array of {wanted} for out, and got one of {got}.")
    out[...] = result
    return out


def steps_along_axis(name: str, shape: Shape, n: Any, axis: Any, norm: Any) -> Steps:
    lengths, axes = (None if n is None else as_length(name, n),), (as_axis(name, axis),)
    return _steps(name, shape, lengths, axes, _as_norm(name, norm))


def steps_along_axes(name: str, shape: Shape, s: Lengths, axes: Axes, norm: Any) -> Steps:
    given = None if s is None else _as_tuple(name, "s", s)
    if axes is None:
        axes = range(-len(shape if given is None else given), 0)
    named = tuple(as_axis(name, axis) for axis in _as_tuple(name, "axes", axes))
    if given is not None and len(given) != len(named):
        raise ValueError(f"{name}() got s={given} and axes={named}. Give one length for each axis.")
    lengths = [None if n is None else as_length(name, n) for n in given or [None] * len(named)]
    whole = tuple(
        shape[check_axis(name, axis, len(shape))] if n == -1 else n
        for n, axis in zip(lengths, named, strict=True)
    )
    return _steps(name, shape, whole, named, _as_norm(name, norm))


def along_axis(name: str, a: Any, n: Any, axis: Any, norm: Norm, out: Any) -> Any:
    x = _operand(name, a)
    steps = steps_along_axis(name, tuple(x.shape), n, axis, norm)
    return _delivered(name, transform(x, steps), out)


def along_axes(name: str, a: Any, s: Lengths, axes: Axes, norm: Norm, out: Any) -> Any:
    x = _operand(name, a)
    steps = steps_along_axes(name, tuple(x.shape), s, axes, norm)
    return _delivered(name, transform(x, steps) if steps else x, out)
