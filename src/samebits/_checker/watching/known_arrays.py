"""The arrays that were given or that seen operations made, by their contents.

So a copy in any library is known too, and memory that unseen code has written to is not.
"""

import dataclasses
import math
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from samebits._arrays import HostArray
from samebits._checker.trees import is_inexact
from samebits._checker.watching import contents
from samebits._checker.watching.contents import Memory, with_memory

MOST_PUT_OFF = 16  # large arrays of which only small parts were read
MOST_READ_AHEAD = 1 << 30  # bytes of what a function is given; the rest is read at its first use
_CHEAP = 1 << 18  # bytes


@dataclasses.dataclass
class Record:
    reference: weakref.ref[Any]
    is_trusted: bool = False  # with whatever it holds when it is first used
    blank: int | None = None  # the digest of memory that no operation has filled
    credit: int = 0  # bytes read since its contents were last compared


class KnownArrays:
    def __init__(self) -> None:
        self.digests: set[int] = set()
        self._given: set[int] = set()
        self._sorted: set[int] = set()  # sparse matrices' values, which each format orders anew
        self._records: dict[int, Record] = {}
        self._put_off: dict[int, tuple[Memory, Any]] = {}

    def record_of(self, memory: Memory) -> Record | None:
        """None for memory that has not been met."""
        return self._records.get(id(memory.owner))

    def accept(self, memory: Memory, digest: int) -> None:
        record = self._record(memory)
        record.is_trusted, record.blank, record.credit = False, None, 0
        self.digests.add(digest)
        self._put_off.pop(id(memory.owner), None)

    def trust(self, arrays: Iterable[Any]) -> None:
        """What they hold when they are first used, which costs nothing now."""
        for _, memory in with_memory(arrays):
            self._record(memory).is_trusted = True

    def allocated(self, x: Any) -> None:
        for _, memory in with_memory([x]):
            self._record(memory).blank = contents.digest_of(memory)

    def give(self, arrays: list[Any], *, copied: bool) -> None:
        """They may be `copied` into a framework, which can reorder and narrow them unseen."""
        room = MOST_READ_AHEAD
        for memory in {id(m.owner): m for _, m in with_memory(arrays)}.values():
            if memory.is_fixed or memory.size > room:
                self._record(memory).is_trusted = True
            else:
                room -= memory.size
                self.accept(memory, contents.digest_of(memory))
        for x in arrays:
            values = contents.values_of(x)
            if type(values) is np.ndarray and is_inexact(values) and values.nbytes < room:
                if values is not x:
                    self._sorted.add(contents.digest_of_elements(np.sort(values, None)))
                copies = [values] * copied
                if copied and values.dtype == np.float64:
                    with np.errstate(all="ignore"):
                        copies.append(values.astype(np.float32))
                self.digests.update(map(contents.digest_of_elements, copies))
        self._given = set(self.digests)

    def is_news(self, x: Any) -> bool:
        """Whether it is other than what the function was given."""
        return any(contents.digest_of(memory) not in self._given for _, memory in with_memory([x]))

    def has_copy(self, elements: HostArray) -> bool:
        if contents.digest_of_elements(elements) in self.digests:
            return True
        return bool(self._sorted) and (
            contents.digest_of_elements(np.sort(elements, None)) in self._sorted
        )

    def puts_off(self, x: Any, memory: Memory, place: Any) -> bool:
        """Large memory is compared only once as much has been read, or a loop over its rows would
        take quadratic time.
        """
        record = self._record(memory)
        record.credit += math.prod(x.shape) * x.dtype.itemsize + _CHEAP
        if record.credit < memory.size:
            self._put_off[id(memory.owner)] = memory, place
        return bool(record.credit < memory.size)

    def catch_up(self, leaving: int = MOST_PUT_OFF) -> Iterator[Any]:
        """The places that read memory which proves to have been written to."""
        while len(self._put_off) > leaving:
            memory, place = next(iter(self._put_off.values()))
            if (digest := contents.digest_of(memory)) not in self.digests:
                yield place
            self.accept(memory, digest)

    def _record(self, memory: Memory) -> Record:
        key, records = id(memory.owner), self._records
        if key not in records:
            records[key] = Record(weakref.ref(memory.owner, lambda _: records.pop(key, None)))
        return records[key]
