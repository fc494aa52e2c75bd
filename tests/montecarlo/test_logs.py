"""The logs of GROMACS, LAMMPS, OpenMM and Stan, and tables with gaps or odd names."""

import csv
import json
import math
import re
import unicodedata
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from samebits._apps.cli import app
from samebits._io import _table, _text
from samebits.montecarlo import compare, read
from samebits.testing import assert_same_bits

NAN = math.nan


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["in the head", "in later chunks"])
def _anywhere(request, monkeypatch):
    if request.param == "in later chunks":
        monkeypatch.setattr(_table, "_HEAD_ROWS", 2)
        monkeypatch.setattr(_text, "_BLOCK_BYTES", 1)


def saved(text, name="run"):
    Path(name).write_text(text)
    return name


def assert_columns(found, expected):
    assert list(found) == list(expected)
    assert_same_bits(dict(found), {name: np.array(x, float) for name, x in expected.items()})


def noise(seed, columns=3, rows=200):
    return np.random.default_rng(seed).normal(size=(columns, rows))


def lines(columns, delimiter=" "):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


def invoke(*arguments):
    return CliRunner().invoke(app, [str(x) for x in arguments], catch_exceptions=False)


def xvg(legends, rows, more=""):
    axes = '@    xaxis  label "Time (ps)"\n@    yaxis  label "RMSD (nm)"\n'
    sets = "".join(f'@ s{k} legend "{legend}"\n' for k, legend in enumerate(legends))
    return f'# made by gmx\n@    title "A b"\n{axes}{more or "@TYPE xy"}\n@ legend on\n{sets}{rows}'


XVG = xvg(["LJ (SR)", "#Surf*SurfTen"], "0.0 1.5 -2.5\n0.3 2.5 -3.5\n")
XVG_COLUMNS = {"Time (ps)": [0, 0.3], "LJ (SR)": [1.5, 2.5], "#Surf*SurfTen": [-2.5, -3.5]}


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (XVG, XVG_COLUMNS),
        (XVG + "&\n", XVG_COLUMNS),
        (XVG + XVG, {name: values * 2 for name, values in XVG_COLUMNS.items()}),
        (re.sub(r"s(\d) legend", r"legend string \1", XVG), XVG_COLUMNS),
        (xvg([], "0 1.5\n"), {"Time (ps)": [0], "RMSD (nm)": [1.5]}),
        (xvg(["E"], "0 1 2\n", "@TYPE xydy"), {"Time (ps)": [0], "E": [1], "E dy": [2]}),
        (
            xvg(map("E{}".format, range(300)), "0 " * 301 + "\n"),
            {"Time (ps)": [0]} | {f"E{k}": [0] for k in range(300)},
        ),
    ],
    ids=["plain", "ended", "joined", "old legends", "one set", "error bars", "many sets"],
)
def test_xvg(text, expected):
    assert_columns(read(saved(text)), expected)


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XVG + XVG.replace("LJ", "Coulomb"), "line 17: the columns change their names"),
        (XVG + "&\n0.0 7 8\n", "line 12: another set starts"),
        (xvg(["a", "b"], "0 1\n"), "line 9: the legends .* do not fit the 2 numbers"),
        (xvg(["a", "A"], "0 1 2\n"), "2 columns are named 'a'"),
        (xvg(["a"], "0 1 2\n", "@TYPE xyz"), "the type xyz"),
        (xvg(["a"], ""), "no row of numbers"),
        (XVG + "0.6 1.5\n0.9 1 2\n", "line 11: expected 3 numbers"),
    ],
)
def test_bad_xvg(text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))


def test_xvg_columns_without_a_legend_are_numbered():
    with pytest.warns(UserWarning, match="no legend"):
        assert list(read(saved(xvg(["a"], "0 1 2\n")))) == ["Time (ps)", "a", "column3"]


def test_a_total_energy_contains_no_pressure():
    names, (energy, pressure, temperature) = ["Total Energy", "Pressure", "Temperature"], noise(1)
    time = np.cumsum(abs(noise(2)[0]))
    saved(xvg(names, lines([time, energy, pressure, temperature])), "a")
    saved(xvg(names, lines([time, energy, pressure + 1, temperature])), "b")
    saved(xvg(names, lines([time, energy + 1, pressure + 1, temperature])), "c")
    assert compare("a", "b").culprits == ["Pressure"]
    assert compare("a", "c").culprits == ["Total Energy", "Pressure"]


MEMORY = "Per MPI rank memory allocation (min/avg/max) = 3.1 | 3.1 | 3.1 Mbytes\n"
LOOP = "Loop time of 4.6 on 1 procs for 20 steps with 81 atoms\n\nHistogram: 1 0\n1 2 3\n"
BANNER = "LAMMPS (2 Aug 2023)\nunits lj\nStep by step\nCreated 81 atoms\nmass 1 1.0\n"
HEADER, ROWS = "   Step   Temp   c_a[1] \n", "   0  1.5  -2 \n  10  2.5  -3e-05 \n"
THERMO = {"Step": [0, 10], "Temp": [1.5, 2.5], "c_a[1]": [-2, -3e-5]}


def lammps(*stages):
    return BANNER + "".join(f"run 20\n{MEMORY}{stage}{LOOP}" for stage in stages)


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize(
    "text",
    [
        lammps(HEADER + ROWS),
        lammps(HEADER + ROWS).removesuffix(LOOP),
        lammps("WARNING: Lost atoms\n" + (HEADER + ROWS).replace("\n", "\nWARNING: 1 2\n")),
        lammps(HEADER + ROWS.replace("\n", "\nSHAKE stats (type/ave) on step 10\n 1 0.9 0\n", 1)),
        lammps(HEADER + ROWS.replace("\n", f"\n{LOOP}run 10 pre no\n{HEADER}", 1)),
    ],
    ids=["plain", "still running", "warnings", "shake", "pre no"],
)
def test_lammps(text):
    assert_columns(read(saved(text)), THERMO)


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("  20  3.5  -4", "line 11: dropped the last line"),
        ("ERROR: Lost atoms: original 81 current 80\n", "line 11: passed over 'ERROR: Lost"),
        ("density 0.5\n1 2\n", "line 11: passed over 'density 0.5'"),
    ],
)
def test_a_lammps_run_that_ends_oddly(ending, message):
    with pytest.warns(UserWarning, match=message):
        assert_columns(read(saved(lammps(HEADER + ROWS).removesuffix(LOOP) + ending)), THERMO)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BANNER, "no thermodynamic output yet"),
        (lammps(HEADER + ROWS + "20 1.#INF 3\n"), "line 11: '1.#INF' in column 'Temp'"),
        (lammps(HEADER + ROWS, "-------- Step 0 ----- CPU = 0 (sec) ----\nTotEng = 1\n"), "multi"),
        (lammps("---\nkeywords: ['Step', ]\ndata:\n  - [0, ]\n"), "yaml"),
    ],
)
def test_bad_lammps(text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(text))


def test_a_table_with_lammps_for_its_title_is_a_table():
    assert_columns(read(saved("LAMMPS (2 Aug 2023)\nn,E\n0,1.5\n")), {"n": [0], "E": [1.5]})


def test_the_stages_of_a_lammps_log_keep_every_column():
    found = read(saved(lammps(HEADER + ROWS, "Press Step\n7 20\n")))
    expected = {"Step": [0, 10, 20], "Temp": [1.5, 2.5, NAN], "c_a[1]": [-2, -3e-5, NAN]}
    assert_columns(found, expected | {"Press": [NAN, NAN, 7]})


@pytest.mark.parametrize("equilibration", [None, 0, 250])
@pytest.mark.parametrize("load", [str, read])
def test_a_column_that_one_stage_prints_is_judged_on_its_rows(load, equilibration):
    def log(name, seed, shift=0.0):
        (early, late, press), speed = noise(seed), noise(seed + ord(name))[0] + ord(name)
        first = "Step Temp S/CPU\n" + lines([range(200), early, speed])
        second = "Step Temp Press CPULeft\n" + lines([range(200, 400), late, press + shift, speed])
        return load(saved(lammps(first, second), name))

    a = log("a", 1)
    for other, verdict, culprits in [
        (log("b", 1), "identical", []),
        (log("c", 2), "agree", []),
        (log("d", 1, shift=0.01), "differ", ["Press"]),
        (log("e", 2, shift=1), "differ", ["Press"]),
    ]:
        result = compare(a, other, equilibration=equilibration)
        assert (result.verdict, result.culprits) == (verdict, culprits)
        assert result.columns["Press"].a.count == (150 if equilibration else 200)
    assert "bit-identical through row 200," in str(compare(a, log("d", 1, shift=0.01)))
    assert invoke("compare", "a", "e", "--plot", "r.svg").exit_code == 1


OPENMM = '#"Progress (%)","Step","Total Energy (kJ/mole)","Speed (ns/day)","Time Remaining"\n'


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_openmm(delimiter):
    rows = "0.5%,1,-4.5,--,--\n1.0%,2,-5.5,1.88e+03,1:02:03:04\n100.0%,3,-6.5,9,0:07\n"
    found = read(saved((OPENMM + rows).replace(",", delimiter)))
    values = [0.5, 1, 100], [1, 2, 3], [-4.5, -5.5, -6.5], [NAN, 1880, 9], [NAN, 93784, 7]
    assert_columns(found, dict(zip(next(csv.reader([OPENMM[1:]])), values, strict=True)))


@pytest.mark.parametrize(
    "name",
    [
        *["accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"],
        *["Speed (ns/day)", "Time Remaining", "Progress (%)", "Elapsed Time (s)", "steps/s"],
        *["CPULeft", "S/CPU", "T/CPU", "TimeoutLeft", "Nbuild", "step_size", ".chain"],
    ],
)
def test_what_a_sampler_says_of_itself_decides_neither_verdict_nor_cut(name):
    energy, first, second = noise(1)
    second[:80] += 100
    result = compare({"E": energy, name: first}, {"E": energy, name: second + 5})
    assert (result.verdict, result.columns["E"].b.discarded) == ("identical", 0)


@pytest.mark.parametrize("name", ["lp__", "speed", "Speed (m/s)", "progress", "eta", "beta_"])
def test_physics_with_a_like_name_is_judged(name):
    energy, first, second = noise(1)
    assert compare({"E": energy, name: first}, {"E": energy, name: second + 5}).culprits == [name]


@pytest.mark.usefixtures("_anywhere")
@pytest.mark.parametrize("gap", ["", "n/a", "NA", "#N/A", "null", "--", "?", "*****"])
@pytest.mark.parametrize("rows", [[0], [7], [39], range(1, 40), range(35), range(40)])
def test_a_gap_refuses_only_a_column_that_is_judged(gap, rows):
    warnings.filterwarnings("ignore", ".*left out column")
    energy, other, _ = noise(1, rows=40)
    holed = [gap if k in rows else x for k, x in enumerate(other)]
    whole = saved("step,E,wall time,extra\n" + lines([range(40), energy, other, other], ","), "a")
    for header, options in [
        ("step,E,wall time", {"ignore": "extra"}),
        ("step,E,extra", {"ignore": "extra"}),
        ("step,E,extra", {"columns": ["E"]}),
        ("step,E,only here", {"columns": ["E"]}),
    ]:
        saved(f"{header}\n" + lines([range(40), energy, holed], ","), "b")
        result = compare(whole, "b", **options)
        assert (result.verdict, result.columns["E"].b.count) == ("identical", 40)
    if len(rows) < 40:
        saved("step,E,extra\n" + lines([range(40), energy, holed], ","), "b")
        with pytest.raises(ValueError, match=r"^b, line \d+: .*'extra'"):
            compare(whole, "b")


def test_gaps_from_the_command_line_and_in_read():
    saved("step,cpu,E,note,none\n0,,1.5,2 K,\n,n/a,2.5,3 K,\n2,0.5,3.5,4 K,\n")
    assert invoke("compare", "run", "run", "--ignore", "note", "--ignore", "None").exit_code == 0
    assert "line 4: '4 K' in column 'note'" in invoke("compare", "run", "run").stderr
    found = read(saved("step,cpu,E\n0,,1.5\n,n/a,2.5\n2,0.5,3.5\n"))
    assert_columns(found, {"step": [0, NAN, 2], "cpu": [NAN, NAN, 0.5], "E": [1.5, 2.5, 3.5]})
    with pytest.warns(UserWarning, match="not a row of totals"):
        read(saved("step,E\n0,1.5\n1,2.5\n,4.0\n"))


def test_text_in_a_data_frame_refuses_only_a_column_that_is_judged():
    frame = pd.DataFrame({"E": noise(1)[0], "Time Remaining": "0:04", "note": None})
    assert compare(frame, frame, ignore="note").verdict == "identical"
    with pytest.raises(TypeError, match="column 'note' of run a"):
        compare(frame, frame)


CONTROLS = "\x1b]0;title\x07\x9b2J\x7f\u202e"


@pytest.mark.parametrize(
    "command",
    [
        "compare {a} {b} --plot r.svg",
        "compare {a} {b} --json",
        "compare {a} {b} --column absent",
        "compare {a} {b} --column only{c}",
        "compare {a} {b} --equilibration 999",
        "compare {a} {cut}",
        "compare {a} {matrix}",
        "compare {a} absent{c}",
        "compare {a} {b} --plot absent{c}/r.png",
        "compare {a} {b} --plot r.{c}",
        "solve {matrix} --plot r.svg",
        "solve {matrix} -o {c}",
        "solve {matrix} --rhs {a}",
        "solve {matrix} --device {c}",
        "judge sum {matrix} --result {total} --result {total}",
        "judge sum {matrix} --result {total} --option {c}=1",
        "judge sum {matrix} --result {total} --reproducer bug{c}",
        "judge sum {tensors} --result {total}",
        "check {script}",
        "demo {c}",
        "selftest --device {c}",
    ],
)
def test_control_characters_in_names_never_reach_the_terminal(command, monkeypatch):
    import safetensors.numpy

    monkeypatch.setattr("sys.argv", [])  # which `check` changes
    monkeypatch.syspath_prepend(".")
    keys = "a", "b", "cut", "matrix", "total", "tensors", "script"
    names = {key: f"{key}{CONTROLS}\nforged" for key in keys}
    legends = [f"E{CONTROLS}", f"time ({CONTROLS})", f"only{CONTROLS}"]
    saved(xvg(legends, lines([range(200), *noise(1)])), names["a"])
    saved(xvg(legends[:2], lines([range(200), *noise(2)[:2] + 5])), names["b"])
    saved(Path(names["a"]).read_text() + "200 1", names["cut"])
    saved("%%MatrixMarket matrix array real general\n1 1\n2\n", names["matrix"])
    saved("%%MatrixMarket matrix array real general\n1 1\n7\n", names["total"])
    safetensors.numpy.save_file({CONTROLS: np.ones(1), "y": np.ones(1)}, names["tensors"])
    names["script"] = saved("import torch\ntorch.full((9,), 0.1).sum()", f"script{CONTROLS}")

    result = invoke(*(word.format(c=CONTROLS, **names) for word in command.split()))

    shown = result.stdout + result.stderr
    assert "]0;title" in shown
    assert [c for c in shown if unicodedata.category(c)[0] == "C" and c != "\n"] == []
    assert "\nforged" not in shown
    if "r.svg" in command:
        ElementTree.parse("r.svg")


def test_a_printed_comparison_holds_no_control_character_but_its_keys_stay_true():
    result = compare({CONTROLS: noise(1)[0]}, {CONTROLS: noise(1)[0] + 5, "\x08": noise(2)[0]})
    assert str(result).replace("\n", "").isprintable()
    assert result.culprits == [CONTROLS]


def test_the_public_logs_read_with_their_own_names(shared_data):
    paths = sorted((shared_data / "logs").iterdir())
    assert len(paths) >= 10
    for path in paths:
        text, found = path.read_text(), read(path)
        if path.suffix == ".xvg":
            names = ["Time (ps)", *re.findall(r'@ s\d+ legend "(.*)"', text)]
            expected = dict(zip(names, np.loadtxt(path, comments=("#", "@")).T, strict=True))
        elif path.suffix == ".csv":
            rows = [row for row in text.splitlines() if not row.startswith("# ")]
            names, *rows = csv.reader(row.lstrip("#") for row in rows)
            expected = dict(zip(names, zip(*rows, strict=True), strict=True))
            if "Time Remaining" in expected:
                left = [x.removeprefix("0:").replace("--", "nan") for x in expected.pop(names[-1])]
                expected[names[0]] = [x.rstrip("%") for x in expected[names[0]]]
                expected["Time Remaining"] = left
        else:
            stages = re.findall(r"^(Step .*?)^Loop", text, re.S | re.M)
            tables = [[row.split() for row in stage.splitlines()] for stage in stages]
            frame = pd.concat(pd.DataFrame(rows, columns=names) for names, *rows in tables)
            expected = {name: frame[name].tolist() for name in frame}
        assert_columns(found, {name: list(map(float, x)) for name, x in expected.items()})


@pytest.mark.parametrize(
    ("a", "b", "verdict", "culprits"),
    [
        ("four.xvg", "four_pressure_shifted.xvg", "differ", ["Pressure"]),
        ("gmx_2.xvg", "gmx_2_d.xvg", "inconclusive", []),  # 4 fs, in two precisions
        ("log.lammps", "log.lammps", "identical", []),
        ("omm_1.csv", "omm_1_again.csv", "identical", []),
        ("omm_1.csv", "omm_progress.csv", "identical", []),
        ("stan_logistic_1.csv", "stan_logistic_3.csv", "agree", []),
    ],
)
def test_the_verdicts_on_the_public_logs(shared_data, a, b, verdict, culprits):
    folder = shared_data / "logs"
    report = json.loads(invoke("compare", folder / a, folder / b, "--json").stdout)
    assert (report["verdict"], report["culprits"], report["warnings"]) == (verdict, culprits, [])
    assert report["a"]["discarded"] == report["b"]["discarded"]
