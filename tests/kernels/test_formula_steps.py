"""Each operation that formula.cu offers to an expression, against NumPy and MPFR."""

import function_oracle
import numpy as np
import pytest
from checks import assert_bits
from places import PLACES
from samples import edge_values

from samebits import _arrays
from samebits._core import settings
from samebits._core.dtypes import FLOAT32
from samebits._plans.cuda.compiler import CacheEntry, Module
from samebits._plans.work.evaluation import FUNCTIONS
from samebits._plans.work.fusion import Fusion, lines_of

CASES = {
    "f.copysign(f.sqrt(f.abs(x[0])),x[1])": lambda x, y: np.copysign(
        np.sqrt(np.abs(x)), np.where(np.isnan(y), np.float32(1), y)
    ),
    "f.where(((x[0]>f.constant(0x0))&(!(x[0]==x[1]))),x[0],x[1])": lambda x, y: np.where(
        (x > 0) & (x != y), x, y
    ),
    "f.pow(f.log1p(x[0]),x[1])": lambda x, y: function_oracle.evaluate(
        "pow", function_oracle.evaluate("log1p", x), y
    ),
}


def test_every_function_has_an_oracle():
    assert FUNCTIONS.keys() == function_oracle.FUNCTIONS.keys()


def test_a_module_includes_only_the_functions_that_it_names():
    text = Module("formula", formula="f.expm1(f.sqrt(x[0]))").text
    assert [name for name in FUNCTIONS if f"each/{name}.h" in text] == ["expm1"]


@pytest.mark.parametrize("name", sorted(PLACES.keys() & {"cuda", "emulated"}))
@pytest.mark.parametrize("expression", CASES)
def test_an_expression(name, expression, monkeypatch, tmp_path):
    edges = np.append(edge_values("float32"), np.float32([-np.nan, 0.3, 2.5]))
    operands = [each.ravel() for each in np.meshgrid(edges, edges)]
    with np.errstate(invalid="ignore"):
        right = CASES[expression](*operands)
    right[np.isnan(right)] = np.nan
    views = [_arrays.describe(PLACES[name](x)) for x in operands]
    backend, lines = views[0].backend, lines_of(right.shape, [view.layout for view in views])
    work = Fusion(right.shape, FLOAT32, None, (FLOAT32,) * 2, (False,) * 2, lines)
    # No Python formula stands behind the expression, and a cached module needs no trial.
    monkeypatch.setenv("SAMEBITS_CACHE_DIR", str(tmp_path))
    module, device = Module("formula", formula=expression), backend.modules.device
    CacheEntry(module, device.target).write(device.compile(module))
    for force_exact in (False, True):
        with settings.override(force_exact=force_exact):
            job = backend.launch_formula(work, expression)
            assert_bits(views[0].library.run(job, views[0], views), right)
