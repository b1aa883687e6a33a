import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from rsa_pyro.cli import main

MODEL_FILE = str(Path(__file__).parents[2] / "models" / "price_estimates.py")
TRIALS = """Role;Objects;Prompt;answer;Count
listener;<b> $x$|<b> =1+1|NA 007;<b>;<b> $x$;12
listener;<b> $x$|<b> =1+1|NA 007;<b>;<b> =1+1;9
speaker;<b> $x$|<b> =1+1|NA 007;<b> =1+1;=1+1;15
speaker;<b> $x$|<b> =1+1|NA 007;NA 007;007;4
"""


def run(*arguments, status=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    (folder / "trials.csv").write_text(TRIALS)
    options = ["--column", "response=answer", "--variant", "pragmatic,literal", "--ess", 200]
    run("fit", "reference-game", folder / "trials.csv", *options, "--out", folder / "out")
    return folder / "out"


def test_fit_writes_its_files_and_keeps_text_as_text(fitted):
    summary = pd.read_csv(fitted / "pragmatic" / "summary.csv")
    assert list(summary["parameter"]) == ["alpha", "lapse"]
    assert {"mean", "sd", "lower_95", "upper_95", "ess_bulk", "r_hat"} <= set(summary)
    info = json.loads((fitted / "pragmatic" / "fit.json").read_text())
    assert {"log_evidence", "elpd_loo", "sampling_seconds", "sampler", "seed", "versions", "data_hash"} <= set(info)
    assert (info["format_version"], info["trials"]) == (1, 40)
    assert {"'=1+1", "007"} <= set(pd.read_csv(fitted / "pragmatic" / "checks.csv", dtype=str)["option"])
    for page in (fitted / "report.html", fitted / "pragmatic" / "report.html"):
        assert "<b> $x$" not in page.read_text()
        assert 'src="http' not in page.read_text()


def test_compare_reads_saved_fits(fitted, tmp_path):
    run("compare", fitted / "literal", fitted / "pragmatic", "--out", tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "comparison.csv"), pd.read_csv(fitted / "comparison.csv"))
    assert "holds a fit" in run(
        "compare", fitted / "literal", fitted / "pragmatic", "--out", fitted, "--force", status=2
    )
    assert "--cross-validate" in run(
        "compare", fitted / "literal", fitted / "pragmatic", "--by", "participant", status=2
    )


def test_predict_needs_only_the_saved_fit(fitted, tmp_path):
    (tmp_path / "new.csv").write_text("role,objects,prompt\nlistener,hat|hat scarf|boot,hat\n")
    run("predict", fitted / "literal", tmp_path / "new.csv", "--out", tmp_path / "out")
    predicted = pd.read_csv(tmp_path / "out" / "predictions.csv").set_index("option")["predicted"]
    lapse = pd.read_csv(fitted / "literal" / "summary.csv")["mean"].item()
    expected = {"boot": lapse / 3, "hat": 0.5 - lapse / 6, "hat scarf": 0.5 - lapse / 6}
    assert predicted.to_dict() == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_model_file_fits_and_predicts(tmp_path):
    assert "mean price after" in run("fit", MODEL_FILE, "--out", tmp_path / "fit")
    summary = pd.read_csv(tmp_path / "fit" / "summary.csv", index_col=0).loc[["alpha", "cost"]]
    assert ((summary["mean"] - [2, 1]).abs() < 3 * summary["sd"]).all()
    (tmp_path / "new.csv").write_text("word\nexpensive\n")
    assert "--model" in run("predict", tmp_path / "fit", tmp_path / "new.csv", status=2)
    run("predict", tmp_path / "fit", tmp_path / "new.csv", "--model", MODEL_FILE, "--out", tmp_path / "new")
    assert pd.read_csv(tmp_path / "new" / "predictions.csv")["predicted"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["referencegame"], "Did you mean 'reference-game'"),
        (["reference-game", "missing.csv"], "missing.csv"),
        (["reference-game", "--prior", "alpha=Normal(0,1)"], "alpha is negative"),
        (["reference-game", "--prior", "alfa=Uniform(0,1)"], "Did you mean 'alpha'"),
        (["reference-game", "--fix", "lapse=2"], "lapse is not in [0, 1]"),
        (["reference-game", "--fix", "lapse"], "NAME=NUMBER"),
        (["reference-game", "--cost", "c=bleu"], "Did you mean 'blue'"),
        (["reference-game", "--variant", "litteral"], "Did you mean 'literal'"),
        (["reference-game", "--set", "salience=some"], "salience cannot be 'some'"),
        (["reference-game", "--depth", "-1"], "depth must be"),
    ],
)
def test_mistakes_exit_2_and_leave_nothing(arguments, message, tmp_path):
    assert message in run("fit", *arguments, "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


def test_a_failure_in_a_model_file_gives_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("def model(trials):\n    return trials['nope']\n")
    (tmp_path / "trials.csv").write_text("word,price\na,1\n")
    output = run("fit", tmp_path / "mine.py", tmp_path / "trials.csv", "--out", tmp_path / "out", status=2)
    assert "mine.py, line 2: KeyError" in output


def test_earlier_results_are_kept(fitted):
    assert "--force" in run("fit", "reference-game", "--out", fitted, status=2)
