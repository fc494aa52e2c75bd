"""What a comparison's wide bound would let through: a bias, a loss of small elements, or anything
at all where the other result is itself unstable. Each test is for a difference inside that bound.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging.baseline import NARROW, Baseline, typical_size
from samebits._checker.judging.judgement import careful_arithmetic
from samebits._checker.judging.measure import PLAIN_ERROR
from samebits._checker.reporting.verdict import REDUCED_UNITS, Verdict
from samebits._core.array import Array

FEWEST = 16  # elements, for one sign among their errors to be more than chance
FEWEST_ALIKE = 4  # if those are nearly equal too
ONE_SIGNED = 0.8  # the mean error over the mean of its sizes
# Multiples of half an ulp, by which rounding a shared term or factor moves every element alike.
DOUBTFUL_BIAS, WRONG_BIAS, DOUBTFUL_WIDE_BIAS = 1.5, 3, 32
LONG_ROW = 1024


class Objection(NamedTuple):
    verdict: Verdict
    gist: str
    explanation: str
    advice: str = "compare the two in a wider type, where rounding is smaller"


class Comparison:
    """Of one result with its baseline, on their finite elements, as float64 on the host."""

    def __init__(self, result: Array, baseline: Baseline, key: str, precision: str | None) -> None:
        """`precision` is a reduced one that was allowed, and seems to be at work."""
        self._baseline, self._key, self._shape = baseline, key, tuple(result.shape)
        found, right = _flat(result), _flat(baseline.results[key])
        self._kept = np.isfinite(found) & np.isfinite(right)
        self._found, self._right = found[self._kept], right[self._kept]
        self._is_stored_narrow = _coarsest([result]) > NARROW
        self._error = self._found - self._right
        self._arguments = baseline.floats()
        self._unit = max(
            baseline.unit,
            REDUCED_UNITS.get(precision or "", 0),
            _coarsest((result, baseline.results[key], *self._arguments)),
        )

    def objection(self, *, is_reference: bool) -> Objection | None:
        with careful_arithmetic():
            if not self._error.any():
                return None
            others = (self._unstable(), self._small_elements()) if is_reference else ()
            found = filter(None, (self._bias(), *others))
            return min(found, key=lambda objection: objection.verdict.rank, default=None)

    def is_noise_beside_zero(self) -> bool:
        """Zeros that never move give no yardstick, though a sum that cancels leaves its errors."""
        if self._right.any() or not self._kept.all() or any(map(np.any, self._moves())):
            return False
        sizes = (ops.finite_part(abs(_flat(x))).max(initial=0) for x in self._arguments)
        noise = min(2048 * self._unit, PLAIN_ERROR) * max(sizes, default=0)
        return bool(abs(self._found).max() <= noise)

    def _moves(self) -> list[Any]:
        nearby = [results.get(self._key) for results in self._baseline.nearby]
        fitting = [x for x in nearby if x is not None and tuple(x.shape) == self._shape]
        return [ops.finite_part(_flat(x)[self._kept] - self._right) for x in fitting]

    def _unstable(self) -> Objection | None:
        sizes = np.maximum(abs(self._right), typical_size(abs(self._right)))
        plain = min(max(PLAIN_ERROR, 128 * self._unit), 0.5)
        if (abs(self._error) <= plain * sizes).all():
            return None
        norm = np.linalg.norm(self._right)
        moved = [abs(np.linalg.norm(self._right + move) - norm) for move in self._moves()]
        if moved and max(moved) <= 256 * self._unit * norm and self._unit < NARROW:
            if abs(np.linalg.norm(self._found) - norm) > PLAIN_ERROR * norm > 0:
                return Objection(
                    Verdict.WRONG,
                    "its norm is not the reference's",
                    f"Its norm is {np.linalg.norm(self._found):.6g}, and the reference's stays "
                    f"{norm:.6g} when the arguments move by an ulp.",
                )
        else:  # both may be only the noise that is left of a zero, as a residual is
            scale = max((typical_size(abs(_flat(x))) for x in self._arguments), default=0)
            if max(abs(self._right).max(), abs(self._found).max()) <= 256 * self._unit * scale:
                return None
        return Objection(
            Verdict.UNCHECKED,
            "it differs plainly, but the reference is too unstable to say that it is wrong",
            "They differ plainly, but the yardstick is too wide to say: the reference itself "
            "changes much when the arguments move by an ulp.",
            "compare a quantity that rounding cannot change, such as a product of the factors",
        )

    def _bias(self) -> Objection | None:
        """Roundings have either sign, so their mean is far smaller than each."""
        unit, count = self._unit, len(self._error)
        alike = unit > NARROW and 4 * self._error.std() < abs(self._error.mean())
        if count < (FEWEST_ALIKE if alike else FEWEST):
            return None
        half_ulp = unit * np.ldexp(0.5 * (self._right != 0), np.frexp(self._right)[1]).mean()
        if unit > NARROW and not self._is_stored_narrow:  # its last steps rounded nothing so far
            half_ulp /= 2
        # Several rounded constants can scale a result, so that needs twice the room.
        for signs, room, (up, down) in (
            (1, 1, ("above", "below")),
            (np.sign(self._right), 2, ("larger in size than", "smaller in size than")),
        ):
            bias = (self._error * signs).mean()
            least = room * (DOUBTFUL_BIAS if unit > NARROW else DOUBTFUL_WIDE_BIAS)
            if abs(bias) < ONE_SIGNED * abs(self._error).mean() or abs(bias) <= least * half_ulp:
                continue
            shared = max([half_ulp, *(2 * abs((move * signs).mean()) for move in self._moves())])
            if abs(bias) <= least * shared:
                continue
            # All of a model's outputs for one input share the errors of its hidden layers.
            one_row = self._baseline.unit > NARROW and self._shape[-1] >= max(
                LONG_ROW, len(self._error) / 2
            )
            is_wrong = unit > NARROW and abs(bias) > room * WRONG_BIAS * shared and not one_row
            side = up if bias > 0 else down
            gist = f"its elements are {abs(bias):.3g} {side} the other's on average"
            return Objection(
                Verdict.WRONG if is_wrong else Verdict.UNCHECKED,
                gist,
                f"The errors have one sign: {gist}, where rounding a term that they share "
                f"gives about {shared:.3g}.",
            )
        return None

    def _small_elements(self) -> Objection | None:
        """The bound allows each the errors of a typical one, but some are stable by themselves."""
        sizes, errors = abs(self._right), abs(self._error)
        off = errors > PLAIN_ERROR * sizes
        if self._unit > NARROW or not off.any() or not (moves := self._moves()):
            return None
        moved = abs(np.array(moves)).max(0)
        # What is only noise can stay as it is by chance, but cannot move by only a little.
        lost = off & (moved > 0) & (moved * 2**15 < np.minimum(sizes, errors))
        if not lost.any():
            return None
        return Objection(
            Verdict.UNCHECKED,
            f"{lost.sum():,} of its small elements differ plainly",
            f"{lost.sum():,} small elements differ by far more than rounding the arguments moves "
            "them, though by little beside the others.",
            "compare the small elements alone, if they matter",
        )


def _flat(x: Array) -> Any:
    return ops.wide(ops.host(x)).reshape(-1)


def _coarsest(arrays: Iterable[Any]) -> float:
    types = map(ops.type_of, arrays)
    return max((ops.unit_of(dtype) for dtype in types if dtype.is_float), default=0.0)
