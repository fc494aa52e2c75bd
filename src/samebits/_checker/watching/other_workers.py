"""Notices work that a program gives to other threads and processes, where nothing is watched."""

import _thread
import concurrent.futures
import contextlib
import functools
import multiprocessing.connection
import multiprocessing.pool
import multiprocessing.process
import os
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from samebits._checker.sites import Site, calling_site, is_users_file, packages_called
from samebits._checker.watching import current
from samebits._checker.watching.observer import Observer
from samebits._frameworks.imports import TORCH_COMPILER
from samebits._frameworks.patches import patched

# Their threads and processes read files, compile, log and draw progress bars.
_HOUSEKEEPER_NAMES = """
    huggingface_hub importlib logging matplotlib mlflow rich safetensors tensorboard tensorboardX
    samebits._modes.jax_mode.trial torch.utils.tensorboard tqdm
    transformers.core_model_loading transformers.modeling_utils transformers.safetensors_conversion
    wandb
"""
_HOUSEKEEPERS = {*_HOUSEKEEPER_NAMES.split(), TORCH_COMPILER}
_THREAD, _PROCESS, _POOL = "another thread", "another process", "a pool's workers"
_HANDOVERS = (
    (threading.Thread, "start", _THREAD),
    (concurrent.futures.Future, "__init__", _POOL),  # every executor makes one for each task
    (multiprocessing.pool.ApplyResult, "__init__", _POOL),
    (multiprocessing.pool.IMapIterator, "__init__", _POOL),
    (multiprocessing.process.BaseProcess, "start", _PROCESS),
    (multiprocessing.connection.Connection, "recv", _PROCESS),
    (multiprocessing.connection.Connection, "recv_bytes", _PROCESS),
    (_thread, "start_new_thread", _THREAD),
    (os, "fork", _PROCESS),
)
# Libraries run programs to learn about the machine, so only the user's own calls count.
_COMMANDS = ((subprocess.Popen, "__init__"), (os, "system"))
_LAUNCHING = {"os", "subprocess", "samebits"}


def noticed(observer: Observer, where: str, site: Site) -> None:
    observer.unchecked(
        f"the work of {where}",
        site,
        "Only the thread that is checked can be seen.",
        advice="do that work in the thread that is checked",
    )


def _noting(where: str, only_users: bool, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def noted(*args: Any, **kwargs: Any) -> Any:
        if (observer := current.observer()) and observer.ledger:
            modules = packages_called()
            if _HOUSEKEEPERS & modules:
                observer.ledger.has_loaders |= "transformers" in modules
            elif not (only_users and {name.partition(".")[0] for name in modules} - _LAUNCHING):
                noticed(observer, where, calling_site())
        return original(*args, **kwargs)

    return noted


def _processor_time(thread: threading.Thread) -> int | None:
    """By Linux's number for its clock: time.pthread_getcpuclockid can crash once it has ended."""
    try:
        return time.clock_gettime_ns(~(thread.native_id or 0) << 3 | 6)
    except OSError:
        return None


def _runs_users_code(thread: threading.Thread) -> bool:
    frame = sys._current_frames().get(thread.ident or 0)
    stack = traceback.walk_stack(frame) if frame else ()
    return any(is_users_file(frame.f_code.co_filename) for frame, _ in stack)


@contextlib.contextmanager
def watch(observer: Observer) -> Iterator[None]:
    assert observer.ledger
    others = (x for x in threading.enumerate() if x is not threading.current_thread())
    helpers, site = list(filter(_runs_users_code, others)), calling_site()
    observer.ledger.has_helpers = bool(helpers)
    # The main thread, and others that are being checked, do not work for this one.
    main = threading.main_thread()
    busy = {thread: _processor_time(thread) for thread in helpers if thread is not main}
    with contextlib.ExitStack() as stack:
        for owner, name, where in _HANDOVERS:
            stack.enter_context(patched(owner, name, functools.partial(_noting, where, False)))
        for holder, name in _COMMANDS:
            stack.enter_context(patched(holder, name, functools.partial(_noting, _PROCESS, True)))
        yield
    for thread, before in busy.items():
        if _processor_time(thread) != before and thread not in current.checked_threads:
            noticed(observer, f"the thread {thread.name!r}", site)
