import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest

import rsa_pyro as rsa
from rsa_pyro.suite import ReferenceGame

EXAMPLE = ReferenceGame.example()
COUNTS = pd.read_csv(EXAMPLE.data, keep_default_na=False)


def example_fit(**settings):
    return rsa.fit(ReferenceGame(**EXAMPLE.options), EXAMPLE.data, priors=EXAMPLE.priors, fix=EXAMPLE.fix, **settings)


def evidence(trials, model=None, alpha=2.0, lapse=0.1, **fix):
    return rsa.fit(model or ReferenceGame(), trials, fix={"alpha": alpha, "lapse": lapse, **fix}).log_evidence


def test_the_example_matches_the_reference_values():
    fit = example_fit()
    assert fit.summary().loc["alpha", "mean"] == pytest.approx(2.64, abs=0.03)
    assert fit.summary().loc["c", "mean"] == pytest.approx(0.157, abs=0.01)
    assert fit.log_evidence == pytest.approx(-440.15, abs=0.2)


@pytest.mark.slow
def test_pyros_own_nuts_agrees():
    ours, theirs = example_fit().summary(), example_fit(sampler="nuts", ess=400).summary()
    error = ours["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / theirs["ess_bulk"])
    assert ((ours["mean"] - theirs["mean"]).abs() < 4 * error).all()
    np.testing.assert_allclose(theirs["sd"], ours["sd"], rtol=0.15)


def by_loops(objects, words, depth, alpha, cost, salience):
    """The speaker and the listener with a row for each object on display, twins apart."""

    def normalised(table, axis):
        total = table.sum(axis, keepdims=True)
        return np.divide(table, total, out=np.zeros_like(table), where=total > 0)

    listener = normalised(np.array([[float(word in thing.split()) for word in words] for thing in objects]), 0)
    for _ in range(depth):
        speaker = normalised(listener**alpha * np.exp(-alpha * cost * (np.array(words) == "f0")), 1)
        listener = normalised(speaker, 0)
    return speaker, normalised(speaker * np.array(salience)[:, None], 0)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_random_displays_of_unequal_size_match_plain_arrays(depth):
    rng, rows, expected = np.random.default_rng(depth), [], 0.0
    for size in [2, 3, 3, 4, 5, 6]:
        objects = [f"f{rng.integers(2) * (n > 0)} g{rng.integers(3)}" for n in range(size)]
        words, salience = sorted({word for thing in objects for word in thing.split()}), rng.integers(1, 9, size)
        speaker, listener = by_loops(objects, words, depth, 2.0, 0.3, salience)
        shown = {"objects": "|".join(objects), "salience": "|".join(map(str, salience))}
        thing, word = rng.integers(size), rng.integers(len(words))
        rows.append({"role": "speaker", "prompt": objects[thing], "response": words[word], **shown})
        rows.append({"role": "listener", "prompt": words[word], "response": objects[thing], **shown})
        twins = np.array(objects) == objects[thing]
        expected += np.log(0.9 * speaker[thing, word] + 0.1 / len(words))
        expected += np.log((0.9 * listener[twins, word] + 0.1 / size).sum())
    assert evidence(pd.DataFrame(rows), ReferenceGame(depth=depth, cost={"c": ["f0"]}), c=0.3) == pytest.approx(
        expected
    )


def test_case_spacing_and_order_make_no_difference():
    messy = COUNTS.assign(role=COUNTS["role"].str.title(), response=COUNTS["response"].str.upper())
    messy.loc[::2, "objects"] = "Square blue | circle  blue|green square"
    assert evidence(messy.iloc[::-1]) == pytest.approx(evidence(COUNTS))


def test_labels_keep_their_spelling():
    trials = pd.DataFrame(
        {"role": ["listener"], "objects": "NA 007|None 007|A|a", "prompt": "007", "response": "na 007"}
    )
    cells = rsa.fit(ReferenceGame(depth=0), trials, fix={"lapse": 0}).check().cells
    assert dict(zip(cells["option"], cells["predicted"], strict=True)) == {
        "A": 0,
        "NA 007": 0.5,
        "None 007": 0.5,
        "a": 0,
    }


def test_an_object_that_nobody_picked_stays_possible():
    fit = rsa.fit(ReferenceGame(), COUNTS.iloc[:-1], fix={"alpha": 1, "lapse": 0})
    asked = fit.predict(COUNTS.iloc[6:7].drop(columns="response")).set_index("option")["predicted"]
    assert asked["blue square"] == pytest.approx(0.5 / 2 / (0.5 / 2 + 71 / 3))
    assert "nobody picked" in fit.notes[0]


def test_prediction_for_a_display_that_was_not_in_the_data():
    fit = rsa.fit(ReferenceGame(), COUNTS, fix={"alpha": 1, "lapse": 0})
    new = pd.DataFrame({"role": ["listener"], "objects": "hat|hat scarf", "prompt": "hat"})
    assert fit.predict(new).set_index("option")["predicted"].to_dict() == pytest.approx(
        {"hat": 0.75, "hat scarf": 0.25}
    )


def test_the_fitted_table_without_its_responses_can_be_predicted():
    fit = rsa.fit(ReferenceGame(), COUNTS, fix={"alpha": 1, "lapse": 0})
    predicted = fit.predict(COUNTS.drop(columns="response"))
    assert list(predicted["predicted"].isna()) == list(predicted["role"] == "salience")
    assert set(predicted["predicted"].dropna().round(5)) == set(fit.check().cells["predicted"].round(5))


@pytest.mark.parametrize(
    ("row", "change", "message"),
    [
        (2, {"role": "speakr"}, "index 2, column 'role'"),
        (2, {"objects": "blue circle;green square"}, "index 2.*is not a display"),
        (2, {"prompt": "green sqare"}, "index 2, column 'prompt'.*Did you mean 'green square'"),
        (7, {"response": "blue"}, "index 7, column 'response'"),
        (11, {"response": "red square"}, "index 11, column 'response'"),
        (7, {"response": "green square"}, "index 7: the model gives this response probability 0.*lapse"),
        (7, {"prompt": "red", "utterances": "red|blue"}, "index 7: .* has no possible response"),
        (7, {"salience": "1|2"}, "index 7.*one weight for each object"),
    ],
)
def test_bad_rows_are_named(row, change, message):
    trials = COUNTS.assign(utterances="", salience="")
    trials.loc[row, list(change)] = list(change.values())
    with pytest.raises(rsa.InputError, match=message):
        evidence(trials, lapse=0)


def test_bets_recover_their_parameters():
    thing, word = (
        rsa.Variable("object", ["blue square", "blue circle", "green square"]),
        rsa.Variable("word", ["blue", "green", "square", "circle"]),
    )
    literal = rsa.LiteralListener(
        rsa.tabulate(lambda word, object: word in object, word, thing), hears=word, prior=thing
    )
    rng = np.random.default_rng(0)
    # At alpha = 2 the listener who hears "blue" gives the square 0.5 / (0.5 + 0.2).
    on_square = rng.binomial(100, rng.beta(8 * 5 / 7, 8 * 2 / 7, 300))
    bets = pd.DataFrame({"word": "blue", "blue square": on_square, "blue circle": 100 - on_square, "green square": 0})

    def model(trials):
        listener = rsa.recurse(literal, 1, prior=thing, alpha=pyro.sample("alpha", dist.LogNormal(0.5, 1.0)))
        rsa.observe("bet", listener, trials, rsa.Bets(pyro.sample("concentration", dist.LogNormal(2.0, 1.5))))

    summary = rsa.fit(model, bets, ess=400).summary()
    assert ((summary["mean"] - [2, 8]).abs() < 3 * summary["sd"]).all()
    assert (summary["sd"] < [0.15, 1]).all()


@pytest.mark.slow
def test_the_published_analyses_hold(real_data, run_analysis, tmp_path):
    run_analysis("reference_games", "--out", tmp_path)
    assert set(pd.read_csv(tmp_path / "results.csv")["verdict"]) == {"ok"}
