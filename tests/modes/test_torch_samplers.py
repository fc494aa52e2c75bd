"""torch.distributions under `reproducible`: draws, and their reparameterised gradients."""

import numpy as np
import pytest
import random_oracle
from checks import assert_bits
from places import PLACES
from scipy import stats

import samebits as sb

torch = pytest.importorskip("torch")

SIZE = 20_000
LEVEL = 1e-5


@pytest.fixture(params=sorted(PLACES.keys() & {"torch-cpu", "torch-cuda"}))
def put(request):
    with sb.reproducible():
        torch.manual_seed(0)
        yield PLACES[request.param]


def distribution(put, name, *parameters, dtype=torch.float64):
    leaves = [put(np.float64(x)).to(dtype).requires_grad_() for x in parameters]
    return getattr(torch.distributions, name)(*leaves), leaves


def test_operators_draw_from_one_seed_of_the_cpu_generator(put):
    x, n = np.float32([0.01, 0.7, 1, 25]), np.float32([0, 3, 50, 1e9])
    for call, method, arguments in (
        (torch._standard_gamma, "gamma", (x,)),
        (torch._sample_dirichlet, "dirichlet", (x,)),
        (torch.poisson, "poisson", (x,)),
        (torch.binomial, "binomial", (n, x / 25)),
    ):
        source = torch.Generator().manual_seed(1)
        with sb.reproducible():
            found = call(*map(put, arguments), generator=source)
        words = np.random.RandomState(1).randint(2**32, size=2, dtype=np.uint64).tolist()
        oracle = random_oracle.Draws((words[0] << 32 | words[1]) % 2**63)
        options = {"size": () if method == "dirichlet" else (4,)}
        assert_bits(found, getattr(oracle, method)(*arguments, **options).astype(np.float32))


@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("Gamma", (0.6, 2), stats.gamma(0.6, scale=0.5)),
        ("Chi2", (5,), stats.chi2(5)),
        ("Beta", (0.5, 3), stats.beta(0.5, 3)),
        ("StudentT", (3, 1, 2), stats.t(3, 1, 2)),
        ("FisherSnedecor", (5, 9), stats.f(5, 9)),
        ("InverseGamma", (3, 2), stats.invgamma(3, scale=2)),
        ("Cauchy", (1, 2), stats.cauchy(1, 2)),
    ],
)
def test_continuous_distributions(put, name, parameters, reference):
    made, leaves = distribution(put, name, *parameters, dtype=torch.float32)
    assert stats.kstest(made.sample((SIZE,)).cpu(), reference.cdf).pvalue > LEVEL
    gradients = torch.autograd.grad(made.rsample((9,)).sum(), leaves)
    assert all(g.isfinite() and g != 0 for g in gradients)


def test_counts_and_fills(put):
    x = put(np.zeros(SIZE))
    for drawn, reference in (
        (distribution(put, "Poisson", 30)[0].sample((SIZE,)), stats.poisson(30)),
        (distribution(put, "Binomial", 50, 0.7)[0].sample((SIZE,)), stats.binom(50, 0.7)),
        (distribution(put, "NegativeBinomial", 4, 0.7)[0].sample((SIZE,)), stats.nbinom(4, 0.3)),
        (x.long().geometric_(0.2), stats.geom(0.2)),
        (x.clone().log_normal_(1, 0.5), stats.lognorm(0.5, scale=np.e)),
    ):
        edges = np.unique(reference.ppf(np.linspace(0, 1, 21)[1:-1]))
        counts = np.bincount(np.searchsorted(edges, drawn.cpu().numpy()))
        shares = np.diff(reference.cdf(edges), prepend=0, append=1)
        assert stats.chisquare(counts, shares * SIZE).pvalue > LEVEL


def test_gradients_keep_the_quantile_of_each_draw(put):
    a, b = np.array([0.2, 1, 4, 300, 9000]), np.array([3, 0.5, 4, 20, 5000])

    def slope(law, x, k):
        def moved(factor):
            return law(*(p * (factor if j == k else 1) for j, p in enumerate((a, b))))

        u = moved(1).cdf(x.detach().cpu().numpy())
        return (moved(1 + 1e-5).ppf(u) - moved(1 - 1e-5).ppf(u)) / (2e-5 * (a, b)[k])

    for name, law in (("Gamma", lambda a, b: stats.gamma(a, scale=1 / b)), ("Beta", stats.beta)):
        made, leaves = distribution(put, name, a, b)
        x = made.rsample()
        for k, found in enumerate(torch.autograd.grad(x.sum(), leaves)):
            np.testing.assert_allclose(found.cpu(), slope(law, x, k), rtol=1e-5)


def test_dirichlet_gradients_average_to_that_of_the_mean(put):
    made, (alpha,) = distribution(put, "Dirichlet", [0.5, 2, 1.5])
    made.rsample((SIZE,))[:, 0].mean().backward()
    np.testing.assert_allclose(alpha.grad.cpu(), np.array([3.5, -0.5, -0.5]) / 16, rtol=0.03)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_narrow_draws_stay_inside_their_supports(put, dtype):
    x = put(np.full(5000, 1e-3)).to(dtype)
    for drawn in (
        torch._standard_gamma(x),
        x.clone().log_normal_(0, 99),
        x.clone().geometric_(1e-40),
        x.clone().cauchy_(0, 1e38).abs(),
        torch.poisson(torch.full_like(x, 65504)),
        1 - torch.distributions.Beta(x, x).sample(),
    ):
        assert drawn.dtype is dtype
        assert ((drawn > 0) & drawn.isfinite()).all()


def test_random_slopes_serve_both_passes(put):
    x = put(np.linspace(-1, 1, 1000)).requires_grad_()
    y = torch.nn.functional.rrelu(x, 0.1, 0.3, training=True)
    (slopes,) = torch.autograd.grad(y.sum(), x)
    assert torch.equal(y, x * slopes)
    assert (slopes[500:] == 1).all()
    assert stats.kstest(slopes[:500].cpu(), stats.uniform(0.1, 0.2).cdf).pvalue > LEVEL


def test_bad_parameters_are_named(put):
    x = put(np.float32([1, -1]))
    for call, message in (
        (lambda: torch.poisson(x), r"lam = -1.0 at \[1\]"),
        (lambda: torch._standard_gamma(x), r"shape = -1.0 and scale = 1.0 at \[1\]"),
        (lambda: x.geometric_(1), "needs 0 < p < 1"),
        (lambda: x.cauchy_(0, 0), "needs sigma > 0"),
        (lambda: x.long().log_normal_(0.5), "needs a tensor of floats"),
    ):
        with pytest.raises(RuntimeError, match=message):
            call()
