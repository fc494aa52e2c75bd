"""Every file that a command writes: a failure loses nothing, and a bad path is refused at once."""

import errno
import io
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from checks import files_limited_to
from typer.testing import CliRunner

import samebits as sb
from samebits._apps.cli import app
from samebits._core.outputs import write_whole

SIZE = 400
# Each command with an output at {}, the output's suffix, and the command's inputs.
COMMANDS = {
    "solve -o": ("solve A.mtx --rhs b.npy -o {}", ".npy", ["A.mtx", "b.npy"]),
    "solve --plot": ("solve A.mtx --rhs b.npy --plot {}", ".svg", ["A.mtx", "b.npy"]),
    "compare --plot": ("compare a.csv b.csv --plot {}", ".svg", ["a.csv", "b.csv"]),
    "judge --html": (
        "judge matmul A.mtx b.npy --result Ab.npy --option add=zeros.npy --html {}",
        ".html",
        ["A.mtx", "b.npy", "Ab.npy", "zeros.npy"],
    ),
    "check --html": (
        "check --html {} script.py a.csv --other=b.csv",
        ".html",
        ["script.py", "a.csv", "b.csv"],
    ),
}
each_command = pytest.mark.parametrize(
    ("command", "suffix", "inputs"), COMMANDS.values(), ids=COMMANDS
)
WRONG = "judge sum b.npy --result wrong.npy"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", list(sys.argv))  # which `check` changes, like the path
    monkeypatch.setattr(sys, "path", list(sys.path))
    scipy.io.mmwrite("A.mtx", 2 * scipy.sparse.eye_array(SIZE))
    b = np.random.default_rng(0).normal(size=SIZE)
    for name, array in {"b": b, "Ab": 2 * b, "zeros": 0 * b, "wrong": b.sum() + 1}.items():
        np.save(name, array)
    for name in ("a.csv", "b.csv"):
        np.savetxt(name, b, header="Energy")
    Path("script.py").write_text("import torch\ntorch.ones(3).sum()")
    return tmp_path


def invoke(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False)


def launch(command, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    return subprocess.run([sys.executable, "-m", "samebits", *command.split()], **streams)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(command, message):
    before = contents()
    result = invoke(command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert contents() == before


@each_command
def test_a_failed_write_leaves_the_earlier_file(command, suffix, inputs):
    command = command.format(f"out{suffix}")
    assert invoke(command).exit_code == 0
    before = contents()
    with files_limited_to(1000):
        result = invoke(command)
    assert result.exit_code == 2
    assert f"out{suffix}: File too large" in result.stderr
    assert contents() == before


@each_command
def test_an_output_may_not_be_an_input_under_any_name(command, suffix, inputs):
    for k, name in enumerate(inputs):
        os.symlink(name, f"soft{k}{suffix}")
        os.link(name, f"hard{k}{suffix}")
        for alias in (f"soft{k}{suffix}", f"hard{k}{suffix}", *[f"./{name}"] * (suffix in name)):
            assert_refused(command.format(alias), f"would overwrite the input {name}")


@each_command
def test_the_path_is_tested_before_any_input_is_read(command, suffix, inputs):
    Path(inputs[0]).write_text("neither numbers nor Python")
    Path(f"folder{suffix}").mkdir()
    os.symlink(f"loop{suffix}", f"loop{suffix}")
    os.symlink(f"absent/x{suffix}", f"dangling{suffix}")
    for name in ("folder", "loop", "dangling", "absent/x", "a.csv/x", "x" * 300, "/proc/x"):
        assert_refused(command.format(name + suffix), "cannot be written")


def test_two_outputs_may_not_share_a_path():
    os.symlink("x.npy", "r.png")
    assert_refused("solve A.mtx -o x.npy --plot r.png", "is also where --plot writes")
    for page in ("bug", "bug/reproduce.py"):
        assert_refused(f"{WRONG} --html {page} --reproducer bug", "also where --reproducer writes")
    assert_refused(f"{WRONG} --html /dev/stdout --json", "also where --json writes")
    with open("x.npy", "ab") as redirected:
        assert b"standard output" in launch("solve A.mtx -o x.npy", stdout=redirected).stderr


def test_check_replaces_no_file_that_the_script_may_import():
    Path("model.py").write_text("size = 3")
    assert_refused("check --html model.py script.py", "is no HTML page")
    assert [invoke("check --html page script.py").exit_code for _ in range(2)] == [0, 0]


def test_a_reproducers_folder_is_tested_first_and_gets_both_files_or_none(monkeypatch):
    assert_refused(f"{WRONG} --reproducer a.csv", "cannot be written")
    assert_refused(f"{WRONG} --reproducer a.csv/deeper/still", "cannot be written")
    finding = sb.judge(np.float64(9), "sum", np.ones(2))
    with files_limited_to(900), pytest.raises(OSError, match=r"reproduce\.py"):
        finding.save_reproducer("new/bug")
    assert not list(Path("new/bug").iterdir())
    assert invoke(f"{WRONG} --reproducer new/bug").exit_code == 1
    assert_refused(f"{WRONG} --reproducer new/bug", "exists already")


@pytest.mark.parametrize("method", ["to_json", "to_html"])
def test_a_reports_own_methods_lose_nothing(method):
    write = getattr(sb.check(np.sum, np.ones(3)), method)
    text = write("report")
    with files_limited_to(50), pytest.raises(OSError, match="report"):
        write("report")
    assert Path("report").read_text() == text


def test_links_and_permissions_stay():
    Path("elsewhere").mkdir()
    real, link = Path("elsewhere/real"), Path("link")
    link.symlink_to(real)
    before = os.umask(0o027)
    try:
        write_whole(link, b"first")
    finally:
        os.umask(before)
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    real.chmod(0o604)
    if os.geteuid() == 0:
        os.chown(real, 12, 34)
    earlier = real.stat()
    write_whole(link, b"second")
    assert (link.is_symlink(), real.read_bytes()) == (True, b"second")
    for field in ("st_mode", "st_uid", "st_gid"):
        assert getattr(real.stat(), field) == getattr(earlier, field)


def test_a_read_only_file_is_not_replaced(monkeypatch):
    Path("x.npy").touch(0o444)
    if os.geteuid() == 0:  # whom the system lets write anything
        monkeypatch.setattr(os, "access", lambda path, mode: os.stat(path).st_mode >> 6 & mode)
    assert_refused("solve A.mtx -o x.npy", "Permission denied")


def test_a_file_that_is_mounted_by_itself_is_rewritten(monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(Path, "replace", busy)
    before = contents()
    write_whole("a.csv", b"new")
    assert contents() == before | {Path("a.csv"): b"new"}


def test_readers_see_only_whole_files_while_others_write():
    versions = [bytes([k]) * 200_000 for k in range(4)]

    def rewrite_and_read(version):
        write_whole("shared", version)
        return Path("shared").read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(rewrite_and_read, versions * 10)) <= set(versions)


def test_a_named_pipe_is_written_and_stays_a_pipe():
    os.mkfifo("pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(Path("pipe").read_bytes)
        assert invoke("solve A.mtx -o pipe").exit_code == 0
    assert np.load(io.BytesIO(received.result())).tolist() == [0.5] * SIZE
    assert Path("pipe").is_fifo()


def test_standard_output_gets_the_file_alone():
    done = launch("solve A.mtx -o /dev/stdout")
    np.save(expected := io.BytesIO(), np.full(SIZE, 0.5))
    assert (done.stdout, b"converged" in done.stderr) == (expected.getvalue(), True)

    Path("log").write_text("earlier\n")
    Path("script.py").write_text("print('from the script')")
    with open("log", "ab") as log:
        done = launch("check --html /dev/stdout script.py", stdout=log)
    assert Path("log").read_text().startswith("earlier\n<!doctype html>")
    assert Path("log").read_text().rstrip().endswith("</html>")
    assert done.stderr.startswith(b"from the script\nUnchecked")
