"""First and second derivatives against mpmath's, and the same bits in PyTorch and JAX."""

import mpmath
import numpy as np
import pytest
import special_oracle
from checks import assert_bits
from places import PLACES

import samebits as sb

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

LINE, SHAPES = [-2.3, -0.2, 0.7, 40.0], [0.3, 2.5, 9.0, 150.0]
PLACES_NEAR_SHAPES, UNIT = [0.2, 4.0, 7.0, 160.0], [0.1, 0.4, 0.7, 0.52]

# The operands, and which of them to differentiate by.
CASES = [
    *((name, [LINE], 0) for name in ("gammaln", "gamma", "digamma", "erfcx")),
    *((name, [LINE], 0) for name in ("i0", "i0e", "i1", "i1e")),
    *((name, [[-20.0, -0.2, 0.7, 5.0]], 0) for name in ("ndtr", "log_ndtr")),
    *((name, [UNIT], 0) for name in ("erfinv", "ndtri")),
    ("polygamma", [[0.0, 1.0, 2.0, 5.0], LINE], 1),
    ("zeta", [[2.0, 3.0, 1.5, 7.2], LINE], 1),
    *(
        (name, [SHAPES, PLACES_NEAR_SHAPES], k)
        for name in ("gammainc", "gammaincc")
        for k in (0, 1)
    ),
    ("betainc", [SHAPES, [4.0, 0.5, 3.0, 140.0], UNIT], 2),
]


def by_mpmath(name, point, *along):
    """By central differences, along each of these operands in turn."""
    if not along:
        return special_oracle.FUNCTIONS[name](*point)
    k, h = along[0], mpmath.mpf(2) ** -30
    ends = [
        by_mpmath(name, [*point[:k], point[k] + s, *point[k + 1 :]], *along[1:]) for s in (h, -h)
    ]
    return (ends[0] - ends[1]) / (2 * h)


def expected(name, operands, *along):
    with mpmath.workprec(160):
        points = zip(*(map(mpmath.mpf, x) for x in operands), strict=True)
        return [float(by_mpmath(name, list(point), *along)) for point in points]


def in_torch(name, operands, *along):
    tensors = [torch.tensor(x, dtype=torch.float64) for x in operands]
    for k in along:
        tensors[k].requires_grad_()
    out = getattr(sb.special, name)(*tensors)
    for turn, k in enumerate(along):
        (out,) = torch.autograd.grad(out.sum(), tensors[k], create_graph=turn + 1 < len(along))
    return out.numpy()


@pytest.mark.parametrize(("name", "operands", "k"), CASES, ids=[f"{c[0]} {c[2]}" for c in CASES])
def test_derivatives(name, operands, k):
    found, last = in_torch(name, operands, k), len(operands) - 1
    np.testing.assert_allclose(found, expected(name, operands, k), 1e-13)
    second = in_torch(name, operands, last, k)
    np.testing.assert_allclose(second, expected(name, operands, last, k), 1e-11)
    with PLACES["jax-cpu"].activated():
        batched = jax.jit(jax.vmap(jax.grad(getattr(sb.special, name), k)))
        assert_bits(batched(*map(np.array, operands)), found)


def test_a_mixed_derivative_in_either_order():
    with PLACES["jax-cpu"].activated():
        found = jax.grad(jax.grad(sb.special.gammainc, 0), 1)(2.5, 4.0)
    np.testing.assert_allclose(found, expected("gammainc", [[2.5], [4.0]], 0, 1), 1e-13)


def test_slopes_keep_their_digits_where_the_textbook_ones_cancel():
    for name, slope in (("erfcx", -(np.pi**-0.5) / 1e12), ("i0e", -((8 * np.pi) ** -0.5) / 1e9)):
        x = torch.tensor(1e6, requires_grad=True)
        getattr(sb.special, name)(x).backward()
        assert x.grad.item() == pytest.approx(slope, rel=1e-5, abs=0)


def test_slopes_at_zero():
    for name, slope in (("i0", 0), ("i0e", 0), ("i1", 0.5), ("i1e", 0.5)):
        assert in_torch(name, [[0.0]], 0) == slope
    assert in_torch("gammainc", [[0.5, 1, 2], [0.0] * 3], 1).tolist() == [np.inf, 1, 0]
    assert in_torch("betainc", [[1, 2], [3, 1], [0.0, 1.0]], 2).tolist() == [3, 2]


def test_numbers_and_broadcasting():
    a = torch.tensor([[1.5], [3.0]], dtype=torch.bfloat16, requires_grad=True)
    sb.special.gammainc(a, np.float32([1, 2, 4])).sum().backward()
    sums = [sum(expected("gammainc", [[shape] * 3, [1, 2, 4]], 0)) for shape in (1.5, 3.0)]
    np.testing.assert_allclose(a.grad.float().ravel(), sums, 2**-8)
    x = torch.tensor([0.5, 2.0], requires_grad=True)
    (sb.special.polygamma(2, x) + sb.special.zeta(3, x) * 2).sum().backward()
    np.testing.assert_allclose(x.grad, 0, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: sb.special.zeta(x), r"zeta\(x, q\) has no derivative with respect to x"),
        (lambda x: sb.special.zeta(x, 2.0), "with respect to x"),
        (lambda n: sb.special.polygamma(n, 2.0), "with respect to n"),
        (lambda a: sb.special.betainc(a, 2.0, 0.5), "with respect to a"),
        (lambda b: sb.special.betainc(2.0, b, 0.5), "with respect to b"),
    ],
)
def test_a_derivative_that_is_missing_is_refused(call, words):
    with pytest.raises(sb.UnsupportedOperation, match=words):
        call(torch.tensor(2.0, requires_grad=True)).backward()
    with pytest.raises(sb.UnsupportedOperation, match=words):
        jax.grad(call)(2.0)
