"""CI fails on a warning, and on a skip whose reason is not listed."""

import os
import re
import subprocess
import sys

TESTS = """
import warnings, pytest

def test_listed(): pytest.skip("needs a GPU")
def test_called(): pytest.skip("in a hurry")
def test_import(): pytest.importorskip("absent_framework")
def test_warning(): warnings.warn("odd")

@pytest.mark.skipif(True, reason="in a hurry")
def test_marked(): pass

@pytest.mark.parametrize("place", [])
def test_nowhere(place): pass
"""


def test_only_listed_skips_pass(tmp_path, pytestconfig):
    (tmp_path / "test_each.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest\npytest.importorskip('absent')")
    options = "-c", pytestconfig.inipath, "--continue-on-collection-errors", "-pno:cacheprovider"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "-pno:benchmark", "-q", tmp_path],
        env=os.environ | {"SAMEBITS_TEST_STRICT": "1"},
        capture_output=True,
        text=True,
    )
    failed = set(re.findall(r"^(?:FAILED|ERROR) \S*test_(\w+)", done.stdout, re.M))
    assert failed == {"called", "import", "warning", "marked", "nowhere", "whole"}, done.stdout
