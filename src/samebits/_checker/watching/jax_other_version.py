"""Stands in for jax_watch.py on a JAX that we cannot reach into. Its work is only noticed."""

import contextlib
import functools
from collections.abc import Iterator

import jax

from samebits._checker.sites import calling_site
from samebits._checker.watching import current
from samebits._checker.watching.observer import Observer
from samebits._frameworks.jax import versions


@contextlib.contextmanager
def watch(observer: Observer) -> Iterator[None]:
    _listen()
    if observer.judges:
        jax.clear_caches()  # so that each program is built again, and noticed
    yield


@functools.cache
def _listen() -> None:
    versions.notice_work(_noticed)


def _noticed() -> None:
    if observer := current.observer():
        observer.unchecked(
            f"the work of JAX {jax.__version__}",
            calling_site(),
            "The checker cannot see into this version.",
            advice=f"install {versions.SUPPORTED}",
        )
