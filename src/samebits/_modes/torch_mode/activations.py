"""Activations and their gradients."""

from typing import Any

import torch

from samebits import _derivatives as sb
from samebits import nn
from samebits._modes.torch_mode.arithmetic import clamp, minimum
from samebits._modes.torch_mode.pointwise import evaluate, pointwise, wide
from samebits._modes.torch_mode.tables import STOCK, replaces
from samebits.nn._activations import gelu_gradient, silu_gradient
from samebits.nn._softmax import axes_of, log_softmax_gradient, softmax_gradient

replaces("relu")(lambda x: torch.threshold(x, 0, 0))
pointwise("hardtanh_backward")(lambda g, x, low, high: torch.where((x <= low) | (x >= high), 0, g))
pointwise("hardshrink")(lambda x, width=0.5: torch.where(x.abs() <= width, 0, x))
pointwise("hardshrink_backward")(lambda g, x, width: torch.where(x.abs() <= width, 0, g))
# Beside a 16-bit tensor, only CUDA rounds the threshold.
replaces("threshold")(
    lambda x, edge, value: (
        evaluate(torch.threshold, x, edge, value) if edge and x.is_floating_point() else STOCK
    )
)
replaces("threshold_backward")(
    lambda g, x, edge: evaluate(torch.ops.aten.threshold_backward, g, x, edge) if edge else STOCK
)
pointwise("gelu", widens=False)(nn.gelu)
pointwise("gelu_backward", widens=False)(
    lambda g, x, approximate="none": gelu_gradient(g, x, approximate)
)
pointwise("silu", widens=False)(nn.silu)
pointwise("silu_backward", widens=False)(silu_gradient)
pointwise("sigmoid_backward")(lambda g, y: g * ((1 - y) * y))
pointwise("tanh_backward")(lambda g, y: g * sb.fma(-y, y, 1))
replaces("hardtanh")(
    lambda x, low=-1, high=1: evaluate(clamp, x, low, high) if x.is_floating_point() else STOCK
)
pointwise("leaky_relu", "_prelu_kernel")(lambda x, slope=0.01: torch.where(x > 0, x, x * slope))
pointwise("leaky_relu_backward")(lambda g, x, slope, _: torch.where(x > 0, g, g * slope))
pointwise("hardsigmoid_backward")(lambda g, x: torch.where(x.abs() < 3, sb.divide(g, 6), 0))
replaces("log_sigmoid_backward")(lambda g, x, _: evaluate(lambda g, x: g * sb.sigmoid(-x), g, x))


@pointwise("hardsigmoid")
def hard_sigmoid(x: Any) -> Any:
    return sb.divide(clamp(x + 3, 0, 6), 6)


@pointwise("hardswish")
def hard_swish(x: Any) -> Any:
    return x * hard_sigmoid(x)


@pointwise("hardswish_backward")
def hard_swish_gradient(g: Any, x: Any) -> Any:
    return torch.where(x <= -3, 0, torch.where(x < 3, g * (sb.divide(x, 3) + 0.5), g))


@replaces("_prelu_kernel_backward")
def prelu_gradients(g: Any, x: Any, slope: Any) -> Any:
    return torch.where(x > 0, g, g * slope), torch.where(x > 0, 0, g * x)


@pointwise("elu")
def elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return torch.where(x > 0, x * scale, sb.expm1(x * input_scale) * (alpha * scale))


@pointwise("celu")
def celu(x: Any, alpha: float = 1) -> Any:
    return elu(x, alpha, 1, 1 / alpha)


@pointwise("elu_backward")
def elu_gradient(
    g: Any, alpha: float, scale: float, input_scale: float, is_result: bool, x: Any
) -> Any:
    slope = x + alpha * scale if is_result else sb.exp(x * input_scale) * (alpha * scale)
    return g * torch.where(x > 0, scale, slope * input_scale)


def log_sigmoid(x: Any) -> Any:
    return minimum(x, 0) - sb.log1p(sb.exp(-x.abs()))


replaces("log_sigmoid_forward")(lambda x: (evaluate(log_sigmoid, x), x.new_empty(0)))


@pointwise("softplus")
def softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    return torch.where(x * beta > threshold, x, sb.divide(log_sigmoid(x * -beta), -beta))


@pointwise("softplus_backward")
def softplus_gradient(g: Any, x: Any, beta: float, threshold: float) -> Any:
    return torch.where(x * beta > threshold, g, g * sb.sigmoid(x * beta))


@pointwise("mish")
def mish(x: Any) -> Any:
    return x * sb.tanh(-log_sigmoid(-x))


@pointwise("mish_backward")
def mish_gradient(g: Any, x: Any) -> Any:
    gate = sb.tanh(-log_sigmoid(-x))
    return g * sb.fma(x * sb.sigmoid(x), sb.fma(-gate, gate, 1), gate)


@replaces("glu")
def glu(x: Any, dim: int = -1) -> Any:
    return evaluate(lambda a, b: a * sb.sigmoid(b), *x.unflatten(dim, (2, -1)).unbind(dim % x.ndim))


@replaces("glu_backward")
def glu_gradient(g: Any, x: Any, dim: int) -> Any:
    a, b = wide(x).chunk(2, dim)
    of_a = wide(g) * sb.sigmoid(b)
    return torch.cat([of_a, of_a * a * sb.sigmoid(-b)], dim).to(x.dtype)


for _name, _function, _gradient in (
    ("softmax", nn.softmax, softmax_gradient),
    ("log_softmax", nn.log_softmax, log_softmax_gradient),
):
    replaces(f"_{_name}")(
        lambda x, dim, to_float, function=_function: function(x.float() if to_float else x, dim)
    )
    replaces(f"_{_name}_backward_data")(
        lambda g, out, dim, dtype, gradient=_gradient: gradient(
            g, out, axes_of("softmax", g, dim)
        ).to(dtype)
    )
