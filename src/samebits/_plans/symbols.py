"""The addresses of C functions, which the native runner calls without linking to them."""

import ctypes
from collections.abc import Callable


def lookup_in(library: ctypes.CDLL) -> Callable[[str], int]:
    """The lookup raises AttributeError for a name that the library does not export."""
    return lambda name: ctypes.cast(library[name], ctypes.c_void_p).value or 0
