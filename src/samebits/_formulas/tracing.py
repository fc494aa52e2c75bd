"""Records a formula's steps as data, from which either device makes one kernel."""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from samebits._core.dtypes import DType, scalar_bits
from samebits._formulas.namespace import Formula, Steps, Value
from samebits._plans.work.evaluation import FUNCTIONS
from samebits._plans.work.fusion import Step, Term, Trace
from samebits._primitives.operands import PYTHON_NUMBERS

_ROUNDINGS = {"through_float16", "through_bfloat16"}
ARITHMETIC = {"add", "subtract", "multiply", "divide", "fma", "sqrt", *FUNCTIONS, *_ROUNDINGS}
_SIGNS = {"negative", "abs", "copysign"}
_LOGIC = {"both", "either", "negated"}


class Kind(enum.Enum):
    FLOATS = enum.auto()
    BOOLEANS = enum.auto()
    NUMBER = enum.auto()  # a Python number, whose value each call gives


class Known(NamedTuple):
    """A Python number that the formula is given as it is."""

    value: float
    text: str  # tells apart numbers that compare equal, such as 0.0, -0.0 and False


class Untraceable(Exception):
    """A step would not be in the working type, or would be Python's own arithmetic."""


class _Traced(NamedTuple):
    term: Term
    kind: Kind


class _Tracer(Steps):
    def __init__(self, working_type: DType) -> None:
        self.working_type = working_type
        self.steps: dict[Step, int] = {}  # a repeated step is taken once

    def __getattribute__(self, name: str) -> Any:
        if name in ARITHMETIC or name in _SIGNS or name in _LOGIC:
            return functools.partial(self._take, name)
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        raise Untraceable

    def _traced(self, x: Any) -> _Traced:
        if type(x) is _Traced:
            return x
        if type(x) not in PYTHON_NUMBERS:
            raise Untraceable
        return _Traced(Term("constant", scalar_bits(x, self.working_type)), Kind.NUMBER)

    def _kinds(self, *operands: Any) -> set[Kind]:
        return {self._traced(x).kind for x in operands}

    def _record(self, name: str, operands: tuple[Any, ...], kind: Kind, is_typed: bool) -> _Traced:
        if not is_typed:
            raise Untraceable
        step = Step(name, tuple([self._traced(x).term for x in operands]))
        return _Traced(Term("step", self.steps.setdefault(step, len(self.steps))), kind)

    def _take(self, name: str, *operands: Any) -> _Traced:
        if name in _LOGIC:
            arrays = [x for x in operands if type(x) is not bool]
            return self._record(
                name, operands, Kind.BOOLEANS, self._kinds(*arrays) == {Kind.BOOLEANS}
            )
        kinds = self._kinds(*operands)
        is_typed = kinds == {Kind.FLOATS} if name in _SIGNS else Kind.FLOATS in kinds
        return self._record(name, operands, Kind.FLOATS, is_typed)

    def compare(self, relation: Callable[[Any, Any], Any], x: Any, y: Any) -> _Traced:
        is_typed = self._kinds(x, y) - {Kind.NUMBER} == {Kind.FLOATS}
        return self._record(relation.__name__, (x, y), Kind.BOOLEANS, is_typed)

    def where(self, chosen: Any, x: Any, y: Any) -> _Traced:
        is_typed = self._kinds(x, y) - {Kind.NUMBER} == {Kind.FLOATS}
        is_typed &= self._kinds(chosen) == {Kind.BOOLEANS}
        return self._record("where", (chosen, x, y), Kind.FLOATS, is_typed)

    def beside(self, number: float, x: Any) -> _Traced:
        if self._kinds(x) != {Kind.FLOATS}:
            raise Untraceable
        return _Traced(self._traced(number).term, Kind.FLOATS)

    def is_float64(self, x: Any) -> bool:
        return self.working_type.size == 8


@functools.lru_cache(maxsize=512)
def trace_of(formula: Formula, working_type: DType, *operands: Kind | Known | None) -> Trace | None:
    """None if no kernel can stand for the separate steps. Only `Kind`s count as its operands."""
    tracer = _Tracer(working_type)
    terms = (Term("operand", k) for k in range(len(operands)))
    values = [
        Value(_Traced(next(terms), x), tracer) if isinstance(x, Kind) else x and x.value
        for x in operands
    ]
    try:
        result = formula(*values).raw
    except (Untraceable, TypeError):  # as from a branch on a value; the steps raise a real one
        return None
    if result.term.source != "step" or result.kind is not Kind.FLOATS:
        return None
    trace = Trace(_needed(list(tracer.steps)[: result.term.number + 1]), working_type)
    return trace if trace.operands else None


def _needed(steps: list[Step]) -> tuple[Step, ...]:
    """The last step, and those that it depends on."""
    kept = {len(steps) - 1}
    for k in reversed(range(len(steps))):
        if k in kept:
            kept.update(term.number for term in steps[k].terms if term.source == "step")
    renamed = {Term("step", old): Term("step", new) for new, old in enumerate(sorted(kept))}
    return tuple(
        Step(steps[k].name, tuple([renamed.get(term, term) for term in steps[k].terms]))
        for k in sorted(kept)
    )
