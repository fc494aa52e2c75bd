"""Random numbers that are the same on every device; docs/random.md has every formula."""

from samebits.random._generator import Generator

__all__ = ["Generator"]
