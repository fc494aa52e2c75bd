"""Turns the frameworks' modes on and off."""

import contextlib
import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from samebits._frameworks.imports import is_imported, watch_imports
from samebits._modes import session
from samebits._modes.decorating import within
from samebits._modes.policy import Policy, plain_name
from samebits._modes.processes import cover_processes

Function = TypeVar("Function", bound=Callable[..., Any])

_MODES = {"torch": "samebits._modes.torch_mode", "jax": "samebits._modes.jax_mode"}

_lock = threading.RLock()
_blocks: list["Block"] = []  # of all threads
_enabled: list["Block"] = []
_installed: dict[str, Any] = {}  # the modes' modules
_undo = contextlib.ExitStack()  # of what holds for the whole process


class Block:
    """One entry into the mode. A framework that is imported later joins it then."""

    def __init__(self, policy: Policy, *, own: bool = True, scoped: bool = False) -> None:
        """One that is `own` governs this thread. One that is `scoped` also ends in this thread."""
        self._policy, self._thread = policy, threading.get_ident() if scoped else None
        self._entered: dict[str, contextlib.AbstractContextManager[object]] = {}
        with _lock:
            _blocks.append(self)
            session.add_block(self, policy, own=own)
            try:
                if len(_blocks) == 1:
                    _undo.callback(watch_imports(tuple(_MODES), _follow_blocks))
                    _undo.callback(
                        cover_processes(lambda: functools.partial(Block, session.current_policy()))
                    )
                _follow_blocks()
            except BaseException:
                _blocks.remove(self)
                session.remove_block(self)
                _follow_blocks()
                raise

    def enter_modes(self) -> None:
        if self._thread == threading.get_ident():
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
        earlier = _enabled[:]
        _enabled[:] = [Block(Policy.of(strict, allow))]
        for block in earlier:
            block.close()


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
