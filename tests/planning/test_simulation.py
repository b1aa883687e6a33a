import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from scipy import stats

import rsa_pyro as rsa
from rsa_pyro.data.table import read_table
from rsa_pyro.fitting.model import FunctionModel
from rsa_pyro.report.folder import write_data

DISPLAY = "blue circle|green square|blue square"
word = rsa.Variable("word", ["some", "all"])
state = rsa.Variable("state", ["few", "most", "every"])
CHANCES = np.array([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]])
agent = rsa.prior(state, rsa.tabulate(CHANCES, word, state), given=word)
WORDS = pd.DataFrame({"word": ["some", "all"]})


def test_choices_follow_the_model_and_other_rows_stay():
    design = pd.DataFrame(
        {
            "role": ["speaker", "listener", "salience", "salience", "salience"],
            "objects": DISPLAY,
            "prompt": ["blue circle", "blue", "", "", ""],
            "response": ["", "", *DISPLAY.split("|")],
            "count": [20_000, 20_000, 3, 1, 1],
        }
    )
    simulation = rsa.simulate(rsa.suite.ReferenceGame(), design, fix={"alpha": 1, "lapse": 0})
    counts = simulation.trials.set_index(["role", "response"])["count"]
    assert list(simulation.trials) == list(design)
    assert counts["salience"].tolist() == [3, 1, 1]
    assert counts["speaker"].sum() == counts["listener"].sum() == 20_000
    # The speaker calls the blue circle "blue" with the chance 1/3, and the blue square with 1/2.
    assert stats.binomtest(counts["speaker", "blue"], 20_000, 1 / 3).pvalue > 0.001
    assert stats.binomtest(counts["listener", "blue circle"], 20_000, 1 / (1 + 1 / 2)).pvalue > 0.001
    assert simulation.parameters.to_dict() == {"alpha": 1, "lapse": 0}


def test_a_fit_finds_the_drawn_parameters_and_the_seed_decides():
    model, design = rsa.suite.ReferenceGame(), rsa.planning.reference_trials("blue|green", "circle|square")[:30]
    first, again, other = (rsa.simulate(model, design, participants=50, seed=seed) for seed in (0, 0, 1))
    assert first.trials.equals(again.trials)
    assert not first.parameters.equals(other.parameters)
    assert first.trials.groupby("participant", observed=True).size().tolist() == [30] * 50
    summary = rsa.fit(model, first.trials).summary()
    assert ((summary["mean"] - first.parameters).abs() < 4 * summary["sd"]).all()


def test_participants_take_the_designs_lists_in_turn():
    design = pd.DataFrame({"participant": ["A", "B", "B"], "word": ["some", "all", "some"], "item": [1, 2, 3]})
    trials = rsa.simulate(lambda trials: rsa.observe("guess", agent, trials), design, participants=3).trials
    assert trials["participant"].tolist() == ["1", "2", "2", "3"]
    assert trials["item"].tolist() == [1, 2, 3, 1]
    assert set(trials["response"]) <= set(state)


LONG = WORDS.merge(pd.DataFrame({"state": ["every", "few", "most"]}), how="cross")


@pytest.mark.parametrize(
    ("prediction", "likelihood", "design", "means", "expected"),
    [
        (agent, rsa.YesNo("few"), WORDS, lambda t: t.groupby("word")["response"].mean(), CHANCES[:, 0]),
        (
            agent.at(state="most"),
            rsa.Slider(0.05, limits=(0, 100)),
            WORDS,
            lambda t: t.groupby("word")["response"].mean() / 100,
            CHANCES[:, 1],
        ),
        (agent, rsa.Bets(20), WORDS, lambda t: t.groupby("word")[list(state)].mean() / 100, CHANCES),
        (
            agent,
            rsa.Sliders(30),
            LONG,
            lambda t: t.pivot_table("response", "word", "state")[list(state)],
            CHANCES * 1.03 - 0.01,
        ),
    ],
    ids=["yes-no", "slider", "wide bets", "long sliders"],
)
def test_every_kind_of_response(prediction, likelihood, design, means, expected):
    simulation = rsa.simulate(lambda t: rsa.observe("answer", prediction, t, likelihood), design, participants=3000)
    trials = simulation.trials.astype({"word": str})
    np.testing.assert_allclose(means(trials).loc[list(word)], expected, atol=0.03)


def test_responses_go_in_the_column_that_the_model_declares():
    model = FunctionModel(lambda t: rsa.observe("guess", agent, t), rsa.Columns(("word", "state"), answers=("state",)))
    assert list(rsa.simulate(model, WORDS).trials) == ["word", "state"]


def test_pilot_responses_are_replaced_where_they_stand():
    pilot = WORDS.assign(state="few")
    trials = rsa.simulate(lambda t: rsa.observe("guess", agent, t), pilot, participants=50).trials
    assert list(trials) == ["participant", "word", "state"]
    assert set(trials["state"]) == set(state)


def test_a_mapped_response_leaves_the_right_answers_alone():
    pilot = WORDS.assign(state="few", answer="most")
    trials = rsa.simulate(
        lambda t: rsa.observe("guess", agent, t), pilot, participants=50, columns={"response": "answer"}
    ).trials
    assert set(trials["state"]) == {"few"}
    assert set(trials["response"]) == set(state)


def test_a_participant_keeps_one_latent_kind():
    kind = rsa.Variable("kind", ["low", "high"])
    stubborn = rsa.prior(state, lambda state, kind: state == {"low": "few", "high": "every"}[kind], given=kind)

    def model(trials):
        rsa.observe("guess", stubborn, trials, latent=rsa.prior(kind, [1, 3]), per="participant")

    responses = rsa.simulate(model, WORDS, participants=400).trials.groupby("participant", observed=True)["response"]
    assert (responses.nunique() == 1).all()
    assert stats.binomtest(int((responses.first() == "every").sum()), 400, 0.75).pvalue > 0.001


def test_each_participant_gets_a_varying_parameter():
    design = pd.DataFrame({"role": ["speaker"], "objects": DISPLAY, "prompt": "blue circle", "count": 3000})
    simulation = rsa.simulate(
        rsa.suite.ReferenceGame(),
        design,
        participants=5,
        vary={"alpha": "participant"},
        fix={"alpha": 1, "alpha_sd": 0.7, "lapse": 0},
    )
    said = simulation.trials.query("response == 'blue'")
    alphas = np.exp(0.7 * simulation.parameters[[f"alpha_z[{who}]" for who in said["participant"]]].to_numpy())
    np.testing.assert_allclose(said["count"] / 3000, 1 / (1 + 2**alphas), atol=0.035)


def test_responses_that_two_sites_score_come_from_the_narrower():
    def model(trials):
        rsa.observe("narrow", rsa.prior(state, [0, 0, 1]), trials[trials["word"] == "all"], lapse=1e-9)
        rsa.observe("wide", rsa.prior(state, [5, 3, 2]), trials)

    simulation = rsa.simulate(model, WORDS, participants=2000)
    shares = pd.crosstab(simulation.trials["word"], simulation.trials["response"], normalize="index")
    np.testing.assert_allclose(shares.loc[list(word), list(state)], [[0.5, 0.3, 0.2], [0, 0, 1]], atol=0.04)
    assert "2,000 of the 4,000 responses at 'wide'" in simulation.notes[0]
    for plan in (rsa.design, rsa.recover):
        with pytest.raises(rsa.ModelError, match="Give each its own rows"):
            plan({"one": model, "two": model}, WORDS)


def test_choices_are_independent_of_their_place_in_the_table():
    trials = rsa.simulate(lambda t: rsa.observe("guess", agent, t), WORDS, participants=3000).trials
    first, second = (trials["response"][trials["word"] == each].to_numpy() for each in word)
    for one, other in ((first, second), (first[1:], first[:-1]), (first, np.arange(3000) // 1000)):
        assert stats.chi2_contingency(pd.crosstab(one, other)).pvalue > 0.001


def generics():
    """Two sentences about each of 300 properties, with blank ratings."""
    kinds = pd.DataFrame({"property": [f"p{n}" for n in range(300)]}).merge(
        pd.DataFrame({"category": ["feps", "wugs", "other"], "count": [3, 3, 20]}), how="cross"
    )
    return {"trials": kinds[kinds["category"] != "other"].assign(count=1), "priors": kinds.assign(prevalence="")}


def test_generics_follow_the_article():
    values = {"phi": 0.4, "prevalence_mean": 0.5, "prevalence_concentration": 6, "alpha": 2}
    values |= {"referent_mean": 0.3, "referent_concentration": 20}
    simulation = rsa.simulate(rsa.suite.Generalization(), generics(), fix=values)
    ratings = simulation.tables["priors"]
    is_other, absent = ratings["category"] == "other", stats.beta(1, 100)

    def cdf(x):
        return 0.4 * stats.beta(3, 3).cdf(x) + 0.6 * absent.cdf(x)

    assert stats.kstest(ratings["prevalence"][is_other], cdf).pvalue > 0.001
    assert stats.kstest(ratings["prevalence"][~is_other], stats.beta(6, 14).cdf).pvalue > 0.001
    edges = np.array([0, 0.01, *np.arange(1, 20) / 20, 0.99, 1])
    truth = ((edges[1:] + edges[:-1]) / 2 - 0.005) / 0.99
    yes = np.diff(stats.beta(6, 14).cdf(edges)) @ (truth**2 / (truth**2 + (np.diff(cdf(edges)) @ truth) ** 2))
    judged = simulation.tables["trials"]
    assert stats.binomtest(int(judged["response"] @ judged["count"]), 600, yes).pvalue > 0.001


@pytest.mark.parametrize(
    ("options", "message"), [({"semantics": "regression"}, "State what it depends on"), ({"percent": True}, "rescales")]
)
def test_generics_that_cannot_be_simulated_say_what_to_do(options, message):
    tables = {name: pd.read_csv(path) for name, path in rsa.suite.Generalization.example().data.items()}
    tables["priors"]["prevalence"] *= 100 if "percent" in options else 1
    with pytest.raises(rsa.ModelError, match=message):
        rsa.simulate(rsa.suite.Generalization(**options), tables)


def recodes(trials):
    swapped = trials["response"].astype(str).replace({"few": "every", "every": "few"})
    rsa.observe("guess", agent, trials.assign(response=swapped))


def looks_at_responses(trials):
    rsa.observe("guess", agent, trials, lapse=float((trials["response"] == "few").mean()))


def scores_twice(trials):
    rsa.observe("one", agent, trials)
    rsa.observe("two", agent, trials)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (recodes, "changes responses before"),
        (looks_at_responses, "depends on the table's responses"),
        (scores_twice, "one response twice"),
        (lambda trials: rsa.observe("guess", agent, trials[["word"]]), "all their columns"),
        (lambda trials: pyro.sample("x", dist.Normal(0, 1), obs=torch.zeros(())), "nothing to simulate"),
    ],
)
def test_a_model_that_would_be_simulated_wrongly_is_refused(model, message):
    with pytest.raises(rsa.InputError, match=message):
        rsa.simulate(model, WORDS, participants=50)


def test_bad_settings_are_named():
    model, design = rsa.suite.ReferenceGame(), rsa.suite.ReferenceGame.example().data
    with pytest.raises(rsa.InputError, match="Did you mean 'alpha'"):
        rsa.simulate(model, design, fix={"alpah": 1})
    with pytest.raises(rsa.InputError, match="participants must be"):
        rsa.simulate(model, design, participants=0)
    with pytest.raises(rsa.TooLargeError):
        rsa.simulate(model, design, participants=10**12)


def test_labels_like_formulas_are_written_as_text_and_read_back(tmp_path):
    frame = pd.DataFrame({"word": ["=1+1", "-er", "plain"], "count": [1, 2, 3]})
    assert read_table(write_data(frame, tmp_path / "odd"))["word"].tolist() == frame["word"].tolist()
    assert write_data(frame[2:], tmp_path / "plain").suffix == ".csv"
