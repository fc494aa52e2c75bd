"""What the checker found at one place."""

import dataclasses
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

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
    def subject(self) -> str:
        """The operation and its place, to go in a sentence."""
        return self.operation + (f" at {self.file}:{self.line}" if self.file else "")

    def save_reproducer(self, folder: str | PathLike[str]) -> Path:
        """Write a script that shows a wrong result without samebits, and return its path."""
        if self._reproduce is None:
            raise ValueError(
                f"This finding is {self.verdict.words}, and holds no inputs. Only a wrong result "
                "has a reproducer, and only in the process that found it."
            )
        return self._reproduce(self, Path(folder))

    def details(self) -> list[str]:
        lines = [self.explanation]
        if self.pattern:
            lines.append(f"Bad elements: {self.pattern}.")
        if self.batch_size is not None:
            lines.append(f"The least batch size that fails is {self.batch_size:,}.")
        if self.varies_with:
            lines.append(f"It varies with {listed(self.varies_with)}.")
        if worst := self.worst:
            lines += [
                f"Worst element{f' {list(worst.index)}' * bool(worst.index)}: off by "
                f"{ulps_in_words(worst.ulps)}, "
                f"or {worst.error:.3g}; the bound is {worst.bound:.3g}.",
                f"  found {worst.found}",
                f"  right {worst.right}",
            ]
        return lines

    def facts(self) -> list[str]:
        facts = [f"{self.dtype}{list(self.shape or ())}"] if self.dtype else []
        facts += [f"on {self.device}"] if self.device else []
        facts += [f"{self.calls:,} calls"] if self.calls > 1 else []
        facts += [f"up to {ulps_in_words(self.max_ulps)}"] if self.max_ulps else []
        return facts + ([f"through {self.via}"] if self.via else [])

    @property
    def headline(self) -> str:
        facts = f" ({', '.join(self.facts())})" if self.facts() else ""
        return f"{self.verdict.words}: {self.subject}{facts}"

    def __str__(self) -> str:
        return "\n  ".join([self.headline, *self.details()])

    def to_data(self) -> dict[str, Any]:
        data = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.repr}
        worst = self.worst and dataclasses.asdict(self.worst)
        return data | {"varies_with": in_order(self.varies_with), "worst": worst}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Finding":
        def number(value: float | None) -> float:
            return float("inf") if value is None else value  # JSON has no infinity

        worst = data["worst"] and Element(
            tuple(data["worst"]["index"]),
            *(data["worst"][name] for name in ("found", "right")),
            *(number(data["worst"][name]) for name in ("ulps", "error", "bound")),
        )
        restored: dict[str, Any] = {
            "verdict": Verdict(data["verdict"]),
            "shape": None if data["shape"] is None else tuple(data["shape"]),
            "max_ulps": number(data["max_ulps"]),
            "varies_with": set(data["varies_with"]),
            "worst": worst,
            "histogram": tuple(data["histogram"]),
            "error_map": tuple(map(tuple, data["error_map"])),
        }
        return cls(**data | restored)


def in_order(variations: set[str]) -> list[str]:
    return [name for name in VARIATIONS if name in variations]


def listed(variations: set[str]) -> str:
    *others, last = (f"the {name}" for name in in_order(variations))
    return f"{', '.join(others)} and {last}" if others else last


def ulps_in_words(ulps: float) -> str:
    if ulps == float("inf"):
        return "a NaN"
    return f"{ulps:,.0f} ulp{'s' * (ulps != 1)}" if ulps < 1e9 else f"{ulps:.2g} ulps"
