"""The places where Triton, Numba, Warp and CuPy launch kernels of their own."""

import contextlib
import ctypes
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from samebits._frameworks.patches import around, once_imported, patched, patched_once_imported

Notice = Callable[[str, str], None]  # gets a library's name and a kernel's, before the launch

# By module: the library, and the class and method that launch a kernel that a user wrote.
_LAUNCHERS = {
    "triton.runtime.jit": ("Triton", "JITFunction", "run"),
    "triton.compiler.compiler": ("Triton", "CompiledKernel", "__getitem__"),
    "numba.cuda.dispatcher": ("Numba", "CUDADispatcher", "call"),
}

_CUPY_LIBRARIES = {
    "cublas_handle": "cublas",
    "cusolver_handle": "cusolver",
    "cusolver_sp_handle": "cusolver",
    "cusparse_handle": "cusparse",
}
# These move or compare floats, and round none.
_CUPY_EXACT = frozenset(
    """
    copy copy_where fill take take_scalar getitem_mask concatenate where negative equal not_equal
    less less_equal greater greater_equal isnan isinf isfinite all any count_nonzero
    """.split()  # noqa: SIM905
)
_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_FLAGS_OFFSET = 21 * ctypes.sizeof(ctypes.c_void_p)  # of tp_flags in a type


@contextlib.contextmanager
def before_launches(notice: Notice) -> Iterator[None]:
    """Leaves out what samebits itself launches through CuPy, which is exact."""

    def launch(library: str, original: Any, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
        notice(library, getattr(kernel, "__name__", None) or kernel.name)
        return original(kernel, *args, **kwargs)

    def warp_launch(original: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        notice("Warp", kernel.key)
        return original(kernel, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        for module, (library, kind, method) in _LAUNCHERS.items():
            wrap = around(functools.partial(launch, library))
            stack.enter_context(patched_once_imported(module, kind, method, wrap))
        stack.enter_context(
            once_imported("warp", lambda warp: patched(warp, "launch", around(warp_launch)))
        )
        stack.enter_context(once_imported("cupy", lambda cupy: _in_cupy(cupy, notice)))
        yield


@contextlib.contextmanager
def _in_cupy(cupy: Any, notice: Notice) -> Iterator[None]:
    def tell(name: str) -> None:
        if not _is_called_by_samebits():
            notice("CuPy", name)

    def raw(original: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        tell(kernel.name)
        return original(kernel, *args, **kwargs)

    def typed(original: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
        """Integers may go in and floats come out, as in `divide`."""
        name = kernel.name.removeprefix("cupy_")
        rounds = name not in _CUPY_EXACT
        if rounds and (name == kernel.name or _has_floats([*args, *kwargs.values()])):
            tell(kernel.name)
            return original(kernel, *args, **kwargs)
        result = original(kernel, *args, **kwargs)
        if rounds and _has_floats([result]):
            tell(kernel.name)
        return result

    def function(
        original: Any, kernel: Any, grid: Any, block: Any, args: Any, *rest: Any, **k: Any
    ) -> Any:
        if _has_floats(args):  # the scans, and cupyx.jit
            tell("cupy_function")
        return original(kernel, grid, block, args, *rest, **k)

    def transform(original: Any, *args: Any, **kwargs: Any) -> Any:
        tell("cufft")
        return original(*args, **kwargs)

    def handle(name: str) -> Callable[[Any], property]:
        def get(original: Any, device: Any) -> Any:
            tell(name)
            return original.__get__(device)

        return lambda original: property(functools.partial(get, original))

    core, cufft = cupy._core, importlib.import_module("cupy.cuda.cufft")
    changes: list[tuple[Any, str, Any]] = [
        (cupy.RawKernel, "__call__", around(raw)),
        (cupy.cuda.Function, "__call__", around(function)),
        *(
            (kind, "__call__", around(typed))
            for kind in (
                cupy.ufunc,
                cupy.ElementwiseKernel,
                cupy.ReductionKernel,
                core._reduction._SimpleReductionKernel,
            )
        ),
        *((plan, "fft", around(transform)) for plan in (cufft.Plan1d, cufft.PlanNd)),
        *((cupy.cuda.Device, name, handle(library)) for name, library in _CUPY_LIBRARIES.items()),
    ]
    with contextlib.ExitStack() as stack:
        for kind, name, wrap in changes:
            stack.enter_context(_mutable(kind))
            stack.enter_context(patched(kind, name, wrap))
        # Without CUB, sums go through the kernels above.
        accelerators = core._accelerator
        stack.callback(
            accelerators.set_routine_accelerators, accelerators.get_routine_accelerators()
        )
        accelerators.set_routine_accelerators([])
        yield


def _has_floats(values: Any) -> bool:
    return any(
        isinstance(x, float | complex) or getattr(getattr(x, "dtype", None), "kind", "i") in "fcV"
        for x in values
    )


def _is_called_by_samebits() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(("cupy", __package__)):
        frame = frame.f_back
    return bool(frame and str(frame.f_globals.get("__name__")).startswith("samebits."))


@contextlib.contextmanager
def _mutable(kind: type) -> Iterator[None]:
    """CuPy's classes are compiled, and have no hook. Python keeps their slots in step with their
    attributes, once this flag is off.
    """
    flags = ctypes.c_ulong.from_address(id(kind) + _FLAGS_OFFSET)
    was = kind.__flags__ & _IMMUTABLE if flags.value == kind.__flags__ else 0
    flags.value &= ~was
    try:
        yield
    finally:
        flags.value |= was
