"""Sparse matrices, converted and checked once for repeated products."""

from samebits._primitives.sparse.prepared import Prepared, prepare
from samebits.sparse import _prepared  # noqa: F401

__all__ = ["Prepared", "prepare"]
