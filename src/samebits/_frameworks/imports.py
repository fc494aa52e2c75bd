"""Notices when a package has finished importing, so that no mode has to import a framework."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Collection
from typing import Any

TORCH_COMPILER = "torch._inductor"


class _Watch(importlib.abc.MetaPathFinder):
    def __init__(self, names: Collection[str], then: Callable[[], object]) -> None:
        self._names, self._then, self._finding = names, then, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._names or self._finding:
            return None
        self._finding = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_tell(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    self._then()

            spec.loader.exec_module = execute_and_tell
        return spec


def watch_imports(names: Collection[str], then: Callable[[], object]) -> Callable[[], None]:
    """Returns the function that ends the watch."""
    watch = _Watch(names, then)
    sys.meta_path.insert(0, watch)
    return lambda: sys.meta_path.remove(watch)


def is_imported(name: str) -> bool:
    """Not while its own __init__ is still running: either may import the other half-way."""
    return hasattr(sys.modules.get(name), {"torch": "compiler", "jax": "numpy"}[name])
