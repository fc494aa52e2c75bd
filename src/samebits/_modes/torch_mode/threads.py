"""PyTorch keeps a mode for each thread, so each thread that we cover gets one."""

import threading
from collections.abc import Callable
from types import ModuleType as Session

from torch.utils._python_dispatch import _get_current_dispatch_mode

from samebits._modes.torch_mode.dispatch import Mode, active_mode


class _Own(threading.local):
    """One list for all of a thread's blocks, which the threads that it started go on watching."""

    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self.mode: Mode | None = None


_own = _Own()


def cover_thread(session: Session) -> Callable[[], None]:
    """Returns the function that ends it, here and in the threads started meanwhile."""
    if _own.mode is None:
        _own.mode = Mode(_own.sessions).__enter__()
    mode = _own.mode
    mode.sessions.append(session)

    def leave() -> None:
        mode.sessions.remove(session)
        # A mode that cannot be taken off has no session left, and passes everything on.
        if not mode.sessions and _own.mode is mode and _get_current_dispatch_mode() is mode:
            mode.__exit__()
            _own.mode = None

    return leave


def start_covered(thread: threading.Thread, start: Callable[[threading.Thread], None]) -> None:
    if parent := active_mode():
        run = thread.run

        def run_covered() -> None:
            del thread.run
            with Mode(_own.sessions, parent.sessions or parent.inherited) as _own.mode:
                run()

        thread.run = run_covered  # type: ignore[method-assign]
    start(thread)
