"""A corpus of faults, each injected into one operator of a healthy PyTorch program."""

import inspect
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

attend, conv2d = functional.scaled_dot_product_attention, functional.conv2d


class Fault(NamedTuple):
    operator: str
    kernel: Callable  # of the real operator and its arguments
    call: Callable  # the program's use of it
    shapes: tuple
    verdict: str = "wrong"
    said: str = ""  # part of the finding's text
    dtype: torch.dtype = torch.float32
    data: Callable = torch.randn


class Injected(TorchDispatchMode):
    """Entered outside the checker, it stands where the vendor's kernel would."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if self.fault.operator in operator.name().partition(".")[0].split("::"):
            return self.fault.kernel(operator, *args, **(kwargs or {}))
        return operator(*args, **(kwargs or {}))


def program(call, first, *others):
    """The fault lies between healthy operations, which must not get the blame."""
    first = first * 1
    middle = call(first, *others)
    return (middle * 3).tanh()


def line_of(fault):
    return inspect.getsourcelines(fault.call)[1]


def changed(change, output=None):
    def kernel(operator, *args, **kwargs):
        results = operator(*args, **kwargs)
        change(results if output is None else results[output])
        return results

    return kernel


def on_inputs(change, count=2):
    return lambda operator, *args, **kwargs: operator(
        *map(change, args[:count]), *args[count:], **kwargs
    )


def tf32(nudge):
    return on_inputs(
        lambda x: ((x.contiguous().view(torch.int32) + nudge) & -0x2000).view(torch.float32)
    )


def flushed(x):
    return torch.where(x.abs() < 2.0**-126, 0, x)


def narrow_accumulator(_, a, b):
    total = a.new_zeros(len(a), b.shape[1])
    for first in range(0, len(b), 8):
        total = (total.float() + a[:, first : first + 8].float() @ b[first : first + 8].float()).to(
            a.dtype
        )
    return total


def lost_update(operator, x, dim, index, values):
    return operator(x, dim, index[1:], values[1:])


def restarting_scan(operator, x, dim):
    return torch.cat([operator(part, dim) for part in x.split(1024)])


def unshifted_softmax(_, x, dim, __):
    return x.exp() / x.exp().sum(dim, keepdim=True)


def unbiased_layer_norm(operator, x, shape, weight, bias, eps):
    _, mean, gain = operator(x, shape, weight, bias, eps)
    return (x - mean) * (x.var(-1, keepdim=True) + eps).rsqrt(), mean, gain


def leaking_attention(operator, q, k, v, *args, **kwargs):
    out, *others = operator(q, k, v, *args, **kwargs)
    out[..., 31, :] = ((q[..., 31:32, :] @ k[..., :33, :].mT / 4).softmax(-1) @ v[..., :33, :])[
        ..., 0, :
    ]
    return out, *others


def wrapped_padding(operator, x, weight, bias, stride, padding, *rest):
    return operator(
        functional.pad(x, (1, 1, 1, 1), "circular"), weight, bias, stride, [0, 0], *rest
    )


def gradient_of(layer, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    out = layer(*inputs)
    return torch.autograd.grad(out, inputs, out.detach().cos())[-1]


def product(a, b): return a @ b  # fmt: skip


def transposed_product(a, b): return a.T @ b  # fmt: skip


def batch_product(a, b): return torch.bmm(a, b)  # fmt: skip


def dense_layer(x, w, b): return torch.addmm(b, x, w)  # fmt: skip


def total(x): return x.sum()  # fmt: skip


def row_sums(x): return x.sum(1)  # fmt: skip


def row_means(x): return x.mean(1)  # fmt: skip


def variance(x): return x.var(1)  # fmt: skip


def length(x): return x.norm(dim=1)  # fmt: skip


def prefixes(x): return x.cumsum(0)  # fmt: skip


def binned(x): return x.new_zeros(10).index_add(0, torch.arange(len(x)) % 10, x)  # fmt: skip


def quotient(x, y): return x / y  # fmt: skip


def tiny(x, y): return torch.add(x * 2.0**-128, y * 2.0**-128)  # fmt: skip


def exponential(x): return x.exp()  # fmt: skip


def logarithm(x): return x.log1p()  # fmt: skip


def softmax(x): return (x * 50).softmax(1)  # fmt: skip


def gentle_softmax(x): return x.softmax(1)  # fmt: skip


def gelu(x): return functional.gelu(x)  # fmt: skip


def layer_norm(x): return functional.layer_norm(x, x.shape[1:])  # fmt: skip


def batch_norm(x): return functional.batch_norm(x, None, None, training=True)  # fmt: skip


def convolution(x, w): return functional.conv2d(x, w, padding=1)  # fmt: skip


def attention(x): return attend(x, x, x, is_causal=True)  # fmt: skip


def row_maxima(x): return x.amax(1)  # fmt: skip


def sparse_product(a, x): return a.relu().to_sparse_csr() @ x  # fmt: skip


def filter_gradient(x, w): return gradient_of(lambda *xw: conv2d(*xw), x, w)  # fmt: skip


def norm_gradient(x): return gradient_of(lambda x: functional.layer_norm(x, (64,)), x)  # fmt: skip


SMALL, DEEP = ((96, 4), (4, 80)), ((48, 8192), (8192, 40))
SQUARE = (96, 300), (300, 80)
IMAGES = (2, 8, 12, 12), (6, 8, 3, 3)
REDUCED = "reduced_precision"
FLASH = "_scaled_dot_product_flash_attention_for_cpu"

FAULTS = {
    "rows wrong past 2^21": Fault(
        "mm",
        changed(lambda c: c[2**21 :].add_(27)),
        product,
        ((2**21 + 999, 4), (4, 2)),
        said="all rows from 2,097,152",
    ),
    "a dropped last block in 10^8 terms": Fault(
        "sum", lambda op, x: op(x[: len(x) // 1024 * 1024]), total, ((10**8,),), data=torch.rand
    ),
    "a dropped last block that cancels": Fault(
        "sum", lambda op, x: op(x[:-64]), total, ((2**22,),)
    ),
    "a block counted twice": Fault(
        "sum", lambda op, x: op(x) + op(x[:32]), total, ((2**21,),), data=torch.rand
    ),
    "a lost update": Fault("index_add", lost_update, binned, ((20_000,),), said="only [0]"),
    "an unwritten tile": Fault(
        "mm",
        changed(lambda c: c[32:64, 16:48].fill_(torch.nan)),
        product,
        SQUARE,
        said="all rows 32 to 63, columns 16 to 47",
    ),
    "a stale tile": Fault(
        "mm",
        changed(lambda c: c[64:, 64:].copy_(c[:32, :16])),
        product,
        SQUARE,
        said="all rows from 64, columns from 64",
    ),
    "a zero tile under TF32": Fault(
        "mm",
        lambda *args: changed(lambda c: c[:16, :16].zero_())(
            lambda *a: tf32(0x1000)(args[0], *a), *args[1:]
        ),
        product,
        SQUARE,
        said="TF32",
    ),
    "a stride mix-up": Fault(
        "mm",
        lambda op, a, b: op(a.as_strided(a.shape, (a.shape[1], 1)), b),
        transposed_product,
        ((300, 96), (300, 80)),
    ),
    "a batch stride of zero": Fault(
        "bmm",
        lambda op, a, b: op(a, b[:1].expand_as(b)),
        batch_product,
        ((3, 8, 9), (3, 9, 7)),
        said="axis 0 at indices from 1",
    ),
    "every 32nd row unwritten": Fault(
        "sum", changed(lambda y: y[31::32].zero_()), row_sums, ((500, 40),), said="in steps of 32"
    ),
    "one bit flipped": Fault(
        "mm",
        changed(lambda c: c.view(torch.int32)[5, 7].bitwise_xor_(1 << 17)),
        product,
        SQUARE,
        said="only [5, 7]",
    ),
    "the last term of 8192 dropped": Fault(
        "mm", lambda op, a, b: op(a[:, :-1], b[:-1]), product, DEEP
    ),
    "a bias added twice": Fault(
        "addmm", lambda op, c, a, b: op(c * 2, a, b), dense_layer, (*SQUARE, (80,))
    ),
    "TF32 rounded, K = 4": Fault("mm", tf32(0x1000), product, SMALL, REDUCED, "rounded to TF32"),
    "TF32 truncated, K = 4": Fault("mm", tf32(0), product, SMALL, REDUCED, "truncated to TF32"),
    "TF32 rounded, K = 8192": Fault("mm", tf32(0x1000), product, DEEP, REDUCED, "rounded to TF32"),
    "TF32 truncated, K = 8192": Fault("mm", tf32(0), product, DEEP, REDUCED, "truncated to TF32"),
    "TF32 on terms of one sign": Fault(
        "mm", tf32(0x1000), product, DEEP, REDUCED, "TF32", data=torch.rand
    ),
    "TF32 in a convolution": Fault(
        "convolution", tf32(0x1000), convolution, IMAGES, REDUCED, "TF32"
    ),
    "bfloat16 factors": Fault(
        "mm", on_inputs(lambda x: x.bfloat16().float()), product, SQUARE, REDUCED, "bfloat16"
    ),
    "float64 done in float32": Fault(
        "mm",
        lambda op, a, b: op(a.float(), b.float()).double(),
        product,
        SQUARE,
        REDUCED,
        "float32",
        torch.float64,
    ),
    "a float16 accumulator": Fault(
        "mm",
        narrow_accumulator,
        product,
        ((24, 2048), (2048, 16)),
        REDUCED,
        "float16 accumulator",
        torch.float16,
    ),
    "an all-zero bfloat16 product": Fault(
        "mm", changed(torch.Tensor.zero_), product, DEEP, said="each zero", dtype=torch.bfloat16
    ),
    "flushed subnormals": Fault(
        "add", on_inputs(flushed), tiny, ((999,), (999,)), REDUCED, "flushed"
    ),
    "a scan that restarts": Fault(
        "cumsum", restarting_scan, prefixes, ((5000,),), said="from 1,024"
    ),
    "a mean over the padded width": Fault(
        "mean", lambda op, x, *a: op(functional.pad(x, (0, 24)), *a), row_means, ((30, 1000),)
    ),
    "a variance with the wrong ddof": Fault(
        "var", lambda op, x, dim, **k: op(x, dim, correction=0), variance, ((30, 1000),)
    ),
    "a norm without its root": Fault(
        "linalg_vector_norm", lambda op, *a: op(*a) ** 2, length, ((30, 50),)
    ),
    "a quotient from a rough reciprocal": Fault(
        "div", lambda op, x, y: x * (1 / y * (1 + 2.0**-14)), quotient, ((999,), (999,))
    ),
    "an exponential from a short series": Fault(
        "exp",
        lambda op, x: sum(x**k / (1, 1, 2, 6, 24, 120)[k] for k in range(6)),
        exponential,
        ((999,),),
        data=torch.rand,
    ),
    "log1p as the log of a sum": Fault(
        "log1p", lambda op, x: (1 + x).log(), logarithm, ((9999,),), data=torch.rand
    ),
    "a softmax without its shift": Fault("_softmax", unshifted_softmax, softmax, ((30, 100),)),
    "a softmax in float16": Fault(
        "_softmax",
        lambda op, x, *a: op(x.half(), *a).float(),
        gentle_softmax,
        ((30, 100),),
        REDUCED,
        "float16",
    ),
    "a maximum without the last column": Fault(
        "amax", lambda op, x, *a: op(x[:, :32], *a), row_maxima, ((99, 33),)
    ),
    "the other GELU": Fault("gelu", lambda op, x: op(x, approximate="tanh"), gelu, ((999,),)),
    "a layer norm with n - 1": Fault(
        "native_layer_norm", unbiased_layer_norm, layer_norm, ((30, 768),)
    ),
    "a batch norm with a large epsilon": Fault(
        "native_batch_norm", lambda op, *a: op(*a[:-1], 1e-3), batch_norm, ((16, 8, 5, 5),)
    ),
    "padding that wraps round": Fault("convolution", wrapped_padding, convolution, IMAGES),
    "a causal mask that leaks one key": Fault(
        FLASH, leaking_attention, attention, ((1, 2, 48, 16),), said="axis 2 at index 31"
    ),
    "a sparse product without its last row": Fault(
        "mm", changed(lambda c: c[-1].zero_()), sparse_product, SQUARE, said="all of row 95"
    ),
    "a filter's gradient without one image": Fault(
        "convolution_backward",
        lambda op, g, x, *a: op(torch.cat([g[:1] * 0, g[1:]]), x, *a),
        filter_gradient,
        IMAGES,
    ),
    "a layer norm's gradient, not centred": Fault(
        "native_layer_norm_backward", changed(lambda g: g.add_(0.01), 0), norm_gradient, ((30, 64),)
    ),
}
