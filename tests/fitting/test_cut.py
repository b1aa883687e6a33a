import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import integrate, stats

import rsa_pyro as rsa


def linked(width):
    """The later data pull hard on `base`, and tie `shift` to it. `idle` lies before `base` in a point."""

    def model():
        base = pyro.sample("base", dist.Normal(0.0, 1.0))
        pyro.sample("first", dist.Normal(base, 1.0), obs=torch.tensor(1.0))
        rsa.cut()
        pyro.sample("idle", dist.Uniform(0.0, 2.0))
        shift = pyro.sample("shift", dist.Normal(0.0, 1.0))
        pyro.sample("second", dist.Normal(base + shift, width), obs=torch.tensor(4.0))

    return model


@pytest.mark.parametrize("width", [1.0, 0.1])
def test_a_cut_matches_the_normal_closed_form(width):
    draws = rsa.fit(linked(width), ess=1500).draws()
    weight = 1 / (1 + width**2)
    residual = draws["shift"] - weight * (4 - draws["base"])
    for values, expected in (
        (draws["base"], stats.norm(0.5, 0.5**0.5)),
        (residual, stats.norm(0, (1 - weight) ** 0.5)),
        (draws["idle"], stats.uniform(0, 2)),
    ):
        assert stats.kstest(values, expected.cdf).statistic < 0.05
    assert abs(np.corrcoef(residual, draws["base"])[0, 1]) < 0.1


def test_a_discrete_parameter_after_the_cut_is_drawn_given_each_earlier_draw():
    def model():
        base = pyro.sample("base", dist.Normal(0.0, 1.0))
        rsa.cut()
        kind = pyro.sample("kind", dist.Bernoulli(0.5))
        pyro.sample("second", dist.Normal(base + 2 * kind, 1.0), obs=torch.tensor(3.0))

    def chance(base):
        return stats.norm.pdf(base) / (1 + np.exp(2 * base - 4))

    draws = rsa.fit(model, ess=2000).draws()
    assert draws["base"].mean() == pytest.approx(0, abs=0.1)
    assert draws["kind"].mean() == pytest.approx(integrate.quad(chance, -9, 9)[0], abs=0.025)


def test_a_cut_fit_is_scored_by_cross_validation_alone():
    def model(trials, cut=True):
        bias = pyro.sample("bias", dist.Beta(2.0, 2.0))
        if cut:
            rsa.cut()
        rsa.observe("said", rsa.Table(bias), trials, rsa.YesNo())

    trials = pd.DataFrame({"participant": ["a", "b"], "response": ["yes", "yes"], "count": [3, 3]})
    fits = {"cut": rsa.fit(model, trials), "joint": rsa.fit(lambda trials: model(trials, cut=False), trials)}
    assert fits["cut"].log_evidence is None
    assert any("cut fit" in note for note in fits["cut"].notes)
    assert "log_likelihood" not in fits["cut"].to_arviz()
    for refused in (fits["cut"].loo, lambda: rsa.compare(fits), lambda: rsa.maximize(model, trials)):
        with pytest.raises(rsa.InputError, match="cut"):
            refused()
    scores = rsa.compare(fits, by="participant").table["elpd"]
    assert scores["cut"] == pytest.approx(2 * np.log(stats.beta(2, 2).moment(3)), abs=0.2)
    assert scores["joint"] == pytest.approx(2 * np.log(stats.beta(5, 2).moment(3)), abs=0.2)


@pytest.mark.parametrize(("before", "size", "message"), [(dist.Bernoulli, 1, "discrete"), (dist.HalfNormal, 21, "20")])
def test_what_cannot_be_cut_is_refused(before, size, message):
    def model():
        first = pyro.sample("first", before(0.5))
        rsa.cut()
        later = pyro.sample("later", dist.Normal(0.0, 1.0).expand([size]).to_event(1))
        pyro.sample("seen", dist.Normal(first + later.sum(), 1.0), obs=torch.tensor(0.0))

    with pytest.raises(rsa.ModelError, match=message):
        rsa.fit(model)
