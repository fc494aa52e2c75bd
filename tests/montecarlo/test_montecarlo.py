"""Error bars, and the verdicts of a comparison."""

import itertools
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import binom
from typer.testing import CliRunner

import samebits as sb
from samebits._apps.cli import app
from samebits._apps.cli.trace_plot import draw_comparison
from samebits._core import settings
from samebits._primitives import plain
from samebits.montecarlo import compare, estimate, read

TERMS = "Kinetic", "ElecElec", "LocalECP", "NonLocalECP"
ROW = np.arange(400)


def correlated(rng, rows, phi=0.5):
    """Of mean 0 and variance 1, with an autocorrelation time of (1 + phi) / (1 - phi)."""
    noise = rng.normal(size=rows) * math.sqrt(1 - phi * phi)
    noise[0] = rng.normal()
    return lfilter([1], [1, -phi], noise)


def simulated(seed, rows=400):
    """Like QMCPACK's output, with terms that are far noisier than their total."""
    rng = np.random.default_rng(seed)
    common, *own = (correlated(rng, rows, 0.2) for _ in range(5))
    terms = {"Kinetic": 14 + 0.1 * common + 0.003 * own[0], "ElecElec": 17 + 0.05 * common}
    terms["ElecElec"] += 0.02 * own[1]
    terms["NonLocalECP"] = 2 + 0.02 * own[2]
    terms["LocalECP"] = (
        -24 - 0.1 * common - terms["ElecElec"] - terms["NonLocalECP"] + 0.003 * own[3]
    )
    terms["IonIon"] = np.full(rows, 6.9807632464)
    energy = sum(terms.values())
    totals = {"LocalEnergy": energy, "LocalEnergy_sq": energy * energy + 0.25}
    totals["LocalPotential"] = energy - terms["Kinetic"]
    books = {"BlockWeight": np.full(rows, 960.0), "BlockCPU": rng.random(rows)}
    return {"index": np.arange(rows, dtype=float), **totals, **terms, **books}


def shifted(run, term, shift):
    """A fault in one term, which the totals above it inherit."""
    names = [term, "LocalEnergy", *["LocalPotential"] * (term != "Kinetic")]
    squares = run["LocalEnergy_sq"] + 2 * shift * run["LocalEnergy"] + shift * shift
    return {**run, **{name: run[name] + shift for name in names}, "LocalEnergy_sq": squares}


def rows_of(run, start, stop):
    return {name: values[start:stop] for name, values in run.items()}


@pytest.mark.parametrize(
    ("name", "column", "cut", "mean", "error"),
    [
        ("vmc.s000", "LocalEnergy", 5, "-10.45972798", 0.00380164),
        ("vmc.s000", "Kinetic", 5, "11.08225203", 0.02281909),
        ("dmc.s001", "LocalEnergy", 5, "-10.53165002", 0.00153762),
        ("dmc.s002", "LocalEnergy", 15, "-10.53061971", 0.00123791),
        ("dmc.s003", "LocalEnergy", 20, "-10.52807733", 0.00122687),
    ],
)
def test_agrees_with_qmca(shared_data, name, column, cut, mean, error):
    series = read(shared_data / "qmcpack" / f"diamond_{name}.scalar.dat")[column]
    result = estimate(series, equilibration=cut)
    assert (f"{result.mean:.8f}", result.discarded) == (mean, cut)
    assert result.error == pytest.approx(error, rel=0.03)


def test_the_mean_is_exact_and_no_setting_moves_a_bit(place):
    series = 1e9 + correlated(np.random.default_rng(0), 300)
    series[:20] += np.linspace(30, 0, 20)
    result = estimate(series)
    kept = series[result.discarded :]
    assert result.mean == float(sum(map(Fraction, kept)) / len(kept))
    with settings.override(threads=3, simd="portable"):
        assert estimate(place(series)) == result


@pytest.mark.parametrize(("rows", "phi"), [(20_000, 0), (20_000, 0.9), (1_000_000, 0.998)])
def test_error_bars_allow_for_autocorrelation(rows, phi):
    result, time = estimate(correlated(np.random.default_rng(1), rows, phi)), (1 + phi) / (1 - phi)
    assert result.autocorrelation_time == pytest.approx(time, rel=0.3)
    assert result.error == pytest.approx(math.sqrt(time / rows), rel=0.15)
    assert (result.discarded, result.reliable) == (0, True)


def test_work_stays_linear_when_correlations_never_die(monkeypatch):
    products, dot = [], plain.dot
    monkeypatch.setattr(plain, "dot", lambda x, y: products.append(len(x)) or dot(x, y))
    result = estimate(np.arange(2.0**21), equilibration=0)
    assert not result.reliable
    assert sum(products) < 64 * 2**21


@pytest.mark.parametrize(
    ("rows", "height", "decay"), [(60, 20, 2), (1000, 10, 30), (20_000, 2, 500)]
)
def test_a_warm_up_is_left_out(rows, height, decay):
    series = correlated(np.random.default_rng(2), rows) + height * np.exp(-np.arange(rows) / decay)
    result = estimate(series)
    assert decay < result.discarded < 7 * decay
    assert abs(result.mean) < 3 * result.error


def test_a_spike_is_no_warm_up():
    series = correlated(np.random.default_rng(3), 2000)
    series[:5] += 20
    series[700] = 80
    assert 5 <= estimate(series).discarded < 30


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_magnitudes(scale):
    series = correlated(np.random.default_rng(4), 100)
    assert estimate(series * scale).error == pytest.approx(estimate(series).error * scale, 1e-9, 0)


def test_degenerate_series():
    assert (estimate([0.1] * 30).mean, estimate([0.1] * 30).error) == (0.1, 0)
    assert estimate([1, 3]).error == 1
    assert math.isnan(estimate([1.0]).error)
    assert estimate([math.nan, 1, 2], equilibration=1).mean == 1.5


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: estimate([]), ValueError, r"shape \(0,\)"),
        (lambda: estimate(np.ones((4, 2))), ValueError, "one axis"),
        (lambda: estimate([1, math.inf]), ValueError, "element 1 is inf"),
        (lambda: estimate([1j]), TypeError, "real numbers"),
        (lambda: estimate(np.ma.array([1.0])), TypeError, "masked"),
        (lambda: estimate([1, 2], equilibration=2), ValueError, "from 0 to 1"),
        (lambda: estimate([1, 2], equilibration=-1), ValueError, "from 0 to 1"),
        (lambda: estimate([1, 2], equilibration=0.5), TypeError, "number of rows"),
        (lambda: compare([1], [1], alpha=5), ValueError, "between 0 and 1"),
        (lambda: compare(np.ones((2, 50)), [1]), ValueError, "either axis"),
        (lambda: compare(np.ones((9, 2)), np.ones((9, 3))), ValueError, "have no names"),
        (lambda: compare({}, [1]), ValueError, "no columns"),
        (lambda: compare({"x": [1]}, {"y": [1]}), ValueError, "run a has x; run b has y"),
        (lambda: compare({"x": [1], "y": [1, 2]}, [1]), ValueError, "differ in length"),
        (lambda: compare({"x": [1], "X": [1]}, [1]), ValueError, "both 'x' and 'X'"),
        (lambda: compare({"step": [1]}, {"step": [1]}), ValueError, "--column"),
        (lambda: compare({"x": [1]}, {"x": [1]}, ignore=["z"]), ValueError, "no column 'z'"),
    ],
)
def test_bad_input(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize(
    ("columns", "rows", "phi", "alpha"), [(1, 500, 0.8, 0.01), (4, 200, 0.5, 0.05)]
)
def test_false_alarms_stay_at_the_stated_rate(columns, rows, phi, alpha):
    rng = np.random.default_rng(5)

    def run():
        return np.column_stack([correlated(rng, rows, phi) for _ in range(columns)])

    verdicts = [compare(run(), run(), alpha=alpha).verdict for _ in range(1000)]
    low, high = binom.interval(0.995, 1000, alpha)
    assert low <= verdicts.count("differ") <= high
    assert verdicts.count("inconclusive") < 20


@pytest.mark.parametrize("term", [*TERMS, "IonIon"])
@pytest.mark.parametrize(("rows", "shift"), [(400, 0.3), (400, 0.04), (10, 0.3)])
def test_names_the_term_and_not_its_totals(term, rows, shift):
    result = compare(simulated(1, rows), shifted(simulated(2, rows), term, shift))
    assert (result.verdict, result.culprits) == ("differ", [term])
    assert {term, "LocalEnergy", "LocalEnergy_sq"} <= set(result.differing)
    assert not set(result.differing) & set(TERMS) - {term}
    assert set(result.columns["LocalEnergy"].terms) == {*TERMS, "IonIon"}


def test_totals_are_found_under_any_names_and_in_few_digits():
    def disguised(run):
        kept = [values for name, values in run.items() if name[:5] != "Block" and name[-2:] != "sq"]
        return np.column_stack(kept).round(4)

    result = compare(disguised(simulated(1)), disguised(shifted(simulated(2), "LocalECP", 0.3)))
    assert (result.differing, result.culprits) == (["column2", "column3", "column7"], ["column7"])


def test_known_totals_are_excused_when_other_terms_are_missing():
    names = "LocalEnergy", "LocalPotential", "LocalECP"
    runs = simulated(1), shifted(simulated(2), "LocalECP", 0.3)
    assert compare(*({name: run[name] for name in names} for run in runs)).culprits == ["LocalECP"]
    assert compare(*runs, columns=["localenergy"]).culprits == ["LocalEnergy"]


def test_two_faults_that_cancel_in_the_total():
    result = compare(simulated(1), shifted(shifted(simulated(2), "Kinetic", 0.3), "LocalECP", -0.3))
    assert result.culprits == ["Kinetic", "LocalECP"]
    assert "LocalEnergy" not in result.differing


def test_a_shift_that_any_term_could_explain_blames_none():
    result = compare(simulated(1), shifted(simulated(2), "LocalECP", 0.003))
    assert (result.verdict, result.culprits) == ("differ", [])
    assert "LocalECP" in result.suspects[:4]
    assert "no single term stands out" in result.explanation


@pytest.mark.parametrize("rows", [10, 400])
@pytest.mark.parametrize("name", ["LocalEnergy", "LocalECP"])
def test_a_column_that_parts_from_the_sum_is_the_culprit(name, rows):
    broken = simulated(2, rows)
    broken[name] = broken[name] + 0.3
    result = compare(simulated(1, rows), broken)
    assert result.culprits == [name]
    assert "In run b, LocalEnergy is not the sum of" in result.notes[0]


def test_a_changed_variance_is_its_own_culprit():
    wider = simulated(2)
    wider["LocalEnergy_sq"] += 0.5
    assert compare(simulated(1), wider).culprits == ["LocalEnergy_sq"]


@pytest.mark.parametrize("series", ["s000", "s001"])
def test_ten_blocks_of_real_water_show_the_reported_shift(shared_data, series):
    run = read(shared_data / "qmcpack" / f"ts-h2o.{series}.scalar.dat")
    parts = [rows_of(run, start, start + 10) for start in range(0, 100, 10)]
    for good, other in itertools.pairwise(parts):
        assert compare(good, other).verdict == "inconclusive"
        assert compare(good, shifted(good, "LocalECP", 0.3)).culprits == ["LocalECP"]
        result = compare(good, shifted(other, "LocalECP", 0.3))
        assert result.verdict == "differ"
        if series == "s001":  # DMC, as in the report; VMC's terms are often too noisy to tell apart
            assert result.culprits == ["LocalECP"]
    assert compare(rows_of(run, 0, 50), rows_of(run, 50, 100)).verdict == "agree"


def test_identical_means_every_bit_of_the_judged_columns():
    run = simulated(1, rows=30)
    assert compare(run, run | {"BlockCPU": run["BlockCPU"] + 9}).verdict == "identical"
    assert compare(rows_of(run, 0, 1), rows_of(run, 0, 1)).verdict == "identical"
    assert compare(run, run | {"MPC": run["Kinetic"]}).verdict == "agree"

    nudged = run | {"Kinetic": run["Kinetic"].copy()}
    nudged["Kinetic"][7] = np.nextafter(run["Kinetic"][7], 0)
    for other, rows in ((nudged, 7), (rows_of(run, 0, 25), 25)):
        result = compare(run, other)
        assert result.verdict == "agree"
        assert f"bit-identical through row {rows}," in result.notes[0]


def test_runs_along_one_path_show_a_shift_far_below_their_noise():
    run = simulated(1, rows=30)
    assert compare(run, shifted(run, "LocalECP", 1e-3)).culprits == ["LocalECP"]
    assert compare(run, shifted(run, "LocalECP", 1e-9)).verdict == "agree"


def test_short_or_drifting_runs_are_inconclusive():
    for rows in (1, 2, 3, 10):
        assert compare(simulated(1, rows), simulated(2, rows)).verdict == "inconclusive"
    walks = np.random.default_rng(6).normal(size=(2, 5000)).cumsum(axis=1)
    assert compare(*walks).verdict == "inconclusive"


@pytest.mark.parametrize(
    "name",
    [
        "BlockWeight",
        "BLOCKCPU",
        "NumOfWalkers",
        "wall time (s)",
        "n_samples",
        "AcceptRatio",
        "Step",
        "nwalk",
        "t_block",
        "wall_s",
        "samples per block",
    ],
)
def test_bookkeeping_does_not_decide(name):
    a, b = simulated(1), simulated(2)
    a[name], b[name] = a.pop("BlockCPU"), b.pop("BlockCPU") + 100
    result = compare(a, b)
    assert (result.verdict, result.columns[name].verdict) == ("agree", None)
    assert compare(a, b, columns=[name]).culprits == [name]


@pytest.mark.parametrize("name", ["BlockEnergy", "weighted_energy", "CounterTerm", "N", "E (Ha)"])
def test_names_that_only_resemble_bookkeeping_do_decide(name):
    a, b = simulated(1), simulated(2)
    a[name], b[name] = a["BlockCPU"], b["BlockCPU"] + 100
    assert compare(a, b).culprits == [name]
    assert compare(a, b, ignore=name).verdict == "agree"


@pytest.mark.parametrize(
    ("value", "verdict"),
    [
        (6.98076, "agree"),
        (np.float32(6.9807632464), "agree"),
        (6.9807642464, "differ"),
        (7, "differ"),
    ],
)
def test_a_constant_may_only_be_rounded(value, verdict):
    assert compare([6.9807632464] * 5, [value] * 5).verdict == verdict


def test_a_run_that_blew_up_differs():
    broken = simulated(2)
    for name in ("LocalECP", "LocalPotential", "LocalEnergy", "LocalEnergy_sq"):
        broken[name][300:] = math.nan
    result = compare(simulated(1), broken)
    assert result.culprits == ["LocalECP"]
    assert "of run b, from row 301" in result.notes[0]
    assert "nan" not in result.explanation
    assert compare(broken, broken).verdict == "identical"
    assert "Both runs hold NaN" in compare(broken, rows_of(broken, 0, 350)).explanation


@pytest.mark.parametrize("seed", [1, 2], ids=["one path", "two paths"])
@pytest.mark.parametrize(
    "fault",
    [0.3 * (ROW >= 250), 3.0 * (ROW >= 390), -np.exp(ROW / 2 - 150)],
    ids=["midway", "at the end", "blowing up"],
)
def test_a_fault_cannot_hide_in_its_own_error_bar(seed, fault):
    result = compare(simulated(1), shifted(simulated(seed), "LocalECP", fault))
    assert (result.verdict, result.culprits) == ("differ", ["LocalECP"])


def test_a_spike_is_a_fault_only_along_one_path():
    a, spike = simulated(1), 1e6 * (ROW == 300)
    assert compare(a, shifted(a, "LocalECP", spike)).culprits == ["LocalECP"]
    result = compare(a, shifted(simulated(2), "LocalECP", spike))
    assert result.verdict == "inconclusive"
    assert [note.partition(":")[0] for note in result.notes] == [
        "Spikes make most of the noise in run b, first in row 301"
    ]


def test_a_fault_along_one_path_is_no_warm_up():
    a = simulated(1)
    early = shifted(a, "LocalECP", 0.3 * (ROW < 150))
    assert compare(a, early).culprits == ["LocalECP"]
    assert compare(a, early, equilibration=150).verdict == "agree"


@pytest.mark.parametrize("rows", [(0, 150), (60, 150), (120, 160)])
def test_a_fault_in_early_rows_of_another_path_is_no_warm_up(rows):
    fault = 0.3 * (rows[0] <= ROW) * (rows[1] > ROW)
    a, early = simulated(1), shifted(simulated(2), "LocalECP", fault)
    for pair, label in (((a, early), "run b"), ((early, a), "run a")):
        result = compare(*pair)
        assert result.verdict == "inconclusive"
        assert any(f"{label} as a warm-up, but does not fade" in note for note in result.notes)
        assert compare(*pair, equilibration=rows[1]).verdict == "agree"
    assert compare(shifted(a, "LocalECP", fault), early).verdict == "agree"  # a stage of both runs


def test_fewer_walkers_or_heavy_tails_are_no_fault():
    rng = np.random.default_rng(7)
    assert compare(correlated(rng, 400), 64 * correlated(rng, 400)).verdict == "agree"
    assert compare(*rng.standard_t(3, (2, 400, 30))).verdict == "agree"


def test_names_match_without_spaces_and_underscores():
    bad = shifted(simulated(2), "LocalECP", 0.3)
    renamed = {name.replace("Local", "local_"): values for name, values in bad.items()}
    result = compare(simulated(1), renamed, ignore="Nonlocal_ECP")
    assert (result.culprits, result.notes) == (["LocalECP"], [])
    assert result.columns["NonLocalECP"].verdict is None


@pytest.mark.parametrize("axis", [ROW * 0.01, ROW % 150], ids=["time", "restarted index"])
def test_an_axis_without_a_name_does_not_decide(axis):
    x, y = simulated(1)["Kinetic"], simulated(2)["Kinetic"]
    assert compare(np.c_[axis, x], np.c_[axis, y][:300]).verdict == "agree"
    assert compare(x, {"step": axis, "E": x}).verdict == "identical"


@pytest.mark.parametrize("style", ["%.3f", "%.5g"])
def test_a_constant_is_rounded_like_the_columns_beside_it(style):
    def saved(run):
        return {name: [float(style % x) for x in values] for name, values in run.items()}

    assert compare(simulated(1), saved(simulated(2))).verdict == "agree"
    moved = compare(simulated(1), saved(shifted(simulated(2), "IonIon", 0.002)))
    assert moved.columns["IonIon"].verdict == "differ"


def test_a_total_is_no_culprit_in_a_run_of_fewer_rows_than_terms():
    result = compare(simulated(1, 2), shifted(simulated(2, 2), "LocalECP", 0.3))
    assert result.verdict == "differ"
    assert set(result.culprits) <= {"LocalECP"}


def test_each_run_loses_its_own_warm_up():
    cold = shifted(simulated(2), "Kinetic", 3 * np.exp(-np.arange(400) / 5))
    result = compare(simulated(1), cold)
    cuts = {(column.a.discarded, column.b.discarded) for column in result.columns.values()}
    assert (result.verdict, len(cuts)) == ("agree", 1)
    assert [0 if a else 20 < b < 60 for a, b in cuts] == [True]
    assert compare(simulated(1), cold, equilibration=70).columns["Kinetic"].a.discarded == 70


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runs = {"a": simulated(1), "b": simulated(2), "short": simulated(3, rows=6)}
    for name, run in (runs | {"bad": shifted(runs["b"], "LocalECP", 0.3)}).items():
        np.savetxt(f"{name}.dat", np.column_stack(list(run.values())), header=" ".join(run))
    return lambda line: CliRunner().invoke(app, ["compare", *line.split()], catch_exceptions=False)


@pytest.mark.parametrize(
    ("other", "status", "words"),
    [
        ("a", 0, "identical: "),
        ("b", 0, "agree: "),
        ("bad", 1, "differ: The difference is in LocalECP (+0.29"),
        ("short", 3, "too short to judge"),
    ],
)
def test_exit_status_and_text(command, other, status, words):
    result = command(f"a.dat {other}.dat")
    assert (result.exit_code, result.stderr) == (status, "")
    assert words in result.stdout
    assert "Not judged: index, BlockWeight, BlockCPU." in result.stdout


def test_json_with_a_plot_and_a_warning(command, tmp_path):
    (tmp_path / "cut.dat").write_bytes((tmp_path / "bad.dat").read_bytes()[:-40])
    result = command("a.dat cut.dat --json --equilibration 9 --ignore elecelec --plot out.png")
    report = json.loads(result.stdout)
    assert (report["verdict"], report["culprits"]) == ("differ", ["LocalECP"])
    assert report["b"] == {"file": "cut.dat", "rows": 399, "discarded": 9}
    assert result.stderr.startswith("warning: cut.dat, line 401: dropped")
    column = report["columns"]["LocalECP"]
    assert column["mean_a"] == sb.mean(simulated(1)["LocalECP"][9:])
    error = math.hypot(column["error_a"], column["error_b"])
    assert column["sigma"] == (column["mean_b"] - column["mean_a"]) / error
    assert report["columns"]["ElecElec"]["verdict"] is None
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a.dat none.dat", "none.dat: No such file"),
        ("a.dat short.dat --equilibration 6", "6 rows of short.dat"),
        ("a.dat b.dat --plot out.xyz", ".png"),
        ("a.dat b.dat --plot nowhere/out.png", "nowhere"),
        ("a.dat b.dat --column Foo", "no column 'Foo'"),
    ],
)
def test_bad_usage(command, line, words):
    result = command(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_the_plot_shows_traces_and_signed_sigmas():
    a, b = simulated(1), shifted(simulated(2), "LocalECP", -0.3)
    result = compare(a, b)
    figure = draw_comparison(result, {name: (a[name], b[name]) for name in a}, ("a", "b"))
    traces = {axes.get_title(): axes for axes in figure.subfigs[0].axes}
    assert set(traces) == {"LocalEnergy", "LocalEnergy_sq", "LocalPotential", *TERMS}
    assert np.array_equal(traces["LocalECP"].lines[-1].get_ydata(), b["LocalECP"])
    bars = figure.subfigs[1].axes[0]
    widths = {
        t.get_text(): p.get_width()
        for t, p in zip(bars.get_yticklabels(), bars.patches, strict=True)
    }
    assert widths["LocalECP"] == -result.columns["LocalECP"].sigma
