"""Lets the mode rewrite a program's equations just before JAX lowers them for one CPU."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax._src import ad_util, config, core, sharding_impls
from jax._src.interpreters import mlir

from samebits._frameworks.jax import lowering, scopes
from samebits._frameworks.jax.patching import wrap
from samebits._frameworks.jax.primitives import is_builtin

Eqn = Any  # JAX's own equation, with `primitive`, `params`, `invars`, `outvars` and `replace`
IsCovered = Callable[[Eqn], bool]

_BODIES = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


def intercept(rewrite: Callable[[Sequence[Eqn], Sequence[Any], IsCovered], list[Eqn]]) -> None:
    """`rewrite` gets the equations, the program's results, and a test of whether an equation is in
    a scope. It must define each result that they did.
    """

    def lower(original: Any, context: Any, jaxpr: Any, *rest: Any, **keywords: Any) -> Any:
        inherited, answers = lowering.inherited_scope(), {}

        def is_covered(eqn: Eqn) -> bool:
            if eqn.ctx not in answers:
                with eqn.ctx.manager:
                    is_placed = config.compute_on_context_manager.value is not None
                    answers[eqn.ctx] = bool(scopes.current() or inherited) and not is_placed
            return answers[eqn.ctx]

        on_one_cpu = tuple(context.platforms) == ("cpu",) and lowering.device_count(context) == 1
        if on_one_cpu and inherited is not lowering.UNTOUCHED and any(map(is_covered, jaxpr.eqns)):
            jaxpr = jaxpr.replace(eqns=rewrite(jaxpr.eqns, jaxpr.outvars, is_covered))
        return original(context, jaxpr, *rest, **keywords)

    wrap(mlir, "jaxpr_subcomp", lower)


def inlined(eqn: Eqn, is_wanted: Callable[[Eqn], bool]) -> list[Eqn]:
    """The equations inside a plain call, at any depth, if every one is wanted; or else the call."""

    def is_plain(eqn: Eqn) -> bool:
        body = _body_of(eqn)
        return is_wanted(eqn) if body is None else all(map(is_plain, body.eqns))

    return list(_opened(eqn)) if _body_of(eqn) is not None and is_plain(eqn) else [eqn]


def _body_of(eqn: Eqn) -> Any:
    program = eqn.params.get(_BODIES.get(eqn.primitive.name, ""))
    if program is None or program.consts or eqn.effects or not is_builtin(eqn.primitive):
        return None
    placements = (*eqn.params.get("in_shardings", ()), *eqn.params.get("out_shardings", ()))
    layouts = (*eqn.params.get("in_layouts", ()), *eqn.params.get("out_layouts", ()))
    if any(layouts) or not all(isinstance(x, sharding_impls.UnspecifiedValue) for x in placements):
        return None
    return getattr(program, "jaxpr", program)


def _opened(call: Eqn) -> Iterator[Eqn]:
    """A body may be called many times, so its variables are made afresh."""
    if (body := _body_of(call)) is None:
        yield call
        return
    names = dict(zip(body.invars, call.invars, strict=True))

    def renamed(atoms: Sequence[Any]) -> list[Any]:
        return [atom if isinstance(atom, core.Literal) else names[atom] for atom in atoms]

    for eqn in body.eqns:
        operands = renamed(eqn.invars)
        names |= {variable: core.Var(variable.aval) for variable in eqn.outvars}
        yield from _opened(eqn.replace(operands, renamed(eqn.outvars), ctx=call.ctx))
    for inner, outer in zip(renamed(body.outvars), call.outvars, strict=True):
        yield call.replace([inner], [outer], ad_util.stop_gradient_p, {})  # as an identity
