"""Picking and joining elements, bit for bit, in any library."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._arrays import HostArray, View, describe, to_numpy
from samebits._arrays.moves import moves_of
from samebits._arrays.own_arrays import OWN
from samebits._core.array import Array
from samebits._plans import CPU


def handed_to(like: View, array: HostArray) -> Any:
    """A new host array in another's library and on its device, without a copy if that can be."""
    if like.library.name == "numpy":
        return array if array.ndim else array[()]
    if like.library.name == "torch" and like.backend is CPU and array.size:
        torch = moves_of(like.array).xp
        integers = torch.from_numpy(array.view(f"i{array.itemsize}"))
        return integers.view(getattr(torch, array.dtype.name))
    return like.library.upload(array, like)


def take(array: Array, index: tuple[Any, ...], order: tuple[int, ...] = ()) -> Any:
    """array[index], after the axes in `order` have been moved to the front."""

    def pick(xp: Any, x: Any, *own_index: Any) -> Any:
        moved = xp.moveaxis(x, order, tuple(range(len(order)))) if order else x
        return moved[own_index]

    return _rearranged(pick, (array,), index)


def join(first: Array, second: Array) -> Any:
    return _rearranged(lambda xp, *parts: xp.concatenate(parts), (first, second))


def _rearranged(
    how: Callable[..., Any], arrays: tuple[Any, ...], index: tuple[Any, ...] = ()
) -> Any:
    like = describe(arrays[0])
    if like.backend is CPU or like.library is OWN:
        return handed_to(like, how(np, *map(to_numpy, (*arrays, *index))))
    xp = moves_of(like.array).xp
    if like.library.name != "cupy":
        return how(xp, *arrays, *index)
    with like.array.device:  # as integers, since CuPy's float32 kernels flush subnormals
        integers = [array.view(f"u{array.itemsize}") for array in arrays]
        return how(xp, *integers, *map(xp.asarray, index)).view(like.array.dtype)
