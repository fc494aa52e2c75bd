"""The lint that keeps the frameworks' private interfaces in one package."""

import runpy
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[2] / "tools" / "check_private_uses.py"
OURS = "class A:\n    def __init__(self):\n        self._values = self._own = 0\n"
REACHING = [
    "torch._C.DispatchKey",
    "import torch as t; t._own",
    "sys.modules['torch']._C",
    "import jax._src.core",
    "from jax._src import core",
    "from torch import _C",
    "importlib.import_module('cupy.random._generator')",
    "tensor._indices()",
    "tensor._values()",
    "getattr(tensor, '_version')",
    "aten.add.Tensor._schema",
    "aten._unsafe_view.default._schema",
    "torch.Tensor.numpy = f",
    "from jax import lax; setattr(lax, name, f)",
]
HARMLESS = [
    "aten._unsafe_view(x, shape)",
    "torch.ops.aten._to_copy.default",
    "torch._foreach_div_(tensors, 2)",
    "torch.__version__",
    "a._own",
    "sys._getframe()",
    "site._replace(via=None)",
    "tensor.grad = None",
]


def complaint(folder, file, line):
    (folder / "_frameworks").mkdir()
    (folder / file).write_text(OURS + line)
    return runpy.run_path(str(TOOL))["main"](folder)


@pytest.mark.parametrize("line", REACHING)
def test_a_private_use_is_found(tmp_path, line):
    assert "planted.py:4: " in complaint(tmp_path, "planted.py", line)


@pytest.mark.parametrize("line", HARMLESS)
def test_other_underscores_pass(tmp_path, line):
    assert complaint(tmp_path, "planted.py", line) is None


def test_the_frameworks_package_is_free(tmp_path):
    assert complaint(tmp_path, "_frameworks/planted.py", "\n".join(REACHING)) is None
