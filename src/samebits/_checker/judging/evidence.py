"""A judgement written up as a finding: the worst element, and where the bad ones lie."""

import math
from typing import Any

import numpy as np

from samebits._arrays import HostArray
from samebits._arrays.bit_patterns import spell
from samebits._arrays.diff import diff
from samebits._checker import array_ops as ops
from samebits._checker.judging.judgement import Judgement, careful_arithmetic
from samebits._checker.judging.measure import Measure
from samebits._checker.reporting.advice import Cures, advice_on
from samebits._checker.reporting.finding import Element, Finding
from samebits._checker.reporting.verdict import Verdict
from samebits._core.array import Array
from samebits._core.dtypes import BY_NAME, FLOAT32, complex_for

HISTOGRAM_SAMPLE = 1 << 14
MAP_ROWS, MAP_COLUMNS = 24, 48
_LOCATED = (Verdict.WRONG, Verdict.UNCHECKED)


def finding_of(
    judgement: Judgement,
    operation: str,
    result: Array,
    cures: Cures | None = None,
    *,
    in_parts: bool = False,
) -> Finding:
    """A result `in_parts` is complex. The last index of an element then says which part it is."""
    dtype = ops.type_of(result)
    finding = Finding(
        judgement.verdict,
        operation,
        judgement.explanation,
        dtype=(complex_for(dtype) if in_parts else dtype).name,
        shape=tuple(result.shape[: result.ndim - in_parts]),
        max_ulps=judgement.max_ulps,
        inaccurate=judgement.inaccurate,
        precision=judgement.precision,
    )
    finding.advice = advice_on(finding, cures or Cures())
    if judgement.measure:
        with careful_arithmetic():
            measure, right = judgement.measure(), ops.flat(judgement.right)
            finding.worst = _worst(measure, right)
            finding.histogram = _histogram(measure.found, right)
            measure = judgement.sharper or measure
            finding.error_map = _error_map(measure)
            if judgement.verdict in _LOCATED and not measure.holds and len(measure.found) > 1:
                bad = measure.excess > 1
                places = ops.host(bad).reshape(measure.shape)
                places = places.any(-1) if in_parts else places
                if places.size > 1:
                    finding.pattern = pattern_of(places, ops.host(ops.wide(measure.found[bad])))
    return finding


def _worst(measure: Measure, right: Array) -> Element:
    place = int(measure.excess.argmax())
    if measure.most <= 0:  # every element is within its last rounding, or has no bound to use
        place = int(ops.cast(measure.found != right, FLOAT32).argmax())
    one = slice(place, place + 1)
    found, wanted = ops.host(measure.found[one]), ops.host(right[one])
    value = ops.wide(measure.value[one])
    bound = measure.bound(one) + measure.last_rounding(abs(value))
    error = float(abs(ops.wide(measure.found[one]) - value)[0])
    return Element(
        measure.index_of(place),
        _spelled(found),
        _spelled(wanted),
        ulps=float(ops.ulps_between(found, wanted)[0]),
        error=math.inf if math.isnan(error) else error,
        bound=math.inf if math.isnan(float(bound[0])) else float(bound[0]),
    )


def _spelled(x: Any) -> str:
    return spell(int(x.view(f"u{x.itemsize}")[0]), x.dtype)


def _histogram(found: Array, right: Array) -> tuple[int, ...]:
    step = len(found) // HISTOGRAM_SAMPLE | 1
    ulps = ops.ulps_between(*(np.ascontiguousarray(ops.host(x[::step])) for x in (found, right)))
    return tuple(np.bincount(np.frexp(np.minimum(ulps, 2.0**31))[1]).tolist())


def _error_map(measure: Measure) -> tuple[tuple[float, ...], ...]:
    """All axes but the last are the rows. Every element is in some block."""
    grid = measure.excess.reshape(-1, measure.shape[-1] if measure.shape else 1)
    for most in (MAP_ROWS, MAP_COLUMNS):
        step = -(-len(grid) // most)
        whole = len(grid) // step * step
        blocks = measure.xp.amax(grid[:whole].reshape(-1, step, grid.shape[1]), 1)
        rest = [measure.xp.amax(grid[whole:], 0)[None]] if whole < len(grid) else []
        grid = measure.xp.concatenate([blocks, *rest]).T
    cells = np.clip(ops.host(grid).astype(np.float64), 0, 1e9)
    return tuple(map(tuple, np.round(cells, 3).tolist()))


def pattern_of(bad: HostArray, values: HostArray) -> str:
    """Such as "all rows from 2,097,152"."""
    count = int(bad.sum())
    axes, usual = range(bad.ndim), {1: ["elements"], 2: ["rows", "columns"]}
    nouns = usual.get(bad.ndim) or [f"axis {k} at indices" for k in axes]
    hit = [np.flatnonzero(bad.any(axis=tuple(k for k in axes if k != axis))) for axis in axes]
    spans = list(map(_span, hit, bad.shape, nouns))
    filled = count / math.prod(size for _, size in spans)
    where = ", ".join(text for text, _ in spans if text)
    if count == 1:
        text = f"only {[int(places[0]) for places in hit]}"
    elif filled >= 0.9:
        text = f"all {where or 'of them'}" + ("" if filled == 1 else f", but for {1 - filled:.2%}")
    else:
        first = [int(k) for k in np.unravel_index(int(bad.argmax()), bad.shape)]
        text = f"scattered{f' within {where}' if where else ''}, the first at {first}"
    kinds = {"zero": values == 0, "NaN": np.isnan(values), "infinite": np.isinf(values)}
    alike = "".join(f", each {kind}" for kind, which in kinds.items() if which.all())
    return f"{text} ({count:,} of {bad.size:,}{alike})"


def _span(places: HostArray, extent: int, noun: str) -> tuple[str, int]:
    """Words for some places along an axis, and how many places those words cover."""
    first, last = int(places[0]), int(places[-1])
    step = int(np.gcd.reduce(np.diff(places))) if len(places) > 2 else 1
    size = (last - first) // step + 1
    if step > 1:
        return f"{noun} {first:,} to {last:,} in steps of {step:,}", size
    if size == extent:
        return "", size
    if size == 1:
        return f"of {noun.replace('indices', 'index').removesuffix('s')} {first:,}", size
    return f"{noun} {f'from {first:,}' if last == extent - 1 else f'{first:,} to {last:,}'}", size


def judged_integers(name: str, found: Any, right: Any) -> Finding:
    found, right = ops.host(found), ops.host(right)
    finding = Finding(
        Verdict.EXACT, name, "Every element is exact.", dtype=found.dtype.name, shape=found.shape
    )
    if (bad := np.asarray(found != right)).any():
        if found.dtype.name in BY_NAME and found.dtype == right.dtype:
            finding.max_ulps = diff(found, right).max_ulps
        index = tuple(map(int, np.unravel_index(bad.argmax(), bad.shape)))
        finding.verdict, finding.advice = Verdict.WRONG, "look for the bug in the code that made it"
        finding.explanation = (
            f"Integers are not rounded, but {f'element {list(index)}' if index else 'it'} is "
            f"{found[index]} and not {right[index]}."
        )
        finding.pattern = pattern_of(bad, found[bad].astype(np.float64)) if bad.size > 1 else None
    return finding
