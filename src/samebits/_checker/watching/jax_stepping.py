"""Runs a JAX program one primitive at a time, through its calls, branches and loops."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from samebits._arrays.parts import is_complex
from samebits._checker.watching.jax_rules import SELECTING, SELECTIONS
from samebits._frameworks.jax.watching import (
    EagerTrace,
    evaluated,
    opened,
    plainly,
    programs_in,
    run_plainly,
    set_current_trace,
)

MOST_STEPS, MOST_INNER_STEPS = 256, 16  # of a loop, that are taken apart

_INLINED = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "jaxpr",
    "custom_vmap_call": "call",
}
CONTROL = {*_INLINED, "cond", "while", "scan", "custom_linear_solve"}
# Whatever types these give, they may compute with the floats that they get.
OPAQUE = ("buffer_callback", "call_exported", "ffi_call", "pallas_call", "pure_callback")


def is_rounding(name: str, operands: Any) -> bool:
    if name in ("abs", "sign"):
        return is_complex(operands[0])
    return name not in SELECTING and name != "conj"


@functools.lru_cache(maxsize=1024)
def has_arithmetic(jaxpr: Any) -> bool:
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list(programs_in(equation.params))
        if name == "custom_linear_solve":
            inner = [opened(equation.params["jaxprs"].solve)[0]]
        if inner and (name in CONTROL or name.startswith("custom_")):
            values = []
        elif is_rounding(name, [x.aval for x in equation.invars]) or name in SELECTIONS:
            values = [*equation.outvars, *(equation.invars if name in OPAQUE else ())]
        else:
            continue
        types = (getattr(value.aval, "dtype", bool) for value in values)
        if any(map(has_arithmetic, inner)) or any(jnp.issubdtype(t, jnp.inexact) for t in types):
            return True
    return False


class Stepping(EagerTrace):
    """Runs programs one primitive at a time, and hands each that rounds to `arithmetic`."""

    def __init__(self) -> None:
        super().__init__()
        self._loops = 0

    def arithmetic(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        raise NotImplementedError

    def seen(self) -> int:
        return 0

    def cut_short(self, name: str, unseen: int) -> None:
        """The rest of a long loop has run compiled."""

    def call(self, program: Any, *args: Any) -> list[Any]:
        with set_current_trace(self):
            return evaluated(program, *args)

    def step(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        name = primitive.name
        if name in ("debug_callback", "debug_print"):  # the compiled run does these
            return []
        if name in _INLINED:
            return self.call(params[_INLINED[name]], *args)
        if name == "cond":
            return self.call(params["branches"][int(np.asarray(args[0]))], *args[1:])
        if name == "custom_linear_solve":
            sizes = params["const_lengths"]
            first = sizes.matvec + sizes.vecmat
            return self.call(
                params["jaxprs"].solve, *args[first : first + sizes.solve], *args[sum(sizes) :]
            )
        if name == "while" or (name == "scan" and params["length"]):
            self._loops, before = self._loops + 1, self.seen()
            try:
                most = MOST_STEPS if self._loops == 1 else MOST_INNER_STEPS
                results = (self._while if name == "while" else self._scan)(args, params, most)
            finally:
                self._loops -= 1
            if results is not None:
                return results
            # Of a while loop, the rest is taken to be as much again.
            rest = params.get("length", 2 * most) / most - 1
            self.cut_short(name, round((self.seen() - before) * rest))
        elif is_rounding(name, args) and name != "scan":
            return self.arithmetic(primitive, args, params)
        return run_plainly(primitive, params, *args)

    def _while(self, args: Any, params: Any, most: int) -> list[Any] | None:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        state = list(args[second:])
        for _ in range(most):
            going = np.asarray(self.call(params["cond_jaxpr"], *args[:first], *state)[0])
            if not going.any():
                return state
            if not going.all():  # under vmap, lanes end apart
                break
            state = self.call(params["body_jaxpr"], *args[first:second], *state)
        return None

    def _scan(self, args: Any, params: Any, most: int) -> list[Any] | None:
        if "num_consts" in params:
            fixed, carried = params["num_consts"], params["num_carry"]
        else:
            fixed, carried, _ = map(len, params["ft_in"].unpack())
        state, steps = list(args[fixed : fixed + carried]), []
        order = -1 if params["reverse"] else 1
        for k in range(params["length"])[::order][:most]:
            with plainly():
                items = [x[k] for x in args[fixed + carried :]]
            results = self.call(params["jaxpr"], *args[:fixed], *state, *items)
            state = results[:carried]
            steps.append(results[carried:])
        if params["length"] > most:
            return None
        with plainly():
            return [*state, *(jnp.stack(column[::order]) for column in zip(*steps, strict=True))]
