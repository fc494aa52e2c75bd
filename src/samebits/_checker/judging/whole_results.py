"""A function's results, each against another computation of the same thing."""

import functools
from typing import Any

from samebits._arrays.parts import is_complex
from samebits._checker import array_ops as ops
from samebits._checker.judging.baseline import Baseline, NearBaseline
from samebits._checker.judging.evidence import finding_of, judged_integers
from samebits._checker.judging.judgement import judge_claim
from samebits._checker.judging.objections import Comparison
from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict
from samebits._core.array import Array

REFERENCE = "the reference"


def compare(
    results: dict[str, Any],
    baseline: Baseline,
    allow: frozenset[str],
    against: str,
    *,
    closely: bool = False,
) -> list[Finding]:
    """One finding for each result. `against` names the other computation.

    Look `closely` where that is another algorithm, whose steps may not have been judged.
    """
    findings = []
    for key, found in results.items():
        name, in_parts, shape = f"the result{key}", is_complex(found), tuple(found.shape)
        found, right = ops.in_parts(ops.for_judging(found)), baseline.results.get(key)
        if right is not None and baseline.is_complex(key) != in_parts:
            gist = f"only one of it and {against} is complex"
            text, advice = f"Only one of it and {against} is complex.", "give both the same type"
            finding = Finding(Verdict.UNCHECKED, name, text, advice, gist=gist)
        elif right is None or right.shape != found.shape:
            has = "no such result"
            if right is not None:
                has = f"the shape {tuple(right.shape[: right.ndim - in_parts])}"
            text = f"It has the shape {shape}, and {against} has {has}."
            finding = Finding(Verdict.WRONG, name, text, gist=f"{against} has {has}")
        elif ops.type_of(found).is_float:
            judgement = judge_claim(found, NearBaseline(baseline, key, found), allow=allow)
            finding = finding_of(judgement, name, found, in_parts=in_parts)
            is_wrong, is_reference = finding.verdict is Verdict.WRONG, against == REFERENCE
            if finding.verdict is Verdict.UNCHECKED:
                finding.advice = "compare the two in a wider type, where rounding is smaller"
            comparison = functools.partial(Comparison, found, baseline, key)
            if closely and finding.verdict in (Verdict.ROUNDING, Verdict.UNCHECKED):
                if objection := comparison(finding.precision).objection(is_reference=is_reference):
                    finding.verdict, finding.gist, finding.explanation, finding.advice = objection
            elif is_wrong and baseline.was_refused and not any(baseline.nearby):
                finding.verdict, finding.advice = Verdict.UNCHECKED, "compare the two yourself"
                finding.explanation = (
                    "They differ, but arguments moved by an ulp are refused, so there is no "
                    "yardstick."
                )
            elif is_wrong and is_reference and comparison(None).is_noise_beside_zero():
                finding.verdict = Verdict.UNCHECKED
                finding.gist = "it is tiny beside the arguments, and zeros give no yardstick"
                finding.advice = "compare the two sides, in place of their difference with zero"
                finding.explanation = "It may be what rounding leaves of a zero."
            text = finding.explanation
            finding.explanation = f"Against {against}: {text[0].lower()}{text[1:]}"
        else:
            finding = _integers(name, key, found, baseline, against == REFERENCE)
        finding.key = key
        if finding.verdict is Verdict.WRONG:
            finding.advice = "look for the bug in the code that makes this result"
        findings.append(finding)
    return findings


def _integers(name: str, key: str, found: Array, baseline: Baseline, is_reference: bool) -> Finding:
    finding = judged_integers(name, found, baseline.results[key])
    if not finding.ok and baseline.has_floats:
        # A choice between near-equal floats can go either way, but only rarely.
        right = ops.host(baseline.results[key])
        differing = int((ops.host(found) != right).sum())
        moved = [
            int((ops.host(r[key]) != right).sum())
            for r in baseline.nearby
            if key in r and r[key].shape == right.shape
        ]
        if is_reference and right.size < 20 * differing <= 20 * 64 * max(moved, default=0):
            finding.verdict, finding.advice = Verdict.UNCHECKED, "compare them where nothing ties"
            finding.explanation += " But many also change when the arguments move by an ulp."
        elif differing <= 64 * max(moved, default=0):
            finding.verdict, finding.advice, finding.pattern = Verdict.ROUNDING, "", None
            finding.explanation = (
                "These integers differ, as they also do when the arguments move by an ulp."
            )
        elif differing * 1000 <= right.size:
            finding.verdict = Verdict.UNCHECKED
            finding.advice = "see whether their floats nearly tie"
            finding.explanation += " So few could be choices between near-equal floats."
    return finding
