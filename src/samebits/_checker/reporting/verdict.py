"""The verdicts, and the names of the reduced precisions."""

import enum
from collections.abc import Iterable


class Verdict(enum.StrEnum):
    """Worst first."""

    WRONG = "wrong"
    REDUCED_PRECISION = "reduced_precision"
    UNCHECKED = "unchecked"
    ROUNDING = "rounding"
    EXACT = "exact"

    @property
    def ok(self) -> bool:
        return self in (Verdict.ROUNDING, Verdict.EXACT)

    @property
    def is_fault(self) -> bool:
        return self in (Verdict.WRONG, Verdict.REDUCED_PRECISION)

    @property
    def rank(self) -> int:
        """From 0, for the worst."""
        return _RANKS[self]


_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}

PRECISIONS = ("tf32", "bfloat16", "float16", "float32", "flushed_subnormals")
REDUCED_UNITS = {"tf32": 2.0**-10, "bfloat16": 2.0**-8, "float16": 2.0**-11, "float32": 2.0**-24}


def worst_of(verdicts: Iterable[Verdict], default: Verdict = Verdict.EXACT) -> Verdict:
    return min(verdicts, key=_RANKS.__getitem__, default=default)


def allowed_precisions(allow: str | Iterable[str]) -> frozenset[str]:
    names = frozenset(str(name).lower() for name in ([allow] if isinstance(allow, str) else allow))
    if unknown := names.difference(PRECISIONS):
        raise ValueError(
            f"{min(unknown)!r} is not a reduced precision that can be allowed. "
            f"Choose from {', '.join(PRECISIONS)}."
        )
    return names
