"""Diverts a compiled function itself, so that every name for it is reached, however old."""

import contextlib
import ctypes
import functools
import types
from collections.abc import Callable, Iterator
from typing import Any

_VARARGS_AND_KEYWORDS = 3  # METH_VARARGS | METH_KEYWORDS


class _Definition(ctypes.Structure):
    """CPython's PyMethodDef."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Function(ctypes.Structure):
    """CPython's PyCFunctionObject, after its header."""

    _fields_ = tuple(
        (name, ctypes.c_void_p) for name in ("definition", "owner", "module", "weak", "vectorcall")
    )


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_CALL = ctypes.cast(ctypes.pythonapi.PyObject_Call, ctypes.c_void_p)


@functools.cache
def _diversion(function: types.BuiltinFunctionType, outer: Callable[..., Any]) -> tuple[Any, Any]:
    """The cache keeps both alive for a call that is still under way when the diversion ends."""
    fields = _Function.from_address(id(function) + object.__basicsize__)
    own = _Definition.from_address(fields.definition)
    original = _new_function(fields.definition, fields.owner, fields.module)
    name = f"{function.__module__}.{function.__name__}"
    call = functools.partial(outer, name, original)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(call))  # the collector will count the function's
    return _Definition(own.name, _CALL, _VARARGS_AND_KEYWORDS, own.doc), call


@contextlib.contextmanager
def diverted(function: types.BuiltinFunctionType, outer: Callable[..., Any]) -> Iterator[None]:
    """A call becomes outer(name, original, *args, **kwargs).

    Python calls such a function as code(owner, args, kwargs), which is PyObject_Call's signature.
    """
    fields = _Function.from_address(id(function) + object.__basicsize__)
    before = fields.definition, fields.owner, fields.vectorcall
    definition, call = _diversion(function, outer)
    ours = ctypes.addressof(definition), id(call), None
    fields.definition, fields.owner, fields.vectorcall = ours
    try:
        yield
    finally:
        fields.definition, fields.owner, fields.vectorcall = before
