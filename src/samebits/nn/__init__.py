"""Layers of neural networks, with the arguments of torch.nn.functional, for every array library.

Each is one fixed formula of primitives, given in docs/nn.md. Its bits are the same everywhere,
but only `conv2d` is correctly rounded.
"""

from samebits._formulas.activations import gelu, silu
from samebits._formulas.attention import scaled_dot_product_attention
from samebits._formulas.convolution import conv2d
from samebits._formulas.normalization import layer_norm, rms_norm
from samebits._formulas.softmax import log_softmax, logsumexp, softmax

__all__ = [
    "conv2d",
    "gelu",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "rms_norm",
    "scaled_dot_product_attention",
    "silu",
    "softmax",
]
