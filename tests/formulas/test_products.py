"""prod, cumprod and einsum: their formulas' bits in every library and in both modes."""

import functools

import numpy as np
import oracle
import pytest
from checks import assert_bits
from places import PLACES
from samples import generator

import samebits as sb
from samebits._arrays import to_numpy_any


@pytest.fixture
def library(place):
    if place.name in ("cuda", "emulated"):
        pytest.skip("samebits' own arrays are not for users")
    return place


def normal(*shape, dtype="float32"):
    return generator(*shape).standard_normal(shape).astype(oracle.FORMATS[dtype].dtype)


def run(place, function, *arrays):
    """In JAX as one program, which compiles far sooner than its steps."""
    if place.compiles_each_shape:
        function = pytest.importorskip("jax").jit(function)
    return function(*map(place, arrays))


def by_tree(factors):
    while len(factors) > 1:
        pairs = zip(factors[::2], factors[1::2], strict=False)
        factors = [a * b for a, b in pairs] + factors[len(factors) // 2 * 2 :]
    return factors[0]


def by_doubling(factors):
    for step in (2**k for k in range(len(factors).bit_length())):
        factors = [factors[i - step] * x if i >= step else x for i, x in enumerate(factors)]
    return factors


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
def test_products_follow_their_trees(library, dtype):
    def products(x):
        return sb.prod(x, (2, 0), keepdims=True), sb.prod(x), sb.cumprod(x, -1)

    x = normal(3, 2, 7, dtype=dtype)
    wide = x.astype(np.float64 if dtype == "float64" else np.float32)
    expected = (
        by_tree(list(wide.transpose(0, 2, 1).reshape(21, 2))).reshape(1, 2, 1),
        by_tree(list(wide.ravel())),
        np.stack(by_doubling(list(np.moveaxis(wide, 2, 0))), 2),
    )
    for found, wanted in zip(run(library, products, x), expected, strict=True):
        assert library.holds(found)
        assert_bits(found, wanted.astype(x.dtype))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64"])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 3), (3, 0), (4, 30)])
def test_types_and_shapes_are_numpys(shape, dtype):
    x = generator().integers(1, 100, shape).astype(dtype)
    for axis in (None, *range(len(shape))):
        assert_bits(sb.prod(x, axis), np.prod(x, axis))
        assert_bits(sb.cumprod(x, axis), np.cumprod(x, axis))
        assert not np.shares_memory(sb.cumprod(x, axis), x)
    assert_bits(sb.prod(x % 3, dtype="float64"), np.prod(x % 3, dtype="float64"))
    assert_bits(sb.prod(x, dtype="int16"), np.prod(x, dtype="int16"))


SUBSCRIPTS = {
    "ij,jk": [(3, 4), (4, 5)],
    "bqhd,bkhd->bhqk": [(2, 3, 2, 4), (2, 5, 2, 4)],
    "ab,bc,cd,de->ea": [(2, 9), (9, 3), (3, 7), (7, 2)],
    "ijx,jky->ki": [(2, 3, 4), (3, 5, 6)],
    "i,i,i->": [(9,)] * 3,
    "i,j": [(3,), (4,)],
    "ii": [(4, 4)],
    "iji,j->i": [(3, 4, 3), (4,)],
    "...ij,...j": [(2, 1, 3, 4), (5, 4)],
    "i...->...": [(3, 2, 2)],
    "ij,ij->i": [(3, 1), (3, 4)],
    "Ba": [(2, 3)],
    ",i->i": [(), (3,)],
    "ij,jk->ki": [(3, 0), (0, 2)],
}


@pytest.mark.parametrize("text", SUBSCRIPTS)
def test_einsum_is_numpys_on_integers(text):
    for dtype in ("int8", "bool", "float32"):
        operands = [generator(*s).integers(-2, 9, s).astype(dtype) for s in SUBSCRIPTS[text]]
        found, expected = sb.einsum(text, *operands), np.einsum(text, *operands)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert np.array_equal(found, expected)


def test_einsum_rounds_once_a_step_from_the_left(library):
    a, b, c = normal(3, 40, 5), normal(40, 6), normal(6, 2)
    found = sb.einsum("ijx,jk,kl->il", *map(library, (a, b, c)), optimize="optimal")
    assert_bits(found, oracle.matmul(oracle.matmul(oracle.sum(a, 2), b), c))
    found = sb.einsum(
        library(a),
        [0, 1, 9],
        library(b),
        [1, 2],
        library(c),
        [2, 3],
        [0, 3],
        optimize=["einsum_path", (1, 2), (0, 1)],
    )
    assert_bits(found, oracle.matmul(oracle.sum(a, 2), oracle.matmul(b, c)))
    found = sb.einsum("ij,jk", library(b), library(c), dtype="float64")
    assert_bits(found, oracle.matmul(b, c, dtype="float64"))


@pytest.mark.parametrize("name", [name for name in PLACES if name.startswith(("torch", "jax"))])
def test_the_modes_give_the_same_bits(name):
    place = PLACES[name]
    xp = pytest.importorskip("torch" if name.startswith("torch") else "jax.numpy")
    arrays = [normal(5, 37), *(normal(*shape) for own in SUBSCRIPTS.values() for shape in own)]

    def results(xp, x, *others):
        rest = iter(others)
        sums = [xp.einsum(text, *(next(rest) for _ in own)) for text, own in SUBSCRIPTS.items()]
        return xp.prod(x, 1), xp.prod(x), xp.cumprod(x, 1), *sums

    with place.activated(), sb.reproducible():
        found = run(place, functools.partial(results, xp), *arrays)
    for k, (theirs, ours) in enumerate(zip(found, results(sb, *arrays), strict=True)):
        assert_bits(theirs, ours, f"result {k}")


def test_complex_operands(library):
    z = generator().integers(-3, 4, (2, 3, 5)).astype(np.float32)
    z = z[0] + 1j * z[1]
    for found, expected in (
        (sb.prod(library(z), 1), z.prod(1)),
        (sb.cumprod(library(z), 0), z.cumprod(0)),
        (sb.prod(library(z.real), 0, dtype="complex64"), z.real.prod(0)),
        (sb.einsum("ij,kj", *map(library, (z.real, z.imag)), dtype="complex64"), z.real @ z.imag.T),
        (sb.einsum("ij,kj,k->i", *map(library, (z, z, z.real[:, 0]))), z @ z.T @ z.real[:, 0]),
    ):
        assert to_numpy_any(found).dtype == np.complex64
        assert np.array_equal(to_numpy_any(found), expected)


CALLS = {
    "prod": lambda xp, x: xp.prod(x, 1),
    "prod of all": lambda xp, x: xp.prod(x[1:]),
    "cumprod": lambda xp, x: xp.cumprod(x, 1),
    "einsum": lambda xp, x: xp.einsum("ii,jk->k", x[:2, :2], x[2:]),
}


@pytest.mark.parametrize("name", CALLS)
def test_derivatives(name):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    x = normal(4, 7, dtype="float64")
    x[0, 2] = x[0, 5] = x[1, 3] = 0  # where a derivative that divides would fail
    weights = normal(*CALLS[name](np, x).shape, dtype="float64")

    def gradient(xp):
        leaf = torch.tensor(x, requires_grad=True)
        return torch.autograd.grad(CALLS[name](xp, leaf), leaf, torch.tensor(weights))[0]

    np.testing.assert_allclose(gradient(sb), gradient(torch), 1e-13)
    leaf = torch.tensor(x, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda z: CALLS[name](sb, z), leaf, fast_mode=True)
    with PLACES["jax-cpu"].activated():
        pulled = jax.jit(
            jax.vmap(lambda z: jax.vjp(lambda y: CALLS[name](sb, y), z)[1](weights)[0])
        )
        assert_bits(pulled(np.stack([x, x + 1]))[0] + 0, gradient(sb) + 0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "needs subscripts and operands"),
        (("ij,jk", (2, 3)), "got 1 operands"),
        (("ij,jk", (2, 3), (4, 2)), "size 4 for 'j' in operand 1"),
        (("ii", (1, 3)), "size 3 for 'i'"),
        (("i", (2, 3)), "operand of 2 axes"),
        (("i.j", (2, 3)), r"has '\.'"),
        (("ij->k", (2, 3)), "belongs to no operand"),
        (("ij->ii", (2, 3)), "comes twice"),
        (("...j->j", (2, 3)), "after the arrow"),
        (((2,), [60]), "from 0 to 51"),
    ],
)
def test_bad_subscripts_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        sb.einsum(*(np.ones(x) if type(x) is tuple else x for x in arguments))


def test_einsum_refuses_labels_that_disagree():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame([[1.0, 2.0], [3.0, 4.0]], columns=["a", "b"])
    assert sb.einsum("ij,j", frame, frame.loc[0]).tolist() == [5, 11]
    with pytest.raises(ValueError, match="labels disagree"):
        sb.einsum("ij,i", frame, frame.loc[0])


def test_other_bad_arguments_are_named():
    with pytest.raises(TypeError, match="got None"):
        sb.einsum("i", None)
    with pytest.raises(ValueError, match="joins all the operands"):
        sb.einsum("i,i,i", *np.ones((3, 2)), optimize=["einsum_path", (0, 1)])
    for function in (sb.prod, sb.cumprod):
        with pytest.raises(np.exceptions.AxisError, match=function.__name__):
            function(np.ones(3), 1)
        with pytest.raises(TypeError, match="dtype must be a float type"):
            function(np.ones(3), dtype=int)
