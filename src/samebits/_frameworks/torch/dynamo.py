"""Has Dynamo trace a function whole, and as eager code would run it.

Dynamo keeps what it compiles on code objects, where other back ends would meet it. So the user's
own code is never the traced frame: it is inlined into a private one.
"""

import contextlib
import math
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._device import DeviceContext

from samebits._frameworks.patches import around, patched
from samebits._frameworks.torch.premises import Premises
from samebits._frameworks.torch.tensors import are_unobserved, attention_kernels_allowed

Function = Callable[..., Any]

# Without these, Dynamo rewrites arithmetic, or misses changes that eager code would follow.
_FAITHFUL = {
    "assume_static_by_default": True,
    "automatic_dynamic_shapes": False,
    "enable_dynamo_decompositions": False,
    "recompile_limit": 256,  # our caller gives up sooner
    "skip_nnmodule_hook_guards": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "specialize_float": True,
    "specialize_int": True,
    "suppress_errors": False,
    "trace_numpy": False,
}
_PRIVATE_FRAME = "def call(tensor, function, args, kwargs): return function(*args, **kwargs)"

MOST_RETRIES = 12
SITE_DEPTH = 3  # libraries ask whether they are being compiled through a helper or two


class Backend(Protocol):
    """Dynamo never lets go, so a back end and its graphs are held weakly."""

    def may_trace(self) -> bool: ...

    def add_graph(self, module: Any) -> Function: ...


class NotTraced(Exception):
    """None of the function has run."""


def recorded_nodes() -> int:
    """How many nodes this thread has given to autograd."""
    return int(torch.autograd._get_sequence_nr())


def eager_state() -> object:
    """What decides the types and strides of results. None where anything watches the operators."""
    modes = torch.overrides._get_current_function_mode_stack()
    if not (are_unobserved([]) and all(type(mode) is DeviceContext for mode in modes)):
        return None
    if torch.nn.modules.module._has_any_global_hook():  # Dynamo would miss a new one
        return None
    autocasts = [
        torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
        for device in ("cpu", "cuda")
    ]
    gradients = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
    return *autocasts, *gradients, attention_kernels_allowed()


def closing_blocks() -> Callable[[BaseException], None]:
    """A graph has no `finally`. What this returns leaves the `with` blocks that an error in the
    graph left open, by going back to the present settings.
    """
    attention, gradients = torch.nn.attention, torch.is_grad_enabled()
    kernels = attention._cur_sdpa_kernel_backends()

    def close(error: BaseException) -> None:
        traceback.clear_frames(error.__traceback__)  # inference mode lasts while a frame holds it
        torch.set_grad_enabled(gradients)
        attention._sdpa_kernel(kernels)

    return close


def fake_tensors() -> Any:
    """A context with `from_tensor`, in which operators find only the shapes of their results."""
    return FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False)


def traced(function: Function, backend: Backend) -> Function:
    """The function as one graph for each kind of call.

    A call of a new kind raises NotTraced if it would take a graph break, or the back end declines.
    """
    names: dict[str, Any] = {"__name__": "traced"}
    exec(compile(_PRIVATE_FRAME, f"<traced {id(names):x}>", "exec"), names)
    tracer, tensor = _Tracer(names["call"].__code__, weakref.proxy(backend)), torch.empty(0)
    set_callback = torch._C._dynamo.eval_frame.set_eval_frame

    def call(*args: Any, **kwargs: Any) -> Any:
        before = set_callback(tracer)
        try:
            return names["call"](tensor, function, args, kwargs)  # it skips frames without tensors
        finally:
            set_callback(before)

    return call


class _Tracer:
    """Code that asks whether it is being compiled hears no, so that it takes its eager branch. Only
    where that branch cannot be traced does it hear yes.
    """

    def __init__(self, code: Any, backend: Backend) -> None:
        self._code, self._backend = weakref.ref(code), backend
        self._compile = torch._dynamo.optimize(self._compile_graph, nopython=True).callback
        self._told_yes: set[object] = set()
        self._last_told_no: object = None

    def __call__(self, frame: Any, *args: Any, **kwargs: Any) -> Any:
        if frame.f_code is not self._code():
            return torch._dynamo.types.ConvertFrameReturn(apply_to_code=False)
        if not self._backend.may_trace():
            raise NotTraced("its calls keep changing")
        faults: set[str] = set()
        while True:
            self._last_told_no, premises = None, Premises()
            try:
                with (
                    torch._dynamo.convert_frame.compile_lock,
                    _faithfully(self._is_compiling),
                    premises.gathering(),
                ):
                    found = self._compile(frame, *args, **kwargs)
                break
            except Exception as error:
                if not self._last_told_no or str(error) in faults or len(faults) == MOST_RETRIES:
                    raise NotTraced(error) from error
                faults.add(str(error))
                self._told_yes.add(self._last_told_no)
        if not found.guarded_code:
            raise NotTraced("Dynamo is turned off")
        guards = found.guarded_code.guard_manager.root
        guards.add_epilogue_lambda_guard(premises.hold, ["classes and the environment"], None)
        types = torch._dynamo.types  # it need not hear of the frames that this one calls
        found.frame_exec_strategy = types.FrameExecStrategy(
            types.FrameAction.DEFAULT, types.FrameAction.SKIP
        )
        return found

    def _is_compiling(self) -> bool:
        frame = _output().current_tx
        site: list[object] = []
        while frame and len(site) < SITE_DEPTH:
            site.append((frame.f_code, frame.lineno))
            frame = frame.parent
        if tuple(site) in self._told_yes:
            return True
        self._last_told_no = tuple(site)
        return False

    def _compile_graph(self, module: Any, _: object) -> Function:
        self._last_told_no = None
        if _output().random_calls:
            raise NotTraced("it draws from Python's generator ahead of the graph")
        graph = weakref.proxy(self._backend.add_graph(module))
        return lambda *inputs: graph(*inputs)


def _output() -> Any:
    return torch._dynamo.symbolic_convert.InstructionTranslator.current_tx().output


@contextlib.contextmanager
def _faithfully(is_compiling: Callable[[], bool]) -> Iterator[None]:
    class Answers(dict[Any, Any]):
        def __getitem__(self, question: Any) -> Any:
            return super().__getitem__(question) and is_compiling()

    config, functions = torch._dynamo.config, torch._dynamo.variables.torch
    with (
        config.patch({name: value for name, value in _FAITHFUL.items() if hasattr(config, name)}),
        patched(functions, "tracing_state_functions", around(lambda stock: Answers(stock()))),
        patched(torch._dynamo.guards.GuardBuilder, "EQUALS_MATCH", around(_telling_zeros_apart)),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def _telling_zeros_apart(
    original: Any, builder: Any, guard: Any, *args: Any, **kwargs: Any
) -> None:
    original(builder, guard, *args, **kwargs)
    if isinstance(value := builder.get(guard), float) and value == 0:
        sign = math.copysign(1, value)
        builder.get_guard_manager(guard).add_lambda_guard(
            lambda x: math.copysign(1, x) == sign, ["the sign of a zero"], guard.user_stack
        )
