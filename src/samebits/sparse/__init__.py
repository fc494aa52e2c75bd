"""Sparse matrices, converted and checked once for repeated products."""

from samebits.sparse._prepared import Prepared, prepare

__all__ = ["Prepared", "prepare"]
