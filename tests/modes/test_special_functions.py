"""Both modes give the bits of sb.special, and so run the frameworks' own distributions."""

import numpy as np
import pytest
import scipy.stats
from checks import assert_bits
from places import PLACES

import samebits as sb
from samebits.special._incomplete import gammainc_slope

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")

from jax import lax  # noqa: E402
from jax_mode_tools import mode, on, run  # noqa: E402

PLATFORMS = ["cpu", *["cuda"] * ("jax-cuda" in PLACES)]
A, B, X = np.random.default_rng(0).uniform(0.01, [[9], [9], [1]], (3, 24))
UNARY = ["gammaln", "digamma", "erfinv", "erfcx", "ndtri", "log_ndtr", "i0", "i0e", "i1", "i1e"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("device", PLATFORMS)
def test_pytorchs_functions(device, dtype):
    a, x = (torch.tensor(z, dtype=getattr(torch, dtype), device=device) for z in (A, X))
    calls = [(name, x) for name in UNARY]
    calls += [("gammainc", a, x), ("gammaincc", a, x), ("zeta", a, x), ("zeta", 2.5, x)]
    for name, *operands in [*calls, ("zeta", a, 3), ("polygamma", 2, x)]:
        with sb.reproducible():
            found = [getattr(torch.special, name)(*operands) for _ in range(6)]  # one is replayed
        for each in found[::5]:
            assert_bits(each, getattr(sb.special, name)(*operands), name)
    with sb.reproducible():
        assert_bits(x.clone().polygamma_(2), found[0])
        assert torch.tensor(-np.inf).lgamma() == np.inf
        assert_bits(torch.arange(4).lgamma(), sb.special.gammaln(torch.arange(4.0)))
        with pytest.raises(RuntimeError, match="negative n"):
            x.polygamma(-1)


def test_pytorchs_backward_passes():
    def results():
        a, x = torch.tensor(A + 1), torch.tensor(X, requires_grad=True)
        outs = [getattr(torch.special, name)(x) for name in (*UNARY, "entr", "sinc", "ndtr")]
        outs += [torch.igamma(a, x), torch.igammac(a, x), torch.special.zeta(a, x), x.polygamma(1)]
        outs += [(x + 1).mvlgamma(3), torch.special.xlog1py(x, x), torch.special.xlog1py(2, x)]
        return [torch.cat([out.detach(), *torch.autograd.grad(out.sum(), x)]) for out in outs]

    with sb.reproducible():
        found = results()
    np.testing.assert_allclose(found, results(), 1e-8)  # stock trigamma loses half its digits


@pytest.mark.parametrize("device", PLATFORMS)
def test_torch_distributions(device):
    def results():
        a, b, x = (torch.tensor(z, device=device, requires_grad=True) for z in (A, B, X))
        kinds, counts = torch.distributions, torch.arange(24, device=device).double()
        densities = [
            kinds.Gamma(a, b).log_prob(x),
            kinds.Beta(a, b).log_prob(x),
            kinds.Dirichlet(a).log_prob(x / x.sum()).expand(24),
            kinds.Poisson(a).log_prob(counts),
            kinds.StudentT(a).log_prob(x),
            kinds.kl_divergence(kinds.Beta(a, b), kinds.Beta(b, a)) + kinds.Gamma(a, b).entropy(),
        ]
        return [torch.cat([y.detach(), *torch.autograd.grad(y.sum(), a)]).cpu() for y in densities]

    with sb.reproducible():
        found = results()
    np.testing.assert_allclose(found, results(), 1e-7, 1e-8)
    np.testing.assert_allclose(found[4][:24], scipy.stats.t.logpdf(X, A), 1e-13)


@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
@pytest.mark.parametrize("platform", PLATFORMS)
def test_jaxs_primitives(platform, dtype):
    a, b, x = (z.astype(getattr(jax.numpy, dtype)) for z in (A, B, X))
    pairs = [
        (lax.lgamma, sb.special.gammaln, -a),
        (lax.digamma, sb.special.digamma, a),
        (lax.polygamma, sb.special.polygamma, np.floor(a), x),
        (lax.zeta, sb.special.zeta, a, b),
        (lax.bessel_i0e, sb.special.i0e, a),
        (lax.bessel_i1e, sb.special.i1e, -a),
        (lax.erf_inv, sb.special.erfinv, x),
        (lax.igamma, sb.special.gammainc, a, b),
        (lax.igammac, sb.special.gammaincc, a[0], b),
        (lax.igamma_grad_a, gammainc_slope, a, b),
        (lax.betainc, sb.special.betainc, a, b, x),
    ]
    with mode(platform, x64=True):
        found = run(
            lambda given: [p[0](*z) for p, z in zip(pairs, given, strict=True)],
            [p[2:] for p in pairs],
        )
    for result, (theirs, ours, *operands) in zip(found, pairs, strict=True):
        assert_bits(result, ours(*operands), theirs.__name__)


def test_jax_scipy_stats():
    def densities(a):
        stats = jax.scipy.stats
        parts = stats.gamma.logpdf(X, a), stats.beta.logpdf(X, a, B), stats.t.logpdf(X, a)
        return jax.numpy.stack([*parts, stats.gamma.cdf(B, a), stats.poisson.logpmf(3, a)])

    def results(a):
        return (
            densities(a),
            jax.grad(lambda a: densities(a).sum())(a),
            jax.scipy.stats.beta.cdf(X, a, B),
        )

    with on("cpu", x64=True):
        stock = run(results, A)
    with mode(x64=True):
        found = run(results, A)
    for ours, theirs in zip(found, stock, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-10, 1e-13)
