"""PyTorch keeps a mode for each thread, so each thread that we cover gets one."""

import threading
from collections.abc import Callable

from torch.utils._python_dispatch import _get_current_dispatch_mode

from samebits._modes.session import Session
from samebits._modes.torch_mode.dispatch import Mode, active_mode


def cover_thread(session: Session) -> Callable[[], None]:
    """Returns the function that ends it, here and in the threads started meanwhile."""
    outer, thread = active_mode(), threading.get_ident()
    mode = outer or Mode([]).__enter__()
    mode.sessions.append(session)

    def leave() -> None:
        mode.sessions.remove(session)
        # A mode that cannot be taken off has no session left, and passes everything on.
        if (
            not mode.sessions
            and thread == threading.get_ident()
            and _get_current_dispatch_mode() is mode
        ):
            mode.__exit__(None, None, None)

    return leave


def start_covered(thread: threading.Thread, start: Callable[[threading.Thread], None]) -> None:
    if parent := active_mode():
        run = thread.run

        def run_covered() -> None:
            del thread.run
            with Mode(parent.sessions):
                run()

        thread.run = run_covered  # type: ignore[method-assign]
    start(thread)
