"""Writes a row program as the C++ that _kernels/cuda/row_formula.cu expects."""

import functools
from collections.abc import Iterable

from samebits._core.dtypes import FLOAT32
from samebits._plans.work.evaluation import FUNCTIONS
from samebits._plans.work.fusion import Term
from samebits._plans.work.row_formula import REDUCTIONS, RowProgram, RowStep
from samebits._plans.work.window import NO_WINDOW, squared, window_of

SHARE = 8  # the elements that a thread loads at once
BLOCKS_EACH = 4  # on a multiprocessor

# Whether it is a maximum, and the one or two factors of its terms.
Total = tuple[bool, tuple[Term, ...]]


def _totals_of(step: RowStep) -> list[Total]:
    squares = [(False, step.terms * 2)] if step.name == "var" else []
    return [(step.name == "largest", step.terms), *squares]


def _listed(items: Iterable[object]) -> str:
    return "{" + ",".join(map(str, items)) + "}"


class Source:
    def __init__(self, program: RowProgram, is_nested: bool) -> None:
        self._program = program
        self._steps = {Term("step", k): step for k, step in enumerate(program.steps)}
        values = [Term("operand", k) for k in range(len(program.input_types))]
        values += [Term("constant", k) for k in range(program.numbers)]
        values += [term for term in self._steps if not program.varies(term)]
        self._places = {term: k for k, term in enumerate(values)}
        passes = range(program.last_pass + 1)
        self._totals = [
            list(dict.fromkeys(t for x in self._found_by(k) for t in _totals_of(self._steps[x])))
            for k in passes
        ]
        self.values, self.most_totals = len(values), max(map(len, self._totals))
        before, last = (self._functions(self._element_steps(k)) for k in passes[-2:])
        self.held = last[0] if len(last) == 1 and last[0] in before else None
        self._results = max(2 * self.most_totals + bool(self.held), len(program.outputs))
        self.text = self._constants(is_nested) + "".join(map(self._pass, passes))
        if self.held:
            self.text += self._pass(program.last_pass, self.held)

    def _found_by(self, index: int) -> list[Term]:
        """The reductions of one pass."""
        reductions = [term for term, step in self._steps.items() if step.name in REDUCTIONS]
        return [term for term in reductions if self._program.passes_before(term) == index + 1]

    def _constants(self, is_nested: bool) -> str:
        program, window = self._program, window_of((FLOAT32, FLOAT32))
        has_variance = any(step.name == "var" for step in program.steps)
        constants = {
            "kShare": SHARE,
            "kBlocksEach": BLOCKS_EACH,
            "kIsNested": int(is_nested),
            "kInputs": len(program.input_types),
            "kInputTypes[]": _listed(dtype.code for dtype in program.input_types),
            "kVarying": sum(flag << k for k, flag in enumerate(program.varying)),
            "kNumbers": program.numbers,
            "kRowValues": self.values,
            "kResults": self._results,
            "kCanHold": int(bool(self.held)),
            "kLastPass": program.last_pass,
            "kOutputs": len(program.outputs),
            "kOutputTypes[]": _listed(dtype.code for _, dtype in program.outputs),
            "kOutputValues[]": _listed(self._places.get(term, -1) for term, _ in program.outputs),
            "kWritesElements": int(program.writes_elements),
            "kHasMean": int(any(step.name == "mean" for step in program.steps)),
            "kHasNarrowSums": int(any(step.dtype is not FLOAT32 for step in program.steps)),
            "kSumBase": window.base,
            "kSumWords": window.words,
            "kSquaresWords": (squared(window) if has_variance else NO_WINDOW).words,
        }
        return f"constexpr int {','.join(f'{name}={value}' for name, value in constants.items())};"

    def _spelled(self, term: Term) -> str:
        return str(term) if self._program.varies(term) else f"r[{self._places[term]}]"

    def _taken(self, term: Term) -> str:
        name, terms, _ = self._steps[term]
        return f"{self._spelled(term)}=f.{name}({','.join(map(self._spelled, terms))});"

    def _results_of(self, index: int) -> dict[int, Term]:
        """What a pass gives for an element, by its place in y."""
        program, totals = self._program, self._totals[index]
        if index == program.last_pass:
            return {k: x for k, (x, _) in enumerate(program.outputs) if program.varies(x)}
        return {2 * t + k: x for t, (_, terms) in enumerate(totals) for k, x in enumerate(terms)}

    def _element_steps(self, index: int, known: Term | None = None) -> list[Term]:
        needed = set(self._results_of(index).values())
        steps = [term for term in self._steps if self._program.varies(term) and term != known]
        for term in reversed(steps):
            needed.update(self._steps[term].terms if term in needed else ())
        return [term for term in steps if term in needed]

    def _functions(self, steps: Iterable[Term]) -> list[Term]:
        return [term for term in steps if self._steps[term].name in FUNCTIONS]

    def _pass(self, index: int, known: Term | None = None) -> str:
        program, totals, results = self._program, self._totals[index], self._results_of(index)
        if self.held and index + 1 == program.last_pass:
            results[self._results - 1] = self.held
        steps = self._element_steps(index, known)
        element = f"const float {known}=x[kInputs];" if known else ""
        element += "".join(f"const float {self._taken(term)}" for term in steps)
        element += "".join(f"y[{k}]={self._spelled(term)};" for k, term in results.items())
        element += "".join(f"y[{k}]=1;" for k in range(2 * len(totals)) if k not in results)
        prepared = [
            term
            for term, step in self._steps.items()
            if not (program.varies(term) or step.name in REDUCTIONS)
            and program.passes_before(term) == index
        ]
        found = {term: self._steps[term] for term in self._found_by(index)}
        conclude = "".join(
            f"{self._spelled(term)}=s.{'sum' if step.name == 'dot' else step.name}"
            f"({step.dtype.code},{','.join(str(totals.index(t)) for t in _totals_of(step))});"
            for term, step in found.items()
        )
        maxima = sum(is_maximum << t for t, (is_maximum, _) in enumerate(totals))
        has_variance = any(step.name == "var" for step in found.values())
        method = "template<class F>static SB_INLINE void"
        return (
            f"template<>struct Pass<{index + bool(known)}>{{"
            f"static constexpr int kTotals={len(totals)},kMaxima={maxima},"
            f"kHasFunctions={bool(self._functions(steps)):d},"
            f"kPreparesFunctions={bool(self._functions(prepared)):d},kHasVariance={has_variance:d};"
            f"{method} prepare(F&f,float*r){{{''.join(map(self._taken, prepared))}}}"
            f"{method} element(F&f,const float*x,const float*r,float*y){{{element}}}"
            f"{method} conclude(const F&s,float*r){{{conclude}}}}};"
        )


source_of = functools.lru_cache(maxsize=512)(Source)
