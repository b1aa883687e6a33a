"""Timeouts and skipped trials, which every ready-made model leaves to one mechanism."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rsa_pyro as rsa
from rsa_pyro.cli import main
from rsa_pyro.fitting.api import checked_run
from rsa_pyro.fitting.identity import fitted_units
from rsa_pyro.suite import MODELS, ReferenceGame, WordLearning


def example(name):
    data = MODELS[name].example().data
    paths = data if isinstance(data, dict) else {"trials": data}
    return {table: pd.read_csv(path, dtype=str, keep_default_na=False) for table, path in paths.items()}


def log_likelihood(run):
    """At the parameters of the run's seeded trace."""
    return sum(float(observation.total()) for observation in run.observations.values())


@pytest.mark.parametrize(
    ("name", "table", "column", "row", "mark"),
    [
        ("reference-game", "trials", "response", 0, ""),
        ("reference-game", "trials", "response", 11, "NA"),
        ("lexicon", "trials", "response", 5, "null"),
        ("soft-reference", "trials", "response", 5, ""),
        ("generalization", "trials", "response", 0, ""),
        ("generalization", "priors", "prevalence", 5, "NA"),
        ("hyperbole", "interpretation", "rating", 5, ""),
        ("hyperbole", "affect", "affect", 5, ""),
    ],
)
def test_skipping_is_asked_for_counted_and_the_same_as_removing(name, table, column, row, mark):
    tables = example(name)
    frame = tables[table]
    gapped = tables | {table: frame.assign(**{column: frame[column].mask(frame.index == row, mark)})}
    with pytest.raises(rsa.InputError, match=rf"index {row}, column '{column}'.*skip_empty=True.*--skip-empty"):
        checked_run(MODELS[name](), gapped)

    gone = frame.index == row
    if table == "interpretation":
        keys = [key for key in frame if key not in ("price", "rating")]
        gone = (frame[keys] == frame.loc[row, keys]).all(axis="columns")
    run = checked_run(MODELS[name](skip_empty=True), gapped)
    edited = checked_run(MODELS[name](), tables | {table: frame[~gone]})
    assert log_likelihood(run) == pytest.approx(log_likelihood(edited))
    assert fitted_units(run)[1] == fitted_units(edited)[1]
    (note,) = set(run.notes()) - set(edited.notes())
    assert f"skipped {frame.loc[row].get('count', 1)} of " in note
    assert f"index {row}" in note


def test_a_set_of_price_ratings_with_a_gap_goes_whole():
    tables = example("hyperbole")
    full = tables["price_prior"].assign(participant="a")
    other = full.assign(participant="b", rating=["", *["0.5"] * (len(full) - 1)])
    agents = [
        MODELS["hyperbole"](skip_empty=True).agents(pd.concat([full, rows], ignore_index=True), tables["affect_prior"])
        for rows in (other, other[other["item"] != other["item"][0]])
    ]
    pd.testing.assert_frame_equal(*(each.prices.to_frame() for each in agents))
    with pytest.raises(rsa.InputError, match="has no rating left"):
        MODELS["hyperbole"](skip_empty=True).agents(other, tables["affect_prior"])


def test_a_learner_who_times_out_still_learns_from_the_feedback():
    trials = pd.DataFrame(
        {"participant": "a", "trial": [1, 2], "objects": "ball|cup", "word": "dax", "feedback": "cup"}
    )
    fix = {"rate": 1, "lapse": 0}
    fit = rsa.fit(WordLearning(0, skip_empty=True), trials.assign(response=["", "cup"]), fix=fix)
    # The log entries move by ±1/2, so the odds are e to 1.
    assert fit.log_evidence == pytest.approx(-np.log1p(np.exp(-1)))
    assert repr(fit.loo()) == "leave-one-out: elpd -0.31 over 1 unit."
    with pytest.raises(rsa.InputError, match="'trial': '1' comes twice"):
        rsa.fit(WordLearning(), trials.assign(response="cup", trial=1))


def test_a_word_that_looks_like_a_gap_is_a_response():
    trials = pd.DataFrame({"role": ["speaker"], "objects": "none|some", "prompt": "none", "response": "none"})
    assert checked_run(ReferenceGame(skip_empty=True), trials).notes() == []


def test_the_command_skips_and_its_fit_predicts(tmp_path):
    trials = example("reference-game")["trials"]
    trials.loc[1, "response"] = ""
    trials.to_csv(file := tmp_path / "trials.csv", index=False)
    command = [
        "fit",
        "reference-game",
        str(file),
        "--fix",
        "alpha=2",
        "--fix",
        "lapse=0.1",
        "--out",
        str(tmp_path / "a"),
    ]
    assert CliRunner().invoke(main, command).exit_code == 2
    assert CliRunner().invoke(main, [*command, "--skip-empty"]).exit_code == 0
    assert "trials.csv, row 3" in json.loads((tmp_path / "a" / "fit.json").read_text())["notes"][0]
    done = CliRunner().invoke(main, ["predict", str(tmp_path / "a"), str(file)])
    assert done.exit_code == 0, done.output


def test_a_regression_on_blank_ratings_is_refused():
    tables, model = example("generalization"), MODELS["generalization"]("regression")
    tables["priors"]["prevalence"] = ""
    with pytest.raises(rsa.InputError, match="skip_empty=True"):
        rsa.fit(model, tables)
    with pytest.raises(rsa.InputError, match="ratings are blank"):
        rsa.simulate(model, tables)
