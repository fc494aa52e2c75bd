"""How the known answers of elementary functions call samebits."""

from collections.abc import Callable
from typing import Any

from samebits._ops import functions
from samebits._plans.work.evaluation import Function

OPERATIONS: dict[str, Callable[..., Any]] = {
    name: getattr(functions, name) for name in (function.name.lower() for function in Function)
}
