"""Whole fits, on a model whose posterior, evidence and leave-one-out score are known in closed form."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
import xarray as xr
from scipy import special, stats

import rsa_pyro as rsa
from rsa_pyro.fitting.parameters import parse_prior

item = rsa.Variable("item", ["x", "y"])
COUNTS = pd.DataFrame({"item": list("xxyy"), "response": ["yes", "no"] * 2, "count": [30, 10, 5, 15]})
TRIALS = COUNTS.loc[COUNTS.index.repeat(COUNTS["count"])].drop(columns="count").sample(frac=1, random_state=0)
TRIALS = TRIALS.reset_index(drop=True).assign(participant=[f"p{n % 4}" for n in range(60)], email="a@example.org")


def by_item(trials):
    rate = rsa.parameter("rate", dist.Beta(1.0, 1.0), item)
    rsa.derived("gap", rate.at(item="x") - rate.at(item="y"))
    rsa.observe("answer", rate, trials, rsa.YesNo())


def pooled(trials):
    rsa.observe("answer", pyro.sample("rate", dist.Beta(1.0, 1.0)), trials, rsa.YesNo())


def exact_loo(trials, by):
    """Each trial's log probability given the others."""
    same = trials.groupby([*by, "response"])["response"].transform("size")
    return np.log(same / ((trials.groupby(by)["response"].transform("size") if by else len(trials)) + 1))


@pytest.fixture(scope="module")
def fit():
    return rsa.fit(by_item, TRIALS, ess=2000)


@pytest.fixture(scope="module")
def rival():
    return rsa.fit(pooled, TRIALS, ess=2000)


def test_posterior_evidence_and_loo_are_the_exact_ones(fit):
    summary = fit.summary()
    for name, exact in (("rate[x]", stats.beta(31, 11)), ("rate[y]", stats.beta(6, 16))):
        assert summary.loc[name, "mean"] == pytest.approx(exact.mean(), abs=4 * exact.std() / 2000**0.5)
        assert summary.loc[name, "sd"] == pytest.approx(exact.std(), rel=0.08)
        assert summary.loc[name, "upper_95"] == pytest.approx(exact.ppf(0.975), abs=0.02)
    assert summary.loc["gap", "mean"] == pytest.approx(summary.loc["rate[x]", "mean"] - summary.loc["rate[y]", "mean"])
    assert fit.log_evidence == pytest.approx(
        special.betaln(31, 11) + special.betaln(6, 16), abs=4 * fit.log_evidence_se
    )
    assert fit.loo().elpd == pytest.approx(exact_loo(TRIALS, ["item"]).sum(), abs=0.2)


def test_counts_and_trials_give_the_same_fit(fit):
    counted = rsa.fit(by_item, COUNTS, ess=2000)
    xr.testing.assert_identical(counted.posterior, fit.posterior)
    assert (counted.log_evidence, counted.loo().elpd, counted.loo().se) == (
        fit.log_evidence,
        fit.loo().elpd,
        fit.loo().se,
    )
    assert counted.info["data_hash"] == rsa.fit(by_item, TRIALS.drop(columns="email"), ess=100).info["data_hash"]


def test_arviz_leaves_out_one_trial(fit):
    import arviz

    data = fit.to_arviz()
    for group in ("posterior", "prior", "posterior_predictive", "prior_predictive", "log_likelihood", "observed_data"):
        assert len(data[group].data_vars)
    assert list(data["posterior"]["item"].values) == ["x", "y"]
    theirs = arviz.loo(data)
    assert theirs.n_data_points == 60
    assert (theirs.elpd_loo if hasattr(theirs, "elpd_loo") else theirs.elpd) == pytest.approx(fit.loo().elpd, abs=0.02)
    effective = theirs.p_loo if hasattr(theirs, "elpd_loo") else theirs.p
    assert effective == pytest.approx(fit.loo().effective_parameters, abs=0.02)
    # Before 1.0, ArviZ divides the variance by n and not n − 1.
    assert theirs.se * (60 / 59 if hasattr(theirs, "elpd_loo") else 1) ** 0.5 == pytest.approx(fit.loo().se, abs=0.002)


def test_comparison_pairs_trials_across_different_conditions(fit, rival):
    comparison = rsa.compare({"pooled": rival, "by item": fit})
    difference = exact_loo(TRIALS, []) - exact_loo(TRIALS, ["item"])
    row = comparison.table.loc["pooled"]
    assert list(comparison.table.index) == ["by item", "pooled"]
    assert row["elpd_diff"] == pytest.approx(difference.sum(), abs=0.3)
    assert row["elpd_diff_se"] == pytest.approx(difference.std() * 60**0.5, rel=0.03)
    exact = special.betaln(36, 26) - special.betaln(31, 11) - special.betaln(6, 16)
    assert row["log_bayes_factor"] == pytest.approx(exact, abs=4 * row["log_bayes_factor_se"])


def test_fits_to_different_data_are_refused(fit):
    swapped = TRIALS.assign(item=TRIALS["item"].map({"x": "y", "y": "x"}))
    for other in (TRIALS.iloc[1:], swapped):
        with pytest.raises(rsa.InputError, match="different data"):
            rsa.compare({"one": fit, "other": rsa.fit(pooled, other, fix={"rate": 0.5})})


def test_cross_validation_is_the_exact_held_out_probability(rival):
    yes = (TRIALS["response"] == "yes").groupby(TRIALS["participant"]).sum()
    exact = special.betaln(36, 26) - special.betaln(36 - yes, 26 - (15 - yes))
    score = rival.cross_validate("participant")
    np.testing.assert_allclose(score.units["elpd"], exact, atol=0.1)
    assert score.method == "4-fold by participant"
    with pytest.raises(rsa.InputError, match="Did you mean 'participant'"):
        rival.cross_validate("partcipant")


def test_checks_match_the_beta_binomial(fit):
    check = fit.check(statistics={"yeses to x": lambda trials: trials["response"][trials["item"] == "x"].sum()})
    cell, exact = check.cells.iloc[0], stats.betabinom(40, 31, 11)
    assert (cell["trials"], cell["observed"], cell["inside"]) == (40, 0.75, True)
    np.testing.assert_allclose(
        40 * cell[["replicated_low", "replicated_high"]].astype(float), exact.interval(0.95), atol=1.01
    )
    wilson = stats.binomtest(30, 40).proportion_ci(method="wilson")
    np.testing.assert_allclose(cell[["observed_low", "observed_high"]].astype(float), wilson)
    assert check.statistics["p"].item() == pytest.approx(exact.sf(30) + exact.pmf(30) / 2, abs=0.09)
    assert fit.check(prior=True).cells["predicted"].iloc[0] == pytest.approx(0.5, abs=0.04)


def test_a_prior_check_has_no_r2():
    fit = rsa.fit(rsa.suite.ReferenceGame(), rsa.suite.ReferenceGame.example().data, ess=100)
    assert fit.check().summary()["r2"].notna().all() and fit.check(prior=True).summary()["r2"].isna().all()


def test_checks_can_group_by_any_column(rival):
    cells = rival.check(by="item").cells
    assert list(cells["observed"]) == [0.75, 0.25]
    assert not cells["inside"].iloc[1]
    with pytest.raises(rsa.InputError, match="Did you mean 'item'"):
        rival.check(by="itme")


def test_a_saved_fit_opens_whole_and_holds_no_other_columns(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    opened = rsa.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(opened.summary(), fit.summary())
    pd.testing.assert_frame_equal(opened.check().cells, fit.check().cells)
    assert (opened.loo().elpd, opened.info) == (fit.loo().elpd, fit.info)
    assert b"example.org" not in (tmp_path / "fit.nc").read_bytes()
    new = pd.DataFrame({"item": ["y"]})
    with pytest.raises(rsa.InputError, match="needs the model"):
        opened.predict(new)
    pd.testing.assert_frame_equal(rsa.load(tmp_path / "fit.nc", by_item, TRIALS).predict(new), fit.predict(new))
    with pytest.raises(rsa.InputError, match="not the ones that were fitted"):
        rsa.load(tmp_path / "fit.nc", by_item, TRIALS.iloc[1:])
    with pytest.raises(rsa.InputError, match="already exists"):
        fit.save(tmp_path / "fit.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "fit.nc").read_bytes()[:5000])
    with pytest.raises(rsa.InputError, match="damaged"):
        rsa.load(tmp_path / "cut.nc")


def test_prediction_keeps_labels_that_the_model_takes_from_the_data():
    def model(trials):
        own = rsa.Variable("item", list(trials["item"].unique()))
        rsa.observe("answer", rsa.parameter("rate", dist.Beta(1.0, 1.0), own), trials, rsa.YesNo())

    fit = rsa.fit(model, COUNTS, ess=400)
    np.testing.assert_allclose(
        fit.predict(pd.DataFrame({"item": ["y", "x"]}))["predicted"], [6 / 22, 31 / 42], atol=0.02
    )
    with pytest.raises(rsa.InputError, match="new participant, item"):
        fit.predict(pd.DataFrame({"item": ["z"]}))


def test_a_model_that_changes_after_the_fit_cannot_alter_it():
    settings = {"lapse": 0.1}

    def model(trials):
        rsa.observe("answer", 0.7, trials, rsa.YesNo(), **settings)

    fit = rsa.fit(model, COUNTS)
    settings["lapse"] = 0.5
    assert fit.loo().elpd == pytest.approx(35 * np.log(0.68) + 25 * np.log(0.32))
    with pytest.raises(rsa.InputError, match="not the ones that were fitted"):
        fit.predict(pd.DataFrame({"item": ["x"]}))


def test_tables_share_parameters_and_plain_pyro_sites_count():
    def model(first, second):
        rate = pyro.sample("rate", dist.Beta(1.0, 1.0))
        rsa.observe("answer", rate, first, rsa.YesNo())
        with pyro.plate("trials", len(second)):
            pyro.sample("again", dist.Bernoulli(rate), obs=torch.tensor((second["response"] == "yes").to_numpy(float)))

    fit = rsa.fit(model, {"first": TRIALS.iloc[:30], "second": TRIALS.iloc[30:]})
    assert fit.log_evidence == pytest.approx(special.betaln(36, 26), abs=0.03)
    assert fit.loo().size == 60
    assert fit.loo().elpd == pytest.approx(exact_loo(TRIALS, []).sum(), abs=0.2)


def test_notes_name_a_bound_that_binds_and_rows_that_are_skipped(fit):
    bounded = rsa.fit(lambda t: pooled(t[t["item"] == "x"]), COUNTS, priors={"rate": "Uniform(0, 0.6)"}, ess=400)
    skipped, piled = bounded.notes
    assert "2 of the 4 rows" in skipped
    assert "upper bound of its prior, 0.6" in piled
    assert fit.notes == []


def test_fixing_a_parameter_leaves_its_prior_out_of_the_evidence():
    fit = rsa.fit(by_item, COUNTS, fix={"rate": [0.8, 0.3]})
    assert fit.log_evidence == pytest.approx(np.log([0.8, 0.2, 0.3, 0.7]) @ COUNTS["count"])
    with pytest.raises(rsa.InputError, match="Did you mean 'rate'"):
        rsa.fit(by_item, COUNTS, fix={"rat": 0.5})


def test_maximum_likelihood():
    best = rsa.maximize(by_item, COUNTS, starts=2)
    assert best.values.to_dict() == pytest.approx({"rate[x]": 0.75, "rate[y]": 0.25}, abs=1e-5)


def test_a_fit_leaves_no_global_state():
    state = torch.get_rng_state()
    rsa.fit(pooled, COUNTS, ess=100).check(statistics={"mean": lambda trials: trials["response"].mean()})
    assert torch.get_default_dtype() == torch.float32
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "Normal(0, -1)",
        "Uniform(2, 1)",
        "Normal",
        "Nrmal(0,1)",
        "Normal(0,1e999)",
        "Uniform(0,5,1,5)",
    ],
)
def test_priors_are_parsed_and_never_run(text):
    with pytest.raises(rsa.InputError, match="Cannot read the prior"):
        parse_prior(text)
