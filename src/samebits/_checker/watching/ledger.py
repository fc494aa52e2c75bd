"""Where each value came from: it was given, a seen operation made it, or nobody saw it made."""

import collections
import contextlib
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from samebits._checker.sites import Site
from samebits._checker.trees import is_inexact
from samebits._checker.watching import contents
from samebits._checker.watching.contents import Memory, with_memory
from samebits._checker.watching.known_arrays import KnownArrays
from samebits._checker.watching.known_floats import KnownFloats, are_literals, as_number
from samebits._core.locks import ProcessLock

FEW = 4096  # elements, which a program may have gathered one by one
FEWEST_IN_DATA = 64  # elements; fewer may be written out in the program
MOST_DOUBTS = 4096  # of one place

_FAILURES = (MemoryError, RuntimeError, TypeError, ValueError)

Place = tuple[str, Site]

_WRITTEN = (
    "Its memory was written by code that cannot be seen: a compiled kernel, another library or "
    "another thread."
)
_CAME_BACK = "It came from code that cannot be seen, after {}."


class Ledger:
    """A value of unknown origin is an input, until the program's own values can have left our
    sight. From then on it is `unseen`, or among the `doubts`, which are constants if they stay the
    same when the arguments change.
    """

    def __init__(self, unseen: Callable[[str, Site, str], None], *, of_script: bool) -> None:
        self._unseen, self.of_script = unseen, of_script
        self.numbers, self.arrays = KnownFloats(), KnownArrays()
        # Numbers, and the digests of arrays, in the order that they came.
        self.doubts: dict[Place, dict[Any, None]] = collections.defaultdict(dict)
        self.doubts_every_number = False
        self.slight: set[Place] = set()  # doubts that pass where they cannot be settled
        self.may_leak = False  # values can leave without our noticing
        self.leak: str | None = None  # how arrays are known to have left
        self.unwatched_conversion: str | None = None  # how it got one of NumPy's own
        self.is_numpys = False  # it computes on marked arrays, and we see it make its constants
        self.has_helpers = False  # threads of the program's that were running already
        self.has_loaders = False  # a library reads weights on threads of its own
        self.inputs = 0  # arrays that were taken as given
        self.handed_out: dict[int, Site] = {}  # a script's arrays, until something seen uses them
        self.variables: dict[str, Any] = {}  # of the script, whose module goes when it ends
        # The program may hand these to a framework, which converts them without a word.
        self.latest: collections.deque[Any] = collections.deque(maxlen=4)
        self.integers: set[int] = set()  # that seen operations gave
        self._lock = ProcessLock(reentrant=True)  # autograd has threads of its own

    def made(self, values: Iterable[Any]) -> None:
        """They were given, or a seen operation has just made or changed them."""
        values = list(values)
        if self.of_script and not self.variables:
            self.variables = vars(sys.modules["__main__"])
        with self._lock(), contextlib.suppress(*_FAILURES):  # then it is simply not known
            self.numbers.add(x for x in values if _is_number(x))
            self.integers.update(int(x) for x in values if is_whole(x))
            for x, memory in with_memory(values):
                self.arrays.accept(memory, contents.digest_of(memory))
                if math.prod(x.shape) == 1 and is_inexact(x) and not hasattr(x, "is_cuda"):
                    self.numbers.add(contents.on_host(x).ravel())

    def given(self, arguments: list[Any], reached: list[Any], *, copied: bool) -> None:
        self.numbers.add(filter(_is_number, (*reached, *arguments)))
        self.arrays.give([*arguments, *reached], copied=copied)
        for x, _ in with_memory(filter(is_inexact, (*arguments, *reached))):
            if math.prod(x.shape) == 1:
                self.numbers.add(contents.on_host(x).ravel())

    def hand_out(self, x: Any, site: Site) -> None:
        for _, memory in with_memory([x]):
            self.handed_out[contents.digest_of(memory)] = site

    def used(self, values: Iterable[Any]) -> None:
        for _, memory in with_memory(values if self.handed_out else ()):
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
        with self._lock(), self._guarded(place):
            targets = {id(memory.owner) for _, memory in with_memory(written)}
            if len(numbers := list(filter(_is_number, values))) > FEWEST_IN_DATA:
                values.append(np.array(numbers))
            else:
                self._read_numbers(numbers, place)
            if (self.leak or self.is_numpys) and not self.of_script:
                self._read_indices(values, name, site)
            for x, memory in with_memory(filter(is_inexact, values)):
                self._read(x, memory, place, id(memory.owner) in targets, is_new)

    def read_constants(self, values: Iterable[Any], name: str, site: Site) -> None:
        """Of a compiled function, most of which its library wrote."""
        self.slight.add((f"an input of {name}", site))
        self.read(values, name, site)

    def explains(self, x: Any) -> bool:
        """Whether a result is what seen operations made, or what was given."""
        if _is_number(x):
            return self.numbers.explain(x)
        for values, memory in with_memory([x]):
            if record := self.arrays.record_of(memory):
                return record.is_trusted or (
                    record.blank is None and contents.digest_of(memory) in self.arrays.digests
                )
            # A broken kernel gives zeros, and so does much else.
            elements = contents.on_host(values)
            return bool(elements.any()) and (
                contents.digest_of(memory) in self.arrays.digests or self._is_copy(x, elements)
            )
        return True

    def was_changed(self, x: Any) -> bool:
        """Whether unseen code wrote to an array that outlives the function, or made it."""
        for _, memory in with_memory([x]):
            record = self.arrays.record_of(memory)
            if record and (record.is_trusted or memory.is_fixed):
                return False
            digest = contents.digest_of(memory)
            if record:
                return digest not in self.arrays.digests and digest != record.blank
            return bool(self.leak) and digest not in self.arrays.digests
        return False

    def close(self) -> None:
        for place in self.arrays.catch_up(0):
            self._report(place, _WRITTEN)

    @contextlib.contextmanager
    def _guarded(self, place: Place) -> Iterator[None]:
        """The program must go on, whatever became of us."""
        try:
            yield
        except _FAILURES as error:
            self._report(place, f"Reading it failed: {type(error).__name__}: {str(error)[:200]}")

    def _read(self, x: Any, memory: Memory, place: Place, is_target: bool, is_new: bool) -> None:
        record = self.arrays.record_of(memory)
        is_settled = record and not record.is_trusted and record.blank is None and not is_target
        if is_settled and (memory.is_fixed or self.arrays.puts_off(x, memory, place)):
            for earlier in self.arrays.catch_up():
                self._report(earlier, _WRITTEN)
            return
        self.handed_out.pop(digest := contents.digest_of(memory), None)
        if record and record.blank is not None:
            if digest != record.blank or not is_target:
                self._report(place, _WRITTEN)
        elif digest not in self.arrays.digests and not (record and record.is_trusted):
            if record or hasattr(type(x), "plain_type"):
                self._report(place, _WRITTEN)
            elif not is_new and (self.has_helpers or self._is_made_unseen(x, memory)):
                self._report(place, "No operation that was seen in this thread made it.")
            else:
                self._take_in(x, digest, place)
        self.arrays.accept(memory, digest)

    def _is_made_unseen(self, x: Any, memory: Memory) -> bool:
        """PyTorch allocated it, and it is no file's, since a script or a loader may read those."""
        loads = self.of_script or self.has_loaders
        return not loads and math.prod(x.shape) > 1 and memory.owner.resizable()

    def _read_indices(self, values: list[Any], name: str, site: Site) -> None:
        """Floats that have left may come back as integers, or as a mask."""
        for x, memory in with_memory(x for x in values if not is_inexact(x)):
            if not self.arrays.record_of(memory):
                digest, place = contents.digest_of(memory), (f"the indices of {name}", site)
                if digest in self.arrays.digests or _are_plain(x):
                    pass
                elif self.leak:
                    self._report(place, _CAME_BACK.format(self.leak))
                else:
                    self.slight.add(place)
                    self._doubt(place, digest)
                self.arrays.accept(memory, digest)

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
            if same and not contents.shares_memory(x, [source]):
                self.read([source], place[0].removeprefix("an input of "), place[1])
                return
        most = FEWEST_IN_DATA if self.leak else FEW
        if elements.size == 1:
            self._read_numbers(elements.ravel(), place)
        elif (self.is_numpys or self.leak) and not elements.any():
            self._report(
                place, "It is all zeros, as a broken kernel gives, and nothing seen made it."
            )
        elif self._is_copy(x, elements) or (elements.size <= most and are_literals(elements)):
            pass
        elif self.leak:
            self._report(place, _CAME_BACK.format(self.leak))
        else:
            self._doubt(place, digest)

    def _is_copy(self, x: Any, elements: Any) -> bool:
        if self.arrays.has_copy(elements):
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
