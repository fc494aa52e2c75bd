"""Settings that change speed and routes, never bits, and the plan caches that depend on them."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from samebits._native import simd_levels

__all__ = ["Settings", "cached_plan", "current", "override", "simd_levels"]

MAX_THREADS = 1024

Planner = TypeVar("Planner", bound=Callable[..., Any])


@dataclasses.dataclass(frozen=True)
class Settings:
    threads: int
    simd: str
    force_exact: bool = False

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
        _current = Settings(_thread_count(), os.environ.get("SAMEBITS_SIMD") or simd_levels()[-1])
    return _current


def _thread_count() -> int:
    text = os.environ.get("SAMEBITS_NUM_THREADS", "").strip()
    if not text:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not text.isdecimal() or not 1 <= int(text) <= MAX_THREADS:
        raise ValueError(
            f"SAMEBITS_NUM_THREADS is {text!r}. Set it to a whole number from 1 to {MAX_THREADS}, "
            "or unset it to use every core."
        )
    return int(text)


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
