"""Where the array libraries' own features meet samebits: a right answer or a clear refusal."""

import threading

import numpy as np
import pytest
import scipy.sparse
from checks import assert_bits

import samebits as sb


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        yield jax


def test_threads_that_share_an_accumulator_lose_nothing():
    total, x = sb.Accumulator(), np.ones(1000)
    threads = [
        threading.Thread(target=lambda: [total.add(x) for _ in range(500)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total.result() == 4 * 500 * 1000


def test_long_integers_in_a_list_are_not_rounded():
    a, b = [2**63 + 1, 1], [2**63 + 2, 1]
    assert sb.diff(a, b).count == 1
    assert sb.fingerprint(a) != sb.fingerprint(b)


def test_a_python_integer_divisor_may_be_any_64_bit_integer():
    assert_bits(sb.divide(np.array([2**63], np.uint64), 2**63), np.array([1.0]))
    assert_bits(sb.divide(np.array([125], np.int8), -1000), np.array([-0.125]))
    with pytest.raises(TypeError, match="past 64 bits"):
        sb.sum([2**70, 1])


def test_the_stored_zeros_of_a_diagonal_format_are_terms():
    a = scipy.sparse.dia_array(([[0.0, 1, 2], [9, 3, 4]], [0, 1]), shape=(2, 3))
    assert_bits(sb.matmul(a, [np.inf, 1, 10]), np.array([np.nan, 41]))


def test_a_prepared_matrix_on_the_right_is_explained():
    with pytest.raises(TypeError, match="from the left"):
        np.ones(2) @ sb.sparse.prepare(scipy.sparse.eye(2))


def test_narrow_bcoo_indices_are_not_taken_for_padding(jax):
    from jax.experimental.sparse import BCOO

    a = BCOO((jax.numpy.ones(1), jax.numpy.array([[200, 255]], np.uint8)), shape=(256, 256))
    assert_bits(sb.matmul(a, jax.numpy.arange(256.0))[200], np.float32(255))


def test_bins_that_jax_cannot_hold_are_refused(jax):
    with pytest.raises(TypeError, match="jax_enable_x64"):
        sb.index_add(np.array([2**40, 1]), jax.numpy.array([1]), 1)


def test_a_first_guess_may_come_from_another_library(jax):
    result = sb.linalg.cg(2 * scipy.sparse.eye(2), np.ones(2), x0=jax.numpy.ones(2))
    assert_bits(result.x, np.array([0.5, 0.5]))


def test_jit_and_vmap(place):
    if not place.name.startswith("jax"):
        pytest.skip("JAX's transformations")
    import jax

    dense = np.array([[1e100, 1, -1e100], [0, 2, 0]])
    x, a = place(dense), place.sparse(scipy.sparse.coo_array(dense))
    sums, prepared = np.array([1.0, 2.0]), sb.sparse.prepare(a)
    if place.device != jax.default_backend().replace("gpu", "cuda"):
        pytest.skip("traced arrays are taken to be on the default device")
    assert_bits(jax.jit(lambda x: sb.divide(sb.sum(x, axis=1), 1.0))(x), sums)
    assert_bits(jax.vmap(sb.sum)(x), sums)
    for matrix in (a, prepared):
        assert_bits(jax.jit(lambda v, m=matrix: sb.matmul(m, v))(place(np.ones(3))), sums)
    with pytest.raises(sb.UnsupportedOperation, match="prepare"):
        jax.jit(sb.matmul)(a, place(np.ones(3)))
    with pytest.raises(sb.UnsupportedOperation, match="stop_gradient"):
        jax.grad(lambda v: (prepared @ v).sum())(x[0])


@pytest.mark.filterwarnings("ignore")  # PyTorch deprecates some of these
@pytest.mark.parametrize("way", ["make_fx", "trace", "vmap", "dual"])
def test_pytorch_transformations_are_refused(way):
    torch = pytest.importorskip("torch")
    from torch.autograd import forward_ad
    from torch.fx.experimental.proxy_tensor import make_fx

    def dual(function, x):
        with forward_ad.dual_level():
            function(forward_ad.make_dual(x, x))

    transform = {
        "make_fx": lambda function, x: make_fx(function)(x),
        "trace": torch.jit.trace,
        "vmap": lambda function, x: torch.vmap(function)(x),
        "dual": dual,
    }[way]
    with pytest.raises(sb.UnsupportedOperation, match="plain tensors"):
        transform(lambda x: sb.sum(x), torch.ones(3))


def test_spare_room_in_a_scipy_matrix_holds_no_entries():
    a = scipy.sparse.csr_array(np.array([[1.0, 2], [3, 4]]))
    a.indptr[-1] = 3
    assert_bits(sb.matmul(a, np.ones(2)), np.array([3.0, 3]))
