"""Tells a function's constants from values that it computed out of sight.

Both enter a seen operation from nowhere. But a constant stays the same when the function is called
again with other floats.
"""

import contextlib
from typing import Any

import numpy as np

from samebits._checker import array_ops as ops
from samebits._checker.judging.baseline import RerunError
from samebits._checker.reruns import Reruns
from samebits._checker.trees import has_float_parts, mapped_arrays
from samebits._checker.watching.ledger import Ledger, Place
from samebits._checker.watching.observer import Observer

SHIFT = 2.0**-5  # enough to show in bfloat16


def settle(observer: Observer, reruns: Reruns, *, may_call: bool) -> None:
    """Records each value that is not shown to be a constant as unchecked."""
    ledger = observer.ledger
    assert ledger
    left = dict(ledger.doubts)
    reason = "No seen operation made it, and the function could not be called again to see why."
    if left and may_call:
        with contextlib.suppress(RerunError):
            shifted = _doubts_of(reruns, shift=True)
            if left := _changed(left, shifted):
                # The first call may have moved its state on, as an optimiser's count of steps.
                plain = _doubts_of(reruns, shift=False)
                again = {place: plain.doubts[place] for place in left if place in plain.doubts}
                left = {p: left[p] for p in left if p not in again} | _changed(again, shifted)
            reason = (
                "No seen operation made it, and it is no constant: it changes with the arguments, "
                "or from call to call."
            )
            ledger.slight &= left.keys() - shifted.doubts.keys()
    elif left:
        drawn = reruns.uniform_draws() if reruns.draws else set()
        left = {place: values for place, values in left.items() if not drawn.issuperset(values)}
        if not (observer.marks or ledger.leak or ledger.numbers.have_left):
            # No number is known to have left a framework. Only the digests of arrays are integers.
            left = {place: values for place, values in left.items() if int in map(type, values)}
    for name, site in left.keys() - ledger.slight:
        observer.unchecked(f"the code that made {name}", site, reason)


def _changed(doubts: dict[Place, Any], other: Ledger) -> dict[Place, Any]:
    """A loop may end sooner with other arguments, so only as many are compared as both have."""
    changed = {}
    for place, values in doubts.items():
        theirs = other.doubts.get(place, {})
        if not theirs or not theirs.keys() >= set(list(values)[: len(theirs)]):
            changed[place] = values
    return changed


def _doubts_of(reruns: Reruns, *, shift: bool) -> Ledger:
    observer = Observer(frozenset(), judges=False, follows="function")
    assert observer.ledger
    observer.shift, observer.ledger.doubts_every_number = SHIFT * shift, shift
    args, kwargs = mapped_arrays(_shifted, reruns.arguments) if shift else reruns.arguments
    arguments = tuple(map(_shifted_list, args)) if shift else args, kwargs
    reruns.again(arguments, observer, change=_shifted_unless_tensor if shift else None)
    return observer.ledger


def _shifted(x: Any) -> Any:
    """By a function of each value, which keeps symmetry and zeros, but no ratio."""
    if not has_float_parts(x) or getattr(x, "is_meta", False):
        return x
    new = np.asarray(ops.on_parts(_shifted_floats, ops.host(x)))
    return new[()] if isinstance(x, np.generic) else ops.in_place_of(x, new)


def _shifted_floats(values: Any) -> Any:
    with np.errstate(all="ignore"):
        wide = ops.wide(values)
        return ops.cast(wide * (1 - SHIFT * np.cos(np.frexp(wide)[0])), ops.type_of(values))


def _shifted_list(argument: Any) -> Any:
    """A list of floats is data, where one float is a setting."""
    if type(argument) is not list:
        return argument
    return mapped_arrays(
        lambda x: _shifted(np.asarray(x)[()]).item() if type(x) in (float, complex) else x, argument
    )


def _shifted_unless_tensor(x: Any) -> Any:
    """A parameter cannot be swapped. What leaves PyTorch is shifted as it leaves."""
    return x if ops.is_tensor(x) or isinstance(x, np.generic) else _shifted(x)
