"""GPU memory for samebits' own arrays, which serve the command line and the kernel trials."""

import collections

from samebits._core.errors import DeviceError
from samebits._core.locks import made_once
from samebits._plans.cuda.driver import Device

SPARE_BYTES = 1 << 30


class MemoryPool:
    """Reuses freed blocks, since the driver's own free waits for the whole device.

    All work on these blocks goes to one stream, so a block can be handed out again at once.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._spare: dict[int, list[int]] = collections.defaultdict(list)
        self._spare_bytes = 0

    @made_once
    def stream(self) -> int:
        with self._device.housekeeping():
            return self._device.create_stream()

    def take(self, size: int) -> int:
        try:
            address = self._spare[size].pop()
        except IndexError:
            with self._device.housekeeping():
                if self._spare_bytes > SPARE_BYTES:
                    self._release()
                try:
                    return self._device.allocate(size)
                except DeviceError:
                    self._release()  # our spare blocks may be what fills the device
                    return self._device.allocate(size)
        self._spare_bytes -= size
        return address

    def give_back(self, address: int, size: int) -> None:
        self._spare[size].append(address)
        self._spare_bytes += size

    def copy(self, to: int, source: int, size: int) -> None:
        if size:
            with self._device.housekeeping():
                self._device.copy(to, source, size, self.stream)

    def _release(self) -> None:
        spare, self._spare, self._spare_bytes = self._spare, collections.defaultdict(list), 0
        self._device.synchronize(self.stream)
        for addresses in list(spare.values()):
            while addresses:
                self._device.free(addresses.pop())


class Block:
    """Memory that returns to its pool with its last reference."""

    address = 0

    def __init__(self, pool: MemoryPool, size: int) -> None:
        # Eight sizes to each doubling, so that similar requests share blocks.
        step = max(512, 1 << max(size.bit_length() - 4, 0))
        self._pool, self._size = pool, max(-(-size // step), 1) * step
        self.address = pool.take(self._size)

    def __del__(self) -> None:
        if self.address:
            self._pool.give_back(self.address, self._size)
