"""Reading matrices, vectors and tables from files. The content decides the format, not the name."""

from samebits._io._arrays import file_and_tensor, read_array
from samebits._io._files import FileFormatError
from samebits._io._read import read_matrix, read_vector
from samebits._io._table import MAX_UNNAMED_COLUMNS, read_table

__all__ = [
    "MAX_UNNAMED_COLUMNS",
    "FileFormatError",
    "file_and_tensor",
    "read_array",
    "read_matrix",
    "read_table",
    "read_vector",
]
