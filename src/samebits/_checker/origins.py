"""Whether seen operations made what a function or a script has left behind."""

import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._checker.reporting.finding import Finding
from samebits._checker.reporting.verdict import Verdict
from samebits._checker.results import Unreadable, held_by
from samebits._checker.sites import Site, calling_site
from samebits._checker.trees import is_dense, is_inexact
from samebits._checker.watching.contents import shares_memory
from samebits._checker.watching.known_floats import floats_in
from samebits._checker.watching.ledger import is_whole
from samebits._checker.watching.observer import Observer

MOST_NAMED = 20  # results

_UNSEEN = (
    "No seen operation made it. It came from compiled code, another thread, Python's own floats, "
    "or arrays that lost their mark, as after numpy.asarray."
)


def account_for(
    observer: Observer, function: Callable[..., Any], results: dict[str, Any], reached: list[Any]
) -> list[Finding]:
    """Records the results that were made out of sight as unchecked.

    Returns findings on the arrays that it reaches and changed so, which no reference covers.
    """
    ledger, site = observer.ledger, calling_site()
    assert ledger
    if code := getattr(inspect.unwrap(function), "__code__", None):
        ledger.numbers.add(x for x in floats_in(code) if x)
    unknown = {
        k: x for k, x in results.items() if isinstance(x, Unreadable) or not ledger.explains(x)
    }
    for key, x in list(unknown.items())[:MOST_NAMED]:
        reason = x.reason if isinstance(x, Unreadable) else _UNSEEN
        observer.unchecked(f"the code that made the result{key}", site, reason)
    shows = any(is_inexact(x) or isinstance(x, float | complex) for x in results.values())
    if observer.marks and not ledger.leak:  # compiled code takes NumPy's arrays without a word
        shows = shows or any(
            int(x) in ledger.integers if is_whole(x) else is_dense(x) for x in results.values()
        )
        shows = shows or any(map(ledger.arrays.is_news, reached))
    if (ledger.leak or observer.marks) and observer.counts.total() and not shows:
        reason = "It holds no value that a seen operation made, so other code may have made it."
        observer.unchecked(
            "the code that made the result", site, reason, advice="return the arrays"
        )
    if any(
        is_inexact(x) and ledger.was_changed(x) and not shares_memory(x, results.values())
        for x in reached
    ):
        name = "the code that wrote to an argument, or to the function's state,"
        advice = "return that array, and judge it against a trusted function with reference="
        return [Finding(Verdict.UNCHECKED, name, _UNSEEN, advice, *site)]
    return []


def account_for_script(observer: Observer) -> None:
    """A script's results are not marked as such, but its variables may hold them."""
    ledger = observer.ledger
    assert ledger
    for site in set(ledger.handed_out.values()):
        reason = "No seen operation used it, so compiled code may have."
        observer.unchecked("the code that got the NumPy array made", site, reason)
    # If a framework took any of NumPy's arrays, the others may only have led up to those.
    if observer.counts.total() and not ledger.inputs:
        own = {name: x for name, x in ledger.variables.items() if not name.startswith("__")}
        for key, x in held_by(types.SimpleNamespace(**own)):
            if isinstance(x, np.ndarray) and is_inexact(x) and not ledger.explains(x):
                observer.unchecked(f"the code that made {key[1:]}", Site(), _UNSEEN)
                return
