"""The user's line that led to an operation."""

import os
import sys
import sysconfig
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

_FRAMEWORKS = {"torch", "jax", "jaxlib", "numpy", "scipy", "cupy", "cupyx", "triton"}
_FRAMEWORKS |= {"concurrent", "contextlib", "functools", "multiprocessing", "runpy", "subprocess"}
_FRAMEWORKS |= {"threading"}
_OUR_FOLDER = __file__.rpartition("_checker")[0]
_APPS = os.path.join(_OUR_FOLDER, "_apps", "")
_OUR_PROGRAMS = _APPS + "demo", _APPS + "qmc"  # users like any other
_OUR_TOOLS = (_APPS + "cli", *(_OUR_FOLDER + name for name in ("_checker", "testing", "__main__")))
# Their patches and wrappers stand between a program and the operators that it calls.
_PASSING_ON = (*_OUR_TOOLS, *(_OUR_FOLDER + name for name in ("_frameworks", "_modes")))
CALLER = os.path.join(_OUR_FOLDER, "_checker", "reruns.py")  # of the function that is checked
_STANDARD = sysconfig.get_path("stdlib"), "<frozen"
_INSTALLED = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))


class Site(NamedTuple):
    file: str | None = None
    line: int | None = None
    via: str | None = None


OURS = Site("samebits")


def is_library_file(file: str) -> bool:
    return file.startswith(_OUR_FOLDER) and not file.startswith(_OUR_PROGRAMS)


def is_installed_file(file: str) -> bool:
    return any(folder in file for folder in _INSTALLED)


def is_users_file(file: str) -> bool:
    return not (is_installed_file(file) or is_library_file(file) or file.startswith(_STANDARD))


def packages_called(but: tuple[str, ...] = ()) -> set[str]:
    """The modules between the user's code and here, and the packages that hold them."""
    frame: FrameType | None = sys._getframe(1)
    found = set()
    while frame and not (is_users_file(file := frame.f_code.co_filename) or file == CALLER):
        if not is_tool_file(file) and (module := str(frame.f_globals.get("__name__"))) not in but:
            parts = module.split(".")
            found |= {".".join(parts[: k + 1]) for k in range(len(parts))}
        frame = frame.f_back
    return found


def is_primitives_file(file: str) -> bool:
    return is_library_file(file) and not file.startswith(_PASSING_ON)


def is_tool_file(file: str) -> bool:
    return file.startswith(_OUR_TOOLS)


def call_by_program() -> FrameType | None:
    """The outermost frame of the samebits code that is running, unless it works for the checker."""
    outermost = sys._getframe(2)
    frame: FrameType | None = outermost
    while frame and is_library_file(file := frame.f_code.co_filename):
        if is_tool_file(file) and not file.endswith("numpy_watch.py"):
            return outermost if file == CALLER else None
        outermost, frame = frame, frame.f_back
    return outermost


def site_among(lines: Iterable[tuple[str, int]]) -> Site:
    """Of some lines, innermost first, the first that is in no installed package."""
    inner = None
    for file, line in lines:
        if not is_installed_file(file):
            return Site(file, line, inner and f"{inner.file}:{inner.line}")
        inner = inner or Site(file, line)
    return inner or Site()


def calling_site(frame: FrameType | None = None) -> Site:
    """OURS for what samebits' own operations call."""
    frame = frame or sys._getframe(1)
    lines: list[tuple[str, int]] = []
    while frame:
        if is_library_file(file := frame.f_code.co_filename):
            if not lines and is_primitives_file(file):
                return OURS
        elif str(frame.f_globals.get("__name__")).partition(".")[0] not in _FRAMEWORKS:
            lines.append((file, frame.f_lineno))
            if not is_installed_file(file):
                break
        frame = frame.f_back
    return site_among(lines)
