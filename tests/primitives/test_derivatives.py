"""Direct calls are differentiable in PyTorch and JAX, with the same bits in both."""

from functools import partial

import function_oracle
import numpy as np
import oracle
import pytest
import scipy.sparse
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb

torch = pytest.importorskip("torch")

INDEX = np.array([2, 0, 2, -1])
MASK = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [1, 1, 1, 0]], bool)
SPARSE = scipy.sparse.random(4, 3, 0.6, "csr", rng=0)
UNARY = ["sqrt", *function_oracle.UNARY]
attention = sb.nn.scaled_dot_product_attention

# A function, and the shapes of its positive operands.
CASES = {
    **{name: (getattr(sb, name), (3,)) for name in UNARY},
    **{
        name: (lambda x, name=name: getattr(sb, name)(sb.subtract(x, 1)), (3,))
        for name in ("asin", "acos", "atanh", "cbrt")
    },
    "acosh": (lambda x: sb.acosh(sb.add(x, 1)), (3,)),
    **{
        name: (getattr(sb, name), (2, 1), (3,))
        for name in ("add", "subtract", "multiply", "divide", "pow", "atan2", "hypot")
    },
    "numbers": (lambda x: sb.divide(2, sb.pow(sb.multiply(x, 3), 1.5)), (3,)),
    "a number for a leg": (lambda x: sb.atan2(-2, sb.hypot(x, 3)), (3,)),
    "power of a number": (lambda x: sb.pow(2.0, x), ()),
    "fma": (sb.fma, (2, 1), (3,), ()),
    "sum": (partial(sb.sum, axis=(0, 2)), (2, 3, 2)),
    "mean": (partial(sb.mean, axis=-1, keepdims=True), (2, 3)),
    "var": (partial(sb.var, axis=0, ddof=1), (3, 2)),
    "std": (sb.std, (2, 3)),
    **{
        f"norm {k}": (lambda x, k=k: sb.norm(sb.subtract(x, 1), ord=k, axis=1), (2, 3))
        for k in (1, 2, np.inf)
    },
    "dot": (sb.dot, (3,), (3,)),
    "vecdot": (partial(sb.vecdot, axis=-2), (2, 3, 1), (3, 2)),
    "cumsum": (sb.cumsum, (2, 3)),
    "cumsum along": (partial(sb.cumsum, axis=-1), (2, 3)),
    "index_add": (lambda x, v: sb.index_add(x, INDEX.tolist(), v, axis=1), (2, 3), (4,)),
    "matmul": (lambda a, b, c: sb.matmul(a, b, add=c), (2, 1, 2, 3), (3, 3, 2), (2,)),
    "vector times matrices": (sb.matmul, (3,), (2, 3, 2)),
    "matrices times vector": (sb.matmul, (2, 2, 3), (3,)),
    "softmax": (partial(sb.nn.softmax, dim=0), (3, 2)),
    "log_softmax": (sb.nn.log_softmax, (2, 3)),
    "logsumexp": (partial(sb.nn.logsumexp, dim=(0, 2)), (2, 2, 2)),
    "gelu": (sb.nn.gelu, (3,)),
    "tanh gelu": (partial(sb.nn.gelu, approximate="tanh"), (3,)),
    "silu": (sb.nn.silu, (3,)),
    "layer_norm": (lambda x, w, b: sb.nn.layer_norm(x, 3, w, b), (2, 3), (3,), (3,)),
    "rms_norm": (lambda x, w: sb.nn.rms_norm(x, (2, 2), w, 0.1), (2, 2, 2), (2, 2)),
    "conv2d": (
        partial(sb.nn.conv2d, stride=(2, 1), padding=1, dilation=(1, 2), groups=2),
        (1, 2, 4, 3),
        (4, 1, 2, 2),
        (4,),
    ),
    "attention": (
        partial(attention, is_causal=True, enable_gqa=True),
        (4, 3, 2),
        (2, 4, 2),
        (2, 4, 1),
    ),
    "attention with a bias": (attention, (2, 3, 2), (4, 2), (4, 2), (3, 4)),
    "masked attention": (lambda q, k, v: attention(q, k, v, MASK.tolist()), (3, 2), (4, 2), (4, 2)),
    "dropout": (
        lambda *qkv: attention(*qkv, dropout_p=0.3, generator=sb.random.Generator(1)),
        (3, 2),
        (4, 2),
        (4, 2),
    ),
}
IN_JAX = [
    "atan2",
    "asin",
    "divide",
    "pow",
    "tanh",
    "std",
    "norm inf",
    "cumsum",
    "index_add",
    "matmul",
    "softmax",
    "layer_norm",
    "conv2d",
    "attention",
]


def operands(name, dtype=np.float64):
    return [
        np.asarray(generator(name, k).uniform(0.5, 1.5, shape), dtype)
        for k, shape in enumerate(CASES[name][1:])
    ]


def torch_gradients(function, arrays, place):
    tensors = [place(x).requires_grad_() for x in arrays]
    return torch.autograd.grad(sb.sum(sb.sin(function(*tensors))), tensors)


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives_match_finite_differences(name):
    tensors = [torch.tensor(x, requires_grad=True) for x in operands(name)]
    assert torch.autograd.gradcheck(CASES[name][0], tensors, fast_mode=True)
    assert torch.autograd.gradgradcheck(CASES[name][0], tensors, fast_mode=True)


@pytest.mark.parametrize("name", IN_JAX)
def test_every_framework_and_device_gives_the_same_gradients(name):
    jax, function, arrays = pytest.importorskip("jax"), CASES[name][0], operands(name, np.float32)
    right = torch_gradients(function, arrays, PLACES["torch-cpu"])
    of_jax = jax.jit(jax.grad(lambda xs: sb.sum(sb.sin(function(*xs)))))
    found = [of_jax(arrays)]
    if "torch-cuda" in PLACES:
        found.append(torch_gradients(function, arrays, PLACES["torch-cuda"]))
    for gradients in found:
        for own, wanted in zip(gradients, right, strict=True):
            assert_bits(own, wanted.numpy())


def test_jax_gradients_eagerly_and_under_vmap():
    jax = pytest.importorskip("jax")
    x, w = (
        generator(k).standard_normal(shape, np.float32) for k, shape in enumerate([(4, 5), (5, 3)])
    )
    gradient = jax.grad(lambda w, row: sb.sum(sb.nn.gelu(sb.matmul(row, w))))
    batched = jax.vmap(gradient, (None, 0))(w, x)
    assert_bits(batched[2], np.asarray(gradient(jax.numpy.asarray(w), jax.numpy.asarray(x[2]))))


def test_a_shared_weights_gradient_is_rounded_once():
    x, g = (generator(k).standard_normal((7, 9, n), np.float32) for k, n in enumerate([4, 3]))
    weight = torch.ones(4, 3, requires_grad=True)
    sb.matmul(torch.tensor(x), weight).backward(torch.tensor(g))
    assert_bits(weight.grad, oracle.matmul(x.reshape(-1, 4).T, g.reshape(-1, 3)))


def test_a_sparse_product_is_differentiable_in_its_dense_operand():
    a = PLACES["torch-cpu"].sparse(SPARSE)
    assert torch.autograd.gradcheck(
        partial(sb.matmul, a), torch.ones(3, 2, dtype=torch.float64, requires_grad=True)
    )
    with pytest.raises(sb.UnsupportedOperation, match="sparse"):
        sb.matmul(a.requires_grad_(), torch.ones(3, dtype=torch.float64))


def test_gradients_have_their_operands_types():
    x, y = (torch.ones(3, dtype=t, requires_grad=True) for t in (torch.bfloat16, torch.float64))
    sb.sum(sb.multiply(sb.exp(x), y)).backward()
    assert (x.grad.dtype, y.grad.dtype) == (torch.bfloat16, torch.float64)


def test_what_a_rule_does_not_need_may_change_in_place():
    x = torch.ones(2, 2, requires_grad=True)
    z = sb.matmul(x, x).mul_(2)
    z.sum().backward()
    assert_bits(x.grad, np.full((2, 2), 8, np.float32))


TINY = np.float32([3, -4]) * np.float32(2.0**-140)


@pytest.mark.parametrize(
    ("function", "right"),
    [
        (partial(sb.norm, ord=1), [1, -1]),
        (sb.norm, [0.6, -0.8]),
        (partial(sb.norm, ord=np.inf), [0, -1]),
        (sb.std, [0.5, -0.5]),
    ],
)
def test_a_subnormal_operand_is_not_taken_for_zero(function, right):
    """XLA's own comparisons flush it."""
    jax, x = pytest.importorskip("jax"), torch.tensor(TINY, requires_grad=True)
    assert_bits(jax.grad(function)(jax.numpy.asarray(TINY)), np.float32(right))
    assert_bits(torch.autograd.grad(function(x), x)[0], np.float32(right))


@pytest.mark.parametrize(
    ("name", "right"),
    [("hypot", [[0, 0.6, 0.6], [0, 0.8, 0.8]]), ("atan2", [[0, 0.16, 0.16], [0, -0.12, -0.12]])],
)
def test_gradients_at_the_origin_and_where_squares_leave_the_range(name, right):
    scales = np.float32([0, 2.0**100, 2.0**-100])
    legs = [torch.tensor(side * scales, requires_grad=True) for side in (3, 4)]
    found = np.array(torch.autograd.grad(getattr(sb, name)(*legs).sum(), legs))
    np.testing.assert_allclose(found * scales ** (name == "atan2"), right, rtol=2e-7)


def test_the_other_operand_may_be_a_list():
    jax, x = pytest.importorskip("jax"), torch.ones(2, requires_grad=True)

    def function(x):
        return sb.dot(sb.multiply(x, [2.0, 3.0]), [5.0, 7.0])

    assert_bits(jax.grad(function)(jax.numpy.ones(2)), np.float32([10, 21]))
    assert_bits(torch.autograd.grad(function(x), x)[0], np.float32([10, 21]))
