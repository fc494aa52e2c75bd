"""What a comparison of two runs found."""

import math
from dataclasses import dataclass
from enum import StrEnum

from samebits._core.printable import printable
from samebits.montecarlo._estimate import Estimate

_MAX_LISTED = 16


class Verdict(StrEnum):
    """On one column, or on two runs. Each equals its string."""

    IDENTICAL = "identical"
    AGREE = "agree"
    DIFFER = "differ"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class ColumnComparison:
    """One column in the two runs."""

    a: Estimate
    b: Estimate
    verdict: Verdict | None  # None for a column that is not judged
    p_value: float = math.nan  # before the correction for the number of columns
    threshold: float = math.nan  # the least difference of means that would be flagged
    terms: tuple[str, ...] = ()  # if it is a total

    @property
    def difference(self) -> float:
        return self.b.mean - self.a.mean

    @property
    def error(self) -> float:
        """Of the difference."""
        return math.hypot(self.a.error, self.b.error)

    @property
    def sigma(self) -> float:
        """The size of the difference, in error bars. Constants are 0 or infinitely far apart."""
        size = abs(self.difference)
        if size == 0 or (math.isnan(self.p_value) and size <= self.threshold):
            return 0.0
        return size / self.error if self.error else math.inf


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It prints as its verdict, explanation and notes."""

    verdict: Verdict
    differing: list[str]
    culprits: list[str]  # the differing columns that do not merely contain another's difference
    suspects: list[str]  # when a total differs and several of its terms could explain it
    columns: dict[str, ColumnComparison]  # those in both runs, as the first spells them
    alpha: float
    notes: list[str]

    @property
    def explanation(self) -> str:
        if self.verdict is Verdict.IDENTICAL:
            return "Every judged column is bit-identical."
        if self.verdict is Verdict.AGREE:
            return f"No column differs beyond its noise, at a false-alarm rate of {self.alpha:g}."
        if self.verdict is Verdict.INCONCLUSIVE:
            return self._why_inconclusive()
        shifts = [
            f"{name} ({shift:+.3g})" if math.isfinite(shift) else name
            for name, shift in ((name, self.columns[name].difference) for name in self.culprits)
        ]
        sentences = [f"The difference is in {listed(shifts)}."] if shifts else []
        totals = [name for name in self.differing if name not in self.culprits]
        ending = "s" if len(totals) == 1 else ""
        if totals and shifts:
            sentences.append(f"{listed(totals)} only contain{ending} it.")
        elif totals:
            sentences.append(f"{listed(totals)} differ{ending}, but no single term stands out.")
        if self.suspects:
            sentences.append(f"It may be in {listed(self.suspects, 'or')}; more blocks would tell.")
        return " ".join(sentences)

    def _why_inconclusive(self) -> str:
        unsure = {n: c for n, c in self.columns.items() if c.verdict is Verdict.INCONCLUSIVE}
        if broken := [n for n, c in unsure.items() if not math.isfinite(c.a.mean)]:
            return (
                f"Both runs hold NaN or infinity in {listed(broken)}. Compare the rows before it."
            )
        if all(c.a.reliable and c.b.reliable for c in unsure.values()):
            return (
                f"The means agree, but some rows of {listed(list(unsure))} stand out. Look at "
                "them; if they are sound, set the equilibration past them or run more blocks."
            )
        return (
            f"No difference stands out, but the runs are too short to judge "
            f"{listed(list(unsure))}. Run more blocks."
        )

    def __str__(self) -> str:
        return "\n".join([f"{self.verdict}: {self.explanation}", *self.notes])


def listed(names: list[str], conjunction: str = "and") -> str:
    if len(names) > _MAX_LISTED:
        names = [*names[: _MAX_LISTED - 1], f"{len(names) - _MAX_LISTED + 1:,} more"]
    *others, last = map(printable, names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
