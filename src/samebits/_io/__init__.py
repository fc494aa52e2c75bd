"""Reading matrices and vectors from files. The content decides the format, not the name."""

from samebits._io._arrays import read_array
from samebits._io._files import FileFormatError
from samebits._io._read import read_matrix, read_vector

__all__ = ["FileFormatError", "read_array", "read_matrix", "read_vector"]
