"""Compiled modules that take PyTorch's tensors directly, without defining operators."""

import contextlib
import functools
import gc
import importlib.machinery
import mmap
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from samebits._frameworks.diversion import diverted
from samebits._frameworks.patches import around, patched

_SUFFIXES = tuple(importlib.machinery.EXTENSION_SUFFIXES)


@contextlib.contextmanager
def around_extensions(outer: Callable[..., Any]) -> Iterator[None]:
    """Their functions become outer(name, function, *args, **kwargs), whenever they are loaded."""
    covered: set[int] = set()

    def cover(module: Any) -> None:
        if module.__name__.partition(".")[0] != "torch" and _links_pytorch(module.__file__):
            for value in list(vars(module).values()):
                if isinstance(value, types.BuiltinFunctionType) and id(value) not in covered:
                    covered.add(id(value))
                    stack.enter_context(diverted(value, outer))

    def load(original: Any, loader: Any, module: Any) -> None:
        original(loader, module)
        cover(module)

    with contextlib.ExitStack() as stack:
        for module in _loaded():
            cover(module)
        loader = importlib.machinery.ExtensionFileLoader
        stack.enter_context(patched(loader, "exec_module", around(load)))
        yield


def _loaded() -> list[Any]:
    """Those that torch.utils.cpp_extension builds are not in sys.modules."""
    builder = sys.modules.get("torch.utils.cpp_extension")
    has_built = builder and builder.JIT_EXTENSION_VERSIONER.entries
    places = gc.get_objects() if has_built else list(sys.modules.values())
    plain = [x for x in places if type(x) is types.ModuleType]
    return [x for x in plain if str(x.__dict__.get("__file__")).endswith(_SUFFIXES)]


@functools.cache
def _links_pytorch(path: str) -> bool:
    """Only a module that is linked against libtorch_python can take a tensor from Python."""
    with (
        contextlib.suppress(OSError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
    ):
        return contents.find(b"libtorch_python.", 0, 1 << 24) >= 0
    return False
