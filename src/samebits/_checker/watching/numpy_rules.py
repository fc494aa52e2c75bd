"""Claims for NumPy's functions, and for CuPy's of the same names."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging import long_double, primitives, special
from samebits._checker.judging.sums import Sum
from samebits._checker.trees import is_dense
from samebits._checker.watching import elementwise_rules
from samebits._core.dtypes import resolve
from samebits._primitives.products import sum_products
from samebits._primitives.sparse.formats import is_sparse

# These round nothing, so they are neither judged nor counted as unchecked.
_SELECTING_NAMES = """
    __copy__ __deepcopy__ item tolist
    __abs__ __getitem__ __neg__ __pos__ abs absolute amax amin append array_split ascontiguousarray
    asfortranarray atleast_1d atleast_2d atleast_3d block broadcast_arrays broadcast_to ceil choose
    clip column_stack compress concat concatenate conj conjugate copy copysign copyto delete diag
    diagflat diagonal dstack empty_like expand_dims extract fabs flatten flip fliplr flipud floor
    fmax fmin fmod full_like hsplit hstack imag insert matrix_transpose max maximum meshgrid min
    minimum moveaxis nan_to_num nanmax nanmin negative nextafter ones_like pad partition
    permute_dims positive put put_along_axis putmask ravel real repeat reshape resize rint roll
    rot90 select sign sliding_window_view sort split squeeze stack swapaxes take take_along_axis
    tile transpose tril triu trunc unique unstack view vsplit vstack where zeros_like
"""
# These change their first argument.
_WRITING_NAMES = "__setitem__ copyto fill fill_diagonal place put put_along_axis putmask"
WRITING = frozenset(_WRITING_NAMES.split()) | {"sort_", "partition_"}
SELECTING = frozenset(_SELECTING_NAMES.split()) | WRITING
# NumPy writes these in Python with functions that have rules, so their steps are seen.
_OPENED_NAMES = """
    average diff ediff1d kron linalg.matmul linalg.matrix_power linalg.multi_dot median
    ptp trapezoid
"""
OPENED = frozenset(_OPENED_NAMES.split())
# The methods that make or change an array without a ufunc.
_METHOD_NAMES = """
    __copy__ __deepcopy__ __getitem__ __setitem__ argmax argmin argpartition argsort astype choose
    compress copy cumprod cumsum dot fill flatten item mean nonzero partition prod put ravel
    repeat reshape round searchsorted sort std sum take tobytes tofile tolist trace var
"""
METHODS = tuple(_METHOD_NAMES.split())
OPERATORS = {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide"}
OPERATORS |= {"pow": "power", "mod": "remainder", "floordiv": "floor_divide"}
# Where a function that has a rule takes `out` by position. A rerun must not write there.
OUT_POSITIONS = dict.fromkeys(("sum", "mean", "var", "std", "cumsum", "prod", "cumprod"), 3)
OUT_POSITIONS |= {"dot": 2, "outer": 2, "trace": 5}
OUR_NAMES = {"true_divide": "divide", "power": "pow", "expit": "sigmoid"}
OUR_NAMES |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2")}
OUR_NAMES |= {f"arc{name}h": f"a{name}h" for name in ("sin", "cos", "tan")}
OUR_NAMES |= {"deg2rad": "radians", "rad2deg": "degrees", "mod": "remainder"}
# SciPy's ufuncs, by the names that they give themselves.
_SPECIAL_NAMES = (
    "betainc erfcx erfinv gamma gammainc gammaincc gammaln i0 i0e i1 i1e log_ndtr ndtr ndtri"
)
_SPECIAL = {name: name for name in _SPECIAL_NAMES.split()}
_SPECIAL |= {"psi": "digamma", "_riemann_zeta": "zeta", "_zeta": "hurwitz_zeta"}


def rounds(name: str, args: Any, kwargs: Any) -> bool:
    if name in ("round", "around"):
        return any((*args[1:2], kwargs.get("decimals")))
    if name == "pad":
        return (*args[2:3], kwargs.get("mode"))[0] in ("mean", "median", "linear_ramp")
    return name.partition(".")[0] not in SELECTING and name.rpartition(".")[2] not in SELECTING


def as_operand(x: Any) -> Any:
    is_kept = is_dense(x) or is_sparse(x) or type(x) in (bool, int, float, complex)
    return x if is_kept else np.asarray(x)


def _elementwise(
    name: str,
    *operands: Any,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
    subok: Any = None,
) -> Any:
    return elementwise_rules.RULES[name](*map(as_operand, operands))


def _special(name: str, *operands: Any) -> Any:
    return special.claim(name, *map(as_operand, operands))


def _typed(x: Any, dtype: Any) -> Any:
    """With dtype=, NumPy converts first."""
    return x if dtype is None else ops.cast(np.asarray(x), resolve(dtype))


def _total(a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = 0) -> Any:
    return primitives.total(_typed(a, dtype), axis)


def _mean(a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = 0) -> Any:
    return primitives.total(_typed(a, dtype), axis, mean=True)


def _spread(
    root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Any:
    return primitives.spread(_typed(a, dtype), axis, ddof, root=root)


def norm_by(
    claim: Callable[..., Any], x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    of_matrix = x.ndim == 2 if axis is None else isinstance(axis, tuple) and len(axis) == 2
    if ord in (None, "fro"):
        return claim(x, 2, axis)
    return None if of_matrix or isinstance(ord, str) or ord <= 0 else claim(x, ord, axis)


def _matmul(a: Any, b: Any, dtype: Any = None) -> Any:
    a, b = as_operand(a), as_operand(b)
    if not is_sparse(b):
        return primitives.matmul(a, b)
    claim = primitives.matmul(b.T, a.T)  # of the transpose
    count = claim.count.T if a.ndim > 1 else claim.count
    return Sum(lambda *operands: claim.compute(*operands).T, claim.factors, count)


def _dot(a: Any, b: Any, out: None = None) -> Any:
    a, b = as_operand(a), as_operand(b)
    if is_sparse(a) or is_sparse(b):
        return _matmul(a, b)
    if not (np.ndim(a) and np.ndim(b)):
        return primitives.elementwise("multiply", a, b)
    return primitives.contraction(a, b, ([a.ndim - 1], [max(b.ndim - 2, 0)]))


def tensordot_by(contraction: Callable[..., Any], a: Any, b: Any, axes: Any = 2) -> Any:
    pairs: Any = (
        (range(-axes, 0), range(axes)) if isinstance(axes, int) else map(np.atleast_1d, axes)
    )
    return contraction(
        a, b, [[k % x.ndim for k in own] for x, own in zip((a, b), pairs, strict=True)]
    )


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """Of one or two operands, in which no index repeats."""
    inputs, arrow, kept = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) > 2 or any(len(set(term)) < len(term) for term in terms):
        return None
    letters = sorted(set(inputs) - {","})
    kept = kept if arrow else "".join(k for k in letters if inputs.count(k) == 1)
    order = [*kept, *(k for k in letters if k not in kept)]
    aligned = [
        np.asarray(x).transpose([term.index(k) for k in order if k in term])[
            (*(slice(None) if k in term else None for k in order), ...)
        ]
        for x, term in zip(operands, terms, strict=True)
    ]
    axes = tuple(range(len(kept), len(order)))
    if len(aligned) == 1:
        return primitives.total(aligned[0], axes)
    count = int(np.prod(np.broadcast_shapes(*(x.shape for x in aligned))[len(kept) :]))
    return Sum(lambda x, y, _, dtype: sum_products(x, y, axes, dtype=dtype), tuple(aligned), count)


def _add_at(a: Any, indices: Any, b: Any) -> Any:
    return primitives.added_at(a, np.arange(a.size).reshape(a.shape)[indices], b)


def _bincount(x: Any, weights: Any, minlength: int = 0) -> Any:
    bins = len(np.bincount(x, minlength=minlength or 0))
    return primitives.index_add(np.zeros(bins), np.asarray(x), np.asarray(weights))


def _product(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: Any = False
) -> Any:
    return long_double.product(_typed(a, dtype), primitives.axes_of(a, axis))


def _running_product(a: Any, axis: Any = None, dtype: Any = None, out: None = None) -> Any:
    count = a.size if axis is None else a.shape[axis]
    return long_double.products(_typed(a, dtype), lambda x: x.cumprod(axis), count)


RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_elementwise, name) for name in elementwise_rules.RULES},
    **{name: functools.partial(_elementwise, ours) for name, ours in OUR_NAMES.items()},
    **{name: functools.partial(_special, ours) for name, ours in _SPECIAL.items()},
    "astype": lambda x, *_, **__: primitives.conversion(x),
    "sum": _total,
    "add.reduce": lambda a, axis=0, **options: _total(a, axis, **options),
    "mean": _mean,
    "var": functools.partial(_spread, False),
    "std": functools.partial(_spread, True),
    "cumsum": lambda a, axis=None, dtype=None, out=None: primitives.cumsum(_typed(a, dtype), axis),
    "add.accumulate": lambda a, axis=0, dtype=None: primitives.cumsum(_typed(a, dtype), axis),
    "nansum": lambda a, axis=None, keepdims=False: _total(np.where(a == a, a, 0), axis),
    "floor_divide": lambda x, y: primitives.function_of(
        long_double.FLOOR_DIVIDE, as_operand(x), as_operand(y)
    ),
    "prod": _product,
    "cumprod": _running_product,
    "linalg.norm": functools.partial(norm_by, primitives.norm),
    "linalg.vector_norm": lambda x, axis=None, keepdims=False, ord=2: (
        primitives.norm(x, ord, axis) if ord > 0 else None
    ),
    "trace": lambda a, offset=0, axis1=0, axis2=1: primitives.total(
        np.diagonal(a, offset, axis1, axis2), -1
    ),
    "matmul": _matmul,
    "dot": _dot,
    "vdot": lambda a, b: primitives.vecdot(np.ravel(a), np.ravel(b)),
    "vecdot": lambda a, b, axis=-1: primitives.vecdot(a, b, axis),
    "inner": lambda a, b: tensordot_by(primitives.contraction, a, b, (-1, -1)),
    "outer": lambda a, b: primitives.elementwise("multiply", np.ravel(a)[:, None], np.ravel(b)),
    "tensordot": functools.partial(tensordot_by, primitives.contraction),
    "einsum": _einsum,
    "add.at": _add_at,
    "bincount": _bincount,
}
