"""`samebits run` mends scripts that know nothing of it."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(tmp_path, source, *options, arguments=()):
    script = tmp_path / "script.py"
    script.write_text(source)
    command = [sys.executable, "-m", "samebits", "run", *options, script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("module", "name", "cases"), [("torch", "pytorch", 3), ("jax", "jax", 4)])
def test_it_mends_the_reported_cases(tmp_path, module, name, cases):
    pytest.importorskip(module)
    done = run(tmp_path, (EXAMPLES / f"{name}_cases.py").read_text())
    failures = [line.split()[-1] for line in done.stdout.splitlines()]
    assert (done.returncode, failures) == (0, ["0"] * cases), done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    assert "replaced no operator" not in done.stderr


def test_it_passes_on_arguments_and_status(tmp_path):
    source = "import sys\nprint(sys.argv[1:], __name__)\nsys.exit(7)"
    done = run(tmp_path, source, arguments=["--strict", "-h"])
    assert (done.returncode, done.stdout) == (7, "['--strict', '-h'] __main__\n")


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
