"""The elementwise sum or mean of one array from each rank."""

from typing import Any

from samebits._arrays import describe
from samebits._arrays.labels import labels_of
from samebits._core.dtypes import INT32, quotient_type, resolve, result_type, sum_type
from samebits._plans.work.codes import Finish, Terms
from samebits._primitives.accumulator import Accumulator, from_state, labels_kept, state_of
from samebits.distributed._columns import reduce_values
from samebits.distributed._groups import link_of
from samebits.distributed._handshake import Handshake, label_facts
from samebits.distributed._ladder import EXACT_BATCH
from samebits.distributed._link import Link
from samebits.distributed._share import refuse_recording

_OPERATIONS = {"sum": (Finish.SUM, sum_type), "mean": (Finish.MEAN, quotient_type)}


def all_reduce(x: Any, *, group: Any, op: str = "sum", dtype: Any = None) -> Any:
    """Each element's exact "sum" or "mean" over the ranks, rounded once, as a new array.

    It equals `samebits.sum` or `mean` along the first axis of the ranks' arrays, stacked. Unlike
    the engines' own, it leaves x as it is. Given an `Accumulator`, it returns one with the terms
    of all ranks, not yet rounded.
    """
    link = link_of(group)
    if isinstance(x, Accumulator):
        return _merged(link, x, op, dtype)
    with Handshake(link, "all_reduce") as handshake:
        if not isinstance(op, str) or op not in _OPERATIONS:
            raise ValueError(
                f"all_reduce() takes op='sum' or op='mean', not {op!r}. For maxima and the like, "
                "which never round, use the engine's own."
            )
        view = describe(x)
        refuse_recording("all_reduce", view)
        finish, natural = _OPERATIONS[op]
        requested = None if dtype is None else resolve(dtype)
        rounded = result_type("all_reduce", natural(view.dtype), requested, view.library.x64)
        carrier = link.near(view)
        handshake.facts |= {
            "x's dtype": view.dtype,
            "x's shape": view.shape,
            "op": op,
            "the result's dtype": rounded,
            "the engine for their device": carrier.engine,
            **label_facts("x", labels_of(x)),
        }
        values = carrier.load(view.array)
    flat = reduce_values(carrier, values, Terms.VALUES, finish, rounded)
    return carrier.deliver(flat.reshape(view.shape), view)


def _merged(link: Link, accumulator: Accumulator, op: str, dtype: Any) -> Accumulator:
    with Handshake(link, "all_reduce") as handshake:
        if not (isinstance(op, str) and op == "sum") or dtype is not None:
            raise ValueError(
                "all_reduce() only adds accumulators, so it takes no op or dtype with one. "
                "Round afterwards, with result(dtype)."
            )
        handshake.facts |= {"x's dtype": "Accumulator", "x's shape": accumulator.shape}
        handshake.facts |= label_facts("x", labels_kept(accumulator))
        state = describe(state_of(accumulator))
        words = link.empty(state.shape, INT32)
        words[...] = link.load(state.array)
    for first in range(0, len(words), EXACT_BATCH):
        link.add_words(words[first : first + EXACT_BATCH])
    return from_state(accumulator.shape, link.deliver(words, state))
