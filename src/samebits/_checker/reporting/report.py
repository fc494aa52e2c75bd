"""The findings on a program, and their forms as text and JSON."""

import dataclasses
import json
import math
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from samebits._checker.reporting.finding import Finding, in_order, listed
from samebits._checker.reporting.verdict import Verdict

FORMAT, VERSION = "samebits report", 1
MOST_UNCHECKED = 0.05
SHOWN = 12  # findings in the text that are not faults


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

    @classmethod
    def of(
        cls,
        operations: list[Finding],
        counts: dict[Verdict, int],
        whole: list[Finding],
        *,
        covered: bool = False,
        **more: Any,
    ) -> "Report":
        """`whole` judges the function's results. If it `covered` them all, nothing is unchecked."""
        counts = {verdict: counts.get(verdict, 0) for verdict in Verdict}
        findings = sorted([*operations, *whole], key=_urgency)
        report = cls(Verdict.UNCHECKED, findings, counts, **more)
        verdicts: list[Verdict] = [v for v in Verdict if counts[v] and v is not Verdict.UNCHECKED]
        verdicts += [finding.verdict for finding in whole]
        if not covered and report.unchecked_share > MOST_UNCHECKED:
            verdicts.append(Verdict.UNCHECKED)
        report.verdict = min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.UNCHECKED)
        report.varies_with = report.varies_with.union(*(f.varies_with for f in findings))
        return report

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
        head = self.verdict.words.capitalize()
        lead = next((f for f in self.findings if f.verdict is self.verdict), None)
        if self.ok and (
            varying := next((f for f in self.findings if f.varies_with and f.ok), None)
        ):
            lead = lead if lead and lead.inaccurate else varying
        if self.verdict is Verdict.EXACT and not (
            lead and (lead.varies_with or lead.key is not None)
        ):
            said = "Exact: every judged operation gave the exact result"
            return f"{said}; {self._left_out or 'there is nothing to do'}."
        if lead is None:
            return (
                "Unchecked: no float operation could be seen; pass reference= to sb.check, which "
                "also sees NumPy and CuPy code, through a function's arguments."
            )
        said = (
            f"for {lead.subject}, {lead.gist}"
            if lead.gist
            else f"{lead.subject} {_predicate(lead)}"
        )
        advice = lead.advice or _plain_advice(lead)
        if self.ok and self._left_out:
            advice += f", but {self._left_out}"
        return f"{head}: {said}; {advice}."

    @property
    def _left_out(self) -> str | None:
        unchecked = [f for f in self.findings if f.verdict is Verdict.UNCHECKED]
        if not unchecked or any(f.key is not None and not f.varies_with for f in self.findings):
            return None  # a reference has covered them
        more = f" and {len(unchecked) - 1:,} more" if unchecked[1:] else ""
        return f"{unchecked[0].subject}{more} could not be judged"

    @property
    def coverage(self) -> str:
        total = sum(self.counts.values())
        parts = ", ".join(
            f"{count:,} {verdict.words}" for verdict, count in self.counts.items() if count
        )
        seen = (
            f"{total:,} float operation{'s' * (total != 1)}: {parts}"
            if total
            else "No float operation was seen"
        )
        return f"{seen}. The share left unchecked is {self.unchecked_share:.1%}."

    def __str__(self) -> str:
        notable = [f for f in self.findings if f.verdict is not Verdict.EXACT or f.varies_with]
        faults = sum(f.verdict.rank < Verdict.UNCHECKED.rank for f in notable)
        shown = notable[: max(faults, SHOWN)]
        plain = [f for f in shown[1:] if f.ok and not (f.inaccurate or f.varies_with)]
        lines = [f.headline for f in plain]
        if len(notable) > len(shown):
            lines.append(f"The JSON and HTML forms have {len(notable) - len(shown):,} more places.")
        blocks = [self.summary, *map(str, shown[: len(shown) - len(plain)]), "\n".join(lines)]
        closing = [self.coverage] if sum(self.counts.values()) or not self.findings else []
        closing += (
            [f"The results vary with {listed(self.varies_with)}."] if self.varies_with else []
        )
        if self.batch_sweep:
            sizes = [trial.size for trial in self.batch_sweep]
            closing.append(
                f"The sweep tried {len(sizes)} batch sizes from {min(sizes):,} to {max(sizes):,}."
            )
        return "\n\n".join(filter(None, [*blocks, "\n".join([*closing, *self.notes])]))

    def to_data(self) -> dict[str, Any]:
        data = {
            "format": FORMAT,
            "version": VERSION,
            "verdict": self.verdict,
            "ok": self.ok,
            "summary": self.summary,
            "varies_with": in_order(self.varies_with),
            "unchecked_share": self.unchecked_share,
            "least_failing_batch": self.least_failing_batch,
            "counts": self.counts,
            "findings": [finding.to_data() for finding in self.findings],
            "batch_sweep": [trial._asdict() for trial in self.batch_sweep],
            "notes": self.notes,
        }
        plain: dict[str, Any] = json.loads(json.dumps(data), parse_constant=lambda _: None)
        return plain

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """The report as JSON, in which an infinite number is null. Also written to `path`."""
        return _written(json.dumps(self.to_data(), indent=2), path)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report as one page that loads nothing else. Also written to `path`."""
        from samebits._checker.reporting.page import page_of

        return _written(page_of(self), path)

    @classmethod
    def from_json(cls, text: str) -> "Report":
        """The inverse of `to_json`."""
        try:
            data = json.loads(text)
            if data["format"] != FORMAT or data["version"] != VERSION:
                raise ValueError(f"it has the format {data['format']!r}, version {data['version']}")
            return cls(
                Verdict(data["verdict"]),
                list(map(Finding.from_data, data["findings"])),
                {Verdict(name): count for name, count in data["counts"].items()},
                set(data["varies_with"]),
                [
                    BatchTrial(
                        t["size"],
                        Verdict(t["verdict"]),
                        math.inf if t["max_ulps"] is None else t["max_ulps"],
                    )
                    for t in data["batch_sweep"]
                ],
                data["notes"],
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ValueError(
                f"This is not a report of version {VERSION} ({error}). Pass what to_json gave, and "
                "upgrade samebits if a later release wrote it."
            ) from None


def _written(text: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")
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


def _predicate(finding: Finding) -> str:
    size = f" from a batch size of {finding.batch_size:,}" if finding.batch_size else ""
    if finding.verdict is Verdict.WRONG:
        where = finding.pattern and finding.pattern.partition(" (")[0].partition(", the first")[0]
        return f"gives a result that no rounding explains{size}{f' ({where})' if where else ''}"
    if finding.verdict is Verdict.REDUCED_PRECISION:
        what = (
            "flushes subnormal numbers"
            if finding.precision == "flushed_subnormals"
            else f"computes in {finding.precision}"
        )
        return f"{what}{size}".replace("tf32", "TF32")
    if finding.verdict is Verdict.UNCHECKED:
        return "could not be judged"
    if finding.inaccurate:
        return "is only rounding, but far less accurate than it could be"
    if finding.varies_with:
        return f"varies with {listed(finding.varies_with)}, by no more than rounding"
    return "is off by no more than rounding" if finding.verdict is Verdict.ROUNDING else "is exact"


def _plain_advice(finding: Finding) -> str:
    if finding.varies_with:
        return "there is no bug, and samebits would give the same bits every time"
    return "there is nothing to do" if finding.verdict is Verdict.EXACT else "no bug was found"
