"""Monte Carlo output as programs write it and people save it. Nothing may be misread silently."""

import ctypes
import gzip
import io
import itertools
import platform
import re
import tracemalloc

import numpy as np
import pytest

from samebits._io import _rows, _table, _text, read_vector
from samebits._io._dialect import Cell, Dialect, has_cells
from samebits._io._files import Malformed
from samebits.montecarlo import compare, read
from samebits.testing import assert_same_bits

CSV = "step,Energy,Kinetic\n0,-17.25,1.50e+01\n1,-17.125,1.25e+01\n2,-16.5,1.75e+01\n"
EXPECTED = {"step": [0, 1, 2], "Energy": [-17.25, -17.125, -16.5], "Kinetic": [15, 12.5, 17.5]}
EUROPEAN = CSV.replace(",", ";").replace(".", ",")
DAT = "#  " + CSV.replace(",", "   ")
HEADER, BODY = CSV.split("\n", 1)


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "run"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(params=["in the head", "in later chunks"])
def _anywhere(request, monkeypatch):
    if request.param == "in later chunks":
        monkeypatch.setattr(_table, "_HEAD_ROWS", 4)
        monkeypatch.setattr(_text, "_BLOCK_BYTES", 1)


def lists(path):
    return {name: values.tolist() for name, values in read(path).items()}


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def quote(text, delimiter):
    return re.sub(rf"[^{delimiter}\n]+", r'"\g<0>"', text)


SPELLINGS = {
    "csv": CSV,
    "qmcpack": DAT,
    "tsv": CSV.replace(",", "\t"),
    "aligned with tabs": CSV.replace(",", "\t").replace("5\t", "5\t\t").replace("y\t", "y\t\t"),
    "spaces after commas": CSV.replace(",", ", "),
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "decimal commas in quotes": quote(EUROPEAN, ";").replace(";", ","),
    "quoted": quote(CSV, ","),
    "quoted names and spaces": quote(HEADER, ",").replace(",", " ") + "\n" + BODY.replace(",", " "),
    "openmm": "#" + quote(HEADER, ",") + "\n" + BODY,
    "openmm through a spreadsheet": CSV.replace("step", '"#""step"""'),
    "bom and crlf": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "utf-16": CSV.replace(",", "\t").encode("utf-16"),
    "latin-1 title": ("8 Å cell\n" + CSV).encode("latin-1"),
    "titles": "Water, run 2\nwalkers,320\n\n" + CSV,
    "padded title": "sep=;\nWater;;\n;;\n" + EUROPEAN,
    "comments": "# run 5\n" + CSV.replace("\n1,", "  # why\n% more\n1,") + "# end",
    "comment under the header": DAT.replace("\n", "\n# all in Hartree units\n", 1),
    "savetxt header": "# step Energy Kinetic\n" + BODY,
    "units": f"{HEADER}\n,[Ha],(Ha)\n{BODY}",
    "bare units and a rule": f"{HEADER}\n-,Ha,eV\n--------\n{BODY}",
    "blank rows": "\n" + CSV.replace("\n", "\n\n,,\n \n"),
    "trailing delimiters": EUROPEAN.replace("\n", ";\n"),
    "empty first column": "".join(f",{line}\n" for line in CSV.splitlines()),
    "fortran": DAT.replace("0e+", "0D+").replace("5e+", "5d+"),
    "typographic minus": CSV.replace("-", "\u2212"),
    "header again": CSV.replace("\n2,", f"\n{HEADER}\n2,"),
    "joined with marks": "\ufeff" + CSV.replace("\n2,", f"\n\ufeff{HEADER.upper()}\n2,"),
    "ragged trailing delimiters": CSV.replace("1.25e+01", "1.25e+01,,"),
    "plumed": "#! FIELDS " + CSV.replace(",", " "),
    "markdown": "".join(
        f"|{x}|\n" for x in CSV.replace("c\n", "c\n:-,--,-:\n").replace(",", "|").split()
    ),
    "no last newline": CSV.rstrip(),
    "gzip": gzip.compress(DAT.encode()),
    "npy with fields": npy(np.rec.fromarrays(list(EXPECTED.values()), names=list(EXPECTED))),
}


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings(file, spelling):
    assert lists(file(SPELLINGS[spelling])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1.5\n2.5\n", {"column1": [1.5, 2.5]}),
        ("1.5,2\n2.5,3\n", {"column1": [1.5, 2.5], "column2": [2, 3]}),
        ("Total energy\n1,5\n-2,25\n", {"Total energy": [1.5, -2.25]}),
        ("n,m\n1,5\n-2,25\n", {"n": [1, -2], "m": [5, 25]}),
        (",E\n0,1.5\n1,2.5\n", {"index": [0, 1], "E": [1.5, 2.5]}),
        ("MC step\tE (Ha)\n0\t1.5\n", {"MC step": [0], "E (Ha)": [1.5]}),
        (",0,1\n0,1.5,2\n", {"index": [0], "column1": [1.5], "column2": [2]}),
        ("# t (s) E (Ha)\n0 1.5\n", {"t (s)": [0], "E (Ha)": [1.5]}),
        ("Kinetic,Hartree\n1,1.5\n", {"Kinetic": [1], "Hartree": [1.5]}),
        ('n,"Local\nenergy"\n1,1.5\n', {"n": [1], "Local energy": [1.5]}),
        ("a;b\n1,234;2\n", {"a": [1.234], "b": [2]}),
        ("a b\n1 -inf\n2 0.1\n", {"a": [1, 2], "b": [-np.inf, 0.1]}),
        (npy(np.float32([1.5, 2])), {"column1": [1.5, 2]}),
        (npy(np.array([[1, 2], [3, 4]], ">i4", order="F")), {"column1": [1, 3], "column2": [2, 4]}),
    ],
)
def test_other_shapes(file, content, expected):
    assert lists(file(content)) == expected


def test_names_of_fields_may_be_any_text(file):
    with pytest.warns(UserWarning, match="format 3.0"):
        path = file(npy(np.zeros(2, [("\u0394E", "f8")])))
    assert list(read(path)) == ["\u0394E"]


def test_columns_match_in_any_order_and_case(file, tmp_path):
    turned = "".join(",".join(line.split(",")[::-1]) + "\n" for line in CSV.upper().splitlines())
    (tmp_path / "turned").write_text(turned)
    assert compare(file(CSV), tmp_path / "turned").verdict == "identical"
    assert read(file(CSV))["ENERGY"][0] == -17.25
    with pytest.raises(KeyError, match="step, Energy, Kinetic"):
        read(file(CSV))["Potential"]


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize("text", [CSV, EUROPEAN, DAT])
def test_a_last_line_cut_anywhere_is_dropped_with_a_warning(file, text):
    for end in range(text.rindex("\n2") + 2, len(text) - 1):
        with pytest.warns(UserWarning, match="run, line 4: dropped the last line"):
            assert lists(file(text[:end])) == {name: x[:2] for name, x in EXPECTED.items()}


@pytest.mark.parametrize(
    ("content", "message", "names"),
    [
        ("a,b\n1,0.5\n2,0.25\n3,0.1", "line 4: the last line has no end", ["a", "b"]),
        ("when,E\n2024-01-02 10:00,1.5\n", "line 2: left out column 'when'", ["E"]),
        ("# a b\n# by hand\n1 2\n", "line 2: took the names from here", ["by", "hand"]),
        ("Water run\n# a b\n1 2\n", "line 1: took .* line 2 fits too", ["Water", "run"]),
        ("# made by hand\n1 2\n3 4\n", "line 1: no line names the 2", ["column1", "column2"]),
        ('"a" "b"\n"1" 1.5 2\n"2" 2.5 3\n', "line 1: .* one name short", ["index", "a", "b"]),
        ("0,1\n1.5,2.5\n", "line 1: '0,1' may be column numbers", ["column1", "column2"]),
        ("1 2 3\na b\n1 2\n3 4\n", "line 1: left out the numbers", ["a", "b"]),
        ("a;b\n1.234;2\n", "line 2: took the point in '1.234'", ["a", "b"]),
        ("a,note\n1.5\n2.5,\n3.5,\n4.5,restart\n", "left out column 'note'", ["a"]),
        ("-17,25,13,5\n" * 4, "line 1: took each comma", [f"column{k}" for k in (1, 2, 3, 4)]),
        ("E, Ha\n-17,25\n-17,05\n", "line 2: took each comma", ["E", "Ha"]),
        ("E\n" + "-1.75e+01\n" * 8 + "-1.7\n", "line 10: the last line ends unlike", ["E"]),
        ("1.5 2.5\n", "line 1: .* along either axis", ["column1", "column2"]),
        (npy(np.ones((1, 2))), "run: .* along either axis", ["column1", "column2"]),
    ],
)
def test_doubts_are_warnings(file, content, message, names):
    with pytest.warns(UserWarning, match=message):
        assert list(read(file(content))) == names


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize(
    ("content", "line", "message"),
    [
        (CSV + "3,,1\n4,1,1\n", 5, "'Energy' is empty"),
        (CSV + "\n3,1\n4,1,1\n", 6, "expected 3 numbers"),
        (CSV + "3,1,1,1\n", 5, "expected 3 numbers"),
        (CSV + "3,1 Ha,1\n", 5, "'1 Ha' in column 'Energy'"),
        (CSV + "mean,-17,15\n", 5, "'mean' in column 'step'"),
        (CSV + "#N/A,#N/A,1\n4,1,1\n", 5, "'#N/A' in column 'Energy'"),
        (CSV + '3,"1,1\n4,1,1\n', 5, "expected 3 numbers"),
        (DAT + "3 ****** 1\n", 5, "'******'"),
        (DAT + "3 1.0-100 1\n", 5, "'1.0-100'"),
        (DAT + "# step Kinetic Energy\n3 15 -17\n", 5, "change their order"),
        (DAT + "# step Energy MPC\n3 -17 15\n", 5, "change their names"),
        ("a,b\n" + "1.5,NA\n" * 300 + "1.5,2.5\n", 302, "'b' has the number '2.5' here"),
        ("a b\n1 1.5(2)\n", 2, "'1.5(2)' in column 'b'"),
        ("\x1b[32ma b\n1 2\n", 1, "expected 2 column names"),
        ("1.5 " * 50 + "\n", 1, "either axis"),
        (EUROPEAN + "3;1.234,5;1\n", 5, "thousands"),
        (EUROPEAN + "3;1.234;1\n", None, "decimal mark"),
        (f"{HEADER}\n0,oops,1\n{BODY}", 2, "'oops' in column 'Energy'"),
        (f"0,oops,1\n{BODY}", 1, "'oops' in column 'column2'"),
        (f"Water\n{BODY}", 1, "start it with # if it is a title"),
        ("a,b\n1,(2.5)\n2,(3.5)\n", 2, "'(2.5)' in column 'b'"),
        ("1.5\t1\u00a0564\n", 1, "thousands"),
        (EUROPEAN.replace(";", ","), 1, "Decimal commas need semicolons"),
        ("a,b,A\n1,2,3\n", 1, "2 columns are named 'a'"),
        ("#index LocalEnergyKinetic\n0 1.5 2\n", 1, "does not name the 3 columns"),
        ("a\tb\n1,234\t2\n", 2, "decimals or thousands"),
        ("1,5\n2,5\n", 1, "one number with a decimal comma, or two"),
        ("0,1,2\n1.5,2.5,3.5\n", 1, "column numbers or data"),
        ("a,b\n1,\n2,\n3,1.5\n", None, ""),
    ],
)
def test_faults_name_the_file_and_line(file, content, line, message):
    path = file(content)
    place = re.escape(f"{path}, line {line}: " if line else f"{path}, line ")
    with pytest.raises(ValueError, match=f"^{place}.*{re.escape(message)}"):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("# index LocalEnergy\n", "no row of numbers"),
        (b"\x89HDF\r\n\x1a\n\0", "CSV or .npy"),
        (b"PK\x03\x04", "zip archive"),
        (npy(np.ones((2, 50))), "either axis"),
        (npy(np.zeros(2, [("e", "f8"), ("E", "f8")])), "2 columns are named 'e'"),
        (b"\x93NUMPY\2\0\xff\xff\xff\xff{", "header is damaged"),
        (npy(np.ones(1)).replace(b"(1,), }   ", b"(True,), }"), "header is damaged"),
        (npy(np.ones((2, 2, 2))), "shape (2, 2, 2)"),
        (npy(np.ones(2) * 1j), "complex128"),
        (npy(np.ones(9))[:-8], "only 64"),
    ],
)
def test_files_of_other_kinds(file, content, message):
    with pytest.raises(ValueError, match=f"run: .*{re.escape(message)}"):
        read(file(content))


def test_memory_follows_the_numbers_and_not_the_text(file, monkeypatch):
    monkeypatch.setattr(_text, "_BLOCK_BYTES", 1 << 15)
    path = file("a b c d\n" + ("-1.2345678901234567e+01   " * 4 + "\n") * 30_000)
    tracemalloc.start()
    columns = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.7 * sum(values.nbytes for values in columns.values())


def test_qmcpack_files(shared_data):
    paths = sorted((shared_data / "qmcpack").glob("*.dat"))
    assert len(paths) == 7
    for path in paths:
        header, *rows = map(str.split, path.read_text().splitlines())
        expected = {name: [float(row[k]) for row in rows] for k, name in enumerate(header[1:])}
        assert lists(path) == expected


HARD_DECIMALS = [
    "9007199254740993.0",  # a tie
    "9007199254740993.00000000000000000000000001",
    "9007199254740993." + "0" * 800 + "1",
    "2.2250738585072011e-308",
    "2.4703282292062327e-324",
    "2.4703282292062328e-324",
    "1.7976931348623158e308",
    "1.7976931348623159e308",
    "-1.0e-999",
    "-0.0",
    "+.5",
    "5.",
]


@pytest.mark.parametrize("style", ["%19.10e", "%.17g", "%26.18E", "%+.3e", "%11.6f", "%.40e"])
@pytest.mark.parametrize("change", [("", ""), (".", ","), ("e", "D")])
def test_every_decimal_is_correctly_rounded(file, style, change):
    rng = np.random.default_rng(0)
    exponents = rng.integers(-320, 307, 1000) if "f" not in style else 0
    cells = [style % x for x in rng.uniform(-9, 9, 1000) * 10.0**exponents]
    cells[300:300] = HARD_DECIMALS
    path = file("x;y\n" + "".join(f"{cell};1\n" for cell in cells).replace(*change))
    assert_same_bits(read(path)["x"], np.array([float(cell) for cell in cells]))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constant is this processor's")
def test_the_callers_rounding_mode_moves_no_number(file):
    path, expected = file("0.1\n0.3\n0.7\n0.3 # declined\n"), np.array([0.1, 0.3, 0.7, 0.3])
    set_rounding, upward = ctypes.CDLL(None).fesetround, 0x800
    set_rounding(upward)
    try:
        found = read(path)["column1"], read_vector(path, 4)
    finally:
        set_rounding(0)
    assert_same_bits(found, (expected, expected))


@pytest.mark.parametrize("delimiter", [None, ",", ";", "\t"])
def test_the_native_loop_agrees_with_python_after_any_change_of_a_character(delimiter):
    cells = Cell.TEXT, *[Cell.NUMBER] * 4
    dialect = Dialect(delimiter, delimiter == ";", list("abcde"), cells, 1)
    row = (delimiter or " ").join(["vmc", ' "11"', "9.75D-02 ", "+1.5", "nan"])
    row = row.replace(".", ",") if dialect.decimal_comma else row
    for k, character in itertools.product(range(len(row)), ["", *'07 \t-+.,;ex#%*"(\0\x1f\xa0']):
        line = row[:k] + character + row[k + 1 :]
        outcomes = []
        for parse in (_rows.parse_rows, _rows.parse_row):
            try:
                skipped, faults = parse is _rows.parse_row and not has_cells(line), {}
                numbers = b"" if skipped else np.array(parse(line, 1, dialect, faults)).tobytes()
                outcomes.append((numbers, {name: str(fault) for name, fault in faults.items()}))
            except Malformed as fault:
                outcomes.append(str(fault))
        assert outcomes[0] == outcomes[1], line
