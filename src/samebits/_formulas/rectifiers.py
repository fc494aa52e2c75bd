"""Activations that only the modes use, and their gradients. Arguments are in PyTorch's order."""

from typing import Any

from samebits._formulas.arithmetic import clamp, minimum
from samebits._formulas.namespace import Value, f


def hard_tanh_gradient(g: Value, x: Value, low: float, high: float) -> Value:
    return f.where((x <= low) | (x >= high), 0, g)


def hard_shrink(x: Value, width: float = 0.5) -> Value:
    return hard_shrink_gradient(x, x, width)


def hard_shrink_gradient(g: Value, x: Value, width: float) -> Value:
    return f.where(abs(x) <= width, 0, g)


def sigmoid_gradient(g: Value, y: Value) -> Value:
    return g * ((1 - y) * y)


def tanh_gradient(g: Value, y: Value) -> Value:
    return g * f.fma(-y, y, 1)


def leaky_relu(x: Value, slope: Any = 0.01) -> Value:
    return leaky_relu_gradient(x, x, slope)


def leaky_relu_gradient(g: Value, x: Value, slope: Any, is_result: bool = False) -> Value:
    return f.where(x > 0, g, g * slope)


def hard_sigmoid(x: Value) -> Value:
    return clamp(x + 3, 0, 6) / 6


def hard_sigmoid_gradient(g: Value, x: Value) -> Value:
    return f.where(abs(x) < 3, g / 6, 0)


def hard_swish(x: Value) -> Value:
    return x * hard_sigmoid(x)


def hard_swish_gradient(g: Value, x: Value) -> Value:
    return f.where(x <= -3, 0, f.where(x < 3, g * (x / 3 + 0.5), g))


def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    return f.where(x > 0, x * scale, f.expm1(x * input_scale) * (alpha * scale))


def celu(x: Value, alpha: float = 1) -> Value:
    return elu(x, alpha, 1, 1 / alpha)


def elu_gradient(
    g: Value, alpha: float, scale: float, input_scale: float, is_result: bool, x: Value
) -> Value:
    slope = x + alpha * scale if is_result else f.exp(x * input_scale) * (alpha * scale)
    return g * f.where(x > 0, scale, slope * input_scale)


def log_sigmoid(x: Value) -> Value:
    return minimum(x, 0) - f.log1p(f.exp(-abs(x)))


def log_sigmoid_gradient(g: Value, x: Value) -> Value:
    return g * f.sigmoid(-x)


def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    return f.where(x * beta > threshold, x, log_sigmoid(x * -beta) / -beta)


def softplus_gradient(g: Value, x: Value, beta: float, threshold: float) -> Value:
    return f.where(x * beta > threshold, g, g * f.sigmoid(x * beta))


def mish(x: Value) -> Value:
    return x * f.tanh(-log_sigmoid(-x))


def mish_gradient(g: Value, x: Value) -> Value:
    gate = f.tanh(-log_sigmoid(-x))
    return g * f.fma(x * f.sigmoid(x), f.fma(-gate, gate, 1), gate)


def gated(x: Value, gate: Value) -> Value:
    return x * f.sigmoid(gate)


def gate_gradient(of_x: Value, x: Value, gate: Value) -> Value:
    """`of_x` is gated(g, gate)."""
    return of_x * x * f.sigmoid(-gate)
