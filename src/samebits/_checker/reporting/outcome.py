"""The data of a report, from which its text, its page and its stored form are made."""

import dataclasses
from typing import NamedTuple

from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict


class BatchTrial(NamedTuple):
    size: int
    verdict: Verdict
    max_ulps: float  # from the same rows in smaller batches


@dataclasses.dataclass
class Outcome:
    verdict: Verdict
    findings: list[Finding]
    counts: dict[Verdict, int]
    varies_with: set[str] = dataclasses.field(default_factory=set)
    batch_sweep: list[BatchTrial] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.verdict.ok

    @property
    def unchecked_share(self) -> float:
        if total := sum(self.counts.values()):
            return self.counts[Verdict.UNCHECKED] / total
        return float(self.verdict is Verdict.UNCHECKED)

    @property
    def least_failing_batch(self) -> int | None:
        """The least size of the sweep that was wrong, or in a reduced precision."""
        return min(
            (trial.size for trial in self.batch_sweep if trial.verdict.is_fault), default=None
        )
