"""The demo reports what it measures, for stock libraries and for samebits alike."""

import itertools
import json
import sys
from fractions import Fraction

import numpy as np
import pytest
from places import PLACES
from typer.testing import CliRunner

from samebits._apps.cli import app
from samebits._apps.demo import cg, division, matmul, qmc, sampling, stock
from samebits._apps.demo.inputs import Inputs
from samebits._apps.demo.report import Comparison, Report, Row, percentage
from samebits._apps.demo.stock import Stock


@pytest.fixture(autouse=True)
def small_cases(monkeypatch):
    monkeypatch.setattr(cg, "_SIZE", 300)
    monkeypatch.setattr(division, "_COUNT", 10_000)
    monkeypatch.setattr(matmul, "_BLOCK_ROWS", 50)
    monkeypatch.setattr(matmul, "_REPORTED_START", 2000)
    monkeypatch.setattr(matmul, "_LAYER_WIDTH", 64)
    for name, size in (("_DRAWS", 10_000), ("_MANY", 4096), ("_HEAD", 500), ("_TAIL", 200)):
        monkeypatch.setattr(sampling, name, size)
    for name, size in (("_MANY", 64), ("_REPORTED", 12), ("_FAULT_ABOVE", 5), ("_DMC_BLOCKS", 2)):
        monkeypatch.setattr(qmc, name, size)


def invoke(*args):
    return CliRunner().invoke(app, ["demo", *args], catch_exceptions=False)


def numpy_stock(kind=Stock):
    return kind(np, "NumPy", "cpu")


def test_every_case_runs_with_every_installed_library():
    result = invoke("--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (0, True)
    assert list(report["cases"]) == ["division", "matmul", "cg", "sampling", "qmc"]
    for name, case in report["cases"].items():
        devices = ["cpu"] if name == "qmc" and "cupy" not in PLACES else report["devices"]
        for comparison in case["comparisons"]:
            rows = comparison["rows"]
            assert [row["error"] for row in rows if row["error"]] == []
            assert [r["device"] for r in rows if r["library"] == "samebits"] == devices
            assert all(len(row["cells"]) == len(comparison["columns"]) for row in rows)
    exact_sum = float(sum(Fraction(1 / k) for k in range(1, 10_001)))
    assert report["cases"]["cg"]["comparisons"][1]["rows"][-1]["cells"][1] == repr(exact_sum)


def test_every_stock_solver_solves_the_system():
    system = cg._reported_system(Inputs(0))
    for library in stock.find_stock_libraries()[0]:
        with library.float64():
            x = cg._stock_solver(library, system)()
        assert np.linalg.norm(system.b - system.a @ x) < 1e-12 * np.linalg.norm(system.b)


def test_one_case_as_text():
    result = invoke("division")
    assert result.exit_code == 0
    assert "samebits gave one answer on cpu" in " ".join(result.stdout.split())
    assert "conjugate" not in result.stdout


def test_unknown_case():
    result = invoke("nothing")
    assert result.exit_code == 2
    assert "division, matmul, cg" in result.stderr


@pytest.mark.parametrize("case", [division, cg, sampling])
def test_says_so_when_stock_shows_no_failure(case):
    conclusion = case.run(["cpu"], [numpy_stock()]).conclusion
    assert conclusion.startswith("Here, no stock library ")
    assert "no stock library ran on one" in conclusion


def test_division_through_the_reciprocal_is_caught():
    class Approximate(np.ndarray):
        def __truediv__(self, other):
            return self * np.reciprocal(np.asarray(other, np.float32))

    class Library(Stock):
        def put(self, array):
            return array.view(Approximate)

    report = division.run(["cpu"], [numpy_stock(Library)])
    _, self_quotients, quotients, _, roots, _ = report.comparisons[0].rows[0].cells
    assert (self_quotients[-1], quotients[-1], roots) == ("%", "%", "none")
    assert report.conclusion.startswith("Here, NumPy/SciPy on cpu departed")


def test_a_library_that_varies_between_runs_is_caught():
    calls = itertools.count()

    class Library(Stock):
        def get(self, array):
            return array * (1 + next(calls) % 2 * 2.0**-50)

    report = cg.run(["cpu"], [numpy_stock(Library)])
    assert all(c.rows[0].cells[0].startswith("2 in ") for c in report.comparisons)
    assert report.conclusion.startswith("Here, NumPy/SciPy on cpu gave different answers")


def test_a_product_that_depends_on_its_batch_is_caught():
    class Library(Stock):
        def get(self, array):
            return np.full_like(array, len(array) == 1)

    report = matmul.run(["cpu"], [numpy_stock(Library)])
    slices, batches = (comparison.rows[0].cells[:3] for comparison in report.comparisons)
    assert (slices, batches) == (("none", "none", "100%"), ("100%", "none", "none"))
    assert report.conclusion.startswith("Here, NumPy/SciPy on cpu gave a row different answers")
    assert report.samebits_holds


def test_draws_of_weight_zero_are_counted():
    class Library(Stock):
        def sample(self, probabilities, n, seed):
            drawn = super().sample(probabilities, n, seed)
            drawn[:2] = np.argmin(probabilities), len(probabilities)
            return drawn

    report = sampling.run(["cpu"], [numpy_stock(Library)])
    theirs, ours = (row.cells[:3] for row in report.comparisons[0].rows)
    assert (theirs, ours) == (("2", "2", "2"), ("none", "none", "none"))
    assert report.conclusion.startswith("Here, NumPy/SciPy on cpu drew an index of weight zero")


def test_the_demo_names_the_faulty_term():
    report = qmc.run(["cpu"], [])
    assert report.comparisons[-2].rows[0].cells[:2] == ("identical", "differ, in LocalECP")
    assert report.comparisons[-1].rows[0].cells == ("wrong", "LocalECP", "6")
    assert report.samebits_holds


def test_energies_that_depend_on_the_walker_count_are_caught():
    class Library(Stock):
        def get(self, array):
            return array + (len(array) == 1)

    report = qmc.run(["cpu"], [numpy_stock(Library)])
    assert report.comparisons[0].rows[0].cells[:2] == ("100%", "none")
    assert report.conclusion.startswith("Here, NumPy/SciPy on cpu gave a walker different energies")


def test_a_fault_that_goes_unnoticed_fails_the_demo(monkeypatch):
    monkeypatch.setattr(qmc, "with_fault", lambda kernel, above: kernel)
    assert not qmc.run(["cpu"], []).samebits_holds


def test_our_product_depending_on_its_batch_fails_the_demo(monkeypatch):
    monkeypatch.setattr(matmul.plain, "matmul", lambda a, b: a @ b + np.float32(len(a)))
    assert not matmul.run(["cpu"], []).samebits_holds


def test_a_fault_in_samebits_fails_the_demo(monkeypatch):
    monkeypatch.setattr(division.plain, "sqrt", lambda x: x)
    result = invoke("division")
    assert result.exit_code == 1
    assert "FAILED" in result.stdout


def test_devices_that_disagree_fail_the_demo():
    rows = [Row("samebits", "cpu", fingerprint="a"), Row("samebits", "cuda:0", fingerprint="b")]
    assert not Report("", "", [Comparison("", (), rows)], "").samebits_holds


def test_a_library_that_raises_is_reported_and_passed_over():
    class Library(Stock):
        def put(self, array):
            raise RuntimeError("out of memory\ndetails")

    report = division.run(["cpu"], [numpy_stock(Library)])
    assert report.comparisons[0].rows[0].error == "RuntimeError: out of memory"
    assert report.samebits_holds


def test_a_broken_installation_is_named(tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text("raise ImportError('no driver')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    assert "cupy is installed, but does not work here: no driver" in invoke("division").stdout


def test_a_few_are_never_shown_as_none():
    assert [percentage(k, 1000) for k in (0, 1, 160)] == ["none", "1 of 1,000", "16%"]


def test_inputs_depend_only_on_the_raw_stream():
    words = [int(word) for word in np.random.PCG64(5).random_raw(8)]
    assert Inputs(5).uniform(8).tolist() == [(word >> 11) / 2**53 for word in words]
    quarters = [word >> shift & 0xFFFF for word in words for shift in (0, 16, 32, 48)]
    assert Inputs(5).chosen(30, 0.5).tolist() == [i for i in range(30) if quarters[i] < 2**15]
