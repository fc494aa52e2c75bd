"""One rank's share of the terms of some sums, and its first pass over them."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from samebits._arrays import HostArray, View, is_recording
from samebits._core.dtypes import INT32
from samebits._core.errors import UnsupportedOperation
from samebits._plans import Job
from samebits._plans.work.codes import Finish, Terms
from samebits._plans.work.reduction import ESTIMATE_BYTES, Reduction

Planned = TypeVar("Planned", Job, Job | None)


class Share(NamedTuple):
    """`work` is what one process would do with the same operands."""

    work: Reduction
    job: Job  # from plan_first_pass
    lead: View
    inputs: list[View]
    facts: dict[str, Any]  # more that the ranks must agree on
    length: Callable[[], int]  # no sum has more terms here
    # For some places in the flat result: factors that broadcast to (places, *terms), and addends.
    terms_at: Callable[[HostArray], "Picked"]
    finish: Callable[[Any], Any] = lambda result: result  # gives a complex result its own form

    def first_pass(self) -> Any:
        return self.lead.library.run(self.job, self.lead, self.inputs)


class Picked(NamedTuple):
    factors: list[Any]
    term_axes: int  # how many of the factors' last axes are summed
    addend: Any = None


def needs_estimates(work: Reduction) -> bool:
    """Sums that wrap, and maxima, can be finished on each rank and then combined without loss."""
    return work.dtype.is_float and work.terms is not Terms.LARGEST


def plan_first_pass(plan: Callable[[Reduction], Planned], work: Reduction) -> Planned:
    """The job that gives (hi, lo, slack) for each result, or the results where those will do."""
    if not needs_estimates(work):
        return plan(work)
    kept = (axis._replace(out=axis.out // work.dtype.size * ESTIMATE_BYTES) for axis in work.kept)
    job = plan(dataclasses.replace(work, kept=tuple(kept), finish=Finish.ESTIMATE))
    # The work keeps the result's type, which decides how closely to estimate. The array is made
    # of int32s, because JAX may have no 64-bit types.
    if job is not None:
        job.shape, job.dtype = (math.prod(work.shape), ESTIMATE_BYTES // INT32.size), INT32
    return job


def refuse_recording(name: str, data: View) -> None:
    if is_recording(data):
        raise UnsupportedOperation(
            f"distributed.{name}() waits for other ranks, so it cannot run under jit or CUDA graph "
            "capture. Call it outside."
        )
