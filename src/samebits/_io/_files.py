"""Opening a file, undoing its compression and telling what kind it is."""

import gzip
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import Enum, auto
from io import BufferedReader
from os import PathLike
from typing import BinaryIO, cast

from samebits._core.printable import printable
from samebits._plans import default_float_mode

FilePath = str | PathLike[str]
Warn = Callable[[str, int | None], None]  # a problem and its line

_HEAD_BYTES = 512
_TAR_MAGIC_OFFSET = 257


class FileFormatError(ValueError):
    """A file cannot be read. The message names the file, the line if known, and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class Malformed(Exception):
    """A fault in a file's content. `opened` adds the file's name."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(problem)
        self.line = line

    def in_file(self, path: FilePath) -> FileFormatError:
        return FileFormatError(located(str(self), path, self.line))


def located(problem: str, path: FilePath, line: int | None) -> str:
    return printable(f"{path}, line {line}: {problem}" if line else f"{path}: {problem}")


class Kind(Enum):
    NPY = auto()
    NPZ = auto()
    TEXT = auto()


@contextmanager
def opened(path: FilePath) -> Iterator[tuple[BinaryIO, Kind]]:
    """The file's bytes, without gzip compression. Faults in the block become FileFormatError."""
    # Python's and NumPy's parsers of decimals follow the thread's rounding mode.
    with default_float_mode(), ExitStack() as stack:
        stream: BufferedReader | gzip.GzipFile = stack.enter_context(open(path, "rb"))
        try:
            if stream.peek(_HEAD_BYTES).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
            yield cast(BinaryIO, stream), _kind(stream.peek(_HEAD_BYTES))
        except Malformed as fault:
            raise fault.in_file(path) from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise FileFormatError(
                f"{path}: the compressed data is damaged or cut short ({error}). "
                "Copy or download the file again."
            ) from None


@contextmanager
def warning_of(path: FilePath) -> Iterator[Warn]:
    """Doubts about a file, which become warnings unless it is refused after all."""
    remarks: list[str] = []
    yield lambda problem, line: remarks.append(located(problem, path, line))
    for remark in remarks:
        warnings.warn(remark, stacklevel=6)  # the caller of montecarlo.read


def _kind(head: bytes) -> Kind:
    if not head:
        raise Malformed("the file is empty. Check the step that wrote it.")
    if head.startswith(b"\x93NUMPY"):
        return Kind.NPY
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return Kind.NPZ
    if head.startswith(b"ustar", _TAR_MAGIC_OFFSET):
        raise Malformed("this is a tar archive. Unpack it, and name the file inside.")
    return Kind.TEXT
