"""Finishes sums over ranks: from estimates where those settle the rounding, and exactly elsewhere.

Every rank sees the same results of the first step, so all know which need the second.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samebits._arrays import HostArray, describe, gather, to_numpy
from samebits._arrays.moves import moves_of
from samebits._core.array import Array
from samebits._core.dtypes import FLOAT64, INT32, DType
from samebits._core.layout import Axis, Layout
from samebits._core.settings import cached_plan
from samebits._plans import Backend, Job
from samebits._plans.work.codes import Finish, Terms
from samebits._plans.work.reduction import Reduction
from samebits._plans.work.window import Window
from samebits._primitives.shapes import broadcast_shape, dense_reduction
from samebits.distributed._columns import combine, reduce_values
from samebits.distributed._handshake import COUNT, ESTIMATE, Handshake
from samebits.distributed._link import Link
from samebits.distributed._share import Share, needs_estimates, refuse_recording

EXACT_BATCH = 1 << 15  # accumulators exchanged at once
PICKED_TERMS = 1 << 21  # copied at once to fill them


def total(link: Link, name: str, share_of: Callable[[], Share]) -> Any:
    """The result in the caller's library. `share_of` checks this rank's input."""
    share, carrier, flat = _total(link, name, share_of)
    return share.finish(carrier.deliver(carrier.load(flat).reshape(share.work.shape), share.lead))


def scalar_total(link: Link, name: str, share_of: Callable[[], Share]) -> float:
    """One float64 result, on the host."""
    return float(to_numpy(_total(link, name, share_of)[2])[0])


def _total(link: Link, name: str, share_of: Callable[[], Share]) -> tuple[Share, Link, Any]:
    with Handshake(link, name) as handshake:
        share = share_of()
        refuse_recording(name, share.lead)
        work, carrier = share.work, link.near(share.lead)
        handshake.facts |= {
            "the operands' dtypes" if work.terms is Terms.PRODUCTS else "x's dtype": _types(work),
            "the result's dtype": work.dtype,
            **share.facts,
            "the result's shape": work.shape,
            "the engine for their device": carrier.engine,
        }
        handshake.header[COUNT] = work.length
        rides_along = needs_estimates(work) and work.outputs == 1
        if rides_along:
            handshake.header[ESTIMATE] = to_numpy(share.first_pass()).view(np.int64)[0]
        else:
            partials = carrier.load(share.first_pass())

    if not needs_estimates(work):
        terms = Terms.LARGEST if work.terms is Terms.LARGEST else Terms.VALUES
        return share, carrier, reduce_values(carrier, partials, terms, Finish.SUM, work.dtype)
    divisor = sum(handshake.counts) if work.finish is Finish.MEAN else 1
    formula = work.finish, work.dtype, float(divisor)

    def settle(estimates: Array) -> Any:
        view = describe(estimates)
        return view.library.run(plan_settling(view.backend, view.layout, *formula), view, [view])

    if rides_along:
        flat = settle(handshake.headers[:, None, ESTIMATE])
    else:
        flat = combine(carrier, partials, settle, work.dtype)
    unsettled = _unsettled(flat)
    if not unsettled.size:
        return share, carrier, flat

    flat, window = carrier.load(flat), _window(share)
    for first in range(0, len(unsettled), EXACT_BATCH):
        places = unsettled[first : first + EXACT_BATCH]
        with Handshake(link, name):
            words = _exact_shares(carrier, share, places, window)
        carrier.add_words(words)
        view = describe(words)
        job = _plan_rounding(view.backend, len(places), window, *formula)
        flat[places] = view.library.run(job, view, [view])
    return share, carrier, flat


def _unsettled(flat: Any) -> HostArray:
    """The places where the kernel left its mark, which has every bit set."""
    xp = moves_of(flat).xp
    integers = flat.view(getattr(xp, f"int{8 * flat.itemsize}"))
    return to_numpy(xp.argwhere(integers == -1)).ravel()


def _types(work: Reduction) -> str:
    return f"({work.x_type}, {work.y_type})" if work.terms is Terms.PRODUCTS else work.x_type.name


def _window(share: Share) -> Window:
    """One rank's window holds 2^40 terms, so one more digit holds those of 2^32 ranks."""
    base, words = share.work.window
    return Window(base, words + 1)


def _exact_shares(carrier: Link, share: Share, places: HostArray, window: Window) -> Any:
    """A buffer of this rank's exact sums. The digits are carried, so those of 2^30 ranks add."""
    words = carrier.empty((len(places), 2 * window.words), INT32)
    step = max(PICKED_TERMS // max(share.length(), 1), 1)
    for first in range(0, len(places), step):
        factors, term_axes, addend = share.terms_at(places[first : first + step])
        lead, views = gather("add", [*factors] if addend is None else [*factors, addend])
        layouts = [view.layout for view in views]
        job = _plan_words(lead.backend, share.work.terms, term_axes, window, *layouts)
        words[first : first + step] = carrier.load(lead.library.run(job, lead, views))
    return words


@cached_plan
def _plan_words(
    backend: Backend, terms: Terms, term_axes: int, window: Window, *operands: Layout
) -> Job:
    shape = broadcast_shape("add", *(layout[0] for layout in operands[:2]))
    kept = len(shape) - term_axes
    work = dense_reduction(
        terms,
        shape,
        range(kept, len(shape)),
        INT32,
        *operands,
        item_size=8 * window.words,
        finish=Finish.WORDS,
        fixed_window=window,
    )
    job = backend.reduce(work)
    job.shape = math.prod(shape[:kept]), 2 * window.words
    return job


@cached_plan
def plan_settling(
    backend: Backend, estimates: Layout, finish: Finish, dtype: DType, divisor: float
) -> Job:
    (ranks, count, _), (rank_step, step, _), _ = estimates
    kept, summed = Axis(count, step, out=dtype.size), Axis(ranks, rank_step)
    return backend.settle(_finishing(kept, summed, finish, dtype, divisor))


@cached_plan
def _plan_rounding(
    backend: Backend, count: int, window: Window, finish: Finish, dtype: DType, divisor: float
) -> Job:
    work = _finishing(Axis(count, out=dtype.size), Axis(1), finish, dtype, divisor, window)
    return backend.each_state("round_states", work)


def _finishing(
    kept: Axis,
    summed: Axis,
    finish: Finish,
    dtype: DType,
    divisor: float,
    window: Window | None = None,
) -> Reduction:
    return Reduction(
        (kept.extent,),
        dtype,
        (kept,),
        (summed,),
        Terms.VALUES,
        FLOAT64,
        FLOAT64,
        finish,
        divisor,
        fixed_window=window,
    )
