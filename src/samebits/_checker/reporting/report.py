"""The findings on a program, and its verdict."""

import dataclasses
from os import PathLike
from typing import Any, NamedTuple

from samebits._checker.reporting import wording
from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict
from samebits._core.outputs import write_whole


class BatchTrial(NamedTuple):
    size: int
    verdict: Verdict
    max_ulps: float  # from the same rows in smaller batches


@dataclasses.dataclass
class Report:
    """Findings are worst first. `counts` has the number of float operations with each verdict."""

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
        total = sum(self.counts.values())
        return (
            self.counts[Verdict.UNCHECKED] / total
            if total
            else float(self.verdict is Verdict.UNCHECKED)
        )

    @property
    def least_failing_batch(self) -> int | None:
        """The least size of the sweep that was wrong, or in a reduced precision."""
        failed = (Verdict.WRONG, Verdict.REDUCED_PRECISION)
        return min(
            (trial.size for trial in self.batch_sweep if trial.verdict in failed), default=None
        )

    @property
    def summary(self) -> str:
        """One sentence: the verdict, the operation, its place, and what to do."""
        return wording.summary(self)

    def __str__(self) -> str:
        return wording.report_text(self)

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """The report as JSON, in which an infinite number is null. Also written to `path`."""
        from samebits._checker.reporting.stored import json_of

        return _written(json_of(self), path)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one page that loads nothing else. Also written to `path`."""
        from samebits._checker.reporting.page import page_of

        return _written(page_of(self), path)

    @classmethod
    def from_json(cls, text: str) -> "Report":
        """The inverse of `to_json`."""
        from samebits._checker.reporting.stored import report_from

        return report_from(text)


def concluded(
    operations: list[Finding],
    counts: dict[Verdict, int],
    whole: list[Finding],
    *,
    covered: bool = False,
    **more: Any,
) -> Report:
    """`whole` judges the function's results. If it `covered` them all, nothing is unchecked."""
    counts = {verdict: counts.get(verdict, 0) for verdict in Verdict}
    findings = sorted([*operations, *whole], key=_urgency)
    report = Report(Verdict.UNCHECKED, findings, counts, **more)
    verdicts: list[Verdict] = [v for v in Verdict if counts[v] and v is not Verdict.UNCHECKED]
    verdicts += [finding.verdict for finding in whole]
    if not covered and counts[Verdict.UNCHECKED]:
        verdicts.append(Verdict.UNCHECKED)
    report.verdict = min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.UNCHECKED)
    report.varies_with = report.varies_with.union(*(f.varies_with for f in findings))
    return report


def _written(text: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        write_whole(path, text.encode(errors="backslashreplace"))
    return text


def _urgency(finding: Finding) -> tuple[Any, ...]:
    """Among equals the earlier stays first, because a fault spoils what follows it."""
    return (
        finding.verdict.rank,
        not (finding.verdict is Verdict.UNCHECKED and finding.gist),
        not finding.inaccurate,
        not (finding.ok and "run" in finding.varies_with),
        not (finding.ok and finding.varies_with),
    )
