"""Fuzz a reader: it must give a result or a clear refusal, soon and in little memory.

python tools/fuzz_readers.py TARGET [-seed=1] [-max_total_time=60] [other flags of libFuzzer]

Needs `pip install atheris`. A failing input is saved, and replays when named after the target.
"""

import gzip
import io
import json
import math
import resource
import struct
import sys
import tempfile
import warnings
import zipfile
import zlib
from functools import partial
from pathlib import Path

import atheris
import numpy as np
import safetensors.numpy
import scipy.sparse

with atheris.instrument_imports(include=["samebits"]):
    import samebits as sb
    from samebits import _io, _native
    from samebits._core import settings
    from samebits._io._dialect import Cell, Dialect, has_cells
    from samebits._io._rows import parse_row

DEFAULT_FLAGS = ["-seed=1", "-max_total_time=60", "-timeout=5", "-max_len=4096"]
SPARE_BYTES = 1 << 29
MEMBER_MARK = b"\n--\n"
WORDS = """
nan inf -0 1e999 1D-320 -1 99999999999 18446744073709551616 1,234 1.234 #N/A index
symmetric skew-symmetric array pattern True |O |V0 <U9 >f2 <c16 <M8 |b1 <f16 BF16
\ufeff \u2212 \u0663 \u00b2 (2,) (0,9999999999999) [('a','<f8',2)] ()
"""
CSV = "step,Energy,Kinetic\n0,-17.25,1.50e+01\n1,-17.125,1.25e+01\n2,-16.5,1.75e+01\n"
BANNER = "%%MatrixMarket matrix "
MATRIX = np.array([[2.0, 0.0], [-1.5, 4.0]])


def saved(save, value):
    save(buffer := io.BytesIO(), value)
    return buffer.getvalue()


def read_file(readers, data, path):
    """A refusal must name the file. No warning may be NumPy's."""
    path.write_bytes(data)
    for reader in readers:
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", str(path), UserWarning)
            try:
                reader(str(path))
            except _io.FileFormatError as refusal:
                if not str(refusal).startswith(str(path)):
                    raise


def members(matrix):
    with zipfile.ZipFile(io.BytesIO(saved(scipy.sparse.save_npz, matrix))) as archive:
        return MEMBER_MARK.join(f"{n}:".encode() + archive.read(n) for n in archive.namelist())


def read_members(data, path):
    """Zipped after the mutation, which the checksums would stop otherwise."""
    parts = (part.partition(b":") for part in data.split(MEMBER_MARK))
    files = {name.hex() if b"\0" in name else name.decode("latin-1"): x for name, _, x in parts}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name or "empty", content)
    read_file(READERS, buffer.getvalue(), path)


def read_rows(data, _):
    """Whatever the native loop takes, Python's float() must read to the same bits."""
    for line in filter(None, data.decode(errors="replace").split("\n")):
        for delimiter, mark in (" .", " ,", ",.", ";.", ";,", "\t.", "\t,", "|."):
            for letters in ("N", "NN", "TNN", "NEN", "NTE"):
                numbers, declined = _native.text_rows(line, delimiter, mark, letters)
                if not declined and "\r" not in line:  # which files turn into a line's end
                    cells = tuple(next(c for c in Cell if c.name[0] == x) for x in letters)
                    dialect = Dialect(delimiter.strip(" ") or None, mark == ",", letters, cells, 1)
                    assert has_cells(line), line
                    expected = np.array(parse_row(line, 1, dialect, {}))
                    sb.testing.assert_same_bits(np.frombuffer(numbers), expected)


def read_accumulator(data, _):
    try:
        accumulator = sb.Accumulator.from_bytes(data + struct.pack("<I", zlib.crc32(data)))
    except ValueError as refusal:
        if "Accumulator" not in str(refusal):
            raise
        return
    stored = accumulator.to_bytes()
    assert sb.Accumulator.from_bytes(stored).to_bytes() == stored


def read_state(data, _):
    try:
        state = json.loads(data)
    except (ValueError, RecursionError):
        return
    try:
        assert sb.random.Generator.from_state(state).state == state
    except (ValueError, TypeError) as refusal:
        if "state" not in str(refusal):
            raise


READERS = _io.read_table, _io.read_array, _io.read_matrix, partial(_io.read_vector, length=2)
SPARSE = [scipy.sparse.coo_array(MATRIX).asformat(x) for x in ("coo", "csr", "csc", "bsr", "dia")]
TARGETS = {
    "table": (
        partial(read_file, READERS[:1]),
        CSV,
        "#  " + CSV.replace(",", "   ").rstrip(),
        "Water;;\n" + CSV.replace(",", ";").replace(".", ","),
        '"when"\t"E (Ha)"\n-\t[Ha]\n"2024-01-02"\t"1.5D+00" # why\n\nx\t2.5\t\n',
        '"a" "b"\n"1" 1.5 2\n"2" 2.5 3\n',
        ",0,1\n0,1.5,2\n",
        "1,5\n2,5\n",
        '#"Progress (%)","E","Time Remaining"\n0.5%,n/a,--\n1.0%,2.5,1:04\n',
        '# c\n@ xaxis label "t"\n@TYPE xy\n@ s0 legend "E"\n0 1.5\n1 2.5\n&\n',
        "LAMMPS (1)\nStep E\n0 1.5\nWARNING: w\nLoop time of 1\nStep P\n1 2\nERROR: e\n",
    ),
    "rows": (read_rows, CSV, 'a;"1,5";+2D-3\n9007199254740993 2.4703282292062328e-324\n1\t\tnan'),
    "mtx": (
        partial(read_file, READERS[1:]),
        BANNER + "coordinate real symmetric\n% why\n2 2 2\n1 1 1.5D+03\n2 1 -.25\n",
        BANNER + "coordinate pattern general\n2 1 2\n1 1\n2 1\n",
        BANNER + "array integer skew-symmetric\n2 2\n7\n",
        "1.5\n2.5 # b\n",
    ),
    "npy": (
        partial(read_file, READERS),
        *(saved(np.save, x) for x in (MATRIX, MATRIX.T, MATRIX[0], np.zeros(2, "f4,>i2"))),
        saved(partial(np.lib.format.write_array, version=(3, 0)), np.zeros(2, "f4,f8")),
        safetensors.numpy.save({"x": MATRIX}),
    ),
    "npz": (read_members, *map(members, SPARSE)),
    "archive": (
        partial(read_file, READERS),
        saved(scipy.sparse.save_npz, SPARSE[1]),
        *(gzip.compress(x, mtime=0) for x in (CSV.encode(), saved(np.save, MATRIX))),
    ),
    "accumulator": (
        read_accumulator,
        sb.Accumulator().add(np.array([1e300, -1e-300])).to_bytes()[:-4],
        sb.Accumulator((1, 3)).add(np.array([[-1.5, math.inf, 0]])).to_bytes()[:-4],
    ),
    "state": (read_state, json.dumps(sb.random.Generator(7).state)),
}


def limit_memory():
    """So that an allocation fails even if its pages are never touched. Linux only."""
    if (usage := Path("/proc/self/statm")).exists():
        limit = int(usage.read_text().split()[0]) * resource.getpagesize() + SPARE_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    (read, *samples), flags = TARGETS[sys.argv[1]], sys.argv[2:]
    with tempfile.TemporaryDirectory() as folder, settings.override(threads=1):
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for k, sample in enumerate(samples):
            (corpus / str(k)).write_bytes(sample.encode() if isinstance(sample, str) else sample)
        escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS.split())
        words.write_text("".join(f'"{word}"\n' for word in escaped))
        if all(flag.startswith("-") for flag in flags):
            flags = [*flags, f"-dict={words}", str(corpus)]
        limit_memory()
        arguments = [sys.argv[0], *DEFAULT_FLAGS, *flags]
        atheris.Setup(arguments, lambda data: read(data, Path(folder, "input")))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
