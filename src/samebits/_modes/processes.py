"""Carries the mode into other processes: new ones for their life, and pools for each task.

A forked child needs nothing, as it inherits the open blocks.
"""

import contextlib
import functools
import os
import runpy
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

from samebits._frameworks.patches import around, once_imported, patched
from samebits._modes import session
from samebits._modes.child_environment import (
    MODE,
    RUN_LOG,
    STARTUP,
    carrying,
    with_startup,
    without_startup,
)
from samebits._modes.policy import Policy

# By module: each class and method that is given a task, and the task's place among its arguments.
_POOLS = {
    "concurrent.futures.process": [("ProcessPoolExecutor", "submit", 0)],
    "joblib.externals.loky.process_executor": [("ProcessPoolExecutor", "submit", 0)],
    "loky.process_executor": [("ProcessPoolExecutor", "submit", 0)],
    "multiprocessing.pool": [("Pool", "apply_async", 0), ("Pool", "_guarded_task_generation", 1)],
}

CallUnder = Callable[..., Any]  # gets a policy, a function and its arguments; it can be pickled


@contextlib.contextmanager
def covering_processes(call_under: CallUnder) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_exporting())
        stack.enter_context(patched(subprocess.Popen, "__init__", _with_this_threads_policy))
        stack.enter_context(once_imported("multiprocessing.spawn", _covering_spawned))
        stack.enter_context(once_imported("multiprocessing.forkserver", _retiring_fork_server))
        stack.enter_context(once_imported("joblib.executor", _retiring_joblibs_workers))
        for module in _POOLS:
            stack.enter_context(once_imported(module, functools.partial(_in_pools, call_under)))
        yield


def export(default: Policy) -> None:
    """For children that are started in other ways, such as os.system."""
    os.environ[MODE] = default.to_json()


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    mode, path = os.environ.get(MODE), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = ours = with_startup(path)
    try:
        yield
    finally:
        if (now := os.environ.get("PYTHONPATH")) != ours:  # the program has changed it meanwhile
            path = now and os.pathsep.join(without_startup(now))
        for name, value in ((MODE, mode), ("PYTHONPATH", path)):
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def _with_this_threads_policy(initialise: Any) -> Any:
    def variables() -> dict[str, str]:
        return {RUN_LOG: os.environ[RUN_LOG]} if RUN_LOG in os.environ else {}

    def with_policy(process: Any, *args: Any, env: Any, **kwargs: Any) -> None:
        if policy := session.current_policy():
            env[MODE] = policy.to_json()
        initialise(process, *args, env=env, **kwargs)

    return functools.wraps(initialise)(carrying(variables, with_policy))


class _Startup:
    """Unpickling this runs our sitecustomize, which a child does before it imports __main__."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy

    def __reduce__(self) -> tuple[Any, ...]:
        script = os.path.join(STARTUP, "sitecustomize.py")
        return runpy.run_path, (script, {"POLICY": self._policy.to_json()})


def _covering_spawned(spawn: Any) -> contextlib.AbstractContextManager[None]:
    def prepare(original: Any, name: str) -> Any:
        policy = session.current_policy()
        return original(name) | ({"samebits": _Startup(policy)} if policy else {})

    return patched(spawn, "get_preparation_data", around(prepare))


@contextlib.contextmanager
def _retiring_fork_server(forkserver: Any) -> Iterator[None]:
    """One that was started under the mode would pass it on to the children of later code."""
    server = forkserver._forkserver
    before = server._forkserver_pid
    try:
        yield
    finally:
        if server._forkserver_pid not in (before, None):
            os.close(server._forkserver_alive_fd)  # it ends with its last child
            server._forkserver_pid = server._forkserver_alive_fd = None


@contextlib.contextmanager
def _retiring_joblibs_workers(executor: Any) -> Iterator[None]:
    """joblib keeps its workers for a later call with equal arguments. If they were started under
    the mode, a mark in those arguments keeps them for later blocks alone.
    """
    loky = sys.modules["joblib.externals.loky.reusable_executor"]

    def workers() -> set[int]:
        return set(getattr(loky._executor, "_processes", None) or ())

    was_marked, before = (executor._executor_args or {}).pop("samebits", False), workers()
    try:
        yield
    finally:
        if executor._executor_args is not None and (was_marked or workers() - before):
            executor._executor_args["samebits"] = True


@contextlib.contextmanager
def _in_pools(call_under: CallUnder, module: Any) -> Iterator[None]:
    """Their workers may have been started before the block."""

    def give(place: int, original: Any, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if policy := session.current_policy():
            cover = functools.partial(functools.partial, call_under, policy)
            if place < len(args):
                args = (*args[:place], cover(args[place]), *args[place + 1 :])
            else:
                kwargs = {
                    name: cover(x) if name in ("func", "fn") else x for name, x in kwargs.items()
                }
        return original(pool, *args, **kwargs)

    with contextlib.ExitStack() as stack:
        for kind, method, place in _POOLS[module.__name__]:
            wrap = around(functools.partial(give, place))
            stack.enter_context(patched(getattr(module, kind), method, wrap))
        yield
