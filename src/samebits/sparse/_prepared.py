"""Stored pickles of prepared matrices name this module."""

from samebits._primitives.sparse.prepared import from_parts

from_parts.__module__ = __name__
