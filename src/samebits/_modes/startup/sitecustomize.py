"""Runs first in each Python process that is started under the mode, and arranges for it to join.

Python finds this file through PYTHONPATH, and samebits.pth runs it if that has been reset. samebits
is imported only once a framework is, so other processes start as quickly as ever, and a script may
still set variables such as OMP_NUM_THREADS before NumPy loads.
"""

import importlib.machinery
import importlib.util
import json
import os
import runpy
import subprocess
import sys
import warnings

_HERE = os.path.dirname(os.path.abspath(__file__))
_FRAMEWORKS = ("torch", "jax", "cupy", "triton", "numba.cuda", "warp")


def _arrange(given: str | None) -> None:
    """multiprocessing gives the policy directly, as a fork server keeps an old environment."""
    environment = runpy.run_path(os.path.join(_HERE, "..", "child_environment.py"))
    if given:
        os.environ[environment["MODE"]] = given
    names = environment["MODE"], environment["RUN_LOG"]
    variables = {name: os.environ[name] for name in names if name in os.environ}
    if not (policy := variables.get(names[0])):
        return
    covered = environment["carrying"](lambda: variables, subprocess.Popen.__init__)
    subprocess.Popen.__init__ = covered  # type: ignore[method-assign]
    imports = runpy.run_path(os.path.join(_HERE, "..", "..", "_frameworks", "imports.py"))
    imports["watch_imports"](_FRAMEWORKS, lambda: _join(policy))
    if any(name in sys.modules for name in _FRAMEWORKS):
        _join(policy)


def _join(policy: str) -> None:
    if importlib.util.find_spec("samebits"):
        importlib.import_module("samebits._modes.switch").join_parent(policy)
        return
    fault = (
        f"{sys.executable} was started under samebits, which is not installed for it, so its bits "
        "may differ between devices. Install samebits there too."
    )
    if json.loads(policy)["strict"]:
        raise RuntimeError(fault)
    warnings.warn(fault, RuntimeWarning, stacklevel=1)


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        sys.modules["sitecustomize"] = hidden = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(hidden)


_arrange(globals().get("POLICY"))
if __name__ == "sitecustomize":
    _run_the_one_that_this_hides()
