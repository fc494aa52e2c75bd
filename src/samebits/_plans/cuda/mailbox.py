"""Words of host memory that kernels write to directly, for faults and for single results."""

import ctypes

from samebits._core.locks import made_once
from samebits._plans.cuda.driver import Device


class Mailbox(ctypes.Structure):
    _fields_ = (("fault", ctypes.c_int64), ("result", ctypes.c_double))


class Mailboxes:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._idle: list[Mailbox] = []

    @made_once
    def unattended(self) -> Mailbox:
        """For launches that nobody waits for, as in a captured graph."""
        return self.take()

    def take(self) -> Mailbox:
        try:
            return self._idle.pop()
        except IndexError:
            with self._device.housekeeping():
                mailbox = Mailbox.from_address(self._device.allocate_mapped(ctypes.sizeof(Mailbox)))
            mailbox.fault = 0
            return mailbox

    def give_back(self, mailbox: Mailbox) -> None:
        mailbox.fault = 0
        self._idle.append(mailbox)
