"""Shows JAX's primitives to an observer.

A compiled function still runs compiled, and the program gets that result. It is also run one
primitive at a time, to judge each, and the two results are compared.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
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
from samebits._checker.watching.jax_library import JAX, source_of
from samebits._checker.watching.jax_rules import RULES, SELECTING, rows_of
from samebits._checker.watching.jax_stepping import (
    CONTROL,
    MOST_INNER_STEPS,
    MOST_STEPS,
    Stepping,
    arithmetic_steps,
    plainly,
    run_plainly,
)
from samebits._checker.watching.observer import Observer
from samebits._checker.watching.operation import Operation
from samebits._checker.watching.sites import (
    OURS,
    Site,
    calling_site,
    is_library_file,
    is_tool_file,
    site_among,
)


class _Jittering(Stepping):
    """Moves each result by up to an ulp, which shows how much fusing them may change."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._rng = np.random.default_rng(seed)

    def arithmetic(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        with plainly():
            results = run_plainly(primitive, params, *args)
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


class _Judging(Stepping):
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
        results, name = run_plainly(primitive, params, *args), primitive.name
        if name == "convert_element_type":
            before = core.typeof(args[0]).dtype
            if before == results[0].dtype or not jnp.issubdtype(before, jnp.inexact):
                return results
        if name == "buffer_callback" and "samebits." in str(
            getattr(params["callback"], "__module__", "")
        ):
            self._observer.ours()
        elif any(map(is_inexact, results)) and (site := self._site) is not OURS:
            with plainly():
                arrays = [
                    jnp.asarray(x, core.typeof(x).dtype)
                    if isinstance(x, int | float | np.ndarray | np.generic)
                    else x
                    for x in args
                ]
                own = RULES.get(name)
                rule = own and functools.partial(own, out=results[0], **params)
                function = functools.partial(run_plainly, primitive, params)
                operation = Operation(
                    f"jax.{name}",
                    site,
                    JAX,
                    arrays,
                    {},
                    rule,
                    function,
                    source_of(name, params),
                    rows_of(name, params),
                )
                self._observer.see(operation, results)
        return results


def _alike_past_overflow(fused: Any, stepwise: Any) -> Any:
    """Whether a sum that overflows ends as an infinity or as NaN depends on its order."""
    lost = ~np.isfinite(fused)
    return np.where(lost & ~np.isfinite(stepwise), stepwise, fused) if lost.any() else fused


class Watch(Stepping):
    """The program's own trace. What it returns is always what JAX would have."""

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self._observer, self.saw_any = observer, False

    def step(self, primitive: Any, args: Any, params: Any) -> list[Any]:
        self.saw_any, name = True, primitive.name
        site = calling_site()
        if site is OURS:
            self._observer.ours()
        elif name in CONTROL:
            return self._compiled(primitive, args, params, site)
        elif name not in SELECTING:
            return _Judging(self._observer, site).step(primitive, args, params)
        return run_plainly(primitive, params, *args)

    def _compiled(self, primitive: Any, args: Any, params: Any, site: Site) -> list[Any]:
        programs = list(core.jaxprs_in_params(params))
        steps = (
            2 if primitive.name == "custom_linear_solve" else sum(map(arithmetic_steps, programs))
        )
        if not steps:
            return run_plainly(primitive, params, *args)
        name, observer = f"the compiled {params.get('name', primitive.name)}", self._observer
        effects = {type(effect).__name__ for program in programs for effect in program.effects}
        if any("Debug" not in effect for effect in effects):
            observer.unchecked(
                name, site, "It has side effects, so it cannot be run a second time, step by step."
            )
            return run_plainly(primitive, params, *args)
        with plainly():  # it may consume arguments that are donated to it
            donated = params.get("donated_invars", [False] * len(args))
            kept = [
                x.copy() if gone and isinstance(x, jax.Array) else x
                for x, gone in zip(args, donated, strict=True)
            ]
        results = run_plainly(primitive, params, *args)
        try:
            self._take_apart(name, site, lambda trace: trace.step(primitive, kept, params), results)
        except Exception as error:  # the program must go on, whatever became of us
            observer.unchecked(
                name, site, f"Taking it apart failed: {type(error).__name__}: {str(error)[:200]}"
            )
        return results

    def _take_apart(
        self, name: str, site: Site, run: Callable[[Stepping], list[Any]], results: list[Any]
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
