"""NIST's Matrix Market format. scipy.io.mmread takes 1.5D+03 for 1.5."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from samebits._io._entries import Entries, Values
from samebits._io._files import Malformed, Warn
from samebits._io._text import Block, TextReader, fields, quoted

_MAX_DIMENSION = 2**53 - 1  # an index is parsed as a float64
_EXAMPLE_BANNER = "%%MatrixMarket matrix coordinate real general"
_BANNER_CHOICES = {
    "object": ("matrix",),
    "format": ("coordinate", "array"),
    "field": ("real", "double", "complex", "integer", "unsigned-integer", "pattern"),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
# The factor that takes an entry to its mirror image. A real Hermitian matrix is symmetric.
_MIRROR_SIGN = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_LINE_LAYOUTS = {  # by whether the file is an array, and the parts of a value
    (True, 1): "one value",
    (True, 2): "'real imaginary' (the first line says 'complex')",
    (False, 0): "'row column' (the first line says 'pattern')",
    (False, 1): "'row column value'",
    (False, 2): "'row column real imaginary' (the first line says 'complex')",
}


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, int]
    count: int  # of entries in the file
    is_array: bool
    parts: int  # the numbers that make a value: none for a pattern, and two if it is complex
    mirror_sign: int
    is_hermitian: bool


def is_banner(line: str) -> bool:
    return line.lstrip().startswith("%") and _banner_words(line)[:1] == ["matrixmarket"]


def read_matrix_market(text: TextReader, warn: Warn) -> Entries:
    header = _read_header(text)
    numbers = _read_body(text, header, warn)
    if header.is_array:
        rows, columns = _array_positions(header)
    else:
        rows, columns = (numbers[:, axis].astype(np.int64) - 1 for axis in (0, 1))
    values = _values(numbers, header)
    if header.mirror_sign:
        _check_no_entry_meets_its_mirror(rows, columns)
        off = rows != columns
        rows, columns = np.r_[rows, columns[off]], np.r_[columns, rows[off]]
        images = values[off].conj() if header.is_hermitian else values[off]
        values = np.r_[values, images if header.mirror_sign > 0 else -images]
    return coo_array((values, (rows, columns)), shape=header.shape)


def _values(numbers: NDArray[np.float64], header: _Header) -> Values:
    if not header.parts:
        return np.ones(len(numbers))
    parts = numbers[:, -header.parts :].copy()
    return parts.view(np.complex128 if header.parts == 2 else np.float64)[:, 0]


def _banner_words(line: str) -> list[str]:
    return line.strip().lstrip("%").lower().split()


def _read_header(text: TextReader) -> _Header:
    layout, field, symmetry = _read_banner(text)
    is_array, mirror_sign = layout == "array", _MIRROR_SIGN[symmetry]
    if is_array and field == "pattern":
        raise Malformed(
            "an array has values, so it cannot be a pattern. Use 'coordinate' or 'real'.",
            text.line_number,
        )
    height, width, *stated_count = _read_sizes(text, is_array)
    if mirror_sign and height != width:
        raise Malformed(
            f"a {symmetry} matrix must be square, but this one is {height} x {width}. "
            "Correct the size, or write 'general' in the first line.",
            text.line_number,
        )
    if stated_count:
        count = stated_count[0]
    elif mirror_sign:
        count = height * (height + mirror_sign) // 2  # a skew-symmetric array omits its diagonal
    else:
        count = height * width
    parts = {"pattern": 0, "complex": 2}.get(field, 1)
    return _Header((height, width), count, is_array, parts, mirror_sign, symmetry == "hermitian")


def _read_banner(text: TextReader) -> list[str]:
    line = text.next_line() or ""
    words = _banner_words(line)[1:]
    if not is_banner(line) or len(words) != len(_BANNER_CHOICES):
        raise Malformed(
            f"a Matrix Market file starts with a line like '{_EXAMPLE_BANNER}', "
            f"but this one starts with {quoted(line)}. Add or correct that line.",
            text.line_number,
        )
    for word, (name, choices) in zip(words, _BANNER_CHOICES.items(), strict=True):
        if word not in choices:
            raise Malformed(
                f"the {name} is {quoted(word)}, but must be one of: {', '.join(choices)}.",
                text.line_number,
            )
    return words[1:]


def _read_sizes(text: TextReader, is_array: bool) -> list[int]:
    expected = "rows columns" if is_array else "rows columns entries"
    while (line := text.next_line()) is not None:
        words = fields(line)
        if not words:
            continue
        if len(words) != len(expected.split()) or not all(word.isdecimal() for word in words):
            raise Malformed(
                f"expected the sizes, '{expected}', as whole numbers, but found {quoted(line)}. "
                "Correct the line, or start it with % if it is a comment.",
                text.line_number,
            )
        if any(float(word) > _MAX_DIMENSION for word in words):
            raise Malformed(
                f"no machine can hold a matrix of size {quoted(line)}. Correct the sizes.",
                text.line_number,
            )
        return [int(float(word)) for word in words]
    raise Malformed(
        f"the file ends before the line with '{expected}'. Copy or download it again.",
        text.line_number,
    )


def _read_body(text: TextReader, header: _Header, warn: Warn) -> NDArray[np.float64]:
    width = header.parts + (0 if header.is_array else 2)
    layout = _LINE_LAYOUTS[header.is_array, header.parts]
    parts = [np.empty((0, width))]
    found = 0
    for block in text.blocks(width, layout, warn):
        if found + len(block.numbers) > header.count:
            raise block.fault(
                header.count - found,
                f"there are more entries than the {header.count:,} that the header promises. "
                "Correct the header, or remove the extra lines.",
            )
        if not header.is_array:
            _check_coordinates(block, header)
        if header.is_hermitian and header.parts == 2:
            _check_diagonal_is_real(block, header, found)
        parts.append(block.numbers)
        found += len(block.numbers)
    if found < header.count:
        raise Malformed(
            f"the file ends after {found:,} of the {header.count:,} entries that its header "
            "promises. If it was cut short, copy or download it again; if not, correct the header.",
            text.line_number,
        )
    return np.concatenate(parts)


def _check_coordinates(block: Block, header: _Header) -> None:
    indices = block.numbers[:, :2]
    valid = (indices >= 1) & (indices <= header.shape) & (indices == np.floor(indices))
    if not valid.all():
        row, axis = np.argwhere(~valid)[0]
        index = indices[row, axis]
        way_out = (
            "Matrix Market counts from 1: add 1 to every index."
            if index == 0
            else "Correct the entry, or the sizes in the header."
        )
        raise block.fault(
            row,
            f"the {('row', 'column')[axis]} index is {index:.16g}, but must be a whole number "
            f"from 1 to {header.shape[axis]}. {way_out}",
        )
    if header.mirror_sign < 0:
        on_diagonal = indices[:, 0] == indices[:, 1]
        if header.parts:
            on_diagonal &= _values(block.numbers, header) != 0
        if on_diagonal.any():
            raise block.fault(
                int(on_diagonal.argmax()),
                "a skew-symmetric matrix has a zero diagonal, but this entry is on it. "
                "Remove the entry, or store the whole matrix as 'general'.",
            )


def _check_diagonal_is_real(block: Block, header: _Header, earlier_entries: int) -> None:
    places = np.flatnonzero(block.numbers[:, -1])
    if header.is_array:  # column k starts on the diagonal, after k ever shorter ones
        k = np.arange(min(header.shape[0], earlier_entries + len(block.numbers)))
        on_diagonal = np.isin(places + earlier_entries, k * header.shape[0] - k * (k - 1) // 2)
    else:
        on_diagonal = block.numbers[places, 0] == block.numbers[places, 1]
    if on_diagonal.any():
        raise block.fault(
            int(places[on_diagonal.argmax()]),
            "a Hermitian matrix has a real diagonal, but this entry is on it and has an imaginary "
            "part. Make that 0, or write 'symmetric' in the first line if A equals its transpose.",
        )


def _array_positions(header: _Header) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """An array lists its columns in turn; with a symmetry, only their lower parts."""
    height = header.shape[0]
    if header.mirror_sign:
        columns, rows = np.triu_indices(height, k=int(header.mirror_sign < 0))
    else:
        columns, rows = np.divmod(np.arange(header.count), max(height, 1))
    return rows.astype(np.int64), columns.astype(np.int64)


def _check_no_entry_meets_its_mirror(rows: NDArray[np.int64], columns: NDArray[np.int64]) -> None:
    """Either triangle will do, but mirroring a file that holds both would double the matrix."""
    below, above = rows > columns, rows < columns
    if not (below.any() and above.any()):
        return
    # A complex number holds both coordinates exactly, where row * n + column could overflow.
    twice = np.intersect1d(rows[below] + 1j * columns[below], columns[above] + 1j * rows[above])
    if twice.size:
        row, column = int(twice[0].real) + 1, int(twice[0].imag) + 1
        raise Malformed(
            f"the first line says that one triangle is stored, but the file has both "
            f"({row}, {column}) and ({column}, {row}). If it holds the whole matrix, write "
            "'general' in the first line."
        )
