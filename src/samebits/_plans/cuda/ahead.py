"""While a program waits for a module that is slow to compile, idle cores compile others."""

import collections
import contextlib
import threading

from samebits._core.errors import DeviceError
from samebits._plans.cuda.compiler import CacheEntry, Module
from samebits._plans.cuda.driver import Device
from samebits._plans.cuda.families import FAMILIES

# What most models need, the slowest first. Each of the first kind takes over two seconds.
SLOW = "fused", "staged", "streamed", "residues", "rows", "grouping"
QUICK = (
    *("fill", "tables", "product", "chunks", "splits", "one_row", "repair", "norms"),
    *(f"exact_{terms}" for terms in ("products", "values", "squares", "moments")),
    *("values", "products", "squares", "moments"),
    *(f"function_{name}" for name in ("exp", "log", "rsqrt")),
    *("elementwise", "transpose"),
)
MOST_THREADS = 16


def likely_after(module: Module) -> list[Module]:
    """For its own type, and for float32, in which formulas on narrower types work."""
    if module.family not in SLOW:
        return []
    own = "float32" if module.element == "any" else module.element
    wanted = {own, "float64" if own == "float64" else "float32"}
    return [
        Module(name, element)
        for name in (*SLOW, *QUICK)
        for element in FAMILIES[name].elements
        if element in wanted or len(FAMILIES[name].elements) == 1
    ]


class CompilerAhead:
    """Its images wait on disk, apart from those that have passed their trial."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._compiling: dict[Module, threading.Lock] = {}
        self._asked: set[Module] = set()

    def image(self, module: Module) -> bytes:
        """One thread at a time may ask."""
        lock = self._compiling.setdefault(module, threading.Lock())
        others = collections.deque(x for x in likely_after(module) if x not in self._compiling)
        self._compiling |= {x: threading.Lock() for x in others}
        for _ in range(min(self._device.idle_cores, len(others), MOST_THREADS)):
            threading.Thread(target=self._work, args=[others], name="samebits compiler").start()
        with lock:
            self._asked.add(module)
            return self._untried(module).take() or self._device.compile(module)

    def _untried(self, module: Module) -> CacheEntry:
        return CacheEntry(module, f"{self._device.target}, untried")

    def _work(self, modules: collections.deque[Module]) -> None:
        # An error comes again, and is shown, if the program needs that module.
        with contextlib.suppress(IndexError, DeviceError):
            while threading.main_thread().is_alive():
                module = modules.popleft()
                entries = CacheEntry(module, self._device.target), self._untried(module)
                with self._compiling[module]:
                    if module not in self._asked and not any(x.read() for x in entries):
                        entries[1].write(self._device.compile(module))
