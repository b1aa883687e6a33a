import math

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

import rsa_pyro as rsa

PERCENT = [0, 0.01, *np.linspace(0.05, 0.95, 19), 0.99, 1]
INF = math.inf


def grid(edges):
    return rsa.Variable("x", range(len(edges) - 1))


def double(values):
    return torch.tensor(values, dtype=torch.float64)


def masses(frozen, edges):
    """From whichever tail keeps the digits."""
    edges = np.reshape(edges, (-1,) + (1,) * np.ndim(frozen.mean()))
    below, above = frozen.cdf(edges), frozen.sf(edges)
    mass = np.where(below[1:] < above[:-1], np.diff(below, axis=0), -np.diff(above, axis=0))
    return mass / mass.sum(0)


def binned(edges, *density):
    return rsa.discretize(grid(edges), *density, edges=edges).tensor


@pytest.mark.parametrize(
    "edges", [PERCENT, [0, 0.5, 1], [0, 1e-9, 0.3, 1], [-1, 0, 0.4, 1, 2], np.linspace(0, 1, 101)], ids=len
)
def test_beta_matches_scipy_from_poles_to_spikes(edges):
    a, b = np.exp(np.random.default_rng(0).uniform(-8, 14, (2, 500)))
    expected, got = masses(stats.beta(a, b), edges), binned(edges, dist.Beta, double(a), double(b)).numpy()
    np.testing.assert_allclose(got, expected, atol=2e-7, rtol=0)
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=1e-200)


def test_beta_keeps_eight_digits_in_every_bin_at_ordinary_concentrations():
    mean, concentration = np.random.default_rng(0).uniform(0, [[1], [100]], (2, 2000))
    a, b = mean * concentration, (1 - mean) * concentration
    got = binned(PERCENT, dist.Beta, double(a), double(b))
    np.testing.assert_allclose(got, masses(stats.beta(a, b), PERCENT), rtol=1e-8)


def test_beta_on_part_of_its_range():
    edges = [0.2, 0.3, 0.7]
    np.testing.assert_allclose(binned(edges, dist.Beta, 0.3, 7), masses(stats.beta(0.3, 7), edges), rtol=1e-9)


@pytest.mark.parametrize("edges", [np.arange(-5.5, 10, 0.5), [-INF, -1, 0, 2, INF]], ids=len)
def test_normal_matches_scipy(edges):
    rng = np.random.default_rng(0)
    loc, scale = np.append(rng.uniform(-5, 9, 500), 0), np.exp(rng.uniform(-7, 7, 501))
    got = binned(edges, dist.Normal, double(loc), double(scale))
    np.testing.assert_allclose(got, masses(stats.norm(loc, scale), edges), rtol=1e-9, atol=1e-290)


def test_a_tail_beyond_floating_point_keeps_its_logarithm():
    edges = [100, 101, 102]
    tails = special.log_ndtr(-np.array(edges))
    log = rsa.discretize(grid(edges), dist.Normal, 0, 1, edges=edges).log().tensor
    assert float(log[1]) == pytest.approx(tails[1] - tails[0])


OTHERS = [
    (dist.Gamma, (0.2, 1.5), stats.gamma(0.2, scale=1 / 1.5)),
    (dist.Gamma, (4000.0, 2000.0), stats.gamma(4000, scale=1 / 2000)),
    (dist.LogNormal, (0.1, 0.2), stats.lognorm(0.2, scale=math.exp(0.1))),
    (dist.Exponential, (9.0,), stats.expon(scale=1 / 9)),
    (dist.StudentT, (3.0, 1.3, 0.01), stats.t(3, 1.3, 0.01)),
    (dist.Laplace, (0.7, 0.1), stats.laplace(0.7, 0.1)),
    (dist.Cauchy, (0.7, 0.1), stats.cauchy(0.7, 0.1)),
    (dist.Uniform, (0.2, 3.0), stats.uniform(0.2, 2.8)),
]
WIDE = [-INF, -1, 0, 0.5, 1, 2, 4, 8, INF]


@pytest.mark.parametrize(("family", "parameters", "frozen"), OTHERS)
def test_other_families_match_scipy(family, parameters, frozen):
    np.testing.assert_allclose(binned(WIDE, family, *parameters), masses(frozen, WIDE), rtol=1e-5, atol=1e-100)


@pytest.mark.parametrize(
    ("family", "parameters", "edges"),
    [
        (dist.Beta, ([0.1, 3.0, 60.0], [0.4, 90.0, 2.0]), PERCENT),
        (dist.Normal, ([0.5, 3.3], [0.1, 4.0]), WIDE),
        *((family, parameters, WIDE) for family, parameters, _ in OTHERS),
    ],
)
def test_gradients_match_finite_differences(family, parameters, edges):
    inputs = [double(value).requires_grad_() for value in parameters]
    assert torch.autograd.gradcheck(lambda *p: binned(edges, family, *p), inputs, atol=1e-6, fast_mode=True)
    if family in (dist.Beta, dist.Normal):
        assert torch.autograd.gradgradcheck(lambda *p: binned(edges, family, *p), inputs, fast_mode=True)


@pytest.mark.parametrize(
    ("family", "first", "second", "edges"),
    [
        (dist.Normal, [0.3, 1e6, -40.0], [1e-12, 1e-3, 1e9], [0, 0.5, 1, 2]),
        (dist.Beta, [1e-12, 1e9, 1e-9, 1e10, 50.0], [1e-12, 1e-9, 1e9, 1e10, 1e-300], PERCENT),
    ],
)
def test_extremes_have_finite_values_and_gradients(family, first, second, edges):
    inputs = [double(first).requires_grad_(), double(second).requires_grad_()]
    table = binned(edges, family, *inputs)
    np.testing.assert_allclose(table.detach().sum(0), 1)
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(table[1].sum(), inputs))


def test_density_at_the_points():
    x = rsa.Variable("x", [-1, 0, 1, 2.5])
    for density, frozen in [
        (dist.Normal(0.5, 2.0), stats.norm(0.5, 2).pdf),
        (dist.LogNormal(0.0, 1.0), stats.lognorm(1).pdf),
        (dist.Binomial(3, double(0.8)), stats.binom(3, 0.8).pmf),
    ]:
        expected = frozen(x.values)
        np.testing.assert_allclose(rsa.discretize(x, density).tensor, expected / expected.sum(), rtol=1e-6)
    assert rsa.discretize(x, dist.Normal, 0.9, 1e-9).tensor.tolist() == [0, 0, 1, 0]


@pytest.mark.parametrize("family", [dist.Beta, dist.Normal, dist.Gamma])
def test_tables_batches_and_vmap_agree_with_a_loop(family):
    item = rsa.Variable("item", ["a", "b"])
    first, second = rsa.tabulate({"a": 0.5, "b": 2.0}, item), double([1.0, 2.0, 3.0])
    expected = torch.stack([torch.stack([binned(PERCENT, family, a, b) for b in second], 1) for a in (0.5, 2.0)], 1)
    result = rsa.discretize(grid(PERCENT), family, first, second, edges=PERCENT)
    assert result.conditions == (item,)
    torch.testing.assert_close(result.tensor, expected)

    mapped = torch.vmap(lambda b: binned(PERCENT, family, first, b), out_dims=2)(second)
    torch.testing.assert_close(mapped, expected)


@pytest.mark.parametrize(
    ("arguments", "edges", "message"),
    [
        ((dist.Normal, 0, -1), None, "density over x.*scale"),
        ((dist.Normal(0.0, -1.0, validate_args=False),), [0, 1, 2], "density over x: scale is out of range"),
        ((dist.Beta(-1.0, 1.0, validate_args=False),), [0, 0.5, 1], "concentration1 is out of range"),
        ((dist.Normal, 0, 1), [0, 1], "needs 3 increasing edges"),
        ((dist.Normal, 0, 1), [0, 2, 1], "do not increase"),
        ((dist.Beta, 0.5, 0.5), None, "infinite or NaN at x = 0.*edges="),
        ((dist.Beta, 2, 2), [2, 3, 4], "0 on the whole grid"),
        ((dist.Poisson, 2), [0, 1, 2], "discrete already"),
        ((dist.Normal,), None, "such as Normal"),
    ],
)
def test_mistakes_are_named(arguments, edges, message):
    with pytest.raises(rsa.ModelError, match=message):
        rsa.discretize(rsa.Variable("x", [0, 1]), *arguments, edges=edges)
