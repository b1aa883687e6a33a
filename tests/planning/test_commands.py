import shlex
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from rsa_pyro.cli import main

MODEL_FILE = Path(__file__).parents[2] / "models" / "price_estimates.py"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("words.csv").write_text("Word\nexpensive\nsilence\n")

    def run(command, code=0):
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return run


@pytest.mark.slow
def test_a_model_file_is_simulated_fitted_and_recovered(run):
    run(f"simulate '{MODEL_FILE}' words.csv --participants 500 --fix alpha=2 --out simulated")
    assert list(pd.read_csv("simulated/trials.csv")) == ["participant", "word", "price"]
    run(f"fit '{MODEL_FILE}' simulated/trials.csv --fix alpha=2 --out fitted")
    fitted = pd.read_csv("fitted/summary.csv", index_col=0)
    true = pd.read_csv("simulated/true_parameters.csv", index_col=0)["value"][fitted.index]
    assert ((fitted["mean"] - true).abs() < 4 * fitted["sd"]).all()
    run(f"recover '{MODEL_FILE}' words.csv --variant all --participants 200 --data-sets 20 --out recovered")
    assert pd.read_csv("recovered/confusion.csv", index_col=0).loc["literal", "literal"] > 0.7
    assert len(pd.read_csv("recovered/estimates.csv")) == 20 * 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "settings", "checked"),
    [
        ("reference-game", "--fix alpha=2 --fix c=0.2", "alpha|c"),
        ("hyperbole", "--fix concentration=200 --fix lapse=0.3", ".*"),
        ("soft-reference", "--fix alpha=5", ".*"),
        ("generalization", "--fix alpha=2.5", "referent_mean.*|alpha"),
        ("lexicon", "--fix alpha=2", ".*"),
        ("word-learning", "--fix rate=0.5", ".*"),
    ],
)
def test_every_ready_made_model_finds_what_it_simulated(run, model, settings, checked):
    output = run(f"simulate {model} {settings} --out simulated")
    run(output.partition("To fit them: rsa-pyro ")[2].splitlines()[0])
    fitted = pd.read_csv("fitted/summary.csv", index_col=0)
    true = pd.read_csv("simulated/true_parameters.csv", index_col=0)["value"]
    errors = ((fitted["mean"] - true) / fitted["sd"]).filter(regex=f"^({checked})$").dropna()
    assert len(errors) >= 2
    assert (errors.abs() < 4).all(), errors


@pytest.mark.slow
def test_the_chosen_design_can_be_swept_and_the_sweep_extended(run):
    rivals = "reference-game --variant pragmatic,literal --data-sets 10"
    run(f"design {rivals} --features 'blue|green' --features 'circle|square' --top 2 --most 8 --out chosen")
    best = pd.read_csv("chosen/ranking.csv")["objects"][:2]
    assert set(pd.read_csv("chosen/trials.csv")["objects"]) == set(best)
    sweep = f"sweep recover {rivals} chosen/trials.csv --workers 1 --out swept --grid true.alpha=2"
    run(f"{sweep} --grid participants=2,4")
    assert "already holds results" in run(f"{sweep} --grid participants=2,4", 2)
    assert "2 were already finished" in run(f"{sweep} --grid participants=2,4,8 --force")
    assert "already finished" not in run(f"{sweep} --grid participants=2,4 --prior 'lapse=Beta(1,3)' --force")
    assert set(pd.read_csv("swept/sweep.csv")["participants"]) == {2, 4}


@pytest.mark.slow
def test_a_model_file_is_swept_on_local_cores(run):
    sweep = f"sweep recover '{MODEL_FILE}' words.csv --data-sets 5 --grid participants=5,20"
    run(f"{sweep} --workers 1 --out one")
    run(f"{sweep} --workers 2 --out two")
    assert Path("one/sweep.csv").read_text() == Path("two/sweep.csv").read_text()
    assert "2 were already finished" in run(f"{sweep} --out two --force")


@pytest.mark.slow
def test_a_sweep_passes_on_the_caution_about_clipped_responses(run):
    printed = run(
        "sweep recover hyperbole --grid true.concentration=1 --participants 2 --data-sets 2 --workers 1 --out swept"
    )
    assert "clipped" in printed and pd.read_csv("swept/sweep.csv")["caution"].str.contains("clipped").all()


def test_sweep_learn(run):
    run("sweep learn --grid alpha=1,5 --learners pragmatic --states 3 --runs 2 --epochs 2 --workers 1 --out swept")
    table = pd.read_csv("swept/sweep.csv")
    assert table["alpha"].tolist() == [1, 5]
    assert table["reward"].is_monotonic_increasing
    assert "<img" in Path("swept/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sweep learn", "Say what to sweep"),
        ("sweep learn --grid alpah=1,2", "Did you mean 'alpha'"),
        ("sweep learn --grid alpha=1,x", "'x' is not a valid float"),
        ("sweep learn --grid alpha=1,2 --alpha 3", "both swept and set"),
        ("sweep learn --grid states=10,1", "states must be"),
        ("sweep recover reference-game --grid true.alpah=1,2", "Did you mean 'alpha'"),
        ("simulate reference-game words.csv", "has no column 'role'"),
        ("simulate reference-game --variant all", "one variant at a time"),
        ("design reference-game", "--variant A,B"),
    ],
)
def test_mistakes_are_named_before_any_work(run, command, message):
    assert message in run(f"{command} --out results", 2)
    assert not Path("results").exists()
