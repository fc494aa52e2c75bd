"""One call that a program made, in a form that can be judged and made again."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from samebits._checker import array_ops as ops
from samebits._checker.judging.claim import Claim
from samebits._checker.reporting.advice import Cures
from samebits._checker.sites import Site
from samebits._checker.trees import is_dense, leaves, mapped_arrays

Fill = Callable[[int, Any], Any]  # so many values, beside an array that is judged


class Library(abc.ABC):
    """What the probes need of the library whose operation it is."""

    imports: str  # for a reproducer, with a function `place` from NumPy into the library

    def unwatched(self) -> contextlib.AbstractContextManager[Any]:
        """For our own work on its arrays."""
        return contextlib.nullcontext()

    def for_judging(self, x: Any) -> Any:
        return ops.for_judging(x) if is_dense(x) else x

    @abc.abstractmethod
    def device_of(self, x: Any) -> str: ...

    @abc.abstractmethod
    def devices(self) -> Sequence[str]:
        """Of "cpu" and "cuda", those that it can use."""

    @abc.abstractmethod
    def moved(self, operation: "Operation", device: str) -> "Operation": ...

    @abc.abstractmethod
    def refilled(self, x: Any, fill: Fill) -> Any:
        """A dense or sparse float array of the same layout, with other values."""

    def strides_of(self, x: Any) -> tuple[int, ...] | None:
        """In elements."""
        return None


@dataclasses.dataclass(frozen=True)
class Operation:
    """`rule` takes the arguments, and gives a claim on the result or a list of them on each.

    `function` gives the list of results again, and changes nothing. `source` does the same in a
    reproducer, as an expression in `args` and `kwargs`.
    """

    name: str
    site: Site
    library: Library
    args: Sequence[Any]
    kwargs: dict[str, Any]
    rule: Callable[..., Any] | None
    function: Callable[..., list[Any]] | None = None
    source: str | None = None
    rows: tuple[int, ...] = ()  # the arguments whose first axis is that of independent results
    cures: Cures = Cures()  # noqa: RUF009 (it is immutable)
    complex_rule: Callable[..., Any] | None = None  # the only one that complex numbers meet

    def run(self) -> list[Any]:
        assert self.function
        return self.function(*self.args, **self.kwargs)

    def mapped(self, change: Callable[[Any], Any]) -> "Operation":
        args, kwargs = mapped_arrays(change, (self.args, self.kwargs))
        return dataclasses.replace(self, args=args, kwargs=kwargs)

    def arguments(self) -> list[Any]:
        return leaves((self.args, self.kwargs))

    def claims(self) -> list[Claim | None]:
        for_judging = self.mapped(self.library.for_judging)
        claims = self.rule(*for_judging.args, **for_judging.kwargs) if self.rule else None
        return list(claims) if isinstance(claims, list | tuple) else [claims]
