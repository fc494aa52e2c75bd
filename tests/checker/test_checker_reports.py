"""Reports as text, JSON and a page, and the commands `check` and `judge`."""

import html.parser
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracle
import pytest
import safetensors.numpy
from samples import generator
from scipy import io, sparse
from typer.testing import CliRunner

import samebits as sb
from samebits._apps.cli import app

HOSTILE = "<script>alert(1)</script>{{ 7 * 7 }}"


def swept():
    def energy(x):
        return {HOSTILE: np.exp(x) + np.where(np.arange(len(x)) >= 40, np.nan, 0).astype("f4")}

    return sb.check(energy, np.linspace(0, 1, 70, dtype="f4"), batch_axis=0)


def test_the_wording():
    a = np.arange(1.0, 13).reshape(6, 2)
    result = a @ np.eye(2)
    result[4:] = 0
    finding, line = sb.judge(result, sb.matmul, a, np.eye(2)), sys._getframe().f_lineno
    assert str(finding).splitlines() == [
        f"wrong: matmul at {__file__}:{line} (float64[6, 2], up to 4.6e+18 ulps)",
        "  No rounding explains it.",
        "  Bad elements: all rows from 4 (4 of 12, each zero).",
        "  Worst element [4, 0]: off by 4.6e+18 ulps, or 9; the bound is 5.88e-15.",
        "    found 0x0p+0 (0)",
        "    right 0x1.2000000000000p+3 (9)",
    ]
    assert re.fullmatch(
        r"Wrong: the result\['.*'\] at .*test_checker_reports.py:\d+ gives a result that no "
        r"rounding explains from a batch size of 41 \(only \[40\]\); look for the bug .*\.",
        str(swept()).partition("\n")[0],
    )


def test_json_opens_again_whole():
    report = swept()
    data = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert (data["verdict"], data["version"], data["least_failing_batch"]) == ("wrong", 1, 41)
    assert sb.Report.from_json(report.to_json()) == report
    for text in ("[]", "{", json.dumps(data | {"version": 2})):
        with pytest.raises(ValueError, match="not a report of version 1"):
            sb.Report.from_json(text)


def test_a_stored_report_of_version_1_opens():
    text = Path(__file__).with_name("report_version_1.json").read_text()
    report = sb.Report.from_json(text)
    assert (report.verdict, report.findings[0].batch_size, report.findings[0].worst.index) == (
        "wrong",
        41,
        (40,),
    )
    assert json.loads(report.to_json())["findings"] == json.loads(text)["findings"]


def test_the_page_stands_alone_and_text_stays_text():
    tags, text = [], []

    class Reader(html.parser.HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

        handle_data = staticmethod(text.append)

    Reader().feed(swept().to_html())
    assert not [
        tag for tag, attributes in tags if tag == "script" or {"src", "href"} & attributes.keys()
    ]
    assert any(HOSTILE in part for part in text)
    charts = {attributes["aria-label"] for tag, attributes in tags if tag == "svg"}
    assert charts == {"Histogram of errors in ulps", "Error map", "Difference by batch size"}


def judge(*arguments):
    result = CliRunner().invoke(app, ["judge", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, result.stdout, result.stderr


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, b = (generator().standard_normal(shape, "f4") for shape in ((30, 200), (200, 4)))
    arrays = {
        "a": np.asfortranarray(a),
        "b": b.astype(">f4"),
        "c": a @ b,
        "d": a[:, ::-1].copy() @ b[::-1].copy(),
    }
    arrays |= {
        "bad": a[:, 1:] @ b[1:],
        "half": a.astype("f2").astype("f4") @ b,
        "sums": a.sum(1),
        "spread": a.var(0, ddof=1),
    }
    for name, array in arrays.items():
        np.save(name, array)
    return a, b


def test_judge_gives_each_exit_status(files):
    status, out, _ = judge(
        "matmul",
        "--result",
        "c.npy",
        "--result",
        "d.npy",
        "a.npy",
        "b.npy",
        "--json",
        "--html",
        "r.html",
    )
    assert (status, json.loads(out)["verdict"], json.loads(out)["varies_with"]) == (
        0,
        "rounding",
        ["run"],
    )
    assert "matmul in d.npy" in Path("r.html").read_text()
    assert judge("sum", "--axis", 1, "--result", "sums.npy", "a.npy")[0] == 0
    assert (
        judge("var", "--axis", 0, "--option", "ddof=1", "--result", "spread.npy", "a.npy")[0] == 0
    )
    assert judge("var", "--axis", 0, "--result", "spread.npy", "a.npy")[0] == 1
    assert judge("matmul", "--result", "half.npy", "a.npy", "b.npy")[0] == 1
    assert (
        judge(
            "matmul",
            "--result",
            "half.npy",
            "a.npy",
            "b.npy",
            "--allow",
            "tf32",
            "--allow",
            "float16",
        )[0]
        == 0
    )
    status, out, _ = judge(
        "matmul",
        "--result",
        "c.npy",
        "--result",
        "bad.npy",
        "a.npy",
        "b.npy",
        "--reproducer",
        "saved",
    )
    assert (status, out.startswith("Wrong: matmul in bad.npy")) == (1, True)
    assert subprocess.run(
        [sys.executable, "saved/reproduce.py"], capture_output=True
    ).stdout.startswith(b"element")


def test_judge_reads_safetensors_and_matrix_market(files):
    a, b = files
    x = a.astype(oracle.FORMATS["bfloat16"].dtype)
    safetensors.numpy.save_file(
        {"x": x, "y": np.exp(x.astype("f4")).astype(x.dtype)}, "t.safetensors"
    )
    assert judge("exp", "--result", "t.safetensors:y", "t.safetensors:x")[0] == 0
    assert judge("exp", "--result", "t.safetensors:x", "t.safetensors:x")[0] == 1
    matrix = sparse.random_array((30, 200), density=0.3, rng=generator())
    io.mmwrite("m.mtx", matrix)
    io.mmwrite("v.mtx", b[:, :1].astype("f8"))
    np.save("y.npy", matrix.astype("f4") @ b[:, 0])
    status, out, _ = judge("matmul", "--result", "y.npy", "m.mtx", "v.mtx")
    assert (status, "rounded to float32" in out) == (0, True)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_judge_refuses_what_it_cannot_read(files):
    np.save("objects.npy", np.array([Trap()]), allow_pickle=True)
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    Path("short.npy").write_bytes(Path("a.npy").read_bytes()[:500])
    np.save("complex.npy", np.ones(3, complex))
    safetensors.numpy.save_file({"x": np.ones(3), "y": np.ones(3)}, "t.safetensors")
    Path("cut.safetensors").write_bytes(Path("t.safetensors").read_bytes()[:-5])
    refusals = {
        "objects.npy": "pickled",
        "pickle.npy": "pickle.npy",
        "short.npy": "only",
        "complex.npy": "complex128",
        "t.safetensors": "t.safetensors:NAME",
        "cut.safetensors": "damaged",
        "absent.npy": "No such file",
        "b.npy": "shape",
    }
    for name, said in refusals.items():
        status, out, error = judge("exp", "--result", "a.npy", name)
        assert (status, out, said in error, error.count("\n")) == (2, "", True, 1), error
    for arguments in (
        ["svd", "a.npy"],
        ["matmul", "a.npy"],
        ["exp", "a.npy", "--axis", 0],
        ["sum", "a.npy", "--axis", 5],
    ):
        assert judge(*arguments, "--result", "a.npy")[0] == 2
    assert not Path("unpickled").exists()


def check(folder, source, *options):
    (script := folder / "script.py").write_text(source)
    command = [sys.executable, "-m", "samebits", "check", *options, script, "--json", "7"]
    return subprocess.run(command, capture_output=True, text=True)


def test_check_shows_the_traceback_and_the_findings_so_far(tmp_path):
    source = (
        "import atexit, os, sys, torch; atexit.register(print, 'late')\n"
        "os.write(1, sys.argv[2].encode())\ntorch.full((9,), "
        "0.1).half().cumsum(0).log_softmax(0)\ntorch.randn(9, 99).sum(1)\n[][0]"
    )
    done = check(tmp_path, source, "--json", "--allow", "float16", "--html", tmp_path / "page.html")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (3, "unchecked")
    assert report["summary"].startswith("Unchecked: for the script, it raised an exception")
    assert {(f["operation"], f["line"]) for f in report["findings"]} >= {
        ("aten.sum", 4),
        ("aten.cumsum", 3),
    }
    assert re.fullmatch(r'7Traceback .*script.py", line 5.*IndexError.*', done.stderr, re.DOTALL)
    assert "samebits" not in done.stderr.replace(str(tmp_path), "")
    assert "raised an exception" in (tmp_path / "page.html").read_text()


def test_check_follows_jax_and_says_when_it_saw_nothing(tmp_path):
    source = "import jax\nprint(jax.lax.exp(jax.device_put(-100.0, jax.devices('cpu')[0])))"
    done = check(tmp_path, source)
    assert done.returncode == 1
    assert re.match(r"Reduced precision: jax.exp at .*script.py:2 flushes subnormal", done.stdout)
    done = check(tmp_path, "import numpy\nnumpy.ones(3).sum()")
    assert (done.returncode, done.stdout.startswith("Unchecked: no float operation")) == (3, True)


@pytest.mark.parametrize("ending", ["os._exit(0)", "os.execlp('true', 'true')"])
def test_check_reports_on_a_script_that_ends_its_process(tmp_path, ending):
    child = "if not os.fork():\n    os._exit(0)\nassert os.wait()[1] == 0"
    done = check(tmp_path, f"import os\n{child}\n{ending}", "--json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (3, "unchecked")
    assert f"called {ending[:7]}" in done.stdout
