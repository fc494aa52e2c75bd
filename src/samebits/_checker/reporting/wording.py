"""A report in words."""

from samebits._checker.reporting.finding import Finding, headline, listed, subject, words
from samebits._checker.reporting.outcome import Outcome
from samebits._checker.reporting.verdict import Verdict

SHOWN = 12  # findings in the text that are not faults


def summary(report: Outcome) -> str:
    head = words(report.verdict).capitalize()
    lead = next((f for f in report.findings if f.verdict is report.verdict), None)
    varying = next((f for f in report.findings if f.varies_with and f.ok), None)
    if report.ok and varying:
        lead = lead if lead and lead.inaccurate else varying
    if report.verdict is Verdict.EXACT and not (
        lead and (lead.varies_with or lead.key is not None)
    ):
        said = "Exact: every judged operation gave the exact result"
        return f"{said}; {_left_out(report) or 'there is nothing to do'}."
    if lead is None:
        return (
            "Unchecked: no float operation could be seen; give sb.check a function of NumPy or "
            "CuPy arrays, or a trusted function to compare with, as reference=."
        )
    said = (
        f"for {subject(lead)}, {lead.gist}" if lead.gist else f"{subject(lead)} {_predicate(lead)}"
    )
    advice = lead.advice or _plain_advice(lead)
    if report.ok and _left_out(report):
        advice += f", but {_left_out(report)}"
    return f"{head}: {said}; {advice}."


def _left_out(report: Outcome) -> str | None:
    unchecked = [f for f in report.findings if f.verdict is Verdict.UNCHECKED]
    if not unchecked or any(f.key is not None and not f.varies_with for f in report.findings):
        return None  # a reference has covered them
    more = f" and {len(unchecked) - 1:,} more" if unchecked[1:] else ""
    return f"{subject(unchecked[0])}{more} could not be judged"


def coverage(report: Outcome) -> str:
    total = sum(report.counts.values())
    parts = ", ".join(
        f"{count:,} {words(verdict)}" for verdict, count in report.counts.items() if count
    )
    seen = "No float operation was seen"
    if total:
        seen = f"{total:,} float operation{'s' * (total != 1)}: {parts}"
    return f"{seen}. The share left unchecked is {report.unchecked_share:.1%}."


def notable_in(report: Outcome) -> list[Finding]:
    return [f for f in report.findings if f.verdict is not Verdict.EXACT or f.varies_with]


def report_text(report: Outcome) -> str:
    notable = notable_in(report)
    faults = sum(finding.verdict.is_fault for finding in notable)
    shown = notable[: max(faults, SHOWN)]
    plain = [f for f in shown[1:] if f.ok and not (f.inaccurate or f.varies_with)]
    lines = [headline(f) for f in plain]
    if len(notable) > len(shown):
        lines.append(f"The JSON and HTML forms have {len(notable) - len(shown):,} more places.")
    blocks = [summary(report), *map(str, shown[: len(shown) - len(plain)]), "\n".join(lines)]
    closing = [coverage(report)] if sum(report.counts.values()) or not report.findings else []
    if report.varies_with:
        closing.append(f"The results vary with {listed(report.varies_with)}.")
    if report.batch_sweep:
        sizes = [trial.size for trial in report.batch_sweep]
        closing.append(
            f"The sweep tried {len(sizes)} batch sizes from {min(sizes):,} to {max(sizes):,}."
        )
    return "\n\n".join(filter(None, [*blocks, "\n".join([*closing, *report.notes])]))


def _predicate(finding: Finding) -> str:
    size = f" from a batch size of {finding.batch_size:,}" if finding.batch_size else ""
    if finding.verdict is Verdict.WRONG:
        where = finding.pattern and finding.pattern.partition(" (")[0].partition(", the first")[0]
        return f"gives a result that no rounding explains{size}{f' ({where})' if where else ''}"
    if finding.verdict is Verdict.REDUCED_PRECISION:
        if finding.precision == "flushed_subnormals":
            return f"flushes subnormal numbers{size}"
        return f"computes in {finding.precision}{size}".replace("tf32", "TF32")
    if finding.verdict is Verdict.UNCHECKED:
        return "could not be judged"
    if finding.inaccurate:
        return "is only rounding, but far less accurate than it could be"
    if finding.varies_with:
        return f"varies with {listed(finding.varies_with)}, by no more than rounding"
    return "is off by no more than rounding" if finding.verdict is Verdict.ROUNDING else "is exact"


def _plain_advice(finding: Finding) -> str:
    is_settled = finding.verdict is Verdict.EXACT and not finding.varies_with
    return "there is nothing to do" if is_settled else "no bug was found"
