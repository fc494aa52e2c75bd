"""The primitives. Each returns the exact result rounded once, and has a record; see registry.py."""

from samebits._primitives import complex_forms  # noqa: F401
from samebits._primitives.absolute import abs as abs
from samebits._primitives.arithmetic import add as add
from samebits._primitives.arithmetic import divide as divide
from samebits._primitives.arithmetic import fma as fma
from samebits._primitives.arithmetic import multiply as multiply
from samebits._primitives.arithmetic import sqrt as sqrt
from samebits._primitives.arithmetic import subtract as subtract
from samebits._primitives.elementary import *  # noqa: F403
from samebits._primitives.fitting import convert as convert
from samebits._primitives.fitting import widened as widened
from samebits._primitives.matrix_products import matmul as matmul
from samebits._primitives.prefix_sums import cumsum as cumsum
from samebits._primitives.products import dot as dot
from samebits._primitives.products import sum_products as sum_products
from samebits._primitives.products import vecdot as vecdot
from samebits._primitives.record import differentiable as differentiable
from samebits._primitives.reductions import mean as mean
from samebits._primitives.reductions import norm as norm
from samebits._primitives.reductions import std as std
from samebits._primitives.reductions import sum as sum
from samebits._primitives.reductions import var as var
from samebits._primitives.registry import PRIMITIVES as PRIMITIVES
from samebits._primitives.registry import plain as plain
from samebits._primitives.scatter import index_add as index_add

# Type checkers would take a computed __all__ for an empty one.
globals()["__all__"] = [name for name, record in PRIMITIVES.items() if record.is_public]
