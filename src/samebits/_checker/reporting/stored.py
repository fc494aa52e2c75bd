"""A report's stored form. People keep it, so any change needs a new version."""

import dataclasses
import json
import math
from typing import Any, TypeVar

from samebits._arrays.leaves import MAX_DEPTH, refuse_cycles
from samebits._checker.reporting.finding import Element, Finding, in_order
from samebits._checker.reporting.outcome import BatchTrial, Outcome
from samebits._checker.reporting.verdict import Verdict
from samebits._checker.reporting.wording import summary

FORMAT, VERSION = "samebits report", 1
Kind = TypeVar("Kind", bound=Outcome)


def json_of(report: Outcome) -> str:
    data = {
        "format": FORMAT,
        "version": VERSION,
        "verdict": report.verdict,
        "ok": report.ok,
        "summary": summary(report),
        "varies_with": in_order(report.varies_with),
        "unchecked_share": report.unchecked_share,
        "least_failing_batch": report.least_failing_batch,
        "counts": report.counts,
        "findings": [_data_of(finding) for finding in report.findings],
        "batch_sweep": [trial._asdict() for trial in report.batch_sweep],
        "notes": report.notes,
    }
    return json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), indent=2)


def report_from(text: str, kind: type[Kind]) -> Kind:
    try:
        try:
            data = json.loads(text)
        except RecursionError:
            raise ValueError(f"it is nested over {MAX_DEPTH} deep") from None
        refuse_cycles(data, "from_json", "the text")
        if data["format"] != FORMAT or data["version"] != VERSION:
            raise ValueError(f"it has the format {data['format']!r}, version {data['version']}")
        return kind(
            Verdict(data["verdict"]),
            list(map(_finding_from, data["findings"])),
            {Verdict(name): count for name, count in data["counts"].items()},
            set(data["varies_with"]),
            [
                BatchTrial(t["size"], Verdict(t["verdict"]), _number(t["max_ulps"]))
                for t in data["batch_sweep"]
            ],
            data["notes"],
        )
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"This is not a report of version {VERSION} ({error}). Pass what to_json gave, and "
            "upgrade samebits if a later release wrote it."
        ) from None


def _data_of(finding: Finding) -> dict[str, Any]:
    data = {f.name: getattr(finding, f.name) for f in dataclasses.fields(finding) if f.repr}
    worst = finding.worst and dataclasses.asdict(finding.worst)
    return data | {"varies_with": in_order(finding.varies_with), "worst": worst}


def _finding_from(data: dict[str, Any]) -> Finding:
    worst = data["worst"] and Element(
        tuple(data["worst"]["index"]),
        *(data["worst"][name] for name in ("found", "right")),
        *(_number(data["worst"][name]) for name in ("ulps", "error", "bound")),
    )
    restored: dict[str, Any] = {
        "verdict": Verdict(data["verdict"]),
        "shape": None if data["shape"] is None else tuple(data["shape"]),
        "max_ulps": _number(data["max_ulps"]),
        "varies_with": set(data["varies_with"]),
        "worst": worst,
        "histogram": tuple(data["histogram"]),
        "error_map": tuple(map(tuple, data["error_map"])),
    }
    return Finding(**data | restored)


def _number(value: float | None) -> float:
    return math.inf if value is None else value  # JSON has no infinity
