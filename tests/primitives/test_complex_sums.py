"""Reductions, scans, scatters, products and accumulators of complex numbers."""

import itertools
import pickle

import complex_oracle
import numpy as np
import oracle
import pytest
from checks import assert_bits
from complex_checks import COMPLEX, check_complex, complex_sample
from places import PLACES
from samples import generator, restrided, sample, sparse_matrix

import samebits as sb

KINDS = ("plain", "cancel", "tie", "offset", "special")


def rows_of_every_kind(dtype, length=18):
    return np.stack([complex_sample(kind, dtype, length) for kind in KINDS])


@pytest.mark.parametrize("dtype", COMPLEX)
def test_reductions(place, dtype):
    x = rows_of_every_kind(dtype)
    for name in ("sum", "mean", "var", "std", "norm", "cumsum"):
        check_complex(place, name, x, axis=-1)
    for ord in (1, np.inf):
        check_complex(place, "norm", x, ord=ord, axis=1)
    check_complex(place, "vecdot", x, complex_sample("echo", dtype, 18))
    check_complex(place, "dot", x[1], complex_sample("echo", dtype, 18))


def test_axes_types_and_layouts():
    place, x = PLACES["numpy"], complex_sample("plain", np.complex128, (3, 4, 5))
    for name, view in itertools.product(("sum", "mean", "var", "norm"), restrided(x).values()):
        check_complex(place, name, view, axis=(0, -1), keepdims=True)
        check_complex(place, name, view)
    for view in restrided(x).values():
        check_complex(place, "cumsum", view)
        check_complex(place, "vecdot", view, x.real, axis=0)
        check_complex(place, "vecdot", x.real, view, axis=1)
        check_complex(place, "sum_products", view, x[0], axes=(0, 2))
    for name, given in itertools.product(("sum", "mean", "cumsum"), (x, x.real, x[:0], x[0, 0, 0])):
        check_complex(place, name, given, dtype=np.complex64)
    for name in ("var", "std", "norm"):
        check_complex(place, name, x, dtype=np.float32)
        check_complex(place, name, x.astype(np.complex64), dtype=np.float64)
    check_complex(place, "std", x, axis=1, ddof=1)
    check_complex(place, "dot", x.real[0, 0], x.imag[0, 0], dtype=np.complex64)


def test_they_mean_what_numpy_means():
    x, y = (complex_sample("plain", np.complex128, (6, 6), seed) for seed in (0, 1))
    for name in ("var", "std"):
        np.testing.assert_allclose(getattr(sb, name)(x, ddof=1), getattr(np, name)(x, ddof=1))
    for name in ("vecdot", "matmul"):
        np.testing.assert_allclose(getattr(sb, name)(x, y), getattr(np, name)(x, y))
    np.testing.assert_allclose(sb.dot(x[0], y[0]), np.dot(x[0], y[0]))
    for ord in (1, 2, np.inf):
        np.testing.assert_allclose(sb.norm(x[0], ord=ord), np.linalg.norm(x[0], ord))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_index_add(place, dtype):
    x, values = complex_sample("plain", dtype, (3, 4)), complex_sample("cancel", dtype, (3, 12))
    index = np.array([0, -1, 1, 0] * 3, np.int32)
    check_complex(place, "index_add", x, index, values, axis=-1)
    check_complex(place, "index_add", x.real, index, values[0], axis=1)
    check_complex(place, "index_add", x, index, values.real, axis=1)


def test_long_integers_are_not_rounded_on_the_way_in():
    long = np.array([2**60 + 1])
    assert sb.index_add(np.array([1j - 2**60]), [0], long)[0] == 1 + 1j
    assert sb.matmul(np.array([[2**30 * 1j]]), np.array([2**30 * 1j]), add=long)[0] == 1
    assert sb.index_add([0.0], [0, 0], 1j).tolist() == [2j]


@pytest.mark.parametrize("dtype", COMPLEX)
def test_dense_products(place, dtype):
    a, b = rows_of_every_kind(dtype), complex_sample("echo", dtype, (3, 18)).T
    add = complex_sample("plain", dtype, (5, 1))
    for left, right in ((a, b), (a.real, b), (a, b.real)):
        check_complex(place, "matmul", left, right, add=add)
    check_complex(place, "matmul", a, b[:, 0])
    check_complex(place, "matmul", a.real, b.real, dtype=dtype)
    if place.device == "cpu" and not place.slow:  # only the addend is in this library
        found = sb.matmul(a.real, b, add=place(add.real))
        assert place.holds(found)
        assert_bits(found, complex_oracle.matmul(a.real, b, add=add.real))


def test_shapes_and_addends_of_products():
    place, z = PLACES["numpy"], complex_sample("plain", np.complex64, (2, 4, 4))
    shapes = (z, z[0], z[0].T, z[0, 0], z[0, :, 0])
    for a, b, pick in itertools.product(
        shapes, shapes, itertools.product([np.asarray, np.real], repeat=2)
    ):
        a, b = pick[0](a), pick[1](b)
        whole = np.asarray(np.matmul(a, b) * (0.3 - 1j), np.complex64)
        for add in (None, whole, whole.real, np.array(-0.0j, np.complex64)):
            check_complex(place, "matmul", a, b, add=add, dtype=np.complex64)
    check_complex(place, "matmul", z[:, :, :0], z[:, :0])
    check_complex(place, "matmul", z[:, :0], z)
    assert_bits(sb.matmul(z, z, add=0.1), complex_oracle.matmul(z, z, add=np.float32(0.1)))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_a_large_product_agrees_with_its_inner_products(hardware, dtype):
    a, b = (complex_sample("plain", dtype, (130, 130), seed) for seed in (0, 1))
    product = sb.matmul(hardware(a), hardware(b))
    assert_bits(product, sb.vecdot(a.conj()[:, None], b.T))


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_sparse_products(place, form):
    rows, columns = generator("sparse").integers(0, 6, (2, 20))
    values, b = (
        complex_sample("special", np.complex128, 20),
        complex_sample("plain", np.complex128, (7, 2)),
    )
    for entries, dense in (
        (values, b),
        (values, b[:, 0]),
        (values.real.copy(), b),
        (values, b.real),
    ):
        a = sparse_matrix(form, (7, 7), entries, rows, columns)
        found = sb.matmul(place.sparse(a), place(dense), add=place(dense))
        assert place.holds(found)
        assert_bits(found, complex_oracle.matmul(a, dense, add=dense))
    prepared = sb.sparse.prepare(place.sparse(a))
    assert_bits(prepared.T @ place(b), complex_oracle.matmul(a.T, b))
    diagonal = [complex_oracle.sum(values[(rows == k) & (columns == k)]) for k in range(7)]
    assert_bits(prepared.diagonal(), np.array(diagonal))


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda z: sb.matmul(z, z), ValueError, r"\(2, 3\) and \(2, 3\)"),
        (lambda z: sb.matmul(z, z.T, add=z), ValueError, r"shape \(2, 2\)"),
        (lambda z: sb.vecdot(z, z.T), ValueError, "3 and 2"),
        (lambda z: sb.dot(z, z), ValueError, "1-D"),
        (lambda z: sb.sum(z, 2), ValueError, "dimension 2"),
        (lambda z: sb.cumsum(z, -3), ValueError, "dimension 2"),
        (lambda z: sb.norm(z, axis=2), ValueError, "dimension 2"),
        (lambda z: sb.norm(z, ord=3), ValueError, "ord 1, 2 or inf"),
        (lambda z: sb.sum(z, dtype=float), TypeError, "complex result"),
        (lambda z: sb.var(z.real, dtype=complex), TypeError, "real result"),
        (lambda z: sb.index_add(z, [0], z), ValueError, r"shape \(1, 3\)"),
        (lambda z: sb.index_add(z, [2], 1j), IndexError, "size 2"),
        (lambda z: sb.index_add(z.real, z[0], 1.0), TypeError, "integer index"),
        (lambda z: sb.Accumulator(3).add(z).result(float), TypeError, "complex result"),
        (lambda z: sb.Accumulator(2).add(z), ValueError, r"shape \(2, 3\)"),
        (lambda z: sb.nn.softmax(z), TypeError, "real numbers only"),
        (lambda z: sb.sum(z.astype(np.clongdouble)), TypeError, "Convert"),
    ],
)
def test_errors_speak_of_the_callers_arrays(call, error, text):
    with pytest.raises(error, match=text):
        call(np.ones((2, 3), complex))


def test_an_accumulator_becomes_complex_with_its_first_complex_term(place):
    x, y = (complex_sample(kind, np.complex128, (3, 12)).T for kind in ("cancel", "echo"))
    real = sample("plain", "float64", (4, 3))
    total = sb.Accumulator(3).add(place(real))
    assert total.dtype == np.float64
    assert_bits(total.result(np.complex64), complex_oracle.sum(real, 0, dtype=np.complex64))
    total.add(place(x)).add(place(real))
    total += (
        sb.Accumulator(3).add_products(place(x), place(y)).add_products(place(y.real), place(x))
    )
    factors = np.concatenate([real, x, real, x, x]), np.concatenate([np.ones((20, 3)), y, y.real])
    right = complex_oracle.dot(*(z.T for z in factors))
    assert total.dtype == np.complex128
    assert place.holds(total.result())
    assert_bits(total.result(), right)
    assert_bits(pickle.loads(pickle.dumps(total)).result(), right)


def test_only_complex_accumulators_are_stored_in_version_2():
    real, both = sb.Accumulator().add([1.0]), sb.Accumulator().add([1 - 2j])
    assert real.to_bytes()[:-4].hex() == "534241434301000000440101000000"
    assert both.to_bytes()[:-4].hex() == "53424143430200000044010144010100000002000000"
    assert sb.Accumulator.from_bytes(both.to_bytes()).result() == 1 - 2j


@pytest.mark.parametrize("dtype", COMPLEX)
def test_fingerprints(place, dtype):
    x = complex_sample("anything", dtype, (4, 9))
    for view in restrided(x).values():
        assert sb.fingerprint(place(view)) == oracle.fingerprint(x)
    assert sb.fingerprint(x.astype(x.dtype.newbyteorder())) == oracle.fingerprint(x)
    assert sb.fingerprint(x[0, 0]) == oracle.fingerprint(x[0, 0])
    assert sb.fingerprint([1j, np.complex128(2)]) == oracle.fingerprint(np.array([1j, 2]))


def test_diff_counts_elements_and_names_the_part():
    a = np.ones((2, 40_000), np.complex64)
    b = a.copy()
    b[0, 7] = complex(1, -0.0)
    b[1, 3] = complex(1 + 2.0**-22, 2.0**-149)
    found = sb.diff(a, b)
    assert (found.count, found.total, found.max_ulps) == (2, 80_000, 2)
    assert "b[0, 7].imag = -0x0p+0 (-0)" in str(found)
    with pytest.raises(AssertionError, match=r"a\[3\].real"):
        sb.testing.assert_same_bits(a[1], b[1])
    assert sb.diff(a, a.real).mismatches
