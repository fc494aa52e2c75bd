"""NumPy's .npy format. numpy.load would allocate whatever size the header claims."""

import io
import math
import warnings
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from samebits._io._files import Malformed

_CHUNK_BYTES = 1 << 24
_MAX_HEADER_BYTES = 1 << 16
_SAVE_AGAIN = "Copy the file or save it again."


def read_npy(stream: IO[bytes]) -> NDArray[Any]:
    with warnings.catch_warnings(action="ignore"):  # of old spellings that are read all the same
        shape, fortran_order, dtype = _read_header(stream)
    if dtype.hasobject:
        raise Malformed(
            "the array holds pickled Python objects, which are unsafe to load. Save numbers with "
            "numpy.save, or a sparse matrix with scipy.sparse.save_npz."
        )
    size = math.prod(shape) * dtype.itemsize
    data = bytearray()
    while len(data) < size and (chunk := stream.read(min(size - len(data), _CHUNK_BYTES))):
        data += chunk
    if len(data) != size or stream.read(1):
        raise Malformed(
            f"the header promises {size:,} bytes for an array of shape {shape}, but the file has "
            f"{f'only {len(data):,}' if len(data) < size else 'more'}. {_SAVE_AGAIN}"
        )
    try:
        return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")
    except (ValueError, TypeError) as error:
        raise _bad_header(error) from None


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        version = npy_format.read_magic(stream)
        if version == (1, 0):
            return npy_format.read_array_header_1_0(stream)
        # NumPy would allocate the length that the header claims for itself, up to 4 GB.
        length = stream.read(4)
        header = length + stream.read(min(int.from_bytes(length, "little"), _MAX_HEADER_BYTES))
        shape, fortran_order, dtype = npy_format.read_array_header_2_0(io.BytesIO(header))
        if version == (3, 0) and dtype.names:  # which is 2.0 with names in UTF-8
            dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        return shape, fortran_order, dtype
    except (RecursionError, MemoryError):  # as Python's parser says it
        raise _bad_header(ValueError("it is nested too deeply")) from None
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise _bad_header(error) from None


def _bad_header(error: Exception) -> Malformed:
    reason = str(error).partition("\n")[0][:80]
    return Malformed(f"the array's header is damaged ({reason}). {_SAVE_AGAIN}")
