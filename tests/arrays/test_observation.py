"""The hook through which tools hear of samebits' own work."""

import numpy as np
import pytest

import samebits as sb
from samebits._core.observation import hooked


def listener(heard):
    def hook(worker, work, *arguments):
        heard.append(getattr(worker, "name", "a differentiable call"))
        return work(*arguments)

    return hook


def test_a_hook_hears_each_job_once_until_its_last_block_ends():
    hook, x = listener(heard := []), np.ones(3)
    with hooked(hook):
        with hooked(hook):
            assert sb.sum(x) == 3
        assert sb.sum(x) == 3
    sb.sum(x)
    assert heard == ["numpy", "numpy"]


def test_a_hook_hears_a_call_and_its_gradients():
    import torch

    x = torch.ones(3, requires_grad=True)
    with hooked(listener(heard := [])):
        sb.sum(x).backward()
    assert heard[:3] == ["a differentiable call", "torch", "a differentiable call"]


def test_a_hook_is_removed_after_an_error():
    with pytest.raises(ZeroDivisionError), hooked(lambda *_: 1 / 0):
        sb.sum(np.ones(3))
    assert sb.sum(np.ones(3)) == 3
