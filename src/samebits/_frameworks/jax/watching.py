"""JAX's private interfaces that only the checker uses."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
from jax._src import array, core, source_info_util, xla_bridge

from samebits._frameworks.patches import Wrap, patched, together

ConcreteArray = array.ArrayImpl
set_current_trace = core.set_current_trace
programs_in = core.jaxprs_in_params


class EagerTrace(core.EvalTrace):  # type: ignore[misc]
    """Hands each primitive to `step`, those inside functions with custom derivatives too."""

    def step(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        raise NotImplementedError

    def ran_mapped(self) -> None:
        """A function has run on each device, under a trace of JAX's own."""

    def process_primitive(self, primitive: Any, args: Any, params: Any) -> Any:
        results = self.step(primitive, args, params)
        return results if primitive.multiple_results else results[0]

    def process_custom_jvp_call(
        self, primitive: Any, function: Any, jvp: Any, args: Any, **_: Any
    ) -> Any:
        return self.process_call(primitive, function, args, {})

    def process_custom_vjp_call(
        self, primitive: Any, function: Any, forward: Any, backward: Any, args: Any, **_: Any
    ) -> Any:
        return self.process_call(primitive, function, args, {})

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any) -> Any:
        with set_current_trace(self):
            return function.call_wrapped(*args)

    def process_shard_map(self, *args: Any, **kwargs: Any) -> Any:
        self.ran_mapped()
        with plainly():
            return super().process_shard_map(*args, **kwargs)


def wrapping_exits(
    *, function: Wrap, ufunc: Wrap, device_get: Wrap, tolist: Wrap, number: Wrap
) -> contextlib.AbstractContextManager[None]:
    """The ways by which values leave JAX with no primitive. The first two are NumPy's calls."""
    methods = {"__array_function__": function, "__array_wrap__": ufunc, "tolist": tolist}
    methods |= {"__float__": number, "item": number}
    changes = [patched(ConcreteArray, name, wrap) for name, wrap in methods.items()]
    return together([*changes, patched(jax, "device_get", device_get)])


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
