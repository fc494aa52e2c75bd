"""Every use of JAX's private interface. It is tested with JAX 0.10 to 0.12."""

import dataclasses
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax._src import core, source_info_util, stages
from jax._src.interpreters import mlir
from jax._src.lib.mlir.dialects import hlo
from jax.extend.core import Primitive

from samebits._errors import UnsupportedOperation

Patch = tuple[Any, str, Callable[..., Any]]

_OUR_FOLDER = __file__.rpartition("_modes")[0]


class _Enclosing(threading.local):
    """The equations being lowered, outermost first."""

    equations: tuple["Equation", ...] = ()


_enclosing = _Enclosing()
_made_in_mode: "weakref.WeakSet[Any]" = weakref.WeakSet()  # lowerings, and their executables


@dataclasses.dataclass(frozen=True)
class Equation:
    """One use of a primitive, about to be lowered. Each `lower` method returns its MLIR results."""

    primitive: Any
    params: dict[str, Any]
    _context: Any
    _operands: Sequence[Any]
    _platform_rules: dict[str, Any]
    _common_rule: Any
    _traceback: Any

    @property
    def inputs(self) -> Sequence[Any]:
        return tuple(self._context.avals_in)

    @property
    def outputs(self) -> Sequence[Any]:
        return tuple(self._context.avals_out)

    @property
    def platforms(self) -> Sequence[str]:
        return tuple(mlir._platforms_for_eqn(self._context))

    @property
    def device_count(self) -> int:
        axes = self._context.module_context.axis_context
        return int(axes.mesh.size if hasattr(axes, "mesh") else getattr(axes, "num_devices", 1))

    def lower_as_stock(self, *, on_every_platform_alike: bool = False) -> Any:
        rules = {} if on_every_platform_alike else self._platform_rules
        # Effects matter to JAX's own selection only between several platforms.
        effects = frozenset(self._context.tokens_in.effects())
        arguments = (self._context, self.primitive.name, rules, self._common_rule, effects)
        return mlir.lower_per_platform(*arguments, *self._operands, **self.params)

    def lower_as(self, function: Callable[..., Sequence[Any]]) -> Any:
        return mlir.lower_fun(function, multiple_results=True)(self._context, *self._operands)


def enclosing_primitives() -> list[str]:
    """The primitives whose lowering led to that of the current equation."""
    return [equation.primitive.name for equation in _enclosing.equations[:-1]]


def is_in_short_loop(most: int) -> bool:
    """Whether the innermost loop around the current equation holds at most this many equations."""

    def within(params: dict[str, Any]) -> Iterator[Any]:
        for jaxpr in core.jaxprs_in_params(params):
            for equation in jaxpr.eqns:
                yield equation
                yield from within(equation.params)

    loops = [outer for outer in _enclosing.equations if outer.primitive.name in ("scan", "while")]
    return bool(loops) and not any(itertools.islice(within(loops[-1].params), most, None))


def source_line() -> str | None:
    """The "file:line" at which the user's code traced the equation being lowered."""
    for equation in reversed(_enclosing.equations):
        for frame in source_info_util.user_frames(equation._traceback):
            if not frame.file_name.startswith(_OUR_FOLDER):
                return f"{frame.file_name}:{frame.start_line}"
    return None


def intercept(
    lower: Callable[[Equation], Any], unsupported: Callable[[str], None]
) -> Callable[[], None]:
    """Send every primitive, even one defined later, through `lower`. Returns the undo."""
    if not all(hasattr(mlir, name) for name in ("_get_lowering_rules", "_platforms_for_eqn")):
        raise UnsupportedOperation(
            f"reproducible() cannot reach into JAX {jax.__version__}. Install JAX 0.10 to 0.12."
        )
    patches = [_routing_lowerings(lower), *_refusing_older_executables(unsupported)]
    originals = [(owner, name, getattr(owner, name)) for owner, name, _wrapper in patches]
    for patch in patches:
        _apply(*patch)
    jax.clear_caches()  # not the persistent cache, whose key is the lowered program

    def undo() -> None:
        for original in originals:
            setattr(*original)
        jax.clear_caches()

    return undo


def _apply(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the original ahead of its arguments."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(original, *args, **kwargs))


def _routing_lowerings(lower: Callable[[Equation], Any]) -> Patch:
    def find_rules(original: Any, module: Any, primitive: Any, *rest: Any) -> Any:
        platform_rules, common_rule, inline = original(module, primitive, *rest)

        def rule(context: Any, /, *operands: Any, **params: Any) -> Any:
            traceback = source_info_util.current().traceback
            equation = Equation(
                primitive, params, context, operands, platform_rules, common_rule, traceback
            )
            outer = _enclosing.equations
            _enclosing.equations = (*outer, equation)
            try:
                return lower(equation)
            finally:
                _enclosing.equations = outer

        return {}, rule, inline

    return mlir, "_get_lowering_rules", find_rules


def _refusing_older_executables(unsupported: Callable[[str], None]) -> list[Patch]:
    """What `lower().compile()` returns is in no cache, and cannot be lowered again."""

    def initialise(original: Any, lowered: Any, *args: Any, **kwargs: Any) -> None:
        original(lowered, *args, **kwargs)
        _made_in_mode.add(lowered._lowering)

    def compile(original: Any, lowered: Any, *args: Any, **kwargs: Any) -> Any:
        compiled = original(lowered, *args, **kwargs)
        if lowered._lowering in _made_in_mode:
            _made_in_mode.add(compiled._executable)
        return compiled

    def call(original: Any, compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
        if compiled._executable not in _made_in_mode:
            unsupported("A JAX function lowered or compiled ahead of time outside the block")
        return original(compiled, *args, **kwargs)

    return [
        (stages.Lowered, "__init__", initialise),
        (stages.Lowered, "compile", compile),
        (stages.Compiled, "__call__", call),
    ]


def instruction(name: str, *operands: Any, dtype: Any = None) -> Any:
    """XLA's own elementwise instruction, by its StableHLO name. Only "convert" takes a dtype."""
    operands = jax.numpy.broadcast_arrays(*operands)
    return INSTRUCTION.bind(*operands, name=name, dtype=dtype or operands[0].dtype)


def _lower_instruction(context: Any, *operands: Any, name: str, dtype: Any) -> list[Any]:
    if name == "convert":
        return [mlir.convert_hlo(context, *operands, *context.avals_in, *context.avals_out)]
    return [getattr(hlo, name)(*operands)]


INSTRUCTION = Primitive("samebits_instruction")
INSTRUCTION.def_abstract_eval(lambda x, *_, name, dtype: x.update(dtype=dtype, weak_type=False))
mlir.register_lowering(INSTRUCTION, _lower_instruction)
