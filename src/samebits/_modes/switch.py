"""Turns the frameworks' modes on and off."""

import contextlib
import contextvars
import ctypes
import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from samebits._frameworks.gpu_kernels import before_launches
from samebits._frameworks.imports import is_imported, watch_imports
from samebits._modes import processes, session
from samebits._modes.child_environment import RUN_LOG
from samebits._modes.decorating import within
from samebits._modes.policy import Policy, plain_name

Function = TypeVar("Function", bound=Callable[..., Any])

_MODES = {"torch": "samebits._modes.torch_mode", "jax": "samebits._modes.jax_mode"}

_lock = threading.RLock()
_blocks: list["Block"] = []  # of all threads
_enabled: list["Block"] = []
_inherited: list["Block"] = []  # from the process that started this one
_installed: dict[str, Any] = {}  # the modes' modules
_undo = contextlib.ExitStack()  # of what holds for the whole process
# A block that is open when Python exits stays so. Collecting this would undo it, half-way.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_undo))


class Block:
    """One entry into the mode. A framework that is imported later joins it then."""

    def __init__(self, policy: Policy, *, scoped: bool = False) -> None:
        """It governs this thread. One that is `scoped` also ends in this thread."""
        self._policy, self._scoped, self._thread = policy, scoped, threading.get_ident()
        self._entered: dict[str, contextlib.AbstractContextManager[object]] = {}
        with _lock:
            _blocks.append(self)
            session.add_block(self, policy)
            try:
                if len(_blocks) == 1:
                    _undo.callback(watch_imports(tuple(_MODES), _follow_blocks))
                    _undo.enter_context(processes.covering_processes(_call_under))
                    _undo.enter_context(before_launches(_refuse_kernel))
                _follow_blocks()
            except BaseException:
                _blocks.remove(self)
                session.remove_block(self)
                _follow_blocks()
                raise

    def enter_modes(self) -> None:
        # `disable` may come from another thread, which cannot end this thread's scope in JAX.
        # That is harmless only where the mode stays on anyway, as under `samebits run`.
        stays_on = _inherited or RUN_LOG in os.environ
        is_scoped = self._scoped or (stays_on and self in _enabled)
        if is_scoped and self._thread == threading.get_ident():
            for name in _installed.keys() - self._entered.keys():
                self._entered[name] = _installed[name].entered(self._policy)
                self._entered[name].__enter__()

    def close(self) -> None:
        with _lock:
            try:
                while self._entered:
                    self._entered.popitem()[1].__exit__(None, None, None)
            finally:
                _blocks.remove(self)
                session.remove_block(self)
                _follow_blocks()


def _follow_blocks() -> None:
    with _lock:
        if not (default := session.default_policy()):
            _installed.clear()
            _undo.close()
            return
        processes.export(default)
        for name, module in _MODES.items():
            if name not in _installed and is_imported(name):
                mode = importlib.import_module(module)
                if name not in _installed:  # that import may have led back here
                    _undo.callback(mode.install())
                    _installed[name] = mode
        for mode in _installed.values():
            mode.follow(default)
        for block in _blocks:
            block.enter_modes()


def _refuse_kernel(library: str, name: str) -> None:
    # PyTorch's mode knows of backward passes, and of CUDA graphs.
    refuse = _installed["torch"].refuse if "torch" in _installed else session.unsupported
    refuse(
        f"{library}'s kernel {name}",
        known_as=(name, library.lower()),
        advice="Write it with PyTorch, JAX or samebits, or move it out of the block.",
    )


def _call_under(policy: Policy, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with reproducible(policy.strict, policy.allow):
        return function(*args, **kwargs)


def join_parent(policy: str) -> None:
    """Enter the mode for the rest of this process's life, under a policy that is given as JSON."""
    with _lock:
        if [block._policy for block in _inherited] == [given := Policy.from_json(policy)]:
            return
        # A framework's import leads here, and must not displace the blocks that are around it.
        if session.own_policy() and not _inherited:
            contextvars.copy_context().run(_reopen, _inherited, given)
        else:
            _reopen(_inherited, given)


def _reopen(blocks: list[Block], policy: Policy) -> None:
    earlier = blocks[:]
    blocks[:] = [Block(policy)]
    for block in earlier:
        block.close()
    _follow_blocks()


class reproducible:
    """Within this block, or decorated function, PyTorch and JAX give the same bits on every device.

    While it is open the mode holds in every thread. An operator with no reproducible version raises
    UnsupportedOperation or, unless `strict`, warns once and runs as it is. Those named in `allow`
    run as they are, without a warning. NumPy is out of its reach.
    """

    def __init__(self, strict: bool = True, allow: Iterable[str] = ()) -> None:
        self._policy = Policy.of(strict, allow)
        self._blocks: list[Block] = []

    def __enter__(self) -> None:
        self._blocks.append(Block(self._policy, scoped=True))

    def __exit__(self, *_: object) -> None:
        own = [block for block in self._blocks if block._thread == threading.get_ident()]
        self._blocks.remove(block := (own or self._blocks)[-1])
        block.close()

    def __call__(self, function: Function) -> Function:
        block = functools.partial(reproducible, self._policy.strict, self._policy.allow)
        return cast(Function, within(block, function))


def enable(strict: bool = True, allow: Iterable[str] = ()) -> None:
    """Enter `reproducible` until `disable`. A second call only changes the arguments."""
    with _lock:
        _reopen(_enabled, Policy.of(strict, allow))


def disable() -> None:
    """Undo `enable`, if it is in force."""
    with _lock:
        if _enabled:
            _enabled.pop().close()


def register_replacement(name: str, function: Callable[..., Any]) -> None:
    """Under `reproducible`, call `function` in place of the operator of this name.

    It gets the operator's arguments and runs under the mode, so it must be written with covered
    operators. The name is the one that a refusal prints, such as "mylib.softcap".
    """
    if not isinstance(name, str) or not callable(function):
        raise TypeError(
            f"register_replacement takes an operator's name and a function, and got {name!r} and "
            f'{function!r}. Write, for example, register_replacement("mylib.softcap", softcap).'
        )
    with _lock:
        session.REPLACEMENTS[plain_name(name)] = function
        for mode in _installed.values():
            mode.replacement_registered(plain_name(name))


# A child must not inherit the lock from a thread that it does not have, nor a half-made change.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
