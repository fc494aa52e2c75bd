"""The elementwise sum or mean of one array from each rank."""

from typing import Any

from samebits._arrays import describe, describe_any
from samebits._arrays.labels import labels_of
from samebits._core.dtypes import INT32, quotient_type, result_type, sum_type
from samebits._plans.work.codes import Finish, Terms
from samebits._primitives.accumulator import (
    Accumulator,
    as_complex_state,
    from_state,
    is_complex_state,
    labels_kept,
    state_of,
)
from samebits._primitives.complex_forms.views import complex_result, requested
from samebits.distributed._columns import reduce_values
from samebits.distributed._groups import link_of
from samebits.distributed._handshake import COUNT, Handshake, label_facts
from samebits.distributed._ladder import EXACT_BATCH
from samebits.distributed._link import Link
from samebits.distributed._matmul import involves_complex
from samebits.distributed._reductions import as_reals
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
        view = describe_any(x)
        refuse_recording("all_reduce", view)
        finish, natural = _OPERATIONS[op]
        wanted, x64 = requested(dtype), view.library.x64
        if involves_complex(view, dtype=dtype):
            rounded = complex_result("all_reduce", [view.dtype], wanted, x64)
            terms, joined = as_reals(view, rounded)
        else:
            rounded = result_type("all_reduce", natural(view.dtype), wanted, x64)
            terms, joined = view, lambda result: result
        carrier = link.near(view)
        handshake.facts |= {
            "x's dtype": view.dtype,
            "x's shape": view.shape,
            "op": op,
            "the result's dtype": rounded,
            "the engine for their device": carrier.engine,
            **label_facts("x", labels_of(x)),
        }
        values = carrier.load(terms.array)
    flat = reduce_values(carrier, values, Terms.VALUES, finish, rounded.part)
    return joined(carrier.deliver(flat.reshape(terms.shape), view))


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
        handshake.header[COUNT] = is_complex_state(state)
        words = _buffer_of(link, state.array)
    if 0 < sum(handshake.counts) < link.size:  # a rank may have had no complex term
        with Handshake(link, "all_reduce"):
            words = _buffer_of(link, as_complex_state(state))
    for first in range(0, len(words), EXACT_BATCH):
        link.add_words(words[first : first + EXACT_BATCH])
    return from_state(accumulator.shape, link.deliver(words, state))


def _buffer_of(link: Link, state: Any) -> Any:
    words = link.empty(state.shape, INT32)
    words[...] = link.load(state)
    return words
