import math

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

from rsa_pyro.errors import ConvergenceError, InputError
from rsa_pyro.fitting.inference import Density, maximize, sample
from rsa_pyro.fitting.inference.draws import pareto_k

slow = pytest.mark.slow
BOTH = ["smc", pytest.param("hmc", marks=slow)]


def two_parameters(first, second, log_likelihood):
    def program():
        a, b = pyro.sample("a", dist.Uniform(*first)), pyro.sample("b", dist.Uniform(*second))
        pyro.factor("data", log_likelihood(a, b))

    return program


def quadrature(first, second, log_likelihood, n=1200):
    """The log evidence, and each parameter's grid and posterior masses, by the midpoint rule."""
    a, b = (low + (high - low) * (torch.arange(n, dtype=torch.float64) + 0.5) / n for low, high in (first, second))
    log_joint = log_likelihood(a[:, None], b[None])
    joint = log_joint.flatten().softmax(0).view(n, n)
    return float(log_joint.logsumexp((0, 1))) - 2 * math.log(n), {"a": (a, joint.sum(1)), "b": (b, joint.sum(0))}


def assert_matches(draws, log_evidence, marginals):
    for name, (grid, mass) in marginals.items():
        values, ess = draws.values[name], float(draws.ess_bulk[name])
        mean = mass @ grid
        sd = (mass @ (grid - mean) ** 2).sqrt()
        assert abs(values.mean() - mean) < 4 * sd / ess**0.5
        for level in (0.05, 0.5, 0.95):
            cut = torch.searchsorted(mass.cumsum(0), level)
            exact, share = mass[: cut + 1].sum(), (values < (grid[cut] + grid[cut + 1]) / 2).double().mean()
            assert abs(share - exact) < 4 * (level * (1 - level) / min(ess, draws.ess_tail[name])) ** 0.5
    if draws.sampler != "svi":
        assert abs(draws.log_evidence - log_evidence) < 4 * draws.log_evidence_se < 0.2


SHAPES = {
    "logistic": ((0, 10), (-2, 2), lambda a, b: -30 * (a * b).sigmoid().log().abs() - (a - 3) ** 2 - 9 * (b - 1) ** 2),
    "curved ridge": ((0, 20), (0, 5), lambda a, b: -0.5 * ((a * b - 6) / 0.4) ** 2 - 0.5 * (b / 1.5) ** 2),
    "mass on bounds": ((0, 4), (0.5, 1), lambda a, b: -10 * a + 40 * b.log()),
    "impossible region": ((0, 1), (0, 1), lambda a, b: torch.where(a > 0.25, -8 * (b - a) ** 2, -math.inf)),
}


@pytest.mark.parametrize("sampler", BOTH)
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_quadrature(shape, sampler):
    draws = sample(Density(two_parameters(*SHAPES[shape])), sampler)
    assert draws.sampler == sampler
    assert all(draws.r_hat[name] <= 1.01 and draws.ess_bulk[name] >= 1000 for name in "ab")
    assert_matches(draws, *quadrature(*SHAPES[shape]))


@pytest.mark.parametrize("sampler", [pytest.param("nuts", marks=slow), "svi"])
def test_other_samplers_match_quadrature(sampler):
    draws = sample(Density(two_parameters(*SHAPES["mass on bounds"])), sampler, ess=400)
    assert_matches(draws, *quadrature(*SHAPES["mass on bounds"]))
    assert (sampler == "svi") == any("approximate" in note for note in draws.notes)


def two_modes(a, b):
    wide = -0.5 * ((a + 5) ** 2 + (b - 4) ** 2) / 0.3**2 + math.log(0.8 / 0.3**2)
    narrow = -0.5 * ((a - 5) ** 2 + (b + 4) ** 2) / 0.1**2 + math.log(0.2 / 0.1**2)
    return torch.logaddexp(wide, narrow)


@pytest.mark.parametrize("seed", range(3))
def test_smc_weighs_separated_modes(seed):
    draws = sample(Density(two_parameters((-10, 10), (-10, 10), two_modes)), "smc", seed=seed)
    assert (draws.values["a"] > 0).double().mean() == pytest.approx(0.2, abs=4 * 0.4 / 1000**0.5)
    assert draws.log_evidence == pytest.approx(math.log(2 * math.pi / 400), abs=4 * draws.log_evidence_se)


def test_the_evidence_error_is_honest():
    density, (exact, _) = Density(two_parameters(*SHAPES["curved ridge"])), quadrature(*SHAPES["curved ridge"])
    runs = [sample(density, seed=seed, ess=400) for seed in range(20)]
    errors = np.array([(run.log_evidence - exact) / run.log_evidence_se for run in runs])
    assert 0.001 < stats.chi2(len(runs)).cdf((errors**2).sum()) < 0.999


def test_pareto_k_is_the_tail_index():
    log_weights = torch.tensor(np.random.default_rng(0).exponential(size=100_000))
    assert pareto_k(0.9 * log_weights) == pytest.approx(0.9, abs=0.15)
    assert pareto_k(-0.9 * log_weights) < 0.5


@slow
@pytest.mark.parametrize(("sampler", "replications"), [("smc", 200), ("hmc", 40)])
def test_simulation_based_calibration(sampler, replications):
    utility = torch.linspace(-1, 2, 6, dtype=torch.float64)

    def chance(alpha, lapse):
        return (1 - lapse) * (alpha * utility).sigmoid() + lapse / 2

    def program(counts):
        alpha, lapse = pyro.sample("alpha", dist.LogNormal(0.5, 0.7)), pyro.sample("lapse", dist.Beta(1.0, 6.0))
        pyro.sample("counts", dist.Binomial(25, chance(alpha, lapse)), obs=counts)

    random, ranks = np.random.default_rng(0), []
    for seed in range(replications):
        truth = {"alpha": random.lognormal(0.5, 0.7), "lapse": random.beta(1, 6)}
        counts = torch.tensor(random.binomial(25, chance(**truth).numpy()), dtype=torch.float64)
        draws = sample(Density(lambda counts=counts: program(counts)), sampler, seed=seed, ess=400)
        ranks.append([float((draws.values[name] < value).double().mean()) for name, value in truth.items()])
    for column in np.array(ranks).T:
        assert stats.kstest(column, "uniform").pvalue > 0.001
        assert stats.kstest(2 * abs(column - 0.5), "uniform").pvalue > 0.001  # too narrow or too wide


def test_hmc_on_many_correlated_parameters_of_unlike_scales():
    random, size = np.random.default_rng(0), 40
    design = torch.tensor((random.normal(size=(80, size)) + random.normal(size=(80, 1))) * np.logspace(-1, 2, size))
    data = design @ torch.tensor(random.normal(size=size)) + torch.tensor(random.normal(size=80))

    def program():
        weights = pyro.sample("weights", dist.Normal(0.0, 1.0).expand([size]).to_event(1))
        pyro.sample("data", dist.Normal(design @ weights, 1.0), obs=data)

    draws = sample(Density(program))
    covariance = (design.T @ design + torch.eye(size)).inverse()
    standard = (draws.values["weights"] - covariance @ design.T @ data) / covariance.diagonal().sqrt()
    evidence = dist.MultivariateNormal(torch.zeros_like(data), design @ design.T + torch.eye(80)).log_prob(data)
    assert draws.sampler == "hmc"
    assert standard.mean((0, 1)).abs().max() < 4.5 / 1000**0.5
    assert (standard.std((0, 1)) - 1).abs().max() < 0.1
    assert draws.log_evidence == pytest.approx(float(evidence), abs=4 * draws.log_evidence_se)


@slow
def test_chains_in_different_modes_fail_loudly():
    def program():
        pyro.sample("nuisance", dist.Normal(0.0, 1.0))
        pyro.factor("data", -200 * (pyro.sample("sign", dist.Normal(0.0, 1.0)) ** 2 - 1) ** 2)

    with pytest.raises(ConvergenceError, match=r"HMC did not converge.*sign"):
        sample(Density(program), "hmc")


@slow
def test_divergences_fail_loudly():
    def funnel():
        log_sd = pyro.sample("log_sd", dist.Normal(0.0, 3.0))
        pyro.sample("effects", dist.Normal(0.0, log_sd.exp()).expand([9]).to_event(1))

    with pytest.raises(ConvergenceError, match=r"did not converge.*mean \+ sd \* z"):
        sample(Density(funnel), "hmc")


@pytest.mark.parametrize("sampler", ["svi", pytest.param("smc", marks=slow)])
def test_a_posterior_that_no_proposal_fits_fails_loudly(sampler):
    def thin_shell():
        x = pyro.sample("x", dist.Normal(0.0, 1.0).expand([3]).to_event(1))
        pyro.factor("data", -1e8 * (x.norm() - 1) ** 2)

    with pytest.raises(ConvergenceError, match=r"no result"):
        sample(Density(thin_shell), sampler)


@pytest.mark.parametrize("sampler", BOTH)
def test_a_seed_fixes_the_result_and_no_global_state_changes(sampler):
    state = torch.get_rng_state()
    first, same, other = (
        sample(Density(two_parameters(*SHAPES["logistic"])), sampler, seed=seed, ess=200) for seed in (1, 1, 2)
    )
    assert torch.equal(first.points, same.points) and first.log_evidence == same.log_evidence
    assert first.log_evidence != other.log_evidence
    assert torch.equal(state, torch.get_rng_state()) and torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("options", [{"sampler": "gibbs"}, {"ess": 0}, {"ess": math.nan}, {"ess": 1e13}, {"seed": -1}])
def test_nonsense_is_refused(options):
    with pytest.raises(InputError):
        sample(Density(two_parameters(*SHAPES["logistic"])), **options)


def test_the_maximum_may_lie_on_a_bound():
    best = maximize(Density(two_parameters((0, 4), (0.5, 1), lambda a, b: -10 * a - 40 * (b - 0.7) ** 2)), starts=4)
    assert [float(best.values["a"]), float(best.values["b"]), best.log_likelihood] == pytest.approx(
        [0, 0.7, 0], abs=1e-5
    )


def test_the_maximum_is_the_highest_of_several():
    best = maximize(Density(two_parameters((-10, 10), (-10, 10), two_modes)))
    assert best.log_likelihood == pytest.approx(math.log(20))
    assert 0 < best.agreeing < best.starts


@pytest.mark.parametrize("leaves_torch", [False, True])
@pytest.mark.parametrize(("of", "expected"), [("likelihood", 7 / 10), ("posterior", 9 / 16)])
def test_maximum_likelihood_and_posterior_mode(of, expected, leaves_torch):
    def program():
        p = pyro.sample("p", dist.Beta(3.0, 5.0))
        pyro.sample("k", dist.Binomial(10, p.item() if leaves_torch else p), obs=torch.tensor(7.0))

    assert float(maximize(Density(program), starts=2, of=of).values["p"]) == pytest.approx(expected, abs=1e-5)
