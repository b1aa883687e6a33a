"""Tables, scales and reports as a lab has and wants them."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import integrate, special, stats

import rsa_pyro as rsa
from rsa_pyro.cli import main

word = rsa.Variable("word", ["might", "must"])
chance = rsa.Variable("chance", [0.25, 0.5, 1])


def picking(option):
    return lambda trials: rsa.observe("pick", rsa.prior(option, range(1, option.size + 1)), trials)


@pytest.mark.parametrize(
    ("option", "right", "given"), [(word, "might", "Must"), (chance, "0,25", "0,5"), (chance, 0.25, "1.0")]
)
def test_the_right_answer_never_passes_for_a_response_that_is_spelled_differently(option, right, given):
    with pytest.raises(rsa.InputError, match="and they differ"):
        rsa.fit(picking(option), pd.DataFrame({option.name: [right], "response": [given]}))


@pytest.mark.parametrize("own", ["", None, "MUST"])
def test_a_column_that_is_empty_in_this_task_or_agrees_is_no_conflict(own):
    fit = rsa.fit(picking(word), pd.DataFrame({"word": [own], "response": ["must"]}))
    assert fit.log_evidence == pytest.approx(np.log(2 / 3))


def test_an_unknown_number_is_not_taken_for_a_typo():
    with pytest.raises(rsa.InputError, match=r"Add it to that Variable, which has 0.25, 0.5, 1\."):
        rsa.fit(picking(chance), pd.DataFrame({"chance": [0.6]}))


@pytest.mark.parametrize(
    ("select", "error", "message"),
    [
        (lambda t: t.task == "a", rsa.ModelError, "'task'.*spells 'Task'"),
        (lambda t: t["task"] == "a", rsa.ModelError, "'task'.*spells 'Task'"),
        (lambda t: t["rt"] > 200, rsa.ModelError, "numbers="),
        (lambda t: {}["task"], KeyError, "task"),
    ],
)
def test_a_filter_that_trips_over_the_file_says_what_to_do(tmp_path, select, error, message):
    (tmp_path / "export.csv").write_text("Task;rt;word\na;300,5;must\n")
    with pytest.raises(error, match=message):
        rsa.fit(lambda trials: picking(word)(trials[select(trials)]), tmp_path / "export.csv")


def test_a_lexicon_may_mix_sets_and_tables():
    slope = torch.tensor(0.8, dtype=torch.float64, requires_grad=True)
    meaning = rsa.tabulate({"might": chance * slope, "must": {1}}, word, chance).to_tensor(word, chance)
    np.testing.assert_allclose(meaning.detach(), [[0.2, 0.4, 0.8], [0, 0, 1]])
    assert torch.autograd.grad(meaning.sum(), slope)[0] == pytest.approx(1.75)
    other = rsa.Variable("other", [1, 2, 3])
    lifted = rsa.tabulate({"might": other, "must": {1}}, word, chance)
    assert lifted.at(word="might", chance=0.5).tensor.tolist() == [1, 2, 3]


def likert_masses(position, noise, points):
    edges = np.array([-np.inf, *(np.arange(points - 1) + 0.5) / (points - 1), np.inf])
    return np.diff(stats.norm.cdf(edges, position, noise))


def test_likert_ratings_match_quadrature():
    counts = np.array([2, 0, 5, 9, 4])
    trials = pd.DataFrame({"response": [-2, -1, 0, 1, 2], "count": counts})

    def model(trials):
        position = pyro.sample("position", dist.Uniform(0.0, 1.0))
        rsa.observe("rating", position, trials, rsa.Likert(0.3, limits=(-2, 2)))

    def integral(weight):
        return integrate.quad(lambda p: weight(p) * np.prod(likert_masses(p, 0.3, 5) ** counts), 0, 1, epsabs=0)[0]

    fit, evidence = rsa.fit(model, trials), integral(lambda p: 1)
    assert fit.log_evidence == pytest.approx(np.log(evidence), abs=0.03)
    cell = fit.check().cells.iloc[0]
    assert cell["observed"] == pytest.approx(13 / 20)
    expected = integral(lambda p: likert_masses(p, 0.3, 5) @ np.arange(-2, 3)) / evidence
    assert cell["predicted"] == pytest.approx(expected, abs=0.03)
    simulated = rsa.simulate(model, trials).tables["trials"]["response"]
    assert set(simulated.astype(str)) <= {"-2", "-1", "0", "1", "2"}
    with pytest.raises(rsa.InputError, match="whole number from -2 to 2"):
        rsa.fit(model, pd.DataFrame({"response": [0.5]}))


@pytest.mark.parametrize("points", [2, 7])
def test_likert_samples_follow_its_masses(points):
    values = {"prediction": np.full(40_000, 0.7), "noise": np.array(0.25)}
    drawn = rsa.Likert(0.25, limits=(1, points)).sample(values, np.random.default_rng(0)).astype(int)
    np.testing.assert_allclose(np.bincount(drawn)[1:] / len(drawn), likert_masses(0.7, 0.25, points), atol=0.01)


@pytest.mark.parametrize(("position", "rating"), [(0.0, 6), (1.0, 2)])
def test_a_far_likert_rating_keeps_its_probability(position, rating):
    fit = rsa.fit(lambda t: rsa.observe("r", position, t, rsa.Likert(0.01)), pd.DataFrame({"response": [rating]}))
    assert fit.log_evidence == pytest.approx(stats.norm.logcdf(-75))


def endorsing(trials):
    rate = pyro.sample("rate", dist.Beta(2.0, 2.0))
    rsa.observe("answer", rate, trials, rsa.YesNo(), lapse=pyro.sample("lapse", dist.Beta(1.0, 9.0)))


ANSWERS = pd.DataFrame({"participant": list("abcdef"), "response": ["yes", "no"] * 3})


@pytest.mark.slow
def test_individuals_do_not_crowd_out_the_population():
    fit = rsa.fit(endorsing, ANSWERS, vary={"rate": "participant"}, ess=200)
    assert list(fit.overview().index) == ["rate", "rate_sd", "lapse", *(f"rate_each[{who}]" for who in "abcdef")]
    assert "rate_z[a]" in fit.summary().index
    assert "rate_z" not in repr(fit)
    assert len(fit.plot("rate_each").axes) == 1


@pytest.mark.slow
def test_python_writes_the_folder_that_the_commands_read(tmp_path):
    fits = {f"rate-{n}": rsa.fit(endorsing, ANSWERS, fix={"rate": n / 10}, ess=200) for n in (1, 5)}
    assert "rate-5" in rsa.write_report(fits, tmp_path).read_text()
    main(["compare", str(tmp_path / "rate-1"), str(tmp_path / "rate-5")], standalone_mode=False)
    with pytest.raises(rsa.InputError, match="already holds"):
        rsa.write_report(fits["rate-1"], tmp_path)
    rsa.write_report(rsa.load(tmp_path / "rate-5"), tmp_path, force=True)
    assert rsa.load(tmp_path).log_evidence == fits["rate-5"].log_evidence


@pytest.mark.slow
def test_trials_that_name_nobody_are_predicted_for_someone_new():
    trials = pd.DataFrame({"participant": [1, 2, 10] * 2, "response": list("yyynnn"), "count": [19, 2, 15, 1, 18, 5]})
    fit = rsa.fit(endorsing, trials, vary={"rate": "participant"}, fix={"lapse": 0})
    draws = fit.draws()
    scores = np.random.default_rng(0).standard_normal((100, len(draws)))
    people = special.expit(special.logit(draws["rate"].to_numpy()) + draws["rate_sd"].to_numpy() * scores)
    new = fit.predict(pd.DataFrame({"item": ["new"]})).iloc[0]
    expected = [people.mean(), *np.quantile(people, [0.025, 0.975])]
    assert new[["predicted", "predicted_low", "predicted_high"]].tolist() == pytest.approx(expected, abs=0.03)
    known = fit.predict(pd.DataFrame({"participant": [2]}))
    assert known["predicted"].item() == pytest.approx(draws["rate_each[2]"].mean(), abs=0.005)
    with pytest.raises(rsa.InputError, match="leave out the column"):
        fit.predict(pd.DataFrame({"participant": [3]}))


def test_one_trial_and_no_parameter_print_plainly():
    fits = {str(rate): rsa.fit(endorsing, ANSWERS[:1], fix={"rate": rate, "lapse": 0}) for rate in (0.9, 0.001)}
    assert "No parameter is free" in repr(fits["0.9"])
    assert rsa.compare(fits).verdict().startswith("One left-out unit cannot tell")


def test_a_grid_too_fine_for_memory_is_refused_at_once():
    with pytest.raises(rsa.TooLargeError, match="coarser grid"):
        rsa.Variable("height", range(10**13))
