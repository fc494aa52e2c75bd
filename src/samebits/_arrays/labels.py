"""The labels of pandas and xarray operands. We go by position, so they must agree already."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

# From each operand's number of axes, a key for each of its axes. Those with one key are combined.
Pairing = Callable[..., Sequence[Sequence[Hashable]]]

_LABELLED = {"pandas": ("Series", "DataFrame"), "xarray": ("DataArray", "Variable")}


class AxisLabels(NamedTuple):
    name: Hashable | None  # of an xarray dimension
    index: Any  # a pandas Index, or None


def broadcasting(*ranks: int) -> list[range]:
    return [range(-rank, 0) for rank in ranks]


@functools.cache
def _package_of(kind: type) -> str | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if base.__name__ in _LABELLED.get(package, ()):
            return package
    return None


def is_labelled(operand: Any) -> bool:
    return _package_of(operand.__class__) is not None


def labels_of(operand: Any) -> list[AxisLabels]:
    """One for each axis; none for an operand of another library."""
    package = _package_of(operand.__class__)
    if package == "xarray":
        indexes = getattr(operand, "indexes", {})
        return [AxisLabels(name, indexes.get(name)) for name in operand.dims]
    return [AxisLabels(None, index) for index in operand.axes] if package else []


def check_labels(caller: str, operands: Sequence[Any], pairing: Pairing = broadcasting) -> None:
    """Refuse labelled operands that their own library would not combine by position."""
    for operand in operands:
        if _package_of(operand.__class__):
            ranks = [len(x.shape) if hasattr(x, "shape") else np.ndim(x) for x in operands]
            check_axes(caller, list(map(labels_of, operands)), pairing(*ranks))
            return


def check_axes(
    caller: str, labels: Sequence[Sequence[AxisLabels]], keys: Sequence[Sequence[Hashable]]
) -> None:
    if problem := disagreement(labels, keys):
        subject = f"{caller}()" if caller.isidentifier() else caller
        raise ValueError(
            f"{subject} combines its operands by position, but their labels disagree: {problem}. "
            "Align them first, as with a.align(b), xarray.align and transpose. If position is "
            "meant, pass x.to_numpy()."
        )


def disagreement(
    labels: Sequence[Sequence[AxisLabels]], keys: Sequence[Sequence[Hashable]]
) -> str | None:
    axes = [pair for one in zip(keys, labels, strict=True) for pair in zip(*one, strict=False)]
    for (key, a), (other_key, b) in itertools.combinations(axes, 2):
        if key != other_key:
            continue
        if None not in (a.name, b.name) and a.name != b.name:
            return f"the dimension {a.name!r} meets {b.name!r}"
        if a.index is not None and b.index is not None and not a.index.equals(b.index):
            return _first_difference(a.index, b.index)
    return None


def _first_difference(a: Any, b: Any) -> str:
    if len(a) != len(b):
        return f"an axis with {len(a):,} of them meets one with {len(b):,}"
    equal, unequal = 0, len(a)  # lengths of beginnings
    while unequal - equal > 1:
        middle = (equal + unequal) // 2
        equal, unequal = (middle, unequal) if a[:middle].equals(b[:middle]) else (equal, middle)
    ours, theirs = (index[equal:unequal].tolist() for index in (a, b))
    return f"{str(ours)[1:-1]} meets {str(theirs)[1:-1]} at position {equal:,}"


def digest_of(index: Any) -> str:
    """Short text that is equal in two processes if the labels are."""
    text = repr(index.tolist())
    return f"{text[:40]} (digest {hashlib.sha256(text.encode()).hexdigest()[:12]})"
