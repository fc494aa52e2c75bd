"""Shows an observer the products of SciPy's and CuPy's sparse matrices with dense arrays."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from samebits._checker.trees import is_dense
from samebits._checker.watching.numpy_watch import shown
from samebits._frameworks.numpy_like import wrapping_sparse_products


def _shown(package: str, name: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def product(matrix: Any, other: Any) -> Any:
        is_elementwise = name in ("__mul__", "__rmul__") and "matrix" not in type(matrix).__name__
        if is_elementwise or not (is_dense(other) and other.ndim):
            return original(matrix, other)
        source = "[args[0] @ args[1]]" if package == "scipy.sparse" else None
        if not name.startswith("__r"):
            return shown(package, "matmul", original, (matrix, other), {}, source=source)
        return shown(
            package, "matmul", lambda x, a: original(a, x), (other, matrix), {}, source=source
        )

    return product


def watch() -> contextlib.AbstractContextManager[None]:
    return wrapping_sparse_products(_shown)
