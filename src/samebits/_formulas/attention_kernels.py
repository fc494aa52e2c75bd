"""Runs attention, or its gradients, as one job where the device has kernels for it."""

from typing import Any

import numpy as np

from samebits._arrays import View, describe
from samebits._arrays.moves import moves_of
from samebits._core.dtypes import BOOL, FLOAT32, FLOAT64, UINT64
from samebits._core.layout import Layout
from samebits._core.settings import cached_plan
from samebits._formulas.attention_tiles import NAME, Options
from samebits._plans import CPU, Backend, Job, default_float_mode
from samebits._plans.work.attention import Attending
from samebits._plans.work.draw import Argument
from samebits._plans.work.fusion import MAX_OPERANDS
from samebits._primitives.shapes import check_broadcasts_to


def in_one_job(
    options: Options, query: Any, key: Any, value: Any, mask: Any, g: Any = None
) -> list[Any] | None:
    """The result, or for its gradient g those of query, key and value. None leaves it to tiles."""
    if (lead := describe(query)).backend is CPU:
        return None
    described = [None if x is None else describe(x) for x in (query, key, value, mask, g)]
    views = [view for view in described if view]
    seed = _seed(options.seed, lead) if options.dropout else None
    views += [seed] if seed else []
    if any(view.library is not lead.library or view.backend is not lead.backend for view in views):
        return None
    layouts = [view and view.layout for view in described]
    if not _fit(options.grouped, *layouts):
        return None
    if is_joined := len(views) > MAX_OPERANDS:
        views[1:3] = [describe(moves_of(key).xp.concatenate([key, value], -1))]
        layouts[1:3] = [(tuple(x.shape), *views[1].layout[1:]) for x in (key, value)]
    passed = seed and Argument(UINT64, immediate=seed.array is None)
    facts: tuple[Any, ...] = *layouts, passed, is_joined, options.causal
    if not (job := _plan(lead.backend, options.scale.hex(), options.dropout, *facts)):
        return None
    if g is None:
        return [lead.library.run(job, lead, views)]
    return lead.library.run_all(job, lead, views)


def _seed(seed: Any, lead: View) -> View:
    if not isinstance(seed, int):
        return describe(seed)
    if lead.library.takes_immediates:
        return View(None, seed, ((), (), UINT64), lead.library, lead.backend)
    return lead.library.adopt(describe(np.array([seed], np.uint64).view(np.uint32)), lead)


def _fit(grouped: bool, *layouts: Any) -> bool:
    """Whether the kernels take these types and shapes."""
    (q, _, dtype), k, v, mask, g = layouts
    if not dtype.is_float or dtype is FLOAT64 or any(x and x[2] is not dtype for x in (k, v, g)):
        return False
    if len(q) > 4 or len(k[0]) != len(q) or k[0][:-1] != v[0][:-1] or 0 in q + v[0]:
        return False
    batch = slice(-3 if len(q) > 2 and (grouped or k[0][-3] == 1) else -2)
    return q[batch] == k[0][batch] and (not mask or mask[2] in (BOOL, FLOAT32, dtype))


@cached_plan
def _plan(
    backend: Backend,
    scale: str,  # as text, which tells the two zeros apart
    dropout: float,
    q: Layout,
    k: Layout,
    v: Layout,
    mask: Layout | None,
    *facts: Any,
) -> Job | None:
    if mask:
        check_broadcasts_to(NAME, "attn_mask", mask[0], (*q[0][:-1], k[0][-2]))
    with default_float_mode(), np.errstate(all="ignore"):
        factor, kept = np.array([float.fromhex(scale), 1 - dropout or 1], np.float32).tolist()
        numbers = {"scale": factor, "dropout": dropout, "kept_share": kept}
    return backend.attend(Attending(q, k, v, mask, *facts, **numbers))
