"""Shows an observer the products of SciPy's and CuPy's sparse matrices with dense arrays."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from samebits._checker.trees import is_dense
from samebits._checker.watching.numpy_watch import shown
from samebits._frameworks.patches import patched

_PACKAGES = ("scipy.sparse", "cupyx.scipy.sparse")
_FORMATS = ("csr", "csc", "coo", "bsr", "dia")
_LEFT, _RIGHT = ("__matmul__", "dot", "__mul__"), ("__rmatmul__", "__rmul__")


def _shown(package: str, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def product(matrix: Any, other: Any) -> Any:
        is_elementwise = name in ("__mul__", "__rmul__") and "matrix" not in type(matrix).__name__
        if is_elementwise or not (is_dense(other) and other.ndim):
            return original(matrix, other)
        source = "[args[0] @ args[1]]" if package == "scipy.sparse" else None
        if name in _LEFT:
            return shown(package, "matmul", original, (matrix, other), {}, source=source)
        return shown(
            package, "matmul", lambda x, a: original(a, x), (other, matrix), {}, source=source
        )

    return product


@contextlib.contextmanager
def watch() -> Iterator[None]:
    """Their classes have no hook, so their methods are wrapped meanwhile."""
    with contextlib.ExitStack() as stack:
        for package in filter(sys.modules.__contains__, _PACKAGES):
            names = [f"{format}_{kind}" for format in _FORMATS for kind in ("matrix", "array")]
            kinds = [getattr(sys.modules[package], name, object) for name in names]
            for owner in {base for kind in kinds for base in kind.__mro__}:
                for name in vars(owner).keys() & {*_LEFT, *_RIGHT}:
                    wrap = functools.partial(_shown, package, name)
                    stack.enter_context(patched(owner, name, wrap))
        yield
