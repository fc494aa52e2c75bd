"""What the modes of all frameworks share while `reproducible` is on."""

import os
import sys
import warnings
from types import FrameType

from samebits._errors import UnsupportedOperation

_LIBRARIES = ("samebits", "torch", "jax", "jaxlib", "contextlib", "functools", "threading")


class Session:
    def __init__(self, *, strict: bool) -> None:
        self.strict = strict
        self.replaced_any = False
        self._warned: set[str] = set()

    def note_replaced(self) -> None:
        self.replaced_any = True

    def unsupported(self, name: str, where: str | None = None) -> None:
        """Raise or, unless strict, warn once for each name. `where` is "file:line"."""
        if not self.strict and name in self._warned:
            return
        where = where or calling_line()
        place = f"at {where}" if where else "in a backward pass"
        fault = f"{name}, called {place}, has no reproducible version."
        if self.strict:
            raise UnsupportedOperation(
                f"{fault} Write it with supported operators, move it out of the block, or pass "
                "strict=False to run the stock one."
            )
        self._warned.add(name)
        warnings.warn(f"{fault} Its bits may differ between devices.", RuntimeWarning, stacklevel=2)


def calling_line() -> str | None:
    """The innermost line outside samebits and the frameworks, and then the user's own if that
    belongs to another installed package.
    """
    frame: FrameType | None = sys._getframe()
    first = None
    while frame:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            line = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            if f"{os.sep}site-packages{os.sep}" not in line:
                return f"{first} from {line}" if first else line
            first = first or line
        frame = frame.f_back
    return first
