"""How the rows of attention.txt call samebits."""

from collections.abc import Callable
from typing import Any

from samebits._formulas.attention import attend
from samebits._formulas.attention_gradients import gradients
from samebits._formulas.attention_tiles import Options
from samebits._primitives.fitting import convert


def _options(scale: float, causal: int = 0, dropout: float = 0, seed: int = 0) -> Options:
    return Options(float(dropout), seed, bool(causal), float(scale), grouped=True)


def _attention(q: Any, k: Any, v: Any, mask: Any = None, **options: Any) -> Any:
    return attend(q, k, v, mask, _options(**options))


def _gradient(g: Any, q: Any, k: Any, v: Any, mask: Any = None, *, of: int, **options: Any) -> Any:
    formulas = gradients(_options(**options), g, q, k, v, mask, whole=False)
    return convert(formulas[("query", "key", "value")[of]](), q.dtype)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "attention": _attention,
    "attention_gradient": _gradient,
}
