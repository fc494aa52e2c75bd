"""`samebits run` mends scripts that know nothing of it."""

import subprocess
import sys

import pytest

CASES = """
import sys
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
z = torch.rand(100_000, device=device) + 0.01
print("division", all(bool((x / x.item() == 1).all()) for x in z[:200].split(1)))

a = torch.randn(11_111_111 if device == "cuda" else 50_000, 20, device=device)
b = torch.randn(20, 2, device=device)
whole = a @ b
print("matmul", all(torch.equal(whole[-n:], a[-n:] @ b) for n in (1, 1000, len(a) // 5)))

weights = torch.rand(2**16, device=device) * (torch.arange(2**16, device=device) % 2)
drawn = weights[torch.multinomial(weights, 10**6, True)]
print("sampling", bool((drawn > 0).all() and (weights.cumsum(0).diff() >= 0).all()))
print(sys.argv[1:], __name__)
sys.exit(7)
"""


def run(tmp_path, source, *options, arguments=()):
    script = tmp_path / "script.py"
    script.write_text(source)
    command = [sys.executable, "-m", "samebits", "run", *options, script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_it_mends_the_reported_cases_and_passes_on_arguments_and_status(tmp_path):
    pytest.importorskip("torch")
    done = run(tmp_path, CASES, arguments=["--strict", "-h"])
    assert (done.returncode, done.stdout.splitlines()) == (
        7,
        ["division True", "matmul True", "sampling True", "['--strict', '-h'] __main__"],
    ), done.stderr
    assert "Traceback" not in done.stderr


def test_it_reaches_a_jax_script(tmp_path):
    pytest.importorskip("jax")
    done = run(
        tmp_path,
        "import jax.numpy as jnp\nz = jnp.float32([2**30, 1, -2**30, 0.987654321])\n"
        "print(z[:3].sum(), (z / z).min())",
    )
    assert (done.returncode, done.stdout) == (0, "1.0 1.0\n"), done.stderr
    assert "replaced no operator" not in done.stderr


def test_it_warns_if_it_replaced_nothing(tmp_path):
    (tmp_path / "beside.py").write_text("import numpy")
    done = run(tmp_path, "import beside")
    assert (done.returncode, "replaced no operator" in done.stderr) == (0, True)


def test_a_failing_script_shows_its_own_traceback(tmp_path):
    done = run(tmp_path, "raise ValueError('its own')")
    assert done.returncode == 1
    assert done.stderr.count("File ") == 1
    assert done.stderr.endswith("ValueError: its own\n")


def test_a_missing_script_is_bad_input():
    done = subprocess.run(
        [sys.executable, "-m", "samebits", "run", "absent.py"],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (2, "error: absent.py: No such file or directory.\n")
