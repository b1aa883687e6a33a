import itertools
import math

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from scipy import special, stats

import rsa_pyro as rsa
from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.inference import Density, sample
from rsa_pyro.fitting.inference.density import isolated


def assert_evidence(draws, exact):
    assert draws.log_evidence == pytest.approx(exact, abs=4 * draws.log_evidence_se)


def assert_mean(draws, name, exact):
    values = draws.values[name].double()
    assert ((values.mean((0, 1)) - torch.as_tensor(exact)).abs() <= 4 * values.std((0, 1)) / 1000**0.5).all()


def every_kind_of_site():
    limit = pyro.sample("limit", dist.LogNormal(0.5, 1.0))
    below = pyro.sample("below", dist.Uniform(0.0, limit))
    shares = pyro.sample("shares", dist.Dirichlet(torch.ones(3)))
    with pyro.plate("people", 4):
        skill = pyro.sample("skill", dist.Beta(2.0, 1 + below))
        pyro.sample("choice", dist.Categorical(shares), obs=torch.tensor([0, 1, 2, 2]))
    pyro.deterministic("best", skill.max())
    pyro.sample("late", dist.Exponential(2.0))


def test_prior_draws_are_float64_and_follow_the_prior():
    values = Density(every_kind_of_site).sample_prior(4000, seed=1)
    assert {name: tuple(value.shape[1:]) for name, value in values.items()} == {
        **dict.fromkeys(["limit", "below", "late"], ()),
        "shares": (3,),
        "skill": (4,),
    }
    assert {value.dtype for value in values.values()} == {torch.float64}
    assert stats.kstest(values["limit"].log(), stats.norm(0.5, 1).cdf).pvalue > 0.001
    assert stats.kstest(values["below"] / values["limit"], "uniform").pvalue > 0.001
    assert stats.kstest(values["shares"][:, 1], "beta", (1, 2)).pvalue > 0.001
    assert stats.kstest(values["late"], "expon", (0, 0.5)).pvalue > 0.001


def test_points_and_values_correspond():
    density = Density(every_kind_of_site)
    with isolated(3):
        points = density.prior_points(20)
    torch.testing.assert_close(density.constrain(points), density.sample_prior(20, seed=3))


def test_a_prior_with_mass_nearer_its_bounds_than_float64_resolves():
    draws = sample(Density(lambda: pyro.sample("p", dist.Beta(0.02, 0.01))))
    assert_mean(draws, "p", 2 / 3)
    assert_evidence(draws, 0)


def test_the_gradient_matches_finite_differences():
    density = Density(every_kind_of_site)
    points = density.typical_points[:5]
    value, gradient = density.gradient(points)
    assert density.work < math.inf
    torch.testing.assert_close(value, density.log_prob(points))
    for axis, nudge in enumerate(1e-6 * torch.eye(density.dimension, dtype=torch.float64)):
        slope = (density.log_prob(points + nudge) - density.log_prob(points - nudge)) / 2e-6
        torch.testing.assert_close(gradient[:, axis], slope, atol=1e-5, rtol=1e-5)


PRIORS = [
    dist.HalfNormal(1.0),
    dist.HalfCauchy(1.0),
    dist.Gamma(0.01, 0.01),
    dist.InverseGamma(2.0, 1.0),
    dist.StudentT(3.0, 0.0, 1.0),
    dist.Laplace(0.0, 1.0),
    dist.Weibull(1.0, 2.0),
    dist.LKJCholesky(3, 2.0),
    dist.MultivariateNormal(torch.zeros(2), torch.eye(2)),
    dist.Dirichlet(torch.ones(1)),
]
LIKELIHOODS = [
    (lambda p: dist.Bernoulli(p), [1, 0]),
    (lambda p: dist.Binomial(5, logits=p), [1, 4]),
    (lambda p: dist.BetaBinomial(p, 2.0, 5), [1, 4]),
    (lambda p: dist.Categorical(torch.stack([p, 1 - p])), [1, 0]),
    (lambda p: dist.Multinomial(5, torch.stack([p, 1 - p])), [1, 4]),
    (lambda p: dist.DirichletMultinomial(torch.stack([p, 2 * p]), 5), [1, 4]),
    (lambda p: dist.Poisson(p), [1, 4]),
    (lambda p: dist.NegativeBinomial(3, p), [1, 4]),
    (lambda p: dist.Beta(p, 2.0), [0.2, 0.3]),
    (lambda p: dist.MultivariateNormal(torch.zeros(2), p + torch.eye(2)), [1, 4]),
]


@pytest.mark.parametrize(("prior", "likelihood"), list(zip(PRIORS, LIKELIHOODS, strict=True)))
def test_common_distributions_are_batched_and_score_as_in_pyro(prior, likelihood):
    family, data = likelihood[0], torch.tensor(likelihood[1], dtype=torch.float64)

    def program():
        pyro.sample("other", prior)
        pyro.sample("data", family(pyro.sample("p", dist.Uniform(0.1, 0.9))), obs=data)

    density = Density(program)
    points = density.typical_points[:6]
    torch.testing.assert_close(density.gradient(points)[0], density.log_prob(points))
    with isolated():
        expected = torch.stack([family(p).log_prob(data).sum() for p in density.constrain(points)["p"]])
    torch.testing.assert_close(density.evaluate(points)[1], expected)
    assert density._terms.players and density._gradients["unconstrained"].players


def test_simplexes_plates_and_dependent_supports():
    draws = sample(Density(every_kind_of_site))
    assert_mean(draws, "shares", [2 / 7, 2 / 7, 3 / 7])
    assert_evidence(draws, special.gammaln([2, 2, 3, 3]).sum() - special.gammaln(7))
    assert (draws.values["below"] < draws.values["limit"]).all()


def test_map_runs_the_program_at_each_draw():
    density = Density(every_kind_of_site)
    values = density.sample_prior(500)

    def read(trace):
        site = trace.nodes["choice"]
        return {"best": trace.nodes["best"]["value"], "fit": site["fn"].log_prob(site["value"]), "new": site["fn"]()}

    mapped = density.map(read, values)
    torch.testing.assert_close(mapped["best"], values["skill"].amax(1))
    torch.testing.assert_close(mapped["fit"], values["shares"][:, [0, 1, 2, 2]].log())
    assert values["shares"].gather(1, mapped["new"]).mean() == pytest.approx(0.5, abs=0.04)  # E Σ share²


def test_counts_and_masks_weigh_observations():
    def program():
        p = pyro.sample("p", dist.Uniform(0.0, 1.0))
        scale, mask = torch.tensor([7.0, 3.0, 50.0]), torch.tensor([True, True, False])
        with poutine.scale(scale=scale), poutine.mask(mask=mask):
            pyro.factor("data", torch.stack([p, 1 - p, 0 * p]).log())

    draws = sample(Density(program))
    assert_mean(draws, "p", 8 / 12)
    assert_evidence(draws, special.betaln(8, 4))


def test_with_nothing_to_infer_the_evidence_is_exact():
    density = Density(lambda: pyro.sample("data", dist.Normal(0.1, 2.0), obs=torch.tensor([1.0, 2.0])))
    draws = sample(density)
    assert draws.values == density.sample_prior(3) == {}
    assert draws.log_evidence == pytest.approx(stats.norm(0.1, 2).logpdf([1, 2]).sum(), abs=1e-12)
    assert density.map(lambda trace: {"mean": trace.nodes["data"]["fn"].loc}, {})["mean"].tolist() == [0.1]


@pytest.mark.parametrize("sampler", ["smc", pytest.param("hmc", marks=pytest.mark.slow)])
def test_discrete_sites_are_summed_out_and_drawn_back(sampler):
    counts, rates = torch.tensor([[4.0, 1.0, 3.0], [1.0, 3.0, 2.0]]), torch.tensor([0.3, 0.8], dtype=torch.float64)

    def program():
        share = pyro.sample("share", dist.Beta(2.0, 2.0))
        with pyro.plate("people", 3):
            kind = pyro.sample("kind", dist.Categorical(torch.stack([1 - share, share])))
            with pyro.plate("answers", 2), poutine.scale(scale=counts):
                pyro.sample("data", dist.Bernoulli(rates[kind]), obs=torch.tensor([[1.0], [0.0]]))

    kinds = torch.tensor(list(itertools.product([0, 1], repeat=3)))
    ones = kinds.sum(1).double()
    prior = torch.tensor(special.beta(2 + ones.numpy(), 5 - ones.numpy())) / special.beta(2, 2)
    joint = prior * (rates[kinds] ** counts[0] * (1 - rates[kinds]) ** counts[1]).prod(1)
    draws = sample(Density(program), sampler)
    assert_evidence(draws, math.log(joint.sum()))
    assert_mean(draws, "kind", joint @ kinds.double() / joint.sum())
    assert_mean(draws, "share", joint @ (2 + ones) / 7 / joint.sum())


def test_data_sets_that_disagree_about_a_discrete_site_do_not_underflow():
    def program():
        which = pyro.sample("which", dist.Categorical(torch.ones(2)))
        pyro.factor("first", torch.tensor([0.0, -5000.0])[which])
        with pyro.plate("items", 2):
            pyro.factor("second", torch.tensor([-2500.5, 0.0])[which])

    draws = sample(Density(program))
    assert draws.log_evidence == pytest.approx(special.logsumexp([-5001, -5000]) - math.log(2), abs=1e-9)
    assert_mean(draws, "which", special.expit(1))


def test_a_discrete_site_that_cannot_be_summed_out_is_named():
    with pytest.raises(ModelError, match="'n' cannot be summed out"):
        Density(lambda: pyro.sample("n", dist.Poisson(3.0)))


@pytest.mark.parametrize("read", [lambda p: p, lambda p: p.item(), lambda p: p.tolist()])
def test_a_model_that_branches_still_fits(read):
    def program():
        p = pyro.sample("p", dist.Uniform(0.0, 1.0))
        pyro.factor("data", torch.tensor(math.log(3.0 if read(p) > 0.5 else 1.0)))

    density = Density(program)
    with isolated(0):
        points = density.prior_points(50)
    torch.testing.assert_close(density.evaluate(points)[1].exp(), torch.where(points[:, 0] > 0, 3, 1).double())


@pytest.mark.slow
def test_a_model_that_must_be_looped_over_still_fits():
    def program():
        p = pyro.sample("p", dist.Uniform(0.0, 1.0)).item()
        pyro.factor("data", torch.tensor(7 * math.log(p) + 3 * math.log1p(-p)))

    assert_evidence(sample(Density(program), ess=400), special.betaln(8, 4))


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (lambda x: pyro.factor("data", x.sqrt()), r"(?s)at x = -.*nan"),
        (lambda x: pyro.factor("data", 1 / x.clamp(min=0)), r"'data' is inf at x = -"),
        (lambda x: pyro.sample("data", dist.Bernoulli(x.abs() / 3), obs=torch.ones(())), r"fails at x = .*probs"),
        (lambda x: pyro.factor("data", (0 * x).abs().log()), "'data' are impossible"),
        (lambda x: pyro.factor("data", x * torch.rand(())), "different likelihoods"),
        (lambda x: x > 3 and pyro.sample("extra", dist.Normal(0.0, 1.0)), "'extra' on some runs only"),
        (lambda x: pyro.factor("data", rsa.prior(rsa.Variable("v", [1, 2]), [x, 1.0]).tensor.sum()), "negative"),
    ],
)
def test_a_faulty_model_is_named_and_never_fitted(likelihood, message):
    with pytest.raises(ModelError, match=message):
        sample(Density(lambda: likelihood(pyro.sample("x", dist.Normal(1.5, 1.0)))))


def test_overflow_far_in_the_tails_is_a_rejection():
    def program():
        weight = pyro.sample("alpha", dist.LogNormal(0.0, 1.0)).exp()
        pyro.factor("data", (weight / (1 + weight)).log())

    log_prob = Density(program).log_prob(torch.tensor([[0.0], [0.5], [1.0], [9.0], [900.0]], dtype=torch.float64))
    assert log_prob[:3].isfinite().all() and (log_prob[3:] == -math.inf).all()
