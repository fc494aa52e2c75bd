"""Derivatives, batching, and the transforms of PyTorch and JAX under `reproducible`."""

import functools
import itertools

import numpy as np
import pytest
from places import PLACES
from samples import generator

import samebits as sb
from samebits._arrays import to_numpy_any

torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
jnp = jax.numpy

CASES = (
    ("ifft", {"n": 7, "axis": 0}),
    ("rfft", {"norm": "ortho"}),
    ("ihfft", {"n": 9}),
    ("irfft", {"n": 8, "norm": "forward"}),
    ("hfft", {"n": 13, "axis": 0}),
    ("rfftn", {"s": (3, 8), "axes": (1, 0)}),
    ("irfft2", {}),
    ("fftn", {"norm": "ortho"}),
)


def _places(prefix):
    return [name for name in PLACES if name.startswith(prefix)]


@pytest.fixture(params=_places("torch"))
def in_torch(request):
    with PLACES[request.param].activated():
        yield PLACES[request.param]


@pytest.fixture(params=_places("jax"))
def in_jax(request):
    place = PLACES[request.param]
    with place.activated(), jax.default_device(place.target):
        yield place


def data(shape, is_complex):
    parts = generator(shape).standard_normal((*shape, 2))
    return parts.view(complex)[..., 0] if is_complex else parts[..., 0].copy()


def operand(name, shape=(5, 6)):
    return data(shape, not name.startswith(("rfft", "ihfft")))


def host(x):
    return to_numpy_any(x.detach() if isinstance(x, torch.Tensor) else x)


def same(x, y):
    return host(x).shape == host(y).shape and host(x).tobytes() == host(y).tobytes()


def stock_torch(name, x, **options):
    renamed = {{"axis": "dim", "axes": "dim"}.get(key, key): v for key, v in options.items()}
    return getattr(torch.fft, name)(x, **renamed)


def torch_gradient(function, x):
    y = function(x := x.detach().requires_grad_())
    g = torch.from_numpy(data(tuple(y.shape), y.is_complex())).to(x.device)
    return torch.autograd.grad(y, x, g)[0]


@pytest.mark.parametrize(("name", "options"), CASES)
def test_gradients_are_pytorchs_and_the_same_in_jax(in_torch, in_jax, name, options):
    ours, x = functools.partial(getattr(sb.fft, name), **options), operand(name)
    found = host(torch_gradient(ours, in_torch(x)))
    stock = torch_gradient(functools.partial(stock_torch, name, **options), torch.tensor(x))
    np.testing.assert_allclose(found, host(stock), atol=1e-13, strict=True)
    g = data(ours(x).shape, np.iscomplexobj(ours(x)))
    (from_jax,) = jax.jit(lambda x, g: jax.vjp(ours, x)[1](g))(in_jax(x), in_jax(g.conj()))
    np.testing.assert_array_equal(host(from_jax).conj(), found)


def test_a_real_operand_gets_a_real_gradient_twice(in_torch):
    x = in_torch(data((2, 5), False)).requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x: sb.fft.irfft(sb.fft.fft(x), 6), x)


def test_a_narrow_operand_gets_a_narrow_gradient(in_torch):
    x = in_torch(np.float16([1, 2, 3, 4])).requires_grad_()
    (sb.fft.rfft(x).real * sb.fft.rfftfreq(4, like=x)).sum().backward()
    assert same(x.grad, np.float16([0.75, -0.5, 0.25, -0.5]))


def test_vmap_is_one_call_with_the_same_bits(in_jax):
    x = in_jax(operand("rfft", (3, 4, 10)))
    mapped = jax.vmap(jax.vmap(sb.fft.rfft), 2, 2)
    assert same(jax.jit(mapped)(x), sb.fft.rfft(x, axis=1))
    assert "scan" not in str(jax.make_jaxpr(mapped)(x))


@pytest.mark.parametrize(("name", "options"), [*CASES, ("fft", {})])
def test_pytorchs_mode_gives_our_values(in_torch, name, options):
    x = data((5, 6), False) if name == "fft" else operand(name)
    call = functools.partial(stock_torch, name, **options)
    with sb.reproducible():
        found, gradient = call(in_torch(x)), torch_gradient(call, in_torch(x))
    np.testing.assert_array_equal(host(found), getattr(sb.fft, name)(x, **options), strict=True)
    stock = torch_gradient(call, in_torch(x))
    np.testing.assert_allclose(host(gradient), host(stock), atol=1e-13, strict=True)


def test_pytorchs_mode_keeps_stocks_strides(in_torch):
    orders = (0, 1, 2, 3), (2, 0, 3, 1), (3, 2, 1, 0)
    dims = (1,), (3,), (0, 1), (3, 0), (2, 0, 1), (0, 1, 2, 3)
    for name, is_complex in (("fftn", True), ("fftn", False), ("rfftn", False), ("irfftn", True)):
        whole = in_torch(data((3, 4, 5, 6), is_complex))
        calls = [
            functools.partial(getattr(torch.fft, name), whole.permute(order), dim=dim)
            for order, dim in itertools.product(orders, dims)
        ]
        with sb.reproducible():
            found = [call() for call in calls]
        for ours, call in zip(found, calls, strict=True):
            assert ours.stride() == call().stride(), (name, call.args[0].stride(), call.keywords)
            torch.testing.assert_close(ours, call())


def test_stft_and_back(in_torch):
    def there_and_back(x):
        window = torch.hann_window(100, dtype=x.dtype, device=x.device)
        spectrum = torch.stft(x, 100, 25, window=window, return_complex=True)
        return spectrum, torch.istft(spectrum, 100, 25, window=window)

    x = data((2, 400), False)
    with sb.reproducible():
        found, on_cpu = there_and_back(in_torch(x)), there_and_back(torch.from_numpy(x))
    for ours, again, stock in zip(found, on_cpu, there_and_back(in_torch(x)), strict=True):
        assert same(ours, again)
        torch.testing.assert_close(ours, stock, check_stride=True)


@pytest.mark.parametrize("name", ["fft", "ifftn", "rfft2", "irfftn"])
def test_jaxs_mode_gives_our_bits(in_jax, name):
    x, function = operand(name, (3, 5, 6)), getattr(jnp.fft, name)

    def with_gradient(x):
        y, backward = jax.vjp(function, x)
        return y, backward(y)[0]

    with sb.reproducible():
        found, gradient = jax.jit(with_gradient)(in_jax(x))
    assert same(found, getattr(sb.fft, name)(x))
    np.testing.assert_allclose(gradient, jax.jit(with_gradient)(in_jax(x))[1], atol=1e-11)


@pytest.mark.parametrize("name", ["hann", "hamming", "blackman", "bartlett"])
def test_pytorchs_windows_are_rounded_float64_formulas(in_torch, name):
    make = functools.partial(getattr(torch, f"{name}_window"), device=in_torch.device)
    for arguments in ((0,), (1,), (8,), (9, False), *[(6, True, 0.6, 0.3)] * (name == "hamming")):
        with sb.reproducible():
            narrow, wide = make(*arguments), make(*arguments, dtype=torch.float64)
        torch.testing.assert_close(wide, make(*arguments, dtype=torch.float64), rtol=0, atol=1e-15)
        assert same(narrow, wide.float())
    with sb.reproducible(), pytest.raises(RuntimeError, match="at least 0"):
        make(-1)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_pytorchs_frequencies_are_ours(in_torch, name):
    for n in (1, 6, 7):
        with sb.reproducible():
            found = getattr(torch.fft, name)(n, 0.3, device=in_torch.device)
        assert same(found, getattr(sb.fft, name)(n, 0.3, dtype=np.float32))


@pytest.mark.parametrize(
    ("name", "inverse"), [("fftshift", "ifftshift"), ("ifftshift", "fftshift")]
)
def test_a_shift_only_moves_its_gradient(in_jax, name, inverse):
    g = np.array([[1e-310, -0.0, 2.0], [3.0, -1e-320, 4.0]])
    pulled = jax.jit(lambda g: jax.vjp(getattr(sb.fft, name), g)[1](g)[0])(in_jax(g))
    assert to_numpy_any(pulled).tobytes() == getattr(np.fft, inverse)(g).tobytes()
