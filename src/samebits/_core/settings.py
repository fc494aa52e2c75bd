"""Settings that change speed and routes, never bits, and the plan caches that depend on them."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from samebits._native import simd_levels

__all__ = ["Settings", "cached_plan", "current", "override", "simd_levels"]


Planner = TypeVar("Planner", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Settings:
    threads: int
    simd: str
    workspace: int  # bytes that a dense product may use
    force_exact: bool = False
    repair_counter: int = 0  # the address, on the device in use, of an int64 that counts repairs

    def __post_init__(self) -> None:
        if self.simd not in simd_levels():
            raise ValueError(
                f"SAMEBITS_SIMD is {self.simd!r}, but this processor runs only "
                f"{', '.join(simd_levels())}. Name one of those, or unset it."
            )


_current: Settings | None = None
_cache_clearers: list[Callable[[], None]] = []


def current() -> Settings:
    """The settings in force. The environment is read at the first operation."""
    global _current
    if _current is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        _current = Settings(
            _whole_number("SAMEBITS_NUM_THREADS", 1, 1024, default=cores or 1),
            os.environ.get("SAMEBITS_SIMD") or simd_levels()[-1],
            _whole_number("SAMEBITS_WORKSPACE_MIB", 16, 16384, default=2048) << 20,
        )
    return _current


def _whole_number(variable: str, least: int, most: int, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if text and not (text.isdecimal() and least <= int(text) <= most):
        raise ValueError(
            f"{variable} is {text!r}. Set it to a whole number from {least} to {most}, "
            f"or unset it for the default, {default}."
        )
    return int(text or default)


def cached_plan(planner: Planner) -> Planner:
    """Remember a planner's recent results for as long as the settings stay the same."""
    cached = functools.lru_cache(maxsize=512, typed=True)(planner)
    _cache_clearers.append(cached.cache_clear)
    return cast(Planner, cached)


@contextlib.contextmanager
def override(**changes: Any) -> Iterator[None]:
    """Change fields of Settings for the whole process, for tests and the selftest."""
    before = current()
    _install(dataclasses.replace(before, **changes))
    try:
        yield
    finally:
        _install(before)


def _install(settings: Settings) -> None:
    global _current
    _current = settings
    for clear in _cache_clearers:
        clear()
