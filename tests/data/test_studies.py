"""Each loader against counts and statistics that were published, or computed separately from the authors' files."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import optimize, special, stats

from rsa_pyro import datasets

pytestmark = pytest.mark.usefixtures("real_data")


def test_frank2016_reproduces_the_published_correlation():
    choices = datasets.frank2016().choices
    assert len(choices) == 57
    predicted = []
    for _, rows in choices.groupby(["experiment", "condition"], sort=False):
        first = rows.iloc[0]
        assert "|".join(rows["response"]) == first["objects"]
        assert rows["count"].sum() == first["n"]
        assert rows["salience"].to_numpy() == approx(rows["salience_count"] / rows["salience_count"].sum())
        words = first["utterances"].split("|")
        true = np.array([[word in face.split() for word in words] for face in rows["response"]])
        literal = true / true.sum(axis=0)
        speaker = literal / np.where(true.any(axis=1), literal.sum(axis=1), 1)[:, None]
        listener = rows["salience"] * speaker[:, words.index(first["prompt"])]
        predicted.extend(listener / listener.sum())
    assert np.corrcoef(predicted, choices["count"] / choices["n"])[0, 1] == approx(0.86, abs=0.005)


def test_franke2016():
    study = datasets.franke2016()
    trials = study.trials
    assert trials.groupby("role")["participant"].nunique().to_dict() == {"listener": 51, "salience": 129, "speaker": 50}
    assert trials["role"].value_counts().to_dict() == {"listener": 51 * 66, "salience": 3345, "speaker": 50 * 66}
    assert not any(word in name.lower() for name in trials for word in ("answer", "age", "gender", "language"))
    hits = (trials["response_type"] == "target").groupby([trials["role"], trials["condition"]]).mean()
    cells = [(role, condition) for role in ("listener", "speaker") for condition in ("simple", "complex")]
    assert hits[cells].tolist() == approx([0.768, 0.572, 0.818, 0.527], abs=0.001)
    assert study.salience.query("condition == 'simple'")["share"].tolist() == approx([0.340, 0.253, 0.407], abs=0.001)
    for row in trials.itertuples():
        shown, word = (row.prompt, row.response) if row.role == "speaker" else (row.response, row.prompt)
        assert shown in row.objects.split("|")
        if row.response_type == "target":
            assert word in shown.split()


def test_kao2014():
    study = datasets.kao2014()
    tables = study.price_prior, study.affect_prior, study.interpretation, study.affect
    assert [len(table) for table in tables] == [30 * 3 * 10, 29 * 15, 120 * 15 * 10, 160 * 30]
    assert all(set(table["item"]) == {"electric kettle", "laptop", "watch"} for table in tables)
    kettle = study.price_prior.groupby(["item", "price"])["rating"].mean()["electric kettle"]
    assert kettle[[50, 51, 10000]].tolist() == approx([0.4205, 0.3865, 0.0083], abs=1e-4)
    laptop = study.affect_prior.query("item == 'laptop'")
    affect = laptop["affect"].groupby(laptop["price"] // 10 * 10).mean()
    assert affect[[50, 500, 1000]].tolist() == approx([0.0393, 0.3779, 0.6281], abs=1e-4)
    means = study.interpretation.groupby(["item", "utterance", "price"])["rating"].mean()
    bias = pd.Series({(item, u): means[item, u, u] - means[item, u, u ^ 1] for item, u, _ in means.index})
    is_sharp = bias.index.get_level_values(1) % 10 == 1
    assert stats.f_oneway(bias[is_sharp], bias[~is_sharp]).statistic == approx(18.94, abs=0.01)


def test_degen2020():
    study = datasets.degen2020()
    assert [len(study.colour_size), len(study.typicality), len(study.nominal)] == [2082, 1827, 1871]
    assert [study.colour_size["participant"].nunique(), study.nominal["participant"].nunique()] == [64, 62]
    displays = study.colour_size.groupby("condition")["objects"].first()
    assert len(displays) == 18
    assert displays["size31"] == "size color|othersize color|othersize othercolor|othersize othercolor"
    assert study.typicality["objects"].nunique() == 1046
    assert study.typicality_norms[["utterance", "object"]].nunique().tolist() == [37, 22]
    assert set(study.typicality["response"]) <= set(study.typicality_costs["utterance"])
    assert set(study.typicality["target"]) <= set(study.typicality_norms["object"])
    assert study.typicality.query("response_type == 'color item'").eval("response == target").all()
    typicality = study.nominal_norms.set_index(["utterance", "object"])["typicality"].to_dict()
    lookups = [
        typicality[label, distractor] > 0
        for row in study.nominal.itertuples()
        for label in row.utterances.split("|")
        for distractor in row.objects.split("|")[1:]
    ]
    assert (len(lookups), lookups.count(False)) == (11226, 3302)
    assert study.nominal_costs.set_index("utterance").loc["bear"].tolist() == approx([4, np.log(1.9e-5)])


def logistic_r2(responses, items, predictors):
    by_item = responses.groupby(items)["response"].agg(["sum", "count"]).join(predictors)
    design = np.column_stack([np.ones(len(by_item)), by_item[predictors.columns]])

    def loss(weights):
        return -stats.binom.logpmf(by_item["sum"], by_item["count"], special.expit(design @ weights)).sum()

    best = optimize.minimize(loss, np.zeros(design.shape[1])).x
    return np.corrcoef(special.expit(design @ best), by_item["sum"] / by_item["count"])[0, 1] ** 2


def test_tessler2019():
    study = datasets.tessler2019()
    kept = [(table["response"].sum(), len(table)) for table in (study.generics, study.habituals, study.causals)]
    assert kept == [(1405, 2880), (3904, 5365), (224, 358)]
    assert study.causals["participant"].is_unique
    assert study.causals_priors["participant"].nunique() == 140
    assert set(study.generics_priors["property"].value_counts()) == {627}

    items = ["category", "property"]
    cues = study.generics_cues.set_index(items).join(study.generics_priors.groupby(items)["prevalence"].mean())
    for extra, expected in (([], 0.514), (["cue_validity"], 0.808), (["property_cue_validity"], 0.747)):
        assert logistic_r2(study.generics, items, cues[["prevalence", *extra]]) == approx(expected, abs=0.002)

    items = ["item", "time_period"]
    log_rate = np.log(study.habituals.groupby(items)[["rate"]].first())
    assert len(log_rate) == 93
    assert logistic_r2(study.habituals, items, log_rate) == approx(0.325, abs=0.002)
    wide = study.habituals_priors.pivot(index=["participant", "item"], columns="gender")
    assert (len(wide), (wide != 0).all(axis=1).sum()) == (40 * 31, 1191)


def test_monroe2017():
    corpus = datasets.monroe2017()
    rounds = corpus.rounds
    assert corpus.hsl.shape == (46994, 3, 3)
    assert rounds[["n_messages", "n_after_click"]].sum().tolist() == [53365, 108]
    splits = rounds.groupby("split")["game"].agg(["count", "nunique"]).loc[["train", "dev", "test"]]
    assert splits.to_numpy().tolist() == [[15665, 316], [15670, 317], [15659, 315]]
    correct = rounds.groupby("condition")["correct"].agg(["sum", "count"]).loc[["far", "split", "close"]]
    assert correct.to_numpy().tolist() == [[15302, 15782], [14077, 15693], [12930, 15519]]
    assert rounds.loc[0, ["game", "round", "target", "correct"]].tolist() == ["1124-1", 1, 0, False]
    assert corpus.hsl[0, 0].tolist() == [226, 81, 50]
    assert rounds.loc[2, "text"] == "Medium pink ~ the medium dark one"
    assert rounds["target"].value_counts(normalize=True).tolist() == approx([1 / 3] * 3, abs=0.01)


def test_mcdowell2019():
    corpus = datasets.mcdowell2019()
    rounds = corpus.rounds
    assert corpus.hsl.shape == (10666, 3, 9, 3)
    assert (rounds["game"].nunique(), rounds["correct"].sum()) == (197, 9939)
    assert rounds["split"].value_counts().to_dict() == {"train": 8453, "dev": 1236, "test": 977}
    assert corpus.hsl[0, rounds.loc[0, "target"], 1].tolist() == [317, 47, 50]
    assert rounds["target"].value_counts(normalize=True).tolist() == approx([1 / 3] * 3, abs=0.02)
