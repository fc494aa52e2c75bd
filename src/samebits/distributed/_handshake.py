"""The first message of every call: whether each rank succeeded, and whether they all agree.

Its size is fixed, so it completes whatever the ranks were given. Sizes of later messages depend
only on what it has shown to be equal.
"""

import contextlib
import hashlib
import json
from collections.abc import Collection, Iterator, Sequence
from types import TracebackType
from typing import Any, Self

import numpy as np

from samebits._arrays import HostArray, to_numpy
from samebits._arrays.labels import AxisLabels, digest_of
from samebits._core.dtypes import INT64, UINT8, DType
from samebits._core.errors import DeviceError, UnsupportedOperation
from samebits.distributed._link import Link

# The int64 words of a header.
DIGEST, COUNT, ESTIMATE, WORDS = 0, 1, slice(2, 5), 5
FAILED = 0  # in place of a digest

# The other ranks raise the first of these that the error is, or else a RuntimeError.
_KINDS = (UnsupportedOperation, DeviceError, TypeError, ValueError, OverflowError, MemoryError)

_LABELS = "the labels"  # starts the name of a fact that a rank may lack
_ALIGN = "Put them in one order on every rank, or pass x.to_numpy()."
_REPEAT = "Make the same call on every rank, with an empty shard where a rank has no data."

# The keys of groups whose latest handshake made every rank raise. A block may hold others, as an
# operator's own calls do, and an error from one of those must not wait for ranks that have left.
_dispersed: set[int] = set()


class Handshake:
    """A block of local work. On leaving it, either every rank goes on or every rank raises.

    Inside, fill `facts` with what must be equal on all ranks, by name, and `header` with what they
    should learn. Afterwards `headers` has a row for each rank.

    A `quiet` one sends only a failure. It needs the other ranks' next message to be a header.
    """

    headers: HostArray

    def __init__(self, link: Link, name: str, *, quiet: bool = False) -> None:
        self.link, self.name, self._quiet = link, name, quiet
        self.facts: dict[str, Any] = {"the function": name}
        self.header = np.zeros(WORDS, np.int64)

    @property
    def counts(self) -> list[int]:
        counts: list[int] = self.headers[:, COUNT].tolist()
        return counts

    def __enter__(self) -> Self:
        _dispersed.discard(self.link.key)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is not None and not isinstance(error, Exception):
            return  # this process is on its way out, which the engine will report
        if error is None and self._quiet:
            return
        if error is not None and self.link.key in _dispersed:
            return
        self.link.has_sent_header = True
        facts = {name: str(fact) for name, fact in self.facts.items()}
        self.header[DIGEST] = FAILED if error is not None else _digest(facts)
        self.headers = self._gathered(self.header, INT64).reshape(-1, WORDS)
        if error is None and len(set(self.headers[:, DIGEST].tolist())) == 1:
            return
        reports = self._reports(facts, error)
        if error is not None:
            _dispersed.add(self.link.key)
            error.add_note(f"Raised on rank {self.link.rank} of {self.link.size}.")
        elif problem := self._failure(reports) or self._disagreement(reports):
            _dispersed.add(self.link.key)
            raise problem

    def _gathered(self, own: HostArray, dtype: DType, counts: list[int] | None = None) -> HostArray:
        counts = counts or [len(own)] * self.link.size
        out = self.link.empty((sum(counts),), dtype)
        self.link.all_gather(self.link.load(own), out, counts)
        return to_numpy(out)

    def _reports(self, facts: dict[str, str], error: Exception | None) -> list[dict[str, Any]]:
        report: dict[str, Any] = {"facts": facts}
        if error is not None:
            kind = next((kind for kind in _KINDS if isinstance(error, kind)), RuntimeError)
            report = {"kind": kind.__name__, "error": _described(error)}
        text = np.frombuffer(json.dumps(report).encode(), np.uint8)
        lengths = self._gathered(np.array([len(text)], np.int64), INT64)
        texts = np.split(self._gathered(text, UINT8, lengths.tolist()), np.cumsum(lengths)[:-1])
        return [json.loads(text.tobytes()) for text in texts]

    def _failure(self, reports: list[dict[str, Any]]) -> Exception | None:
        for rank, report in enumerate(reports):
            if "error" in report:
                kind = next((k for k in _KINDS if k.__name__ == report["kind"]), RuntimeError)
                return kind(f"{self.name}() failed on rank {rank} with {report['error']}")
        return None

    def _disagreement(self, reports: list[dict[str, Any]]) -> Exception | None:
        """None if the ranks differ only in that some have no labels."""
        facts = [report["facts"] for report in reports]
        for name in dict.fromkeys(name for own in facts for name in own):
            is_label = name.startswith(_LABELS)
            stated = [
                (k, own.get(name)) for k, own in enumerate(facts) if name in own or not is_label
            ]
            (first, ours), *others = stated
            for rank, theirs in others:
                if theirs != ours:
                    return (TypeError if "dtype" in name else ValueError)(
                        f"{self.name}() needs all ranks to agree on {name}, but rank {first} has "
                        f"{ours} and rank {rank} has {theirs}. {_ALIGN if is_label else _REPEAT}"
                    )
        return None


@contextlib.contextmanager
def failing_together(link: Link, name: str) -> Iterator[None]:
    """Tells the other ranks of an error that comes before a call's first handshake."""
    try:
        yield
    except Exception:
        if link.has_sent_header:
            raise
        with Handshake(link, name):
            raise


def label_facts(
    operand: str, labels: Sequence[AxisLabels], cut: Collection[int] = ()
) -> dict[str, str]:
    """Those that pandas or xarray gave an operand, but for the axes along which it is `cut`."""
    facts = {}
    for axis, (name, index) in enumerate(labels):
        if axis not in cut and name is not None:
            facts[f"{_LABELS} that name axis {axis} of {operand}"] = repr(name)
        if axis not in cut and index is not None:
            facts[f"{_LABELS} along axis {axis} of {operand}"] = digest_of(index)
    return facts


def _described(error: Exception) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # the others are waiting for some text
        return type(error).__name__


def _digest(facts: dict[str, str]) -> int:
    digest = hashlib.blake2b(repr(facts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) | 1
