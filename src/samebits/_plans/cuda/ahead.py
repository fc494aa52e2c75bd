"""While a program waits for a module that is slow to compile, idle cores compile others."""

import collections
import contextlib
import fcntl
import subprocess
import sys
import threading

from samebits._core.locks import ProcessLock
from samebits._plans.cuda.compiler import CacheEntry, Module, compile_module, target_of
from samebits._plans.cuda.driver import Device
from samebits._plans.cuda.families import FAMILIES

# What most models need, the slowest first. Each of the first kind takes over two seconds.
SLOW = "staged", "streamed", "fused", "attention", "convolution", "residues", "attention_few"
QUICK = (
    *("splits", "staged_row", "one_row", "repair", "norms", "product", "thin_convolution"),
    *("rows", "grouping", "wide_rows", "fill", "tables", "chunks"),
    *(f"exact_{terms}" for terms in ("products", "values", "squares")),
    *("values", "products", "squares"),
    *(f"function_{name}" for name in ("sin", "cos", "pow", "rsqrt")),
    *("elementwise", "transpose", "pooling"),
)
MOST_CHILDREN = 16


def likely_after(module: Module) -> list[Module]:
    """For its own type, for bfloat16, and for float32, in which formulas on narrow types work."""
    if module.family not in SLOW:
        return []
    wanted = {"float64"} if module.element == "float64" else {module.element, "bfloat16", "float32"}
    return [
        Module(name, element)
        for name in (*SLOW, *QUICK)
        for element in FAMILIES[name].elements
        if element in wanted - {"any"} or len(FAMILIES[name].elements) == 1
    ]


def untried(module: Module, target: str) -> CacheEntry:
    """Where an image waits, apart from those that have passed their trial."""
    return CacheEntry(module, f"{target}, untried")


def compile_untried(family: str, element: str, architecture: str) -> None:
    module, number = Module(family, element), int(architecture)
    untried(module, target_of(number)).write(compile_module(module, number))


def compile_in_child(module: Module, device: Device) -> None:
    """NVRTC lets only one thread of a process make machine code. A failure is passed over, as it
    comes again if the program needs that module.
    """
    code = f"import sys, {__name__} as ahead; ahead.compile_untried(*sys.argv[1:])"
    command = sys.executable, "-P", "-c", code, *module[:2], str(device.architecture)
    with contextlib.suppress(OSError):
        subprocess.run(command, input=b"", capture_output=True)


class CompilerAhead:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._compiling: dict[Module, ProcessLock] = {}
        self._asked: set[Module] = set()

    def image(self, module: Module) -> bytes:
        """One thread at a time may ask."""
        lock = self._compiling.setdefault(module, ProcessLock())
        others = collections.deque(x for x in likely_after(module) if x not in self._compiling)
        self._compiling |= {x: ProcessLock() for x in others}
        # A frozen program would start itself again.
        if others and self._device.idle_cores > 0 and not getattr(sys, "frozen", False):
            threading.Thread(target=self._lead, args=[others], name="samebits compiler").start()
        with lock():
            self._asked.add(module)
            return untried(module, self._device.target).take() or self._device.compile(module)

    def _lead(self, modules: collections.deque[Module]) -> None:
        """Of the processes that share a cache, as a job's ranks do, only one compiles ahead."""
        folder = CacheEntry(modules[0], self._device.target).path.parent
        count = min(self._device.idle_cores, len(modules), MOST_CHILDREN)
        workers = [threading.Thread(target=self._work, args=[modules]) for _ in range(count)]
        with contextlib.suppress(OSError, RuntimeError):  # no thread starts once Python is ending
            folder.mkdir(parents=True, exist_ok=True)
            with open(folder / "compiling.lock", "a") as turn:
                fcntl.lockf(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for worker in workers:
                    worker.start()
                for worker in workers:
                    worker.join()

    def _work(self, modules: collections.deque[Module]) -> None:
        target = self._device.target
        with contextlib.suppress(IndexError):
            while threading.main_thread().is_alive():
                module = modules.popleft()
                entries = CacheEntry(module, target), untried(module, target)
                with self._compiling[module]():
                    if module not in self._asked and not any(x.read() for x in entries):
                        compile_in_child(module, self._device)
