"""Turns the frameworks' modes on and off."""

import contextlib
import functools
import importlib
import sys
import threading
import warnings
from collections.abc import Callable, Iterator

from samebits._modes.import_watch import watch_imports
from samebits._modes.processes import cover_processes
from samebits._modes.session import Session

Undo = Callable[[], None]

_lock = threading.RLock()
_blocks: list["Block"] = []  # of all threads, oldest first
_enabled: list["Block"] = []
_undo: dict[str, Undo] = {}  # of what holds for the whole process
_jax_session = Session(strict=True)


class Block:
    """One entry into the mode. A framework that is imported later joins it then."""

    def __init__(self, *, strict: bool) -> None:
        self._session, self._thread = Session(strict=bool(strict)), threading.get_ident()
        self._leave_torch: Undo | None = None
        with _lock:
            _blocks.append(self)
            if len(_blocks) == 1:
                _jax_session.replaced_any = False
                _undo["imports"] = watch_imports(("torch", "jax"), _follow_blocks)
                _undo["processes"] = cover_processes(
                    lambda: functools.partial(enable, _blocks[-1]._session.strict)
                )
            try:
                _follow_blocks()
            except BaseException:
                self.close()
                raise

    @property
    def replaced_any(self) -> bool:
        return self._session.replaced_any or _jax_session.replaced_any

    def close(self) -> None:
        with _lock:
            _blocks.remove(self)
            if self._leave_torch:
                self._leave_torch()
            _follow_blocks()


def is_imported(name: str) -> bool:
    """Not while its own __init__ is still running: either may import the other half-way."""
    return hasattr(sys.modules.get(name), {"torch": "compiler", "jax": "numpy"}[name])


def _follow_blocks() -> None:
    with _lock:
        if not _blocks:
            while _undo:
                _undo.popitem()[1]()
            return
        if is_imported("torch"):
            mode = importlib.import_module("samebits._modes.torch_mode")
            if "torch" not in _undo:
                _undo["torch"] = mode.install()
            for block in _blocks:
                if block._leave_torch:
                    continue
                if block._thread == threading.get_ident():
                    block._leave_torch = mode.cover_thread(block._session)
                else:
                    warnings.warn(
                        "Another thread was the first to import PyTorch, so an open reproducible() "
                        "block does not cover its own. Import torch before entering the block.",
                        RuntimeWarning,
                        stacklevel=2,
                    )
        if is_imported("jax"):
            strict = _blocks[-1]._session.strict
            if strict != _jax_session.strict and "jax" in _undo:
                _undo.pop("jax")()
            _jax_session.strict = strict
            if "jax" not in _undo:
                _undo["jax"] = importlib.import_module("samebits._modes.jax_mode").install(
                    _jax_session
                )


@contextlib.contextmanager
def reproducible(strict: bool = True) -> Iterator[None]:
    """Within this block, or decorated function, PyTorch and JAX give the same bits on every device.

    A float operator with no reproducible version raises UnsupportedOperation or, unless `strict`,
    warns once and runs as it is. NumPy, CuPy and hand-written kernels are out of its reach.
    """
    if callable(strict):
        raise TypeError("reproducible is called to make a decorator. Write @sb.reproducible().")
    block = Block(strict=strict)
    try:
        yield
    finally:
        block.close()


def enable(strict: bool = True) -> None:
    """Enter `reproducible` until `disable`. A second call only changes `strict`."""
    with _lock:
        earlier = _enabled[:]
        _enabled[:] = [Block(strict=strict)]
        for block in earlier:
            block.close()


def disable() -> None:
    """Undo `enable`, if it is in force."""
    with _lock:
        if _enabled:
            _enabled.pop().close()
