"""What the checker found at one place, and how that is put in words."""

import dataclasses
from collections.abc import Callable
from os import PathLike
from pathlib import Path

from samebits._checker.reporting.verdict import Verdict

VARIATIONS = ("run", "batch", "device")


@dataclasses.dataclass(frozen=True)
class Element:
    """The element that lies furthest out. Values are spelled in hexadecimal and decimal."""

    index: tuple[int, ...]
    found: str
    right: str
    ulps: float
    error: float
    bound: float


@dataclasses.dataclass
class Finding:
    """The verdict on one result, or on the worst of the calls made from one line."""

    verdict: Verdict
    operation: str
    explanation: str
    advice: str = ""
    file: str | None = None
    line: int | None = None
    via: str | None = None
    """The "file:line" inside an installed package that the user's line led to."""
    gist: str | None = None
    """What to say of it in a report's first sentence, if not the usual words."""
    key: str | None = None
    """For a function judged whole, the subscripts of the result, such as ``['energy']``."""
    device: str | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    calls: int = 1
    max_ulps: float = 0
    """The largest distance from the right value, of the worse calls. Cancelling can give any."""
    inaccurate: bool = False
    """Rounding, but far more of it than a good algorithm gives."""
    precision: str | None = None
    """The reduced precision that explains the result, by its name in `allow`."""
    varies_with: set[str] = dataclasses.field(default_factory=set)
    batch_size: int | None = None
    """The least size of a batch sweep at which this failed."""
    worst: Element | None = None
    pattern: str | None = None
    """Where the bad elements lie."""
    histogram: tuple[int, ...] = ()
    """Of a sample of elements, those off by 0 ulps, 1, 2 to 3, 4 to 7, and so on."""
    error_map: tuple[tuple[float, ...], ...] = ()
    """The result as a grid of blocks, each with its largest error over the bound."""
    _reproduce: Callable[..., Path] | None = dataclasses.field(
        default=None, repr=False, compare=False
    )

    @property
    def ok(self) -> bool:
        return self.verdict.ok

    @property
    def is_complex(self) -> bool:
        """Then the last index of `worst` is 0 for the real part, and 1 for the imaginary one."""
        return (self.dtype or "").startswith("complex")

    def save_reproducer(self, folder: str | PathLike[str]) -> Path:
        """Write a script that shows a wrong result without samebits, and return its path."""
        if self._reproduce is None:
            raise ValueError(
                f"This finding is {words(self.verdict)}, and holds no inputs. Only a "
                "wrong result has a reproducer, and only in the process that found it."
            )
        return self._reproduce(self, Path(folder))

    def __str__(self) -> str:
        return "\n  ".join([headline(self), *details(self)])


def words(verdict: Verdict) -> str:
    return verdict.replace("_", " ")


def in_order(variations: set[str]) -> list[str]:
    return [name for name in VARIATIONS if name in variations]


def listed(variations: set[str]) -> str:
    *others, last = (f"the {name}" for name in in_order(variations))
    return f"{', '.join(others)} and {last}" if others else last


def ulps_in_words(ulps: float) -> str:
    if ulps == float("inf"):
        return "a NaN"
    return f"{ulps:,.0f} ulp{'s' * (ulps != 1)}" if ulps < 1e9 else f"{ulps:.2g} ulps"


def subject(finding: Finding) -> str:
    """The operation and its place, to go in a sentence."""
    return finding.operation + (f" at {finding.file}:{finding.line}" if finding.file else "")


def details(finding: Finding) -> list[str]:
    lines = [finding.explanation]
    if finding.pattern:
        lines.append(f"Bad elements: {finding.pattern}.")
    if finding.batch_size is not None:
        lines.append(f"The least batch size that fails is {finding.batch_size:,}.")
    if finding.varies_with:
        lines.append(f"It varies with {listed(finding.varies_with)}.")
    if worst := finding.worst:
        index, part = worst.index, ""
        if finding.is_complex:
            index, part = index[:-1], f", {('real', 'imaginary')[index[-1]]} part"
        lines += [
            f"Worst element{f' {list(index)}' * bool(index)}{part}: off by "
            f"{ulps_in_words(worst.ulps)}, "
            f"or {worst.error:.3g}; the bound is {worst.bound:.3g}.",
            f"  found {worst.found}",
            f"  right {worst.right}",
        ]
    return lines


def facts(finding: Finding) -> list[str]:
    found = [f"{finding.dtype}{list(finding.shape or ())}"] if finding.dtype else []
    found += [f"on {finding.device}"] if finding.device else []
    found += [f"{finding.calls:,} calls"] if finding.calls > 1 else []
    found += [f"up to {ulps_in_words(finding.max_ulps)}"] if finding.max_ulps else []
    return found + ([f"through {finding.via}"] if finding.via else [])


def headline(finding: Finding) -> str:
    aside = f" ({', '.join(found)})" if (found := facts(finding)) else ""
    return f"{words(finding.verdict)}: {subject(finding)}{aside}"
