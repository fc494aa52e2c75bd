"""Fused optimisers, which take the steps of the unfused ones."""

import functools
import importlib
from typing import Any

import torch

from samebits._modes.torch_mode.tables import FUSED


def _fused_adam(
    decoupled: bool,
    *lists: Any,
    grad_scale: Any = None,
    found_inf: Any = None,
    lr: Any,
    **options: Any,
) -> None:
    """The unfused optimiser's steps, and so its bits."""
    if found_inf is not None and found_inf.item():
        return
    weights, gradients, *moments, steps = lists
    if grad_scale is not None:
        torch._foreach_div_(gradients, grad_scale.item())
    steps_before = [torch.tensor(n - 1, device="cpu") for n in torch.stack(steps).tolist()]
    importlib.import_module("torch.optim.adam").adam(
        weights,
        gradients,
        *moments,
        steps_before,
        foreach=True,
        decoupled_weight_decay=decoupled,
        lr=float(lr),
        **options,
    )


FUSED["_fused_adam"] = functools.partial(_fused_adam, False)
FUSED["_fused_adamw"] = functools.partial(_fused_adam, True)
