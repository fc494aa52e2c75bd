"""Shows JAX's primitives to an observer.

A compiled function still runs compiled, and the program gets that result. It is also run one
primitive at a time, to judge each, and the two results are compared.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import core, source_info_util

from samebits._checker import whole
from samebits._checker.judging import bench
from samebits._checker.judging.twin import Twins, nudged
from samebits._checker.nests import is_float_array, is_inexact
from samebits._checker.reporting.verdict import Verdict
from samebits._checker.watching.jax_rules import RULES, SELECTING, rows_of
from samebits._checker.watching.observer import Observer
from samebits._checker.watching.operation import Fill, Library, Operation
from samebits._checker.watching.sites import (
    OURS,
    Site,
    calling_site,
    is_library_file,
    is_tool_file,
    site_among,
)

MOST_STEPS, MOST_INNER_STEPS = 256, 16  # of a loop, that are taken apart

_INLINED = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "eval_jaxpr": "jaxpr",
    "custom_vmap_call": "call",
}
_CONTROL = {*_INLINED, "cond", "while", "scan", "custom_linear_solve"}


class _Jax(Library):
    imports = """import jax
from jax import lax
from jax.lax import ConvDimensionNumbers, GatherScatterMode, Precision, ScatterDimensionNumbers

jax.config.update("jax_enable_x64", True)
HIGHEST, HIGH, DEFAULT = Precision.HIGHEST, Precision.HIGH, Precision.DEFAULT


def dense(memory, shape, strides, device):
    return jax.device_put(memory.reshape(shape), jax.devices(device.partition(":")[0])[0])
"""

    def device_of(self, x: Any) -> str:
        device = next(iter(x.devices())) if isinstance(x, jax.Array) else jax.devices()[0]
        return "cpu" if device.platform == "cpu" else f"cuda:{device.id}"

    def devices(self) -> Sequence[str]:
        return ("cpu", "cuda") if jax.default_backend() == "gpu" else ("cpu",)

    def moved(self, operation: Operation, device: str) -> Operation:
        target = jax.devices(device)[0]
        return operation.mapped(
            lambda x: jax.device_put(x, target) if isinstance(x, jax.Array) else x
        )

    def refilled(self, x: Any, fill: Fill) -> Any:
        return jax.device_put(fill(x.size, np.empty(0, x.dtype)).reshape(x.shape), x.sharding)


_JAX = _Jax()


def _plainly() -> Any:
    return core.set_current_trace(core.eval_trace)


def _run(primitive: Any, params: dict[str, Any], *args: Any) -> list[Any]:
    with _plainly():
        out = core.eval_trace.process_primitive(primitive, args, params)
    return list(out) if primitive.multiple_results else [out]


def _opened(program: Any) -> tuple[Any, Any]:
    return getattr(program, "jaxpr", program), getattr(program, "consts", ())


@functools.lru_cache(maxsize=1024)
def _arithmetic_steps(jaxpr: Any) -> int:
    """Counted up to two; a loop counts as that."""
    total = 0
    for equation in jaxpr.eqns:
        name, inner = equation.primitive.name, list(core.jaxprs_in_params(equation.params))
        if name == "custom_linear_solve":
            inner = [_opened(equation.params["jaxprs"].solve)[0]]
        if inner and (name in _CONTROL or name.startswith("custom_")):
            total += sum(map(_arithmetic_steps, inner)) * (1 + (name in ("while", "scan")))
        elif name not in SELECTING:
            total += any(
                jnp.issubdtype(getattr(v.aval, "dtype", bool), jnp.inexact)
                for v in equation.outvars
            )
    return min(total, 2)


class _Stepping(core.EvalTrace):  # type: ignore[misc]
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
        with core.set_current_trace(self):
            return function.call_wrapped(*args)

    def call(self, program: Any, *args: Any) -> list[Any]:
        with core.set_current_trace(self):
            return list(core.eval_jaxpr(*_opened(program), *args))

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
        elif name not in SELECTING and name != "scan":
            return self.arithmetic(primitive, args, params)
        return _run(primitive, params, *args)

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
        state, steps, order = (
            list(args[fixed : fixed + carried]),
            [],
            -1 if params["reverse"] else 1,
        )
        for k in range(params["length"])[::order][:most]:
            with _plainly():
                items = [x[k] for x in args[fixed + carried :]]
            results = self.call(params["jaxpr"], *args[:fixed], *state, *items)
            state = results[:carried]
            steps.append(results[carried:])
        if params["length"] > most:
            return None
        with _plainly():
            return [*state, *(jnp.stack(column[::order]) for column in zip(*steps, strict=True))]


class _Jittering(_Stepping):
    """Moves each result by up to an ulp, which shows how much fusing them may change."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._rng = np.random.default_rng(seed)

    def arithmetic(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        with _plainly():
            results = _run(primitive, params, *args)
            return [
                jax.device_put(nudged(x, self._rng), x.sharding) if is_float_array(x) else x
                for x in results
            ]


def _traced_site(otherwise: Site) -> Site:
    """The line that made the current equation. In a backward pass, that is the forward line."""
    frames = source_info_util.user_frames(source_info_util.current().traceback)
    lines = [(frame.file_name, frame.start_line) for frame in frames]
    ours = [is_library_file(file) for file, _ in lines]
    if ours and ours[0] and not is_tool_file(lines[0][0]):
        return OURS
    site = site_among(line for line, is_ours in zip(lines, ours, strict=True) if not is_ours)
    return site if site.file else otherwise


class _Judging(_Stepping):
    def __init__(self, observer: Observer, site: Site) -> None:
        super().__init__()
        self._observer, self._site = observer, site

    @contextlib.contextmanager
    def _at_its_line(self) -> Iterator[None]:
        """The equations inside a call may know no line of the user's."""
        outer, self._site = self._site, _traced_site(self._site)
        try:
            yield
        finally:
            self._site = outer

    def step(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        with self._at_its_line():
            return super().step(primitive, args, params)

    def process_call(self, primitive: Any, function: Any, args: Any, params: Any) -> Any:
        with self._at_its_line():
            return super().process_call(primitive, function, args, params)

    def seen(self) -> int:
        return self._observer.counts.total()

    def cut_short(self, name: str, unseen: int) -> None:
        text = (
            f"Only the first {MOST_STEPS} steps of a loop, or {MOST_INNER_STEPS} of an inner one, "
            "are taken apart."
        )
        self._observer.unchecked(f"the rest of jax.{name}", self._site, text, max(unseen, 1))

    def arithmetic(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        results, name = _run(primitive, params, *args), primitive.name
        if name == "convert_element_type":
            before = core.typeof(args[0]).dtype
            if before == results[0].dtype or not jnp.issubdtype(before, jnp.inexact):
                return results
        if name == "buffer_callback" and "samebits." in str(
            getattr(params["callback"], "__module__", "")
        ):
            self._observer.ours()
        elif any(map(is_inexact, results)) and (site := self._site) is not OURS:
            with _plainly():
                arrays = [
                    jnp.asarray(x, core.typeof(x).dtype)
                    if isinstance(x, int | float | np.ndarray | np.generic)
                    else x
                    for x in args
                ]
                own = RULES.get(name)
                rule = own and functools.partial(own, out=results[0], **params)
                function = functools.partial(_run, primitive, params)
                operation = Operation(
                    f"jax.{name}",
                    site,
                    _JAX,
                    arrays,
                    {},
                    rule,
                    function,
                    _source(name, params),
                    rows_of(name, params),
                )
                self._observer.see(operation, results)
        return results


def _source(name: str, params: dict[str, Any]) -> str | None:
    if name == "scatter-add":
        flags = {key: params[key] for key in ("indices_are_sorted", "unique_indices")}
        numbers, mode = params["dimension_numbers"], params["mode"]
        return f"[lax.scatter_add(*args, {numbers!r}, mode={mode}, **{flags})]"
    written = ", ".join(
        f"{key}={f'typed({x.name!r})' if isinstance(x, np.dtype) else repr(x)}"
        for key, x in params.items()
    )
    return (
        None
        if "<" in written or not hasattr(jax.lax, f"{name}_p")
        else f"[lax.{name}_p.bind(*args, {written})]"
    )


def _alike_past_overflow(fused: Any, stepwise: Any) -> Any:
    """Whether a sum that overflows ends as an infinity or as NaN depends on its order."""
    lost = ~np.isfinite(fused)
    return np.where(lost & ~np.isfinite(stepwise), stepwise, fused) if lost.any() else fused


class Watch(_Stepping):
    """The program's own trace. What it returns is always what JAX would have."""

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._observer, self.saw_any = observer, False

    def step(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        self.saw_any, name = True, primitive.name
        site = calling_site()
        if site is OURS:
            self._observer.ours()
        elif name in _CONTROL:
            return self._compiled(primitive, args, params, site)
        elif name not in SELECTING:
            return _Judging(self._observer, site).step(primitive, args, params)
        return _run(primitive, params, *args)

    def _compiled(self, primitive: Any, args: Any, params: Any, site: Site) -> list[Any]:
        programs = list(core.jaxprs_in_params(params))
        steps = (
            2 if primitive.name == "custom_linear_solve" else sum(map(_arithmetic_steps, programs))
        )
        if not steps:
            return _run(primitive, params, *args)
        name, observer = f"the compiled {params.get('name', primitive.name)}", self._observer
        effects = {type(effect).__name__ for program in programs for effect in program.effects}
        if any("Debug" not in effect for effect in effects):
            observer.unchecked(
                name, site, "It has side effects, so it cannot be run a second time, step by step."
            )
            return _run(primitive, params, *args)
        with _plainly():  # it may consume arguments that are donated to it
            donated = params.get("donated_invars", [False] * len(args))
            kept = [
                x.copy() if gone and isinstance(x, jax.Array) else x
                for x, gone in zip(args, donated, strict=True)
            ]
        results = _run(primitive, params, *args)
        try:
            self._take_apart(name, site, lambda trace: trace.step(primitive, kept, params), results)
        except Exception as error:  # the program must go on, whatever became of us
            observer.unchecked(
                name, site, f"Taking it apart failed: {type(error).__name__}: {str(error)[:200]}"
            )
        return results

    def _take_apart(
        self, name: str, site: Site, run: Callable[[_Stepping], list[Any]], results: list[Any]
    ) -> None:
        def floats(arrays: list[Any]) -> dict[str, Any]:
            return {f"[{k}]": bench.host(x) for k, x in enumerate(arrays) if is_float_array(x)}

        observer = self._observer
        stepwise = floats(run(_Judging(observer, site)))
        compiled = {
            key: _alike_past_overflow(x, stepwise[key]) for key, x in floats(results).items()
        }
        twins = Twins(
            lambda: stepwise, (), observer.coarsest_unit, lambda seed: floats(run(_Jittering(seed)))
        )
        findings = whole.compare(compiled, twins, observer.allow, "its steps, run one at a time")
        worst = min(findings, key=lambda finding: finding.verdict.rank, default=None)
        if worst and worst.verdict is not Verdict.EXACT:
            worst.operation, worst.key = name, None
            observer.record(worst, site)
            observer.note(
                "The inside of JAX's fused kernels cannot be seen. Each compiled function was "
                "also run one primitive at a time, and compared."
            )


@contextlib.contextmanager
def watch(observer: Observer) -> Iterator[Watch]:
    with core.set_current_trace(trace := Watch(observer)):
        yield trace
