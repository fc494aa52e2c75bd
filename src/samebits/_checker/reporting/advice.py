"""What to do about a finding. It promises only what is known to work for that operation."""

from typing import NamedTuple

from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict

UNDER_THE_MODE = "run it under sb.reproducible()"
JUDGE_WHOLE = "judge that code against a trusted function, with sb.check(..., reference=)"


class Cures(NamedTuple):
    """What an operation's library offers."""

    samebits: str = ""  # how samebits would compute it, if it can
    tf32: str = "turn TF32 off in the code that computes it"
    flushed_subnormals: str = "scale the values up"


def advice_on(finding: Finding, cures: Cures, *, has_reproducer: bool = False) -> str:
    if finding.verdict is Verdict.WRONG:
        if has_reproducer:
            return "save its reproducer and report it to the makers of that kernel"
        return "look for the bug in the code that computes it"
    if finding.verdict is Verdict.REDUCED_PRECISION:
        cure = cures._asdict().get(finding.precision or "") or cures.samebits
        cure = cure or "use a kernel that keeps more digits in its steps"
        return f"{cure}, or allow {finding.precision} if that is meant"
    if finding.verdict is Verdict.UNCHECKED:
        return f"{cures.samebits}, or {JUDGE_WHOLE}" if cures.samebits else JUDGE_WHOLE
    if finding.inaccurate:
        wider = [] if finding.dtype in ("float64", "complex128") else ["compute it in a wider type"]
        return ", or ".join(filter(None, [cures.samebits, *wider])) or "no bug was found"
    if finding.varies_with and cures.samebits:
        return f"no bug was found, and to get the same bits from this operation, {cures.samebits}"
    return ""
