"""The files in models/ that hold the textbook's models, metaphor and a model of our own."""

import itertools
import math
from pathlib import Path
from runpy import run_path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
MODELS = "reference_game scalar_implicature hyperbole scope_ambiguity vague_adjective lexical_uncertainty politeness"


def load(name, **options):
    return run_path(str(ROOT / "models" / f"{name}.py"), **options)


@pytest.mark.parametrize("name", [*MODELS.split(), "metaphor", "arrival_time"])
def test_a_model_runs_by_itself(name, capsys):
    load(name, run_name="__main__")
    assert "L1(" in capsys.readouterr().out


@pytest.mark.slow
def test_every_textbook_figure_is_matched(run_analysis, tmp_path):
    run_analysis("textbook", "--out", tmp_path / "out")
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert len(results) > 100 and ((results["value"] - results["reference"]).abs() <= 1e-6).all()
    assert len(list((tmp_path / "out").glob("*.png"))) == 7


def test_metaphor_against_plain_loops():
    chances = {"whale": [0.95, 0.6, 0.75], "person": [0.3, 0.4, 0.2]}

    def chance(category, feature, present):
        return chances[category][feature] if present else 1 - chances[category][feature]

    mass = {True: 0, False: 0}
    for (category, prior), goal in itertools.product({"whale": 0.01, "person": 0.99}.items(), range(3)):
        for features in itertools.product([False, True], repeat=3):
            appeal = {word: chance(word, goal, features[goal]) ** 3 for word in chances}
            weight = prior * math.prod(chance(category, *pair) for pair in enumerate(features))
            mass[features[0]] += weight * appeal["whale"] / sum(appeal.values())
    listener = load("metaphor")["listener"]()
    assert float(listener.prob(large=True, word="whale")) == pytest.approx(mass[True] / sum(mass.values()))
    assert listener.given(word="whale").most_likely("category") == "person"


def test_a_hedge_betrays_doubt_and_an_early_time_the_wish_to_please():
    listener = load("arrival_time")["listener"]()
    doubt = listener.mean("doubt")
    assert doubt.at(word=("in about", 15)).tensor > 2 * doubt.at(word=("in", 15)).tensor
    assert listener.prob(pleasing=0.15, word=("in", 5)) > 0.5 > listener.prob(pleasing=0.15, word=("in", 30))
