"""Models and tables that could give a wrong number without anyone noticing."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
import xarray as xr

import rsa_pyro as rsa
from rsa_pyro.fitting.api import checked_run
from rsa_pyro.fitting.scores import leave_one_out

item = rsa.Variable("item", ["x", "y"])
ANSWERS = pd.DataFrame({"item": list("xxy"), "response": ["yes", "no", "yes"]})
EVIDENCE = np.log([0.7, 0.3, 0.7]).sum()


def constant(trials):
    rsa.observe("answer", 0.7, trials, rsa.YesNo())


def by_item(trials):
    rsa.observe("answer", rsa.parameter("rate", dist.Beta(1.0, 1.0), item), trials, rsa.YesNo())


@pytest.mark.parametrize("handler", [lambda: pyro.plate("trials", 3), lambda: pyro.poutine.scale(scale=2.0)])
def test_observe_is_refused_where_pyro_would_count_it_again(handler):
    def model(trials):
        with handler():
            constant(trials)

    with pytest.raises(rsa.ModelError, match=r"answer.*outside"):
        rsa.fit(model, ANSWERS)


def test_a_loop_may_observe_but_not_twice_under_one_name():
    def model(trials, name="answer {}"):
        for row in pyro.plate("rows", 3):
            rsa.observe(name.format(row), 0.7, trials.iloc[[row]], rsa.YesNo())

    assert rsa.fit(model, ANSWERS).log_evidence == pytest.approx(EVIDENCE)
    with pytest.raises(rsa.ModelError, match=r"'answer'.*name of its own"):
        rsa.fit(lambda trials: model(trials, "answer"), ANSWERS)


@pytest.mark.parametrize(
    ("name", "column", "columns"),
    [
        ("count", "count", {}),
        ("Count", "Count", {}),
        ("apples", "count", {"apples": "count"}),
        ("count", "n", {"count": "n"}),
    ],
)
def test_a_column_that_holds_a_variable_is_no_count_of_trials(name, column, columns):
    guess = rsa.prior(rsa.Variable(name, [0, 1, 2]), [0.2, 0.3, 0.5])
    fit = rsa.fit(lambda trials: rsa.observe("guess", guess, trials, columns=columns), pd.DataFrame({column: [0, 2]}))
    assert (fit.info["trials"], fit.log_evidence) == (2, pytest.approx(np.log(0.1)))


def test_a_condition_called_count_identifies_trials_and_gets_no_stand_in():
    def model(trials):
        rsa.observe("answer", rsa.Variable("count", [1, 2]).table / 4, trials, rsa.YesNo())

    fits = {str(n): rsa.fit(model, ANSWERS.assign(count=n)) for n in (1, 2)}
    with pytest.raises(rsa.InputError, match="different data"):
        rsa.compare(fits)
    with pytest.raises(rsa.InputError, match="'count'"):
        fits["2"].predict(ANSWERS)


def test_a_target_column_is_not_taken_for_the_response():
    trials = pd.DataFrame({"item": list("xxx"), "response": list("xyy")})

    def model(trials, **columns):
        rsa.observe("pick", rsa.prior(item, [0.9, 0.1]), trials, columns=columns)

    with pytest.raises(rsa.InputError, match="both 'item' and 'response'"):
        rsa.fit(model, trials)
    assert rsa.fit(lambda t: model(t, response="response"), trials).log_evidence == pytest.approx(np.log(0.009))
    assert rsa.fit(lambda t: model(t, item="item"), trials).log_evidence == pytest.approx(np.log(0.729))


def test_a_model_that_edits_its_table_edits_a_copy():
    def flipping(trials):
        trials["response"] = np.where(trials["response"] == "yes", "no", "yes")
        constant(trials)

    def adding(trials):
        trials["mine"] = 1
        constant(trials)

    assert list(rsa.fit(flipping, ANSWERS).check(by="item").cells["observed"]) == [0.5, 0]
    comparison = rsa.compare({"adding": rsa.fit(adding, ANSWERS), "plain": rsa.fit(constant, ANSWERS)})
    assert list(comparison.table["elpd_diff"]) == [0, 0]


def test_a_model_that_takes_other_tables_is_told_so():
    with pytest.raises(rsa.InputError, match=r"constant.*trials.*heard"):
        rsa.fit(constant, {"heard": ANSWERS})


def test_skipped_rows_are_noticed_whatever_the_index():
    doubled = pd.concat([ANSWERS.assign(block=1), ANSWERS.assign(block=2)])
    assert "3 of the 6 rows" in rsa.fit(lambda t: constant(t[t["block"] == 1]), doubled).notes[0]

    def two(first, second):
        constant(first)
        rsa.observe("again", 0.7, second.iloc[:2], rsa.YesNo())

    (note,) = rsa.fit(two, {"first": ANSWERS, "second": ANSWERS}).notes
    assert "1 of the 3 rows" in note


def test_variables_that_share_a_name_keep_their_own_labels(tmp_path):
    other = rsa.Variable("item", ["z", "y", "x"])

    def model(trials):
        by_item(trials)
        rsa.parameter("spare", dist.Normal(torch.tensor([0.0, 10.0, 20.0]), 1.0), other)
        for name in ("draw", "statistic"):
            pyro.sample(name, dist.Normal(5.0, 1.0))

    rsa.fit(model, ANSWERS, ess=100).save(tmp_path / "fit.nc")
    means = rsa.load(tmp_path / "fit.nc", model, ANSWERS).summary()["mean"]
    np.testing.assert_allclose(
        means[["spare[z]", "spare[y]", "spare[x]", "draw_", "statistic_"]], [0, 10, 20, 5, 5], atol=0.5
    )


def test_priors_are_described_without_numbers_that_were_drawn():
    def model(trials):
        mean = pyro.sample("mean", dist.Normal(0.0, 2.0))
        pyro.sample("own", dist.Normal(mean, 1.0))
        pyro.sample("coin", dist.Bernoulli(0.25))
        pyro.sample("other", dist.Bernoulli(logits=1.0))
        constant(trials)

    assert checked_run(model, ANSWERS).priors() == {
        "mean": "Normal(0, 2)",
        "own": "Normal(…, 1)",
        "coin": "Bernoulli(0.25)",
        "other": "Bernoulli(logits=1)",
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fix": {"rate": [0.1, 0.2, 0.3]}}, "'rate' has the shape"),
        ({"fix": {"rate": ["a", "b"]}}, "finite number"),
        ({"fix": {"kind": 1.5}}, "'kind' cannot be fixed at 1.5"),
        ({"fix": {"kind": -1}}, "'kind' cannot be fixed at -1"),
        ({"priors": {"rate": dist.Beta(torch.ones(3), 1.0)}}, "'rate' has the shape"),
        ({"priors": {"kind": dist.Dirichlet(torch.ones(3))}}, "'kind' has the shape"),
    ],
)
def test_overrides_that_do_not_suit_their_parameter(settings, message):
    def model(trials):
        pyro.sample("kind", dist.Categorical(torch.ones(3)))
        by_item(trials)

    with pytest.raises(rsa.InputError, match=message):
        rsa.fit(model, ANSWERS, **settings)


def test_settings_from_numpy_are_saved(tmp_path):
    rsa.fit(by_item, ANSWERS, fix={"rate": np.array([0.7, 0.7])}, seed=np.int64(1)).save(tmp_path / "fit.nc")
    assert rsa.load(tmp_path / "fit.nc", by_item, ANSWERS).log_evidence == pytest.approx(EVIDENCE)


def test_a_file_and_its_data_frame_are_the_same_data(tmp_path):
    (path := tmp_path / "trials.csv").write_text("time,sure,response\n1.50,TRUE,yes\n,FALSE,no\n2.0,TRUE,yes\n")
    comparison = rsa.compare({"file": rsa.fit(constant, path), "frame": rsa.fit(constant, pd.read_csv(path))})
    assert list(comparison.table["elpd_diff_se"]) == [0, 0]


def test_a_density_is_not_compared_with_a_probability():
    def scored_by(family):
        return rsa.fit(lambda: pyro.sample("seen", family, obs=torch.tensor([0.0, 1.0])))

    with pytest.raises(rsa.InputError, match="different kinds"):
        rsa.compare({"mass": scored_by(dist.Bernoulli(0.5)), "density": scored_by(dist.Normal(0.5, 0.5))})


def test_new_trials_may_have_the_fitted_tables_own_column_names():
    fit = rsa.fit(
        by_item,
        ANSWERS.set_axis(["noun", "key"], axis=1),
        columns={"item": "noun", "response": "key"},
        fix={"rate": [0.2, 0.6]},
    )
    for name in ("noun", "item", "Item"):
        predicted = fit.predict(pd.DataFrame({name: ["y", "x"]}, index=[5, 5]))
        assert list(predicted["item"]) == ["y", "x"]
        assert list(predicted["predicted"]) == pytest.approx([0.6, 0.2])


def test_new_trials_that_the_model_skips_are_not_dropped():
    fit = rsa.fit(lambda trials: constant(trials[trials["item"] != "z"]), ANSWERS)
    predicted = fit.predict(pd.DataFrame({"item": ["y", "z", "x"]}, index=[9, 4, 4]))
    assert list(predicted["item"]) == ["y", "z", "x"]
    np.testing.assert_allclose(predicted["predicted"], [0.7, np.nan, 0.7])


def test_two_held_out_groups_settle_nothing():
    trials = pd.DataFrame({"item": list("xy"), "response": "yes", "count": [20, 30]})
    fits = {str(rate): rsa.fit(by_item, trials, fix={"rate": rate}) for rate in (0.5, 0.9)}
    assert "too few" in rsa.compare(fits, by="item").verdict()
    assert "predicts best" in rsa.compare(fits).verdict()


def test_a_comparison_uses_the_folds_that_were_already_run():
    trials = ANSWERS.assign(participant=list("abc"))
    fits = {name: rsa.fit(constant, trials) for name in "ab"}
    fits["b"].cross_validate(folds=2)
    assert rsa.compare(fits, by="participant").method == "2-fold by participant"


@pytest.mark.parametrize(("rare", "reliable"), [(1, False), (3, False), (40, True), (100, True), (400, True)])
def test_leave_one_out_with_tied_weights(rare, reliable):
    """A discrete posterior gives only a few distinct weights, to which no tail can be fitted."""
    log_likelihood = np.where(np.arange(4000) < rare, -9.0, -0.1)
    stored = xr.Dataset(
        {"log_likelihood": (("chain", "draw", "unit"), log_likelihood[None, :, None]), "count": ("unit", [1])}
    )
    score = leave_one_out(stored, 1)
    assert score.unreliable == (not reliable)
    assert score.elpd == pytest.approx(-np.log(np.exp(-log_likelihood).mean()))


def test_a_held_out_score_that_rests_on_a_few_draws_says_so():
    def pooled(trials):
        rsa.observe("answer", pyro.sample("rate", dist.Beta(1.0, 1.0)), trials, rsa.YesNo())

    apart = pd.DataFrame({"item": list("xxyy"), "response": ["yes", "no"] * 2, "count": [80, 20, 20, 80]})
    assert "2 of 2 left-out units" in rsa.fit(pooled, apart, ess=100).cross_validate("item").caution
    assert not rsa.fit(pooled, apart.assign(count=50), ess=100).cross_validate("item").caution


def test_cells_may_be_sets_and_lists_and_columns_may_be_numbers():
    state = rsa.prior(rsa.Variable("state", [set(), {"a"}, {"a", "b"}]), [0.2, 0.3, 0.5])
    trials = pd.DataFrame({"state": [{"b", "a"}, set()], "clicks": [[1, 2], {"x": 3}]})
    fit = rsa.fit(lambda trials: rsa.observe("pick", state, trials), trials)
    assert fit.log_evidence == pytest.approx(np.log(0.1))
    assert list(fit.predict(trials[["clicks"]])["predicted"]) == pytest.approx([0.2, 0.3, 0.5] * 2)

    number = rsa.prior(rsa.Variable("number", [1, 2]), [0.3, 0.7])
    bets = rsa.fit(lambda trials: rsa.observe("bet", number, trials, rsa.Bets(3.0)), pd.DataFrame({1: [30], 2: [70]}))
    assert list(bets.predict(pd.DataFrame({"block": [1]}))["predicted"]) == pytest.approx([0.3, 0.7])
