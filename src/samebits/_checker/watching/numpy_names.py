"""Notices who asks NumPy for its ways of making arrays, which consult no argument.

The names become properties of the module, and only a watched program gets other functions from
them. Numba and the like must go on finding NumPy's own.
"""

import contextlib
import dis
import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._checker.sites import calling_site, is_users_file, packages_called
from samebits._checker.trees import is_dense, is_inexact, leaves
from samebits._checker.watching import current, numpy_watch
from samebits._checker.watching.ledger import FEW
from samebits._checker.watching.observer import Observer
from samebits._frameworks.numpy_like import numpy_as

CONSTANTS = ("zeros", "ones", "full", "eye", "identity", "empty", "zeros_like")
_CONVERSIONS = ("asarray", "asanyarray", "array", "ascontiguousarray")
# Any library that computes with NumPy soon asks for one of the above, or of these.
_TELLTALES = ("asarray_chkfinite", "atleast_1d", "atleast_2d", "dtype", "finfo", "iscomplexobj")

# They compute out of our sight, but for the parts that only fetch data or hold it.
_COMPUTING = {"cv2", "dask", "numba", "numexpr", "scipy", "skimage", "sklearn"}
_COMPUTING |= {"statsmodels"}
_FETCHING = {"importlib", "matplotlib", "scipy.datasets", "scipy.io", "seaborn", "sklearn.datasets"}
_FETCHING |= {"sklearn.model_selection._split"}
_IMPORTS = ("IMPORT_FROM", "IMPORT_STAR", "CALL_INTRINSIC_1")  # the last is Python 3.12's star


def _asked(name: str, module: types.ModuleType) -> Any:
    original, frame = vars(module)[name], sys._getframe(1)
    observer = current.observer()
    if not (observer and observer.ledger):
        return original
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    # CuPy is seen through a function's arguments, which a script lacks.
    if package in _COMPUTING or (package in ("cupy", "cupyx") and observer.ledger.of_script):
        modules = packages_called()
        formats = modules and all(
            m.startswith("scipy.sparse._") for m in modules - {"scipy", "scipy.sparse"}
        )
        if not (modules & _FETCHING or formats):
            _computed_unseen(observer, min(modules & _COMPUTING, default=package))
    elif name in _CONVERSIONS and _is_users_import(frame):
        place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
        observer.ledger.unwatched_conversion = f"the import of {name} from NumPy at {place}"
    elif name not in _TELLTALES and _is_users_own_use(frame):
        own = _constant if name in CONSTANTS else _conversion
        return functools.wraps(original)(functools.partial(own, original))
    return original


def _instruction_of(frame: types.FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _is_users_import(frame: types.FrameType) -> bool:
    return is_users_file(frame.f_code.co_filename) and _instruction_of(frame) in _IMPORTS


def _is_users_own_use(frame: types.FrameType) -> bool:
    """Compiled code has no frame of its own, and a module being imported may keep what it gets."""
    code = frame.f_code
    return (
        is_users_file(code.co_filename)
        and _instruction_of(frame) in ("LOAD_ATTR", "LOAD_METHOD")
        and (code.co_name != "<module>" or frame.f_globals.get("__name__") == "__main__")
    )


def _computed_unseen(observer: Observer, package: str) -> None:
    assert observer.ledger
    site = calling_site()
    observer.ledger.left(f"a call of {package} at {site.file}:{site.line}")
    if observer.ledger.of_script:  # nobody says which of its values are results
        observer.unchecked(
            f"the call of {package}", site._replace(via=None), "It computes out of sight."
        )


def _constant(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """With the mark, so that what the program puts into it is seen."""
    return numpy_watch.constant(original.__name__, original(*args, **kwargs), (args, kwargs))


def _conversion(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result, observer = original(*args, **kwargs), current.observer()
    if not (observer and observer.ledger and args) or result.dtype.hasobject:
        return result
    if isinstance(args[0], list | tuple) and result.size > FEW:  # too many to go through
        return result
    given = [x for x in leaves(args[0]) if is_dense(x) and not isinstance(x, np.generic)]
    if not given and isinstance(args[0], list | tuple | float | np.generic):
        return numpy_watch.constant("array", result, args[0])
    if any(
        numpy_watch.is_marked(x) or (type(x) is not np.ndarray and is_inexact(x)) for x in given
    ):
        return numpy_watch.converted(given, result)
    return result


class _Asking(types.ModuleType):
    def __reduce__(self) -> Any:
        return importlib.import_module, (self.__name__,)


def _put(name: str, module: types.ModuleType, value: Any) -> None:
    vars(module)[name] = value


for _name in (*CONSTANTS, *_CONVERSIONS, *_TELLTALES):
    _accessors = functools.partial(_asked, _name), functools.partial(_put, _name)
    setattr(_Asking, _name, property(*_accessors))


def watch() -> contextlib.AbstractContextManager[None]:
    return numpy_as(_Asking)
