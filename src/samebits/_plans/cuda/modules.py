"""The kernels loaded on one GPU. A freshly compiled module is used only after it passes a trial."""

from collections.abc import Callable
from typing import Any, ClassVar

from samebits._core.locks import ProcessLock
from samebits._plans.cuda.compiler import CacheEntry, Module
from samebits._plans.cuda.driver import Device
from samebits._plans.cuda.mailbox import Mailboxes
from samebits._plans.cuda.memory import MemoryPool


class Modules:
    # Runs known answers through the public operations, which lie above this layer, and raises
    # DeviceError on a wrong one. The package sets it.
    trial: ClassVar[Callable[["Modules", Module], None]]

    def __init__(self, device: Device) -> None:
        self.device = device
        self.memory = MemoryPool(device)
        self.mailboxes = Mailboxes(device)
        # Held throughout a trial, so only the trial itself can see a module that may be refused.
        self._lock = ProcessLock(reentrant=True)
        self._loaded: dict[Module, Any] = {}

    def function(self, module: Module, name: str) -> Any:
        with self._lock(), self.device.housekeeping():
            if module not in self._loaded:
                self._load(module)
            return self.device.function(self._loaded[module], name)

    def _load(self, module: Module) -> None:
        entry = CacheEntry(module, self.device.target)
        cached = entry.read()
        image = cached or self.device.compile(module)
        self._loaded[module] = self.device.load(image)
        if cached:
            return
        try:
            Modules.trial(self, module)
        except BaseException:
            del self._loaded[module]
            raise
        entry.write(image)
