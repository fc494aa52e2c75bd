"""Write docs/operators.md from the modes' own tables. With --check, only verify it."""

import sys
import textwrap
from pathlib import Path

from samebits._modes import jax_mode, torch_mode

TARGET = Path(__file__).resolve().parent.parent / "docs" / "operators.md"
HEAD = """\
# Supported operators

`tools/make_operator_table.py` writes this page. Under [`reproducible`](modes.md), any other
operator is refused. PyTorch's names are ATen's, after composites such as `matmul` and
`cross_entropy` are taken apart; each includes its in-place and `out=` forms, and views always pass.
A few variants are refused all the same, such as a `scatter_reduce` that multiplies.
"""


def without_in_place(names):
    return [n for n in names if not (n.endswith("_") and n[:-1] in names)]


def page():
    kinds = jax_mode.operators()
    of_jax = {
        kind: sorted(n for n in kinds if kinds[n] == kind) for kind in ("replaced", "portable")
    }
    sections = [
        f"## {framework}: {kind}\n\n"
        + textwrap.fill(
            ", ".join(f"`{n}`" for n in without_in_place(names)), 100, break_on_hyphens=False
        )
        + "\n"
        for framework, table in (("PyTorch", torch_mode.operators()), ("JAX", of_jax))
        for kind, names in table.items()
    ]
    return "\n".join([HEAD, *sections])


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        TARGET.write_text(page())
    elif TARGET.read_text() != page():
        sys.exit(f"{TARGET.name} is out of date. Run tools/make_operator_table.py and commit it.")
