"""Where each value came from: it was given, a seen operation made it, or nobody saw it made.

Arrays are known by their contents. So a copy in any library is known too, and memory that compiled
code or another thread has written to is not.
"""

import collections
import contextlib
import dataclasses
import math
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from samebits._checker.nests import is_dense, is_inexact
from samebits._checker.watching import contents
from samebits._checker.watching.contents import Memory
from samebits._checker.watching.numbers import Numbers, are_literals, as_number
from samebits._checker.watching.sites import Site
from samebits.sparse._formats import is_sparse

FEW = 4096  # elements, which a program may have gathered one by one
FEWEST_IN_DATA = 64  # elements; fewer may be written out in the program
MOST_DOUBTS = 4096  # of one place
MOST_PUT_OFF = 16  # large arrays of which only small parts were read
MOST_READ_AHEAD = 1 << 30  # bytes of what a function is given; the rest is read at its first use
_CHEAP = 1 << 18  # bytes

_FAILURES = (MemoryError, RuntimeError, TypeError, ValueError)

Place = tuple[str, Site]

_WRITTEN = (
    "Its memory was written by code that cannot be seen: a compiled kernel, another library or "
    "another thread."
)
_CAME_BACK = "It came from code that cannot be seen, after {}."


@dataclasses.dataclass
class _Record:
    reference: weakref.ref[Any]
    is_trusted: bool = False  # with whatever it holds when it is first used
    blank: int | None = None  # the digest of memory that no operation has filled
    credit: int = 0  # bytes read since its contents were last compared


class Ledger:
    """A value of unknown origin is an input, until the program's own values can have left our
    sight. From then on it is `unseen`, or among the `doubts`, which are constants if they stay the
    same when the arguments change.
    """

    def __init__(self, unseen: Callable[[str, Site, str], None], *, of_script: bool) -> None:
        self._unseen, self.of_script = unseen, of_script
        self.numbers = Numbers()
        self.doubts: dict[Place, dict[Any, None]] = collections.defaultdict(
            dict
        )  # numbers, digests
        self.doubts_every_number = False
        self.slight: set[Place] = set()  # doubts that pass where they cannot be settled
        self.may_leak = False  # values can leave without our noticing
        self.leak: str | None = None  # how arrays are known to have left
        self.is_numpys = False  # it computes on marked arrays, and we see it make its constants
        self.has_helpers = False  # threads of the program's that were running already
        self.has_loaders = False  # a library reads weights on threads of its own
        self.inputs = 0  # arrays that were taken as given
        self.handed_out: dict[int, Site] = {}  # a script's arrays, until something seen uses them
        self.variables: dict[str, Any] = {}  # of the script, whose module goes when it ends
        # The program may hand these to a framework, which converts them without a word.
        self.latest: collections.deque[Any] = collections.deque(maxlen=4)
        self.integers: set[int] = set()  # that seen operations gave
        self._sorted: set[int] = set()  # sparse matrices' values, which each format orders anew
        self._given: set[int] = set()
        self._known: set[int] = set()
        self._records: dict[int, _Record] = {}
        self._put_off: dict[int, tuple[Memory, Place]] = {}
        self._lock = threading.RLock()  # autograd has threads of its own

    def trust(self, arrays: Iterable[Any]) -> None:
        """What they hold when they are first used, which costs nothing now."""
        for _, memory in _with_memory(arrays):
            self._record(memory).is_trusted = True

    def made(self, values: Iterable[Any]) -> None:
        """They were given, or a seen operation has just made or changed them."""
        values = list(values)
        if self.of_script and not self.variables:
            self.variables = vars(sys.modules["__main__"])
        with self._lock, contextlib.suppress(*_FAILURES):  # then it is simply not known
            self.numbers.add(x for x in values if _is_number(x))
            self.integers.update(int(x) for x in values if is_whole(x))
            for x, memory in _with_memory(values):
                self._accept(memory, contents.digest_of(memory))
                if math.prod(x.shape) == 1 and is_inexact(x) and not hasattr(x, "is_cuda"):
                    self.numbers.add(contents.on_host(x).ravel())

    def given(self, arguments: list[Any], reached: list[Any], *, copied: bool) -> None:
        """Arrays may be `copied` into a framework, which can reorder and narrow them unseen."""
        self.numbers.add(filter(_is_number, (*reached, *arguments)))
        room, done = MOST_READ_AHEAD, set()
        for x, memory in _with_memory([*arguments, *reached]):
            if id(memory.owner) not in done:
                done.add(id(memory.owner))
                if memory.is_fixed or memory.size > room:
                    self._record(memory).is_trusted = True
                else:
                    room -= memory.size
                    self._accept(memory, contents.digest_of(memory))
            if math.prod(x.shape) == 1:
                self.numbers.add(contents.on_host(x).ravel() if is_inexact(x) else ())
        for x in (*arguments, *reached):
            values = contents.values_of(x)
            if type(values) is np.ndarray and is_inexact(values) and values.nbytes < room:
                if values is not x:
                    self._sorted.add(contents.digest_of_elements(np.sort(values, None)))
                copies = [values] * copied
                if copied and values.dtype == np.float64:
                    with np.errstate(all="ignore"):
                        copies.append(values.astype(np.float32))
                self._known.update(map(contents.digest_of_elements, copies))
        self._given = set(self._known)

    def allocated(self, x: Any) -> None:
        for _, memory in _with_memory([x]):
            self._record(memory).blank = contents.digest_of(memory)

    def hand_out(self, x: Any, site: Site) -> None:
        for _, memory in _with_memory([x]):
            self.handed_out[contents.digest_of(memory)] = site

    def used(self, values: Iterable[Any]) -> None:
        for _, memory in _with_memory(values if self.handed_out else ()):
            self.handed_out.pop(contents.digest_of(memory), None)

    def left(self, how: str) -> None:
        self.leak = self.leak or how

    def read(
        self,
        values: Iterable[Any],
        name: str,
        site: Site,
        *,
        written: Iterable[Any] = (),
        is_new: bool = True,
    ) -> None:
        """Before an operation. Unless `is_new`, its library would have shown us any new array."""
        values, place = list(values), (f"an input of {name}", site)
        with self._lock, self._guarded(place):
            targets = {id(memory.owner) for _, memory in _with_memory(written)}
            if len(numbers := list(filter(_is_number, values))) > FEWEST_IN_DATA:
                values.append(np.array(numbers))
            else:
                self._read_numbers(numbers, place)
            if (self.leak or self.is_numpys) and not self.of_script:
                self._read_indices(values, name, site)
            for x, memory in _with_memory(filter(is_inexact, values)):
                self._read(x, memory, place, id(memory.owner) in targets, is_new)

    def read_constants(self, values: Iterable[Any], name: str, site: Site) -> None:
        """Of a compiled function, most of which its library wrote."""
        self.slight.add((f"an input of {name}", site))
        self.read(values, name, site)

    def shares_memory(self, x: Any, others: Iterable[Any]) -> bool:
        owners = {id(memory.owner) for _, memory in _with_memory(others)}
        return any(id(memory.owner) in owners for _, memory in _with_memory([x]))

    def explains(self, x: Any) -> bool:
        """Whether a result is what seen operations made, or what was given."""
        if _is_number(x):
            return self.numbers.explain(x)
        for values, memory in _with_memory([x]):
            if record := self._records.get(id(memory.owner)):
                return record.is_trusted or (
                    record.blank is None and contents.digest_of(memory) in self._known
                )
            # A broken kernel gives zeros, and so does much else.
            elements = contents.on_host(values)
            return bool(elements.any()) and (
                contents.digest_of(memory) in self._known or self._is_copy(x, elements)
            )
        return True

    def was_changed(self, x: Any) -> bool:
        """Whether unseen code wrote to an array that outlives the function, or made it."""
        for _, memory in _with_memory([x]):
            record = self._records.get(id(memory.owner))
            if record and (record.is_trusted or memory.is_fixed):
                return False
            digest = contents.digest_of(memory)
            if record:
                return digest not in self._known and digest != record.blank
            return bool(self.leak) and digest not in self._known
        return False

    def is_news(self, x: Any) -> bool:
        """Whether it is other than what the function was given."""
        return any(contents.digest_of(memory) not in self._given for _, memory in _with_memory([x]))

    def close(self) -> None:
        while self._put_off:
            self._catch_up()

    @contextlib.contextmanager
    def _guarded(self, place: Place) -> Iterator[None]:
        """The program must go on, whatever became of us."""
        try:
            yield
        except _FAILURES as error:
            self._report(place, f"Reading it failed: {type(error).__name__}: {str(error)[:200]}")

    def _record(self, memory: Memory) -> _Record:
        key, records = id(memory.owner), self._records
        if key not in records:
            records[key] = _Record(weakref.ref(memory.owner, lambda _: records.pop(key, None)))
        return records[key]

    def _accept(self, memory: Memory, digest: int) -> None:
        record = self._record(memory)
        record.is_trusted, record.blank, record.credit = False, None, 0
        self._known.add(digest)
        self._put_off.pop(id(memory.owner), None)

    def _read(self, x: Any, memory: Memory, place: Place, is_target: bool, is_new: bool) -> None:
        record = self._records.get(id(memory.owner))
        if record and not record.is_trusted and record.blank is None:
            record.credit += math.prod(x.shape) * x.dtype.itemsize + _CHEAP
            if memory.is_fixed:
                return
            if record.credit < memory.size and not is_target:  # or a loop over rows is quadratic
                self._put_off[id(memory.owner)] = memory, place
                if len(self._put_off) > MOST_PUT_OFF:
                    self._catch_up()
                return
        self.handed_out.pop(digest := contents.digest_of(memory), None)
        if record and record.blank is not None:
            if digest != record.blank or not is_target:
                self._report(place, _WRITTEN)
        elif digest not in self._known and not (record and record.is_trusted):
            if record or hasattr(type(x), "plain_type"):
                self._report(place, _WRITTEN)
            elif not is_new and (self.has_helpers or self._is_made_unseen(x, memory)):
                self._report(place, "No operation that was seen in this thread made it.")
            else:
                self._take_in(x, digest, place)
        self._accept(memory, digest)

    def _is_made_unseen(self, x: Any, memory: Memory) -> bool:
        """PyTorch allocated it, and it is no file's, since a script or a loader may read those."""
        loads = self.of_script or self.has_loaders
        return not loads and math.prod(x.shape) > 1 and memory.owner.resizable()

    def _read_indices(self, values: list[Any], name: str, site: Site) -> None:
        """Floats that have left may come back as integers, or as a mask."""
        for x, memory in _with_memory(x for x in values if not is_inexact(x)):
            if id(memory.owner) not in self._records:
                digest, place = contents.digest_of(memory), (f"the indices of {name}", site)
                if digest in self._known or _are_plain(x):
                    pass
                elif self.leak:
                    self._report(place, _CAME_BACK.format(self.leak))
                else:
                    self.slight.add(place)
                    self._doubt(place, digest)
                self._accept(memory, digest)

    def _catch_up(self) -> None:
        memory, place = self._put_off.pop(next(iter(self._put_off)))
        if (digest := contents.digest_of(memory)) not in self._known:
            self._report(place, _WRITTEN)
        self._accept(memory, digest)

    def _take_in(self, x: Any, digest: int, place: Place) -> None:
        if not (self.leak or (self.may_leak and not self.of_script)):
            self.inputs += math.prod(x.shape) > FEWEST_IN_DATA or not are_literals(
                contents.on_host(x)
            )
            return
        elements = contents.on_host(x)
        for source in self.latest:
            with np.errstate(all="ignore"):
                same = source.shape == elements.shape and np.array_equal(
                    source.astype(elements.dtype), elements
                )
            if same and not self.shares_memory(x, [source]):
                self.read([source], place[0].removeprefix("an input of "), place[1])
                return
        if elements.size == 1:
            self._read_numbers(elements.ravel(), place)
        elif self.is_numpys and not elements.any():
            self._report(
                place, "It is all zeros, as a broken kernel gives, and nothing seen made it."
            )
        elif self._is_copy(x, elements) or (elements.size <= FEW and are_literals(elements)):
            pass
        elif self.leak:
            self._report(place, _CAME_BACK.format(self.leak))
        else:
            self._doubt(place, digest)

    def _is_copy(self, x: Any, elements: Any) -> bool:
        if contents.digest_of_elements(elements) in self._known:
            return True
        if self._sorted and contents.digest_of_elements(np.sort(elements, None)) in self._sorted:
            return True
        few = elements.size <= FEW and is_inexact(x)
        return few and all(map(self.numbers.explain, elements.ravel()))

    def _read_numbers(self, numbers: Iterable[Any], place: Place) -> None:
        if (self.may_leak or self.leak) and not self.of_script:
            for x in numbers:
                if self.doubts_every_number or not (self.numbers.explain(x) or are_literals(x)):
                    self._doubt(place, as_number(x))

    def _doubt(self, place: Place, value: Any) -> None:
        if len(values := self.doubts[place]) < MOST_DOUBTS:
            values[value] = None

    def _report(self, place: Place, reason: str) -> None:
        self._unseen(f"the code that made {place[0]}", place[1], reason)


def _are_plain(indices: Any) -> bool:
    """Evenly spaced, as `arange` gives them, or written out in the program."""
    values = contents.on_host(indices).ravel().astype(np.int64)
    return len(set(np.diff(values).tolist())) < 2 or (values.max() > 1 and are_literals(values))


def _is_number(x: Any) -> bool:
    return isinstance(x, float | complex) or (isinstance(x, np.generic) and is_inexact(x))


def is_whole(x: Any) -> bool:
    return isinstance(x, int | np.integer | np.bool_)


def _with_memory(values: Iterable[Any]) -> list[tuple[Any, Memory]]:
    arrays = (
        contents.values_of(x)
        for x in values
        if not isinstance(x, np.generic) and (is_dense(x) or is_sparse(x))
    )
    pairs = ((x, contents.memory_of(x)) for x in arrays if x is not None)
    return [(x, memory) for x, memory in pairs if memory and memory.size]
