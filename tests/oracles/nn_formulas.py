"""The formulas of docs/nn.md, step by step on the oracles, in float32 or float64."""

import math

import function_oracle
import numpy as np
import oracle


def _of(name, x):
    return function_oracle.evaluate(name, np.asarray(x))


def _total(x):
    return oracle.sum(x, axis=-1)[..., None]


def _fma(x, y, z):
    return oracle.fma(*np.broadcast_arrays(x, np.asarray(y, x.dtype), np.asarray(z, x.dtype)))


def softmax(x):
    e = _of("exp", x - x.max(-1, keepdims=True))
    return e / _total(e)


def log_softmax(x):
    s = x - x.max(-1, keepdims=True)
    return s - _of("log", _total(_of("exp", s)))


def logsumexp(x):
    m = x.max(-1, keepdims=True)
    return (_of("log", _total(_of("exp", x - m))) + m)[..., 0]


def gelu(x):
    return x * 0.5 * _of("erfc", x * -math.sqrt(0.5))


def tanh_gelu(x):
    c = 2 * math.sqrt(2 / math.pi)
    return x * _of("sigmoid", _fma(x * x, 0.044715 * c, c) * x)


def silu(x):
    return x * _of("sigmoid", x)


def layer_norm(x, weight, bias):
    gain = _of("rsqrt", oracle.var(x, axis=-1)[..., None] + 1e-5)
    return _fma((x - oracle.mean(x, axis=-1)[..., None]) * gain, weight, bias)


def rms_norm(x, weight):
    square = oracle.vecdot(x, x)[..., None] / x.shape[-1]
    return x * _of("rsqrt", square + np.finfo(x.dtype).eps) * weight


def attention(q, k, v, seen):
    """One head, a row at a time, with the masked keys left out."""
    rows = np.zeros((len(q), v.shape[1]), q.dtype)
    for i in np.flatnonzero(seen.any(1)):
        t = _fma(oracle.matmul(k[seen[i]], q[i]), 1 / math.sqrt(q.shape[1]), 0)
        e = _of("exp", t - t.max())
        rows[i] = oracle.matmul(e, v[seen[i]]) / _total(e)
    return rows


def conv2d(x, weight, bias, stride, padding, dilation):
    """One image and one group."""
    x = np.pad(x, [(0, 0), (padding, padding), (padding, padding)])
    spans = [(n - 1) * dilation + 1 for n in weight.shape[2:]]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (1, 2))
    terms = np.moveaxis(windows[:, ::stride, ::stride, ::dilation, ::dilation], 0, 2)
    flat = terms.reshape(*terms.shape[:2], -1)
    return np.moveaxis(oracle.matmul(flat, weight.reshape(len(weight), -1).T, add=bias), -1, 0)
