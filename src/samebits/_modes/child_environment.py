"""The environment that tells a new Python process to enter the mode.

startup/sitecustomize.py runs this file before samebits is imported, so it imports none of it.
"""

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

MODE = "SAMEBITS_MODE"  # the policy, as JSON
RUN_LOG = "SAMEBITS_RUN_LOG"

_ENV_PLACE = 10  # among Popen's arguments
_FROM_ENV_ON = """
    env universal_newlines startupinfo creationflags restore_signals start_new_session pass_fds
""".split()  # noqa: SIM905

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def with_startup(search_path: str | None) -> str:
    """PYTHONPATH, with the folder of our sitecustomize first."""
    return os.pathsep.join([STARTUP, *without_startup(search_path)])


def without_startup(search_path: str | None) -> list[str]:
    return [x for x in search_path.split(os.pathsep) if x != STARTUP] if search_path else []


def carrying(variables: Callable[[], Mapping[str, str]], initialise: Any) -> Callable[..., None]:
    """Wraps Popen.__init__, since a caller may give its child an environment of its own."""

    @functools.wraps(initialise)
    def initialise_covered(process: Any, *args: Any, env: Any = None, **kwargs: Any) -> None:
        if len(args) > _ENV_PLACE:
            kwargs |= dict(zip(_FROM_ENV_ON, args[_ENV_PLACE:], strict=False))
            args, env = args[:_ENV_PLACE], kwargs.pop("env")
        given = os.environ if env is None else env
        env = {**variables(), **{os.fsdecode(name): value for name, value in given.items()}}
        env["PYTHONPATH"] = with_startup(os.fsdecode(env.get("PYTHONPATH", "")))
        initialise(process, *args, env=env, **kwargs)

    return initialise_covered
