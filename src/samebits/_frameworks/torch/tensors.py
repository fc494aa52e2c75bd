"""What PyTorch knows of a tensor and does not say in public."""

from typing import Any

import torch
from torch.autograd import forward_ad

is_view = torch.Tensor._is_view
is_zero_tensor = torch.Tensor._is_zerotensor  # it has no memory; autograd makes them
is_transforming = torch._C._are_functorch_transforms_active

end_to_end = torch._C._nn.flatten_dense_tensors
split_like = torch._C._nn.unflatten_dense_tensors

# The public way builds a Stream object, which takes longer than a kernel launch.
raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
    lambda index: torch.cuda.current_stream(index).cuda_stream
)

_PROXY_MODE = torch._C._TorchDispatchModeKey.PROXY


def is_traced(tensor: Any) -> bool:
    """Whether a tracer, torch.func or forward differentiation follows what is done with it."""
    return bool(
        torch._C._is_tracing()
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or (torch._C._len_torch_dispatch_stack() and torch._C._get_dispatch_mode(_PROXY_MODE))
        or (
            forward_ad._current_level >= 0
            and torch._C._is_fwd_grad_enabled()
            and forward_ad.unpack_dual(tensor).tangent is not None
        )
    )
