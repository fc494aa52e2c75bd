"""Where, and by how much, two results differ."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samebits._arrays import bit_patterns, leaves
from samebits._arrays.labels import broadcasting, disagreement, labels_of

_MISMATCHES_SHOWN = 10


@dataclass(frozen=True)
class DifferingElement:
    """One element whose bits differ."""

    path: str
    """The subscripts that lead to its array, such as ``['layers'][0]``; empty for a bare array."""
    index: tuple[int, ...]
    a: str
    """The value in the first argument, in hexadecimal and decimal."""
    b: str
    ulps: int | float
    part: str = ""
    """Of a complex element, the first part that differs, which `a` and `b` show: real or imag."""

    def __str__(self) -> str:
        where = self.path + (f"[{', '.join(map(str, self.index))}]" if self.index else "")
        where += self.part and f".{self.part}"
        return f"  a{where} = {self.a}\n  b{where} = {self.b}"


@dataclass(frozen=True)
class Difference:
    """What `diff` found. It is true when anything differs, and prints as a short report."""

    count: int = 0
    """How many of the compared elements differ."""
    total: int = 0
    """How many elements were compared."""
    max_ulps: int | float = 0
    """The largest distance: 0 between the two zeros, infinite between a NaN and a number."""
    first: DifferingElement | None = None
    """The first element that differs, in C order."""
    mismatches: tuple[str, ...] = ()
    """What could not be compared element by element: unlike shapes, dtypes, keys or labels."""

    @property
    def same(self) -> bool:
        """Whether structure, shapes, dtypes and bits all agree."""
        return not self.count and not self.mismatches

    def __bool__(self) -> bool:
        return not self.same

    def __str__(self) -> str:
        if self.same:
            return f"Same bits in {_counted(self.total, 'element')}."
        lines = list(self.mismatches[:_MISMATCHES_SHOWN])
        if len(self.mismatches) > _MISMATCHES_SHOWN:
            lines.append(f"... and {len(self.mismatches) - _MISMATCHES_SHOWN:,} more like these.")
        if self.first is not None:
            lines += [
                f"Bits differ in {self.count:,} of {_counted(self.total, 'element')}; "
                f"the largest gap is {_gap(self.max_ulps)}.",
                f"The first gap is {_gap(self.first.ulps)}:",
                str(self.first),
            ]
        return "\n".join(lines)


def diff(a: object, b: object, /) -> Difference:
    """Compare bits: how many elements differ, by how many ulps, and which is the first.

    a and b are arrays of any library and device, or nests of mappings, dataclasses, lists and
    tuples that hold them. All NaNs count as one value; -0 and +0 differ, by 0 ulps. Between
    integers an ulp is 1, and complex numbers are as far apart as their farther parts. Nothing is
    broadcast or cast: unlike shapes, dtypes, keys or labels are listed in `mismatches`, and the
    rest is still compared. GPU arrays are copied to the host.

    >>> print(diff([1.0, 0.1 + 0.2], [1.0, 0.3]))
    Bits differ in 1 of 2 elements; the largest gap is 1 ulp.
    The first gap is 1 ulp:
      a[1] = 0x1.3333333333334p-2 (0.30000000000000004)
      b[1] = 0x1.3333333333333p-2 (0.29999999999999999)
    """
    leaves.refuse_cycles(a, "diff", "a")
    leaves.refuse_cycles(b, "diff", "b")
    parts = list(_compare(a, b, ""))
    return Difference(
        count=sum(part.count for part in parts),
        total=sum(part.total for part in parts),
        max_ulps=max((part.max_ulps for part in parts), default=0),
        first=next((part.first for part in parts if part.first), None),
        mismatches=tuple(line for part in parts for line in part.mismatches),
    )


def _compare(a: object, b: object, path: str) -> Iterator[Difference]:
    left, right = leaves.branches(a), leaves.branches(b)
    # One of two lists may hold plain numbers and the other 0-d arrays: compare item by item.
    if (left or right) and isinstance(a, list | tuple) and isinstance(b, list | tuple):
        left, right = ("sequence", dict(enumerate(a))), ("sequence", dict(enumerate(b)))

    if left and right and left[0] == right[0]:
        yield from _compare_children(left[1], right[1], path)
    elif left or right or leaves.is_label(a) or leaves.is_label(b):
        if not (leaves.is_label(a) and leaves.is_label(b) and a == b):
            yield _mismatch(f"a{path} is {_kind(a)}, but b{path} is {_kind(b)}.")
    elif problem := _unlike_labels(a, b):
        yield _mismatch(f"The labels of a{path} and b{path} disagree: {problem}.")
    else:
        yield _compare_arrays(
            leaves.host_array(a, "diff", f"a{path}"), leaves.host_array(b, "diff", f"b{path}"), path
        )


def _unlike_labels(a: object, b: object) -> str | None:
    labels = labels_of(a), labels_of(b)
    return disagreement(labels, broadcasting(*map(len, labels))) if all(labels) else None


def _compare_children(
    a: dict[Any, object], b: dict[Any, object], path: str
) -> Iterator[Difference]:
    for key in a | b:
        child = f"{path}[{key!r}]"
        if key in a and key in b:
            yield from _compare(a[key], b[key], child)
        else:
            present, absent = "ab" if key in a else "ba"
            yield _mismatch(f"{present}{child} exists, but {absent}{child} does not.")


def _compare_arrays(a: NDArray[Any], b: NDArray[Any], path: str) -> Difference:
    if a.shape != b.shape or a.dtype.name != b.dtype.name:
        return _mismatch(
            f"a{path} is {a.dtype.name} of shape {a.shape}, "
            f"but b{path} is {b.dtype.name} of shape {b.shape}."
        )
    shape, parts = a.shape, 2 if a.dtype.kind == "c" else 1
    a, b = bit_patterns.as_reals(a), bit_patterns.as_reals(b)
    count = start = 0
    last = -1  # the element that differed last, whose other part may be in the next chunk
    max_ulps: int | float = 0
    first = None
    for left, right in bit_patterns.chunks(a, b):
        positions = np.flatnonzero(left != right)
        if positions.size:
            x, y = left[positions], right[positions]
            elements = (start + positions) // parts
            count += int(np.count_nonzero(np.diff(elements, prepend=last)))
            last = int(elements[-1])
            max_ulps = max(max_ulps, _largest_gap(x, y, a.dtype))
            first = first or DifferingElement(
                path,
                tuple(map(int, np.unravel_index(elements[0], shape))),
                bit_patterns.spell(int(x[0]), a.dtype),
                bit_patterns.spell(int(y[0]), a.dtype),
                _largest_gap(x[:1], y[:1], a.dtype),
                ("real", "imag")[(start + positions[0]) % 2] if parts == 2 else "",
            )
        start += left.size
    return Difference(count, math.prod(shape), max_ulps, first)


def _largest_gap(x: NDArray[Any], y: NDArray[Any], dtype: np.dtype[Any]) -> int | float:
    if bit_patterns.is_nan(x, dtype).any() or bit_patterns.is_nan(y, dtype).any():
        return math.inf
    return int(bit_patterns.distance(x, y, dtype).max())


def _mismatch(sentence: str) -> Difference:
    return Difference(mismatches=(sentence,))


def _kind(node: object) -> str:
    if leaves.is_label(node):
        return repr(node)
    container = leaves.branches(node)
    return f"a {container[0]}" if container else "an array"


def _gap(ulps: int | float) -> str:
    if ulps == math.inf:
        return "a NaN against a number"
    return _counted(int(ulps), "ulp") if ulps else "the sign of a zero"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
