"""JAX's private interfaces that only the checker uses."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jax._src import array, core, source_info_util, xla_bridge

EvalTrace = core.EvalTrace
ConcreteArray = array.ArrayImpl
set_current_trace = core.set_current_trace
programs_in = core.jaxprs_in_params


def plainly() -> contextlib.AbstractContextManager[Any]:
    """Beneath every trace of ours."""
    return core.set_current_trace(core.eval_trace)  # type: ignore[no-any-return]


def run_plainly(primitive: Any, params: dict[str, Any], *args: Any) -> list[Any]:
    with plainly():
        out = core.eval_trace.process_primitive(primitive, args, params)
    return list(out) if primitive.multiple_results else [out]


def opened(program: Any) -> tuple[Any, Any]:
    """A program's equations and its constants."""
    return getattr(program, "jaxpr", program), getattr(program, "consts", ())


def evaluated(program: Any, *args: Any) -> list[Any]:
    return list(core.eval_jaxpr(*opened(program), *args))


def constants_in(params: dict[str, Any]) -> Iterator[Any]:
    """The numbers and arrays that the programs among these parameters were traced with."""
    for value in params.values():
        for program in value if isinstance(value, tuple) else (value,):
            yield from getattr(program, "consts", ())
    for jaxpr in core.jaxprs_in_params(params):
        atoms = [*jaxpr.outvars, *(atom for equation in jaxpr.eqns for atom in equation.invars)]
        yield from (atom.val for atom in atoms if isinstance(atom, core.Literal))
        for equation in jaxpr.eqns:
            yield from constants_in(equation.params)


def live_arrays() -> list[Any]:
    """On every platform. Asking starts none, since the program may yet configure them."""
    started = xla_bridge.backends() if xla_bridge.backends_are_initialized() else {}
    return [x for backend in started.values() for x in backend.live_arrays()]


def dtype_of(x: Any) -> Any:
    """As JAX takes it, for a Python number too."""
    return core.typeof(x).dtype


def traced_lines() -> list[tuple[str, int]]:
    """The lines outside JAX that made the current equation, innermost first."""
    frames = source_info_util.user_frames(source_info_util.current().traceback)
    return [(frame.file_name, frame.start_line) for frame in frames]
