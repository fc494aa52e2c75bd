"""Injected faults are caught, and placed at the right operation and line."""

import functools
import runpy
import subprocess
import sys

import numpy as np
import pytest
from samples import generator

import samebits as sb
from samebits._checker.reporting.finding import subject

torch = pytest.importorskip("torch")

import faults  # noqa: E402


def checked(fault, **options):
    torch.manual_seed(0)
    inputs = [fault.data(shape).to(fault.dtype) for shape in fault.shapes]
    with faults.Injected(fault):
        return sb.check(faults.program, fault.call, *inputs, devices=["cpu"], repeats=0, **options)


@pytest.mark.parametrize("name", faults.FAULTS)
def test_a_fault_is_caught_and_placed(name):
    fault = faults.FAULTS[name]
    report = checked(fault)
    (finding,) = [finding for finding in report.findings if not finding.ok]
    assert report.verdict == finding.verdict == fault.verdict
    assert finding.operation.split()[0] == f"aten.{fault.operator}"
    assert (finding.file, finding.line) == (faults.__file__, faults.line_of(fault))
    assert fault.said in str(finding)
    assert subject(finding) in report.summary


@pytest.mark.parametrize("name", [name for name in faults.FAULTS if "^" not in name])
def test_the_same_program_is_clean_without_it(name):
    assert checked(faults.FAULTS[name]._replace(operator="none")).ok


def test_an_allowed_precision_is_rounding_and_hides_no_bug():
    assert checked(faults.FAULTS["TF32 rounded, K = 4"], allow=["tf32"]).verdict == "rounding"
    assert (
        checked(faults.FAULTS["TF32 rounded, K = 4"], allow=["float16"]).verdict
        == "reduced_precision"
    )
    assert checked(faults.FAULTS["a zero tile under TF32"], allow="tf32").verdict == "wrong"


def test_a_kernel_that_is_wrong_only_from_257_walkers():
    def kernel(operator, x, *args):
        return operator(x[:, :-1] if len(x) > 256 else x, *args)

    with faults.Injected(faults.Fault("sum", kernel, faults.row_sums, ())):
        report = sb.check(faults.row_sums, torch.randn(1000, 8), batch_axis=0, devices=["cpu"])
        few = sb.check(
            faults.row_sums,
            torch.randn(20, 8),
            batch_axis=0,
            batch_sizes=[10, 400],
            devices=["cpu"],
        )
    for each in (report, few):
        assert (each.verdict, each.least_failing_batch) == ("wrong", 257)
        assert (each.findings[0].operation, each.findings[0].batch_size) == ("aten.sum", 257)
        assert "batch" in each.varies_with


def run(script, preamble=""):
    code = f"{preamble}\nimport runpy; runpy.run_path({str(script)!r})"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_a_reproducer_is_small_and_fails_only_with_the_fault(tmp_path):
    name = "rows wrong past 2^21"
    fault = faults.FAULTS[name]._replace(shapes=((2**21 + 9, 2), (2, 1)))
    script = checked(fault).findings[0].save_reproducer(tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 4000
    assert "samebits" not in script.read_text()
    inject = (
        f"import sys; sys.path[:0] = {sys.path}; import faults; "
        f"faults.Injected(faults.FAULTS[{name!r}]).__enter__()"
    )
    healthy, faulty = run(script), run(script, inject)
    assert (healthy.returncode, faulty.returncode, faulty.stderr) == (0, 1, "")
    assert "it should be" in faulty.stdout


def test_a_reproducer_fails_on_a_narrow_miss_and_on_a_sweeps_result(tmp_path):
    x = np.float32([1.3])
    results = (sb.exp(x) + k * np.spacing(sb.exp(x)) for k in range(99))
    barely = next(f for r in results if (f := sb.judge(r, sb.exp, x)).verdict == "wrong")
    swept = sb.check(lambda x: x + (len(x) > 2), np.ones(3), batch_axis=0).findings[0]
    for name, finding in (("barely", barely), ("swept", swept)):
        with pytest.raises(SystemExit, match="True"):
            runpy.run_path(str(finding.save_reproducer(tmp_path / name)))


def test_a_reproducer_keeps_the_inputs_of_a_sparse_product(tmp_path):
    from scipy import sparse

    class Broken(sparse.csr_array):
        def _matmul_vector(self, x):
            return super()._matmul_vector(x) * np.where(np.arange(30) == 7, 2, 1)

    a, x = Broken(generator().random((30, 40))), generator(1).random(80)[::-2]
    finding = sb.check(lambda x: a @ x, x).findings[0]
    assert (finding.verdict, finding.worst.index) == ("wrong", (7,))
    shown = run(finding.save_reproducer(tmp_path))
    assert shown.returncode == 0
    assert f"element (7,) is {float((sparse.csr_array(a) @ x)[7])!r}" in shown.stdout
    with pytest.raises(FileExistsError):
        finding.save_reproducer(tmp_path)


WEIGHTS = np.array([0, 5, 1, 0, 2, 2, 0.01, 0])


def sampler(shares=WEIGHTS, uniforms=None):
    rng, edges = generator(), np.cumsum(shares)
    return lambda n: np.searchsorted(edges, (uniforms or rng.random)(n) * edges[-1], "right")


def overlapping_stream(advance, order=lambda x: x):
    stream, calls = generator().random(3_000_000), iter(range(1000))
    return lambda n: order(stream[advance * next(calls) :][:n].copy())


def stratified(n, rng=generator()):  # noqa: B008
    return (rng.permutation(n) + rng.random(n)) / n


EQUAL = np.ones(10_000)
SAMPLERS = {
    "a biased sampler": (sampler(WEIGHTS * [1, 1, 1.03, 1, 1, 1, 1, 1]), WEIGHTS, "Index 2"),
    "a rare index never drawn": (sampler(WEIGHTS.round()), WEIGHTS, "Index 6 was drawn 0 times"),
    "a zero weight drawn rarely": (sampler(WEIGHTS + 5e-5 * np.eye(8)[3]), WEIGHTS, "weight zero"),
    "an index past the end": (sampler(np.append(WEIGHTS, 1e-4)), WEIGHTS, "not indices"),
    "modulo bias": (
        functools.partial(lambda rng, n: rng.integers(2**16, size=n) % 10_000, generator()),
        EQUAL,
        "weights give",
    ),
    "a first draw that is never written": (
        functools.partial(lambda draw, n: np.append(1, draw(n - 1)), sampler(EQUAL[:99])),
        EQUAL[:99],
        "first draw is index 1 in 100",
    ),
    "stratified draws": (
        sampler(np.arange(300.0, 799), stratified),
        np.arange(300.0, 799),
        "than independent draws",
    ),
    "a draw that never follows itself": (
        functools.partial(lambda rng, n: rng.integers(1, 999, n).cumsum() % 999, generator()),
        EQUAL[:999],
        "before it 0 times",
    ),
    "one seed for every call": (lambda n: sampler(EQUAL)(n), EQUAL, "the call before"),
    "a stream that advances too little": (
        sampler(EQUAL, overlapping_stream(9000)),
        EQUAL,
        "shifted by 9,000",
    ),
    "numbers reused in another order": (
        sampler(EQUAL, overlapping_stream(8000, generator().permutation)),
        EQUAL,
        "favours",
    ),
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_faulty_sampler(name):
    draw, weights, said = SAMPLERS[name]
    report = sb.check_sampler(draw, weights, draws=1_000_000)
    assert report.verdict == "wrong"
    assert said in report.findings[0].explanation


@pytest.mark.parametrize(
    "weights", [WEIGHTS, EQUAL[:300], [1.0], [1, 1e-9], 0.7 ** np.arange(99)], ids=len
)
def test_a_correct_sampler_fails_no_more_often_than_stated(weights):
    seeds, shares = range(25), np.asarray(weights) / np.sum(weights)
    alarms = [
        not sb.check_sampler(
            functools.partial(generator(seed).choice, len(shares), p=shares),
            weights,
            draws=20_000,
            alpha=0.1,
        ).ok
        for seed in seeds
    ]
    assert sum(alarms) <= 0.1 * len(seeds)


@pytest.mark.parametrize(
    ("draw", "weights", "message"),
    [
        (np.zeros, [1], "integers"),
        (lambda n: [0], [1], "integers"),
        (np.zeros, [1, -1], "negative"),
        (np.zeros, [[1]], "one row"),
    ],
)
def test_bad_sampler_arguments(draw, weights, message):
    with pytest.raises(ValueError, match=message):
        sb.check_sampler(draw, weights)


@pytest.mark.parametrize(("dtype", "verdict"), [("f4", "rounding"), ("f8", "reduced_precision")])
def test_a_bias_from_float32_prefix_sums_is_no_bug(dtype, verdict):
    weights, rng = np.tile(np.float32([1, 1e-3]), 2**16), generator()
    sums = np.cumsum(weights)

    def draw(n):
        return np.searchsorted(sums, rng.random(n) * sums[-1])

    (finding,) = sb.check_sampler(draw, weights.astype(dtype), draws=10**6).findings
    assert (finding.verdict, finding.inaccurate) == (verdict, dtype == "f4")
    assert "prefix sums in float32" in finding.explanation
