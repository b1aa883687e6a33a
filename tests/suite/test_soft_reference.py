import itertools
import math

import numpy as np
import pandas as pd
import pyro
import pytest
from click.testing import CliRunner

import rsa_pyro as rsa
from rsa_pyro.cli import main
from rsa_pyro.suite import SoftReference

KINDS = {"size": ["big", "small"], "colour": ["red", "blue", "green"], "pattern": ["plain", "dotted"]}
KIND = {feature: kind for kind, features in KINDS.items() for feature in features}
FEATURES = pd.DataFrame(KIND.items(), columns=["feature", "kind"])
THINGS = [" ".join(features) for features in itertools.product(*KINDS.values())]
TRUTH = {
    "alpha": 20,
    **{"fidelity_size": 0.8, "fidelity_colour": 0.95, "fidelity_pattern": 0.9},
    **{"cost_size": 0.5, "cost_colour": 0.5, "cost_pattern": 2},
}


def descriptions(objects):
    subsets = (itertools.combinations(thing.split(), size) for thing in objects for size in (1, 2, 3))
    return sorted({" ".join(words) for each in subsets for words in each})


def fidelity(utterance, thing, at):
    chances = ((at[f"fidelity_{KIND[word]}"], word in thing.split()) for word in utterance.split())
    return math.prod(x if is_true else 1 - x for x, is_true in chances)


def word_cost(utterance, at):
    return sum(at[f"cost_{KIND[word]}"] for word in utterance.split())


def speaker(objects, utterances, weight, cost, alpha):
    """The equations in plain Python. The target is the first object."""
    scores = {
        u: (weight(u, objects[0]) / (sum(weight(u, thing) for thing in objects) or 1)) ** alpha * math.exp(-cost(u))
        for u in utterances
    }
    return {u: score / sum(scores.values()) for u, score in scores.items()}


def feature_speaker(objects, at, form=math.exp):
    return speaker(
        objects, descriptions(objects), lambda u, o: form(fidelity(u, o, at)), lambda u: word_cost(u, at), at["alpha"]
    )


def random_scenes(n, rng):
    """Two to five objects. Distractors may repeat."""
    targets = rng.choice(THINGS, n).tolist()
    return [[t, *rng.choice([thing for thing in THINGS if thing != t], rng.integers(1, 5)).tolist()] for t in targets]


def simulate(scenes, shares_in, trials, rng):
    rows = []
    for objects in scenes:
        shares = shares_in(objects)
        counts = rng.multinomial(trials, list(shares.values()))
        rows += [("|".join(objects), objects[0], u, count) for u, count in zip(shares, counts, strict=True) if count]
    return pd.DataFrame(rows, columns=["objects", "target", "response", "count"])


def log_likelihood(trials, shares_in):
    return sum(row[4] * math.log(shares_in(row.objects.split("|"))[row.response]) for row in trials.itertuples())


def assert_recovers(fit, truth):
    summary = fit.summary()
    assert set(summary.index) == set(truth)
    for name, value in truth.items():
        assert abs(summary.loc[name, "mean"] - value) < 3.5 * summary.loc[name, "sd"], name
        assert summary.loc[name, "sd"] < fit.draws(prior=True)[name].std() / 2, name


@pytest.fixture(scope="module")
def trials():
    rng = np.random.default_rng(0)
    return simulate(random_scenes(8, rng), lambda objects: feature_speaker(objects, TRUTH), 30, rng)


@pytest.fixture(scope="module")
def fixed_fit(trials):
    return rsa.fit(SoftReference(), {"trials": trials, "features": FEATURES}, fix=TRUTH)


class Nouns:
    """Twelve things in four categories and two domains, with a sparse table of norms."""

    def __init__(self, rng):
        self.labels = {f"thing{n}": [f"sub{n}", f"basic {n // 3}", f"super{n // 6}"] for n in range(12)}
        words = sorted({word for labels in self.labels.values() for word in labels})
        self.truth = {(word, thing): word in self.labels[thing] for word in words for thing in self.labels}
        self.typicality = {
            pair: rng.uniform(0.4, 1) if true else rng.uniform(0, 0.3)
            for pair, true in self.truth.items()
            if true or rng.random() < 0.5
        }
        self.norms = pd.DataFrame(
            [(*pair, value, int(self.truth[pair])) for pair, value in self.typicality.items()],
            columns=["utterance", "object", "typicality", "truth"],
        )
        size = len(words)
        self.costs = pd.DataFrame(
            {"utterance": words, "length": rng.uniform(3, 12, size), "log_frequency": rng.uniform(-15, -6, size)}
        )
        ours = self.costs.set_index("utterance") * [1, -1]
        self.efforts = ((ours - ours.min()) / (ours.max() - ours.min())).T.to_dict("list")

    def speaker(self, objects, at):
        def weight(*pair):
            typical = (1 - at["truth_weight"]) * self.typicality.get(pair, 0)
            return math.exp(at["sharpness"] * (typical + at["truth_weight"] * self.truth[pair]))

        def cost(word):
            return np.dot(self.efforts[word], [at["cost_length"], at["cost_rarity"]])

        return speaker(objects, self.labels[objects[0]], weight, cost, at["alpha"])

    def tables(self, at, scenes, trials, rng):
        shown = [rng.choice(list(self.labels), rng.integers(2, 6), replace=False).tolist() for _ in range(scenes)]
        rows = simulate(shown, lambda objects: self.speaker(objects, at), trials, rng)
        rows["utterances"] = ["|".join(self.labels[objects.split("|")[0]]) for objects in rows["objects"]]
        return {"trials": rows, "norms": self.norms, "costs": self.costs}


NOUN_TRUTH = {"alpha": 4, "sharpness": 2, "truth_weight": 0.3, "cost_length": 2, "cost_rarity": 1}


@pytest.mark.parametrize(("form", "function"), [("exp", math.exp), ("plain", float)])
def test_fidelities_match_the_equations(trials, form, function):
    fit = rsa.fit(SoftReference(form=form), {"trials": trials, "features": FEATURES}, fix=TRUTH)
    assert fit.log_evidence == pytest.approx(log_likelihood(trials, lambda o: feature_speaker(o, TRUTH, function)))


def test_boolean_is_a_fidelity_of_one(trials):
    costs = {name: value for name, value in TRUTH.items() if "fidelity" not in name}
    perfect, tables = dict.fromkeys(TRUTH, 1) | costs, {"trials": trials, "features": FEATURES}
    expected = log_likelihood(trials, lambda objects: feature_speaker(objects, perfect))
    assert rsa.fit(SoftReference.variant("boolean"), tables, fix=costs).log_evidence == pytest.approx(expected)
    assert rsa.fit(SoftReference(), tables, fix=perfect).log_evidence == pytest.approx(expected)


def test_words_of_one_kind_each_count(trials):
    fit = rsa.fit(SoftReference(), trials, fix={"alpha": 9, "fidelity_word": 0.8, "cost_word": 0.7})
    same = {name: 0.8 if "fidelity" in name else 0.7 for name in TRUTH} | {"alpha": 9}
    assert fit.log_evidence == pytest.approx(log_likelihood(trials, lambda objects: feature_speaker(objects, same)))
    assert "share one fidelity" in fit.notes[0]


def test_norms_and_corpus_costs_match_the_equations():
    nouns = Nouns(rng := np.random.default_rng(1))
    tables = nouns.tables(NOUN_TRUTH, 15, 10, rng)
    fit = rsa.fit(SoftReference(unrated="zero"), tables, fix=NOUN_TRUTH)
    assert fit.log_evidence == pytest.approx(log_likelihood(tables["trials"], lambda o: nouns.speaker(o, NOUN_TRUTH)))
    assert "They count as 0" in fit.notes[0]
    assert "fidelity" not in SoftReference.variants_for(tables)


@pytest.mark.parametrize(
    ("rows", "kind", "meant"), [([3], "color", "colour"), ([1], "szie", "size"), ([6], "Patterns", "pattern")]
)
def test_a_misspelled_kind_is_refused(trials, rows, kind, meant):
    features = FEATURES.copy()
    features.loc[rows, "kind"] = kind
    with pytest.raises(rsa.InputError, match=rf"index {rows[0]}, column 'kind': '{kind}'.*Did you mean '{meant}'"):
        SoftReference()({"trials": trials, "features": features})


@pytest.mark.parametrize(
    "names",
    [
        {"big": "shape", "small": "shape", "plain": "shade", "dotted": "shade"},
        {"red": "colour1", "blue": "colour2", "green": "colour3"},
        {"big": "subordinate", "small": "superordinate"},
    ],
)
def test_kinds_may_have_like_names(trials, names):
    features = pd.DataFrame((KIND | names).items(), columns=["feature", "kind"])
    trace = pyro.poutine.trace(SoftReference()).get_trace({"trials": trials, "features": features})
    assert {f"fidelity_{kind}" for kind in names.values()} <= set(trace.nodes)


PETS = pd.DataFrame({"objects": ["poodle|tabby", "tabby|poodle"], "target": ["poodle", "tabby"], "response": "poodle"})
PET_NORMS = pd.DataFrame(itertools.product(["poodle", "tabby"], repeat=2), columns=["utterance", "object"])
PET_NORMS["typicality"] = [0.9, 0.2, 0.1, 0.8]


def fit_pets(norms, trials=PETS, **options):
    model = SoftReference("typicality", **options)
    return rsa.fit(model, {"trials": trials, "norms": norms}, fix={"alpha": 1, "sharpness": 1})


@pytest.mark.parametrize("options", [{}, {"unrated": "zero"}])
@pytest.mark.parametrize("raters", [1, 3])
@pytest.mark.parametrize(("column", "typo", "meant"), [("utterance", "podle", "poodle"), ("object", "taby", "tabby")])
def test_a_misspelled_norm_is_refused(options, raters, column, typo, meant):
    norms = pd.concat([PET_NORMS] * raters, ignore_index=True)
    norms.loc[1, column] = typo
    with pytest.raises(rsa.InputError, match=rf"index 1, column '{column}': '{typo}'.*Did you mean '{meant}'"):
        fit_pets(norms, **options)


def test_swapped_letters_in_a_short_word_are_refused():
    trials, norms = (table.replace("tabby", "cat", regex=True) for table in (PETS, PET_NORMS))
    norms.loc[1, "object"] = "cta"
    with pytest.raises(rsa.InputError, match="Did you mean 'cat'"):
        fit_pets(norms, trials, unrated="zero")


def test_a_misspelled_second_rating_is_refused():
    with pytest.raises(rsa.InputError, match="Did you mean 'poodle'"):
        fit_pets(pd.concat([PET_NORMS, PET_NORMS[:1].assign(object="poodel")], ignore_index=True))


def test_a_misspelled_distractor_is_refused():
    trials = PETS.assign(objects=["poodle|tabby", "tabby|podle"], utterances="poodle|tabby")
    with pytest.raises(rsa.InputError, match=r"index 1, column 'objects'.*Did you mean 'poodle'"):
        fit_pets(PET_NORMS, trials, unrated="zero")


def test_an_unrated_pair_is_zero_only_on_request():
    with pytest.raises(rsa.InputError, match=r"index 0: .*'poodle' for 'tabby'.*unrated=zero"):
        fit_pets(PET_NORMS.drop(1))
    zero = fit_pets(PET_NORMS.assign(typicality=[0.9, 0, 0.1, 0.8]))
    assert fit_pets(PET_NORMS.drop(1), unrated="zero").log_evidence == pytest.approx(zero.log_evidence)


def test_norms_may_cover_more_than_the_trials():
    fit = fit_pets(pd.concat([PET_NORMS, PET_NORMS.assign(object="noodle")]))
    assert (fit.log_evidence, fit.notes) == (fit_pets(PET_NORMS).log_evidence, [])


def test_spelling_and_order_do_not_matter(trials, fixed_fit):
    messy = trials.iloc[::-1].assign(
        target=lambda rows: rows["target"].str.upper(),
        objects=lambda rows: [" | ".join(objects.split("|")[::-1]) for objects in rows["objects"]],
        response=lambda rows: ["  ".join(words.title().split()[::-1]) for words in rows["response"]],
    )
    features = FEATURES.map(str.title)
    features.loc[0, "kind"] = "\N{FULLWIDTH LATIN SMALL LETTER S}\N{FULLWIDTH LATIN SMALL LETTER I}ze"
    fit = rsa.fit(SoftReference(), {"trials": messy, "features": features}, fix=TRUTH)
    assert fit.log_evidence == pytest.approx(fixed_fit.log_evidence)


def test_redundancy_by_scene_variation():
    objects = ["small blue plain", "big blue plain", "big red plain", "big red plain"]
    counts = {"small": 5, "small blue": 3, "small blue plain": 1, "blue": 1}
    rows = pd.DataFrame({"objects": "|".join(objects), "response": list(counts), "count": list(counts.values())})
    rows["target"] = objects[0]
    fit = rsa.fit(SoftReference(), {"trials": rows, "features": FEATURES}, fix=TRUTH)
    table, shares = SoftReference.redundancy(fit).set_index("kind"), feature_speaker(objects, TRUTH)
    assert table["variation"].to_dict() == {"colour": 2 / 3, "pattern": 0}
    assert table["observed"].to_dict() == pytest.approx({"colour": 0.4, "pattern": 0.1})
    assert table.loc["colour", "predicted"] == pytest.approx(shares["small blue"] + shares["small blue plain"])


def test_a_saved_fit_predicts_a_new_scene(fixed_fit, tmp_path):
    fixed_fit.save(tmp_path / "fit.nc")
    objects = ["big red dotted", *THINGS[-6:]]
    scene = pd.DataFrame({"objects": ["|".join(objects)], "target": objects[0]})
    predicted = rsa.load(tmp_path / "fit.nc", SoftReference()).predict(scene)
    assert dict(zip(predicted["option"], predicted["predicted"], strict=True)) == pytest.approx(
        feature_speaker(objects, TRUTH)
    )


NORMS = pd.DataFrame({"utterance": ["big", "small"], "object": ["big", "small"], "typicality": 0.9})


@pytest.mark.parametrize(
    ("row", "tables", "options", "message"),
    [
        ({"objects": "big"}, {}, {}, "is not a scene"),
        ({"target": "huge"}, {}, {}, "is none of the objects"),
        ({"response": "bog"}, {}, {}, "Did you mean 'big'"),
        ({"objects": "big|small a b c d e f g h"}, {}, {}, "over 8 features"),
        ({"utterances": "big|dog"}, {}, {}, "'dog' is a feature of no object"),
        ({}, {"features": FEATURES.iloc[1:]}, {}, "no row for the feature 'big'"),
        ({}, {"features": pd.concat([FEATURES, FEATURES.assign(kind="x")])}, {}, "already has another kind"),
        ({}, {"norms": NORMS.assign(typicality=90)}, {}, "is not between 0 and 1"),
        ({}, {"norms": NORMS.iloc[:1]}, {}, "no row for the utterance 'small'"),
        ({}, {"norms": NORMS.assign(object="small")}, {}, "no row for the target 'big'"),
        ({}, {"costs": NORMS}, {}, "has no column 'length' or 'log_frequency'"),
        ({}, {}, {"semantics": "mixed"}, "needs the table 'norms'"),
        ({}, {}, {"cost": "corpus"}, "needs the table 'costs'"),
        ({"response": "small"}, {}, {"semantics": "boolean", "form": "plain"}, "probability 0"),
    ],
)
def test_mistakes_are_named(row, tables, options, message):
    trials = pd.DataFrame([{"objects": "big|small", "target": "big", "response": "big"} | row])
    with pytest.raises(rsa.InputError, match=message):
        rsa.fit(SoftReference(**options), {"trials": trials, **tables})


def test_a_fidelity_above_one_is_refused(trials):
    with pytest.raises(rsa.InputError, match="fidelity_size must lie between 0 and 1"):
        rsa.fit(SoftReference(), {"trials": trials, "features": FEATURES}, fix=TRUTH | {"fidelity_size": 1.2})


@pytest.mark.slow
def test_recovers_three_fidelities_and_costs():
    rng = np.random.default_rng(2)
    trials = simulate(random_scenes(25, rng), lambda objects: feature_speaker(objects, TRUTH), 150, rng)
    assert_recovers(rsa.fit(SoftReference(), {"trials": trials, "features": FEATURES}), TRUTH)


@pytest.mark.slow
def test_recovers_the_choice_of_nouns():
    nouns = Nouns(rng := np.random.default_rng(3))
    assert_recovers(rsa.fit(SoftReference(unrated="zero"), nouns.tables(NOUN_TRUTH, 80, 100, rng)), NOUN_TRUTH)


@pytest.mark.slow
def test_the_example_fits_every_variant(tmp_path):
    done = CliRunner().invoke(main, ["fit", "soft-reference", "--variant", "all", "--out", str(tmp_path / "all")])
    assert done.exit_code == 0, done.output
    table = pd.read_csv(tmp_path / "all" / "comparison.csv", index_col="model")
    assert set(table.index) == set(SoftReference.variants) - {"typicality", "fidelity"}
    assert table["log_evidence"].idxmax() == "soft"
    assert "distractors that lack the feature" in (tmp_path / "all" / "soft" / "report.html").read_text("utf-8")


@pytest.mark.slow
def test_the_published_analysis_holds(real_data, run_analysis, tmp_path):
    run_analysis("reference_production", "--out", tmp_path)
    assert set(pd.read_csv(tmp_path / "results.csv")["verdict"].dropna()) == {"ok"}
