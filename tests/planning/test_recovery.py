import os
import threading

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import special, stats

import rsa_pyro as rsa
from rsa_pyro.planning import posteriors
from rsa_pyro.planning.executors import on_cores
from rsa_pyro.planning.posteriors import Fitter
from rsa_pyro.planning.recovery import _describe
from rsa_pyro.planning.study import read_studies

item = rsa.Variable("item", ["a", "b", "c"])


def items(count):
    return pd.DataFrame({"item": list(item), "count": count})


def separate(trials):
    rsa.observe("agree", rsa.parameter("p", dist.Beta(2.0, 3.0), item), trials, rsa.YesNo())


def pooled(trials):
    rsa.observe("agree", pyro.sample("p", dist.Beta(2.0, 3.0)), trials, rsa.YesNo())


def fitted(models, design, n):
    """Data sets from the first model, each with every model's posterior."""
    studies = [study.expanded() for study in read_studies(models, design, None, None, None, None).values()]
    fitters = [Fitter(study, 400, seed=1) for study in studies]
    source, data_sets = fitters[0], list(studies[0].data_sets(studies[0].parameters(n, 0), 0))
    for seed, (answers, *found) in enumerate(
        zip(data_sets, *(f.reweigh(source, data_sets) for f in fitters), strict=True)
    ):
        found = [quick or f.full_fit(source, answers, seed)() for quick, f in zip(found, fitters, strict=True)]
        yield studies[0].filled(answers)["trials"], found


def log_evidence(yes, n):
    return (special.betaln(2 + yes, 3 + n - yes) - special.betaln(2, 3)).sum()


@pytest.mark.parametrize(
    ("count", "rounds", "method"), [(3, 9, "shared"), (300, 9, "adapted"), (20_000, 9, "adapted"), (300, 0, "fit")]
)
def test_every_method_gives_the_conjugate_posterior_and_evidence(count, rounds, method, monkeypatch):
    monkeypatch.setattr(posteriors, "_ROUNDS", rounds)
    for trials, (own, rival) in fitted({"separate": separate, "pooled": pooled}, items(count), 3):
        yes = trials.groupby("item", observed=True)["response"].sum().to_numpy()
        exact = stats.beta(2 + yes, 3 + count - yes)
        _, mean, sd, low, _, _, high, rank = _describe(own, exact.ppf(0.3), 0).T
        assert own.method == method
        # With an ESS of 400, four standard errors are 0.2 sd, or 0.2 in log evidence.
        assert (abs(mean - exact.mean()) < 0.2 * exact.std()).all()
        np.testing.assert_allclose(sd, exact.std(), rtol=0.15)
        np.testing.assert_allclose([exact.cdf(low), exact.sf(high)], 0.025, atol=0.025)
        np.testing.assert_allclose(rank, 0.3, atol=0.09)
        assert own.log_evidence == pytest.approx(log_evidence(yes, count), abs=0.2)
        assert rival.log_evidence == pytest.approx(log_evidence(yes.sum(), 3 * count), abs=0.2)


def test_both_of_two_narrow_modes_are_counted():
    def mirrored(trials):
        rsa.observe("agree", pyro.sample("x", dist.Uniform(-1.0, 1.0)) ** 2, trials, rsa.YesNo())

    for trials, (posterior,) in fitted(mirrored, items(5000), 4):
        yes = trials["response"].sum()
        assert posterior.log_evidence == pytest.approx(special.betaln(yes + 0.5, 15_001 - yes) - np.log(2), abs=0.2)


def test_rivals_may_list_their_options_in_another_order():
    def chooser(weights):
        answer = rsa.Variable("answer", list(weights))
        return lambda trials: rsa.observe("pick", rsa.prior(answer, weights), trials)

    weights = {"x": 0.6, "y": 0.3, "z": 0.1}, {"z": 0.5, "x": 0.2, "y": 0.3}
    for trials, found in fitted({"one": chooser(weights[0]), "two": chooser(weights[1])}, items(10), 2):
        for posterior, own in zip(found, weights, strict=True):
            assert posterior.log_evidence == pytest.approx(np.log(trials["response"].map(own).astype(float)).sum())


def test_confusion_matches_the_binomial_and_impossible_data_lose():
    def coin(p):
        return lambda trials: rsa.observe("agree", p, trials, rsa.YesNo())

    recovery = rsa.recover({"fair": coin(0.5), "sure": coin(1.0), "twin": coin(0.5)}, items(1), data_sets=1000)
    confusion = recovery.confusion()
    assert confusion.loc["sure"].tolist() == [0, 1, 0]
    np.testing.assert_allclose(confusion.loc["fair"], [7 / 16, 1 / 8, 7 / 16], atol=0.04)
    assert recovery.decisive(7.9).set_index("true_model")["chance"].to_dict() == {"fair": 0, "sure": 1, "twin": 0}
    assert recovery.decisive(8.1)["chance"].max() == 0
    assert recovery.summary().empty


def test_the_reference_game_is_recovered_with_calibrated_intervals():
    example = rsa.suite.ReferenceGame.example()
    recovery = rsa.recover(
        rsa.suite.ReferenceGame(**example.options), example.data, priors=example.priors, fix=example.fix
    )
    summary = recovery.summary().set_index("parameter")
    assert list(summary.index) == ["alpha", "c"]
    assert (summary["correlation"] > 0.9).all()
    np.testing.assert_allclose(summary["coverage_95"], 0.95, atol=0.05)
    np.testing.assert_allclose(summary["coverage_50"], 0.5, atol=0.11)
    assert (summary["calibration_p"] > 0.001).all()
    assert set(recovery.fits["method"]) <= {"shared", "adapted"}


def test_a_true_value_is_simulated_and_still_estimated():
    recovery = rsa.recover(pooled, items(100), true={"p": 0.9}, data_sets=30)
    assert set(recovery.estimates["true"]) == {0.9}
    assert recovery.estimates["mean"].mean() == pytest.approx((2 + 270) / 305, abs=0.012)
    assert recovery.summary()["calibration_p"].isna().all()
    with pytest.raises(rsa.InputError, match="under its prior"):
        rsa.recover(pooled, items(100), true={"p": 2})


def test_parameters_that_are_not_set_follow_their_priors():
    model = rsa.suite.ReferenceGame()
    (study,) = read_studies(model, model.example().data, None, None, None, None).values()
    drawn = study.parameters(20_000, 0, {"alpha": 2})
    assert (drawn["alpha"] == 2).all()
    assert stats.kstest(drawn["lapse"], stats.beta(1, 9).cdf).pvalue > 0.001
    assert stats.binomtest(int((drawn["lapse"] < 0.003).sum()), 20_000, stats.beta(1, 9).cdf(0.003)).pvalue > 0.001


def rater(likelihood, order=1):
    share = rsa.Variable("share", ["this", "that"][::order])

    def model(trials):
        p = pyro.sample("p", dist.Uniform(0.1, 0.9))
        is_this = rsa.tabulate({"this"}, share)
        is_single = isinstance(likelihood, rsa.Rating)
        prediction = p if is_single else (is_this * p + (1 - is_this) * (1 - p)).normalize(share)
        rsa.observe("rating", prediction, trials[trials["item"] != "c"], likelihood)
        rsa.observe("agree", p, trials[trials["item"] == "c"], rsa.YesNo())

    return model


def slider_density(rated, p):
    x, normal = rated["response"].to_numpy(dtype=float) / 100, stats.norm(p, 0.3)
    return np.where(x == 0, normal.cdf(0), np.where(x == 1, normal.sf(1), normal.pdf(x)))


def likert_mass(rated, p):
    edges, x = np.array([-np.inf, *(np.arange(6) + 0.5) / 6, np.inf]), rated["response"].to_numpy(dtype=int)
    return stats.norm(p, 0.3).cdf(edges[x]) - stats.norm(p, 0.3).cdf(edges[x - 1])


@pytest.mark.parametrize(
    ("likelihood", "density", "methods"),
    [
        (rsa.Slider(0.3, limits=(0, 100)), slider_density, {"shared"}),
        (rsa.Likert(0.3), likert_mass, {"shared"}),
        (rsa.Sliders(20), lambda t, p: stats.beta(20 * p, 20 - 20 * p).pdf((t["this"] + 0.01) / 1.02), {"shared"}),
        (rsa.Bets(20), lambda t, p: stats.betabinom(100, 20 * p, 20 - 20 * p).pmf(t["this"]), {"fit"}),
    ],
    ids=["slider", "likert", "sliders", "bets"],
)
def test_numbers_beside_choices_give_the_posterior_that_quadrature_does(likelihood, density, methods):
    grid = np.linspace(0.1, 0.9, 2001)
    for trials, found in fitted({"own": rater(likelihood), "reordered": rater(likelihood, -1)}, items(10), 1):
        is_rated = trials["item"] != "c"
        yes = trials["response"][~is_rated].sum()
        height = density(trials[is_rated], grid[:, None]).prod(1) * grid**yes * (1 - grid) ** (10 - yes)
        exact = stats.rv_discrete(values=(grid, height / height.sum()))
        assert {posterior.method for posterior in found} == methods
        for posterior in found:
            assert posterior.log_evidence == pytest.approx(np.log(height.mean()), abs=0.2)
            assert abs(posterior.weights @ posterior.draws[:, 0] - exact.mean()) < 0.2 * exact.std()


def test_clipped_sliders_are_noted():
    assert "is clipped" in rsa.recover(rater(rsa.Sliders(1)), items(10), data_sets=2).notes[0]
    assert not rsa.recover(rater(rsa.Sliders(500)), items(10), data_sets=2).notes


@pytest.mark.slow
def test_full_fits_are_the_same_on_any_number_of_cores():
    threads, found = torch.get_num_threads(), []
    try:
        for cores in (1, 2):
            torch.set_num_threads(cores)
            found.append(rsa.recover(rater(rsa.Bets(20)), items(5), data_sets=12))
    finally:
        torch.set_num_threads(threads)
    assert found[0].estimates.equals(found[1].estimates)
    assert found[0].fits.equals(found[1].fits)


def test_tasks_go_to_other_processes_only_if_they_can():
    lock = threading.Lock()
    tasks = [os.getpid] * 9 + [lambda: lock and os.getpid(), lambda: 1 / 0]
    results = on_cores(iter(tasks), 2)
    assert [next(results) == os.getpid() for _ in range(10)] == [False] * 9 + [True]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_fits_that_fail_are_counted(monkeypatch):
    def fail(*args, **options):
        raise rsa.ConvergenceError("no")

    monkeypatch.setattr(posteriors, "_MOST_DIMENSIONS", 1)
    monkeypatch.setattr(posteriors, "sample", fail)
    recovery = rsa.recover({"separate": separate, "pooled": pooled}, items(5), data_sets=2)
    assert "4 of 8 fits did not converge" in recovery.notes[0]
    assert recovery.confusion()["undecided"].tolist() == [1, 1]
    assert recovery.decisive()["chance"].tolist() == [0, 0]


def test_what_cannot_be_recovered_is_refused():
    def with_plain_data(trials):
        pooled(trials)
        pyro.sample("other", dist.Normal(0.0, 1.0), obs=torch.zeros(()))

    with pytest.raises(rsa.ModelError, match="'other' is scored with pyro"):
        rsa.recover(with_plain_data, items(1))
    with pytest.raises(rsa.InputError, match="do not score the same"):
        rsa.recover({"all": pooled, "some": lambda trials: pooled(trials[:2])}, items(1))


@pytest.mark.slow
def test_varying_parameters_are_recovered():
    design = pd.DataFrame({"item": ["a"], "count": 200})
    recovery = rsa.recover(pooled, design, participants=4, vary={"p": "participant"}, data_sets=30)
    summary = recovery.summary().set_index("parameter")
    assert list(summary.index) == ["p", "p_sd", "p_z"]
    assert (summary["coverage_95"] > 0.8).all()
    assert (summary["calibration_p"] > 0.001).all()


@pytest.mark.slow
def test_a_posterior_keeps_both_of_its_modes():
    four = rsa.Variable("item", list("abcd"))

    def squared(trials):
        sign_free = pyro.sample("a", dist.Uniform(-1.0, 1.0))
        others = [pyro.sample(name, dist.Uniform(0.0, 1.0)) for name in "bcd"]
        rsa.observe("r", rsa.tabulate(torch.stack([sign_free**2, *others], -1), four), trials, rsa.Slider(0.1))

    recovery = rsa.recover(squared, pd.DataFrame({"item": list(four)}), participants=300, data_sets=12)
    estimates = recovery.estimates.query("parameter == 'a'")
    # By symmetry every mean is 0. One mode alone would put it many sds away.
    assert len(estimates) == 12 and (estimates["mean"].abs() < 0.3 * estimates["sd"]).all()


def test_a_design_row_in_nobodys_list_is_refused():
    with pytest.raises(rsa.InputError, match="index 1, column 'participant'"):
        rsa.simulate(pooled, items(1).assign(participant=["A", "", "B"]), participants=4)
