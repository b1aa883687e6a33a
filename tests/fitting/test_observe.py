"""Each likelihood against SciPy, and the messages for rows that cannot be scored."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy import special, stats

import rsa_pyro as rsa

item = rsa.Variable("item", ["a", "b"])
price = rsa.Variable("price", [1, 2.5, 10])
P = {"a": np.array([0.2, 0.3, 0.5]), "b": np.array([0.0, 0.6, 0.4])}
agent = rsa.prior(price, {name: list(row) for name, row in P.items()}, given=item)


def score(*args, **kwargs):
    trace = pyro.poutine.trace(lambda: rsa.observe("site", *args, **kwargs)).get_trace()
    return float(trace.log_prob_sum())


def fixed_fit(trials, *args, **kwargs):
    return rsa.fit(lambda trials: rsa.observe("site", args[0], trials, *args[1:], **kwargs), trials)


def test_choices_sum_over_trials_with_unequal_totals():
    trials = pd.DataFrame({"item": ["a", "a", "b", "b"], "price": [1, 10, 2.5, 1], "count": [3, 1, 7, 0]})
    assert score(agent, trials) == pytest.approx(3 * np.log(0.2) + np.log(0.5) + 7 * np.log(0.6))
    lapsing = 3 * np.log(0.7 * 0.2 + 0.1) + np.log(0.7 * 0.5 + 0.1) + 7 * np.log(0.7 * 0.6 + 0.1)
    assert score(agent, trials, lapse=0.3) == pytest.approx(lapsing)


def test_labels_forgive_case_and_decimal_commas_and_columns_can_be_mapped():
    trials = pd.DataFrame({"Item": ["A", "b"], "answer": ["1,0", "2,5"]})
    assert score(agent, trials, columns={"price": "answer"}) == pytest.approx(np.log(0.2 * 0.6))


def test_labels_that_look_missing_or_numeric_stay_text(tmp_path):
    odd = rsa.Variable("word", ["NA", "None", "007", "7", "<b>"])
    (tmp_path / "t.csv").write_text("word,count\nNA,1\nNone,2\n007,3\n7,4\n<b>,5\n")
    fit = fixed_fit(tmp_path / "t.csv", rsa.prior(odd, [1, 2, 3, 4, 5]))
    assert fit.log_evidence == pytest.approx(sum(k * np.log(k / 15) for k in range(1, 6)))
    assert list(fit.check().cells["option"]) == list(odd)


def test_yes_no_from_a_probability_or_a_label():
    trials = pd.DataFrame({"item": ["a", "a", "b"], "response": ["Yes", "0", "TRUE"]})
    expected = np.log(0.5 * 0.5 * 0.4)
    assert score(agent.at(price=10), trials, rsa.YesNo()) == pytest.approx(expected)
    assert score(agent, trials, rsa.YesNo(yes=10)) == pytest.approx(expected)
    assert score(agent, trials, rsa.YesNo(yes=10), lapse=0.5) == pytest.approx(np.log(0.5 * 0.5 * 0.45))


def test_a_tiny_chance_of_no_is_kept():
    sure = rsa.prior(item, [1, 1e-30])
    assert score(sure, pd.DataFrame({"response": ["no"]}), rsa.YesNo(yes="a")) == pytest.approx(np.log(1e-30))


def test_slider_puts_the_tails_on_its_ends():
    trials = pd.DataFrame({"item": ["a", "a", "a", "b", "b"], "response": [0, 35, 70, 100, 20]})
    a, b = stats.norm(0.5, 0.3), stats.norm(0.4, 0.3)
    expected = a.logcdf(0) + a.logpdf(0.35) + a.logpdf(0.7) + b.logsf(1) + b.logpdf(0.2)
    slider = rsa.Slider(0.3, limits=(0, 100))
    assert score(agent.at(price=10), trials, slider) == pytest.approx(expected)
    fit = fixed_fit(trials, agent.at(price=10), slider)
    assert fit.loo().elpd == pytest.approx(expected)
    censored_mean = b.expect(lambda x: x, lb=0, ub=1) + b.sf(1)
    cell = fit.check().cells.iloc[1]
    assert cell[["observed", "predicted"]].tolist() == pytest.approx([60, 100 * censored_mean], abs=1e-4)
    assert 0 <= cell["replicated_low"] < cell["predicted"] < cell["replicated_high"] <= 100
    assert fit.predict(trials.tail(1))["predicted"].item() == pytest.approx(100 * censored_mean)
    longer = fixed_fit(trials, agent.at(price=10), rsa.Slider(0.3, limits=(0, 200)))
    with pytest.raises(rsa.InputError, match="different kinds of response"):
        rsa.compare({"short": fit, "long": longer})


WIDE = pd.DataFrame({"item": ["a", "a", "b"], "1": [10, 0, 0], "2.5": [40, 100, 50], "10": [50, 0, 50]})
LONG = WIDE.reset_index(names="trial").melt(["trial", "item"], var_name="price", value_name="response")


@pytest.mark.parametrize(("trials", "column"), [(WIDE, "2.5"), (LONG, "response")], ids=["wide", "long"])
def test_a_trial_with_a_gap_is_skipped_whole(trials, column):
    gapped = trials.assign(**{column: trials[column].mask(trials.index == 0)})
    with pytest.raises(rsa.InputError, match="skip_empty=True"):
        score(agent, gapped, rsa.Bets(4.0))
    fit = rsa.fit(lambda trials: rsa.observe("bet", agent, trials, rsa.Bets(4.0), skip_empty=True), gapped)
    assert fit.log_evidence == pytest.approx(score(agent, WIDE[1:], rsa.Bets(4.0)))
    assert fit.notes == ["bet: skipped 1 of 3 trials for an empty response; the first is the DataFrame, index 0."]


@pytest.mark.parametrize("trials", [WIDE, LONG], ids=["wide", "long"])
def test_bets_are_dirichlet_multinomial(trials):
    expected = sum(stats.dirichlet_multinomial.logpmf(row, 4 * P["a"], 100) for row in ([10, 40, 50], [0, 100, 0]))
    expected += stats.dirichlet_multinomial.logpmf([50, 50], 4 * P["b"][1:], 100)
    assert score(agent, trials, rsa.Bets(4.0)) == pytest.approx(expected)
    assert fixed_fit(trials, agent, rsa.Bets(4.0)).info["trials"] == 3


@pytest.mark.parametrize("trials", [WIDE, LONG], ids=["wide", "long"])
def test_normalised_sliders_are_dirichlet(trials):
    smoothed = (WIDE[["1", "2.5", "10"]].to_numpy() / 100 + 0.01) / 1.03
    shapes = [6 * (0.7 * P[name] + 0.1) for name in WIDE["item"]]
    expected = sum(map(stats.dirichlet.logpdf, smoothed, shapes))
    assert score(agent, trials, rsa.Sliders(6.0), lapse=0.3) == pytest.approx(expected)
    assert fixed_fit(trials, agent, rsa.Sliders(6.0), lapse=0.3).loo().elpd == pytest.approx(expected)


def test_options_that_a_context_lacks_take_no_share():
    thing = rsa.Variable("thing", {"a": ["x", "y"], "b": ["x", "y", "z"]}, within=item)
    flat = rsa.uniform(thing)
    choices = pd.DataFrame({"item": ["a", "b"], "thing": ["y", "z"]})
    assert score(flat, choices, lapse=0.4) == pytest.approx(np.log(1 / 6))
    sliders = pd.DataFrame({"item": ["a", "b"], "x": [0.3, 0.2], "y": [0.7, 0.3], "z": [np.nan, 0.5]})
    expected = stats.dirichlet.logpdf(np.array([0.31, 0.71]) / 1.02, [3, 3])
    expected += stats.dirichlet.logpdf(np.array([0.21, 0.31, 0.51]) / 1.03, [2, 2, 2])
    assert score(flat, sliders, rsa.Sliders(6.0)) == pytest.approx(expected)
    with pytest.raises(rsa.InputError, match=r"index 0.*'z' is not an option in this trial"):
        score(flat, choices.assign(thing="z"))


def test_a_shared_latent_is_summed_out_for_each_group():
    trials = pd.DataFrame({"participant": list("pppqq"), "price": [1, 10, 10, 2.5, 10]})
    shared = {"latent": rsa.prior(item, [0.3, 0.7]), "per": "participant"}
    joint = np.array([[0.3 * 0.2 * 0.5**2, 0], [0.3 * 0.3 * 0.5, 0.7 * 0.6 * 0.4]])
    assert score(agent, trials, **shared) == pytest.approx(np.log(joint.sum(1)).sum())
    fit = fixed_fit(trials, agent, **shared)
    np.testing.assert_allclose(fit.latent().loc[["p", "q"]], joint / joint.sum(1, keepdims=True))
    assert fit.loo().size == 2
    # Predictions must not peek at the responses.
    np.testing.assert_allclose(fit.check(by=[]).cells["predicted"], 0.3 * P["a"] + 0.7 * P["b"], rtol=1e-6)


def test_observe_broadcasts_over_a_batch_of_parameters():
    trials = pd.DataFrame({"item": ["a", "b"], "price": [1, 1]})
    lapse = torch.tensor([0.3, 0.6], dtype=torch.float64)
    site = pyro.poutine.trace(lambda: rsa.observe("site", agent, trials, lapse=lapse)).get_trace().nodes["site"]
    expected = ((0.2 * (1 - lapse) + lapse / 3) * lapse / 3).log()
    np.testing.assert_allclose(site["fn"].log_prob(site["value"]), expected)


def test_simulated_bets_and_sliders_have_the_right_spread():
    trials = pd.concat([WIDE.iloc[:1]] * 20, ignore_index=True)
    first = {"first": lambda t: t["response"][t["price"] == 1].mean()}
    check = fixed_fit(trials, agent, rsa.Bets(4.0)).check(statistics=first)
    observed, simulated = check.simulated["first"]
    sd = np.sqrt(stats.betabinom(100, 0.8, 3.2).var() / 20)
    assert observed == 10
    assert simulated.mean() == pytest.approx(20, abs=4 * sd / np.sqrt(len(simulated)))
    assert simulated.std() == pytest.approx(sd, rel=0.15)
    cell = check.cells.iloc[0]
    assert 100 * (cell["replicated_high"] - cell["replicated_low"]) == pytest.approx(
        2 * special.ndtri(0.975) * sd, rel=0.1
    )


@pytest.mark.parametrize(
    ("trials", "likelihood", "message"),
    [
        ({"item": ["a", "c"], "price": [1, 1]}, None, r"index 1, column 'item': 'c' is not a value of 'item'"),
        ({"item": ["a", ""], "price": [1, 1]}, None, r"index 1.*an empty cell"),
        ({"price": [1]}, None, r"no column 'item'.*listener's prior"),
        ({"item": ["a"], "price": [1], "count": [-1]}, None, r"is not a count"),
        ({"item": ["a", "b"], "price": [1, 1]}, None, r"index 1: the model gives this response probability 0.*lapse"),
        ({"item": ["a"], "response": ["maybe"]}, rsa.YesNo(yes=1), r"neither yes nor no"),
        (WIDE.assign(**{"1": 5}), rsa.Bets(2.0), r"index 0: the bets do not add up to 100"),
        (LONG.iloc[1:], rsa.Bets(2.0), r"lacks a row"),
        (LONG.drop(columns="trial"), rsa.Bets(2.0), r"comes twice in one trial"),
        (WIDE.assign(**{"1": 0, "2.5": 0, "10": 0}), rsa.Sliders(2.0), r"every slider is at 0"),
        ({"item": ["a"], "price": [1], "count": [0]}, None, r"observes no trial"),
    ],
)
def test_bad_rows_are_named(trials, likelihood, message):
    with pytest.raises(rsa.InputError, match=message):
        fixed_fit(pd.DataFrame(trials), agent, likelihood)
